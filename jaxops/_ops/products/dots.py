"""Dot products of vectors, as matrix products.

This lets a vector broadcast against many others, under vmap too, without storing the elementwise
products. A matrix product sums sequentially, which loses accuracy, so any long sum in the value or
in a gradient is split into blocks.
"""

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.dtypes import is_inexact
from jaxops._core.sizes import is_static, with_size
from jaxops._numerics.sums import product, total
from jaxops._numerics.workarounds import LONGEST_PRODUCT


def vector_dot(x: Array, y: Array) -> Array:
    """The sum of `x * y` over the last axis, for arrays of one rank whose other axes broadcast."""
    if not (is_inexact(x.dtype) and is_static(*x.shape, *y.shape)):
        return total(x * y, (-1,))
    return product(_blocked_dot, x, y, terms=x.shape[-1], results=1)


def _blocked_dot(x: Array, y: Array) -> Array:
    if x.shape[-1] > LONGEST_PRODUCT:
        (x, x_rest), (y, y_rest) = (_in_blocks(a, a.ndim - 1) for a in (x, y))
        return _blocked_dot(x, y).sum(-1) + _blocked_dot(x_rest, y_rest)
    for axis in range(x.ndim - 1):
        one, many = sorted((x, y), key=lambda a: a.shape[axis])
        if one.shape[axis] == 1 and many.shape[axis] > 8 * LONGEST_PRODUCT:
            blocks, rest = _in_blocks(many, axis)
            copies = jnp.broadcast_to(one, with_size(one.shape, axis, blocks.shape[axis]))
            found = _blocked_dot(blocks, jnp.expand_dims(copies, axis + 1))
            return jnp.concatenate(
                [lax.collapse(found, axis, axis + 2), _blocked_dot(rest, one)], axis
            )
    return jnp.einsum("...i,...i", x, y, precision="highest")


def _in_blocks(x: Array, axis: int) -> tuple[Array, Array]:
    """Split `axis` into (blocks, block length), and return the remainder separately."""
    count = x.shape[axis] // LONGEST_PRODUCT
    whole, rest = jnp.split(x, [count * LONGEST_PRODUCT], axis)
    return whole.reshape(*x.shape[:axis], count, LONGEST_PRODUCT, *x.shape[axis + 1 :]), rest
