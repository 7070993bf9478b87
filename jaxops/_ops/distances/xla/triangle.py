"""Conversion between square distance matrices and the condensed form, i < j, of `pdist`."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.sizes import Size, is_static


def _pairs_before(count: Array) -> Array:
    """count * (count - 1) / 2. Unsigned, since the product may need all 32 bits."""
    count = count.astype(jnp.uint32)
    return (count * (count - 1) // 2).astype(jnp.int32)


def _int32(size: Size) -> Array:
    return jnp.asarray(size).astype(jnp.int32)


def symmetric(pairs: Array, n: Size) -> Array:
    """The (batch, n, n) matrices that hold the pairs on both sides of a zero diagonal."""
    i, j = (lax.iota(jnp.int32, n).reshape(shape) for shape in ((-1, 1), (1, -1)))
    row, column = jnp.minimum(i, j), jnp.maximum(i, j)
    if not is_static(pairs.shape[1]):
        pairs = jnp.pad(pairs, ((0, 0), (0, 1)))  # A gather needs a provably non-empty operand.
    index = _pairs_before(_int32(n)) - _pairs_before(_int32(n) - row) + column - row - 1
    values = pairs.at[:, jnp.where(i == j, 0, index)].get(mode="clip", wrap_negative_indices=False)
    return jnp.where((i == j)[None], 0, values)


def upper_triangle(square: Array) -> Array:
    """The elements above the diagonal, row by row."""
    n = square.shape[1]
    count = jax.core.max_dim(n * (n - 1) // 2, 0)  # JAX cannot prove a symbolic count >= 0.
    from_end = _int32(count) - 1 - lax.iota(jnp.int32, count)
    # A row's length is a triangular root, which float32 gets to within one.
    guess = jnp.sqrt(2 * from_end.astype(jnp.float32)).astype(jnp.int32)
    length = jnp.where(_pairs_before(guess + 1) <= from_end, guess + 1, guess)
    last = _int32(n) - 1
    row, column = last - length, last - (from_end - _pairs_before(length))
    return square.at[:, row, column].get(mode="promise_in_bounds", wrap_negative_indices=False)
