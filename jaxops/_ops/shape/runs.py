"""Runs of data-dependent length that lie end to end, such as the edges of successive nodes."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.indices import size_like
from jaxops._core.sizes import Size
from jaxops._steps.along_axis import gather, scatter


def saturating_sum(counts: Array) -> Array:
    """The sum of signed counts that are not negative, or their dtype's maximum if that is less.

    A sum that wrapped around could pass for one that fits its buffer.
    """
    total, highest = counts.sum(dtype=counts.dtype), np.iinfo(counts.dtype).max
    # The sum in floats shows an overflow that has come round to a positive number.
    wraps = (total < 0) | (counts.sum(dtype=jnp.float32) > 1.5 * highest)
    return jnp.where(wraps, highest, total)


def run_of_each_position(ends: Array, size: Size) -> Array:
    """For `size` positions, the run that each lies in: how many runs end at or before it."""
    return scatter(jnp.zeros(size, ends.dtype), ends, jnp.ones_like(ends), 0, "add").cumsum()


def runs_and_ranks(counts: Array, size: Size) -> tuple[Array, Array]:
    """For `size` positions, the run that each lies in and its rank within that run.

    The runs have the lengths `counts`. Beyond the last, the run is -1.
    """
    ends, positions = counts.cumsum(dtype=jnp.int32), lax.iota(jnp.int32, size)
    runs = run_of_each_position(ends, size)
    is_inside = runs < size_like(counts.shape[0], runs)
    return jnp.where(is_inside, runs, -1), positions - gather(ends - counts, runs, 0)


def fill_block(lengths: Array) -> tuple[Array, Array]:
    """Fill a block of `len(lengths)` slots with these runs, for one step of a loop over blocks.

    The lengths are float32, whose sum cannot wrap and is exact as far as a block reaches.

    Returns:
        Where each run ends, or the block's size if that is less; and each slot's run.
    """
    ends = jnp.minimum(lengths.cumsum(), lengths.shape[0]).astype(jnp.int32)
    return ends, jnp.zeros_like(ends).at[ends].add(1, mode="drop").cumsum()
