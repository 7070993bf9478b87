"""Helpers for lists of data-dependent length, which are padded with -1 to a static size."""

import jax.numpy as jnp
from jax import Array

from jaxops._core.indices import size_like
from jaxops._core.sizes import Size
from jaxops._steps.along_axis import gather, scatter


def compact(values: Array, keeps: Array, size: Size) -> Array:
    """The kept values in their order, and then -1 up to `size`."""
    positions = keeps.cumsum(dtype=jnp.int32) - 1
    positions = jnp.where(keeps, positions, size_like(size, positions))
    return scatter(jnp.full(size, -1, values.dtype), positions, values, 0, "set")


def take_padded(values: Array, positions: Array) -> Array:
    """`values[positions]`, with -1 where the position is -1."""
    return gather(
        values, jnp.where(positions < 0, size_like(values.shape[0], positions), positions), 0, -1
    )
