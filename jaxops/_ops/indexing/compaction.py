"""Stream compaction: the indices of the true elements of a mask."""

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.dtypes import default_int
from jaxops._core.indices import size_like
from jaxops._core.sharding import vary_like
from jaxops._core.sizes import Size
from jaxops._numerics.workarounds import block_constant_folding
from jaxops._steps.along_axis import scatter


def nonzero_indices(mask: Array, size: Size) -> Array:
    """The first `size` indices at which a vector is true, padded with the vector's length."""
    mask, length = block_constant_folding(mask), mask.shape[0]
    rank = jnp.cumsum(mask, dtype=default_int()) - 1
    slots = jnp.where(mask & (rank < size_like(size, rank)), rank, size_like(size, rank))
    missing = vary_like(jnp.full(size, size_like(length, rank)), mask)
    return scatter(missing, slots, lax.iota(rank.dtype, length), 0, "min")
