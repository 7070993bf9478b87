"""The pairs i < j of a square matrix, in the order that pdist gives them."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.rules import gradient_rule
from jaxops._core.sizes import Size, is_static


def _pairs_before(count: Array) -> Array:
    """count * (count - 1) / 2. Unsigned, since the product may need all 32 bits."""
    count = count.astype(jnp.uint32)
    return (count * (count - 1) // 2).astype(jnp.int32)


def _int32(size: Size) -> Array:
    return jnp.asarray(size).astype(jnp.int32)


def _upper_triangle_backward(g: Array, _: Array, square: Array) -> tuple[Array]:
    n = _int32(square.shape[0])
    row, column = (lax.iota(jnp.int32, square.shape[0]).reshape(s) for s in ((-1, 1), (1, -1)))
    if not is_static(g.size):
        g = jnp.pad(g, (0, 1))  # A gather needs an operand that is surely not empty.
    place = _pairs_before(n) - _pairs_before(n - row) + column - row - 1
    place = jnp.where(column > row, place, 0)
    return (jnp.where(column > row, g.at[place].get(mode="clip", wrap_negative_indices=False), 0),)


@gradient_rule(_upper_triangle_backward)
def upper_triangle(square: Array) -> Array:
    """The elements above the diagonal, row by row. Both directions are gathers."""
    n = square.shape[0]
    count = jax.core.max_dim(n * (n - 1) // 2, 0)  # JAX cannot tell that a symbolic one is >= 0.
    from_end = _int32(count) - 1 - lax.iota(jnp.int32, count)
    # A row's length is a triangular root, which float32 gets to within one.
    guess = jnp.sqrt(2 * from_end.astype(jnp.float32)).astype(jnp.int32)
    length = jnp.where(_pairs_before(guess + 1) <= from_end, guess + 1, guess)
    last = _int32(n) - 1
    row, column = last - length, last - (from_end - _pairs_before(length))
    return square.at[row, column].get(mode="promise_in_bounds", wrap_negative_indices=False)
