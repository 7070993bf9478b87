"""Products of vectors, and of every element of one array with every element of another."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxops._core.arguments import ArrayLike, IntLike, as_array, as_int
from jaxops._core.asserts import assert_axis_size, assert_min_rank, assert_rank, assert_shape
from jaxops._core.axes import as_axis
from jaxops._core.broadcasting import padded
from jaxops._core.dtypes import DType, accumulation_dtype, cast, common_dtype
from jaxops._core.errors import error, op
from jaxops._core.narrowing import refusing_overflow
from jaxops._core.sizes import Shape, check_result_size
from jaxops._core.staging import compiled
from jaxops._numerics.replication import broadcast_product
from jaxops._numerics.workarounds import block_fma
from jaxops._ops.products.dots import vector_dot

_FIRST_AXIS_OF_THREE = 9  # Paddle's default for the axis of a cross product.


def _widened(function: Callable[..., Array], x: Array, y: Array, **options: Any) -> Array:
    return _in_accumulation_dtype(x, y, function=function, dtype=common_dtype(x, y), **options)


@compiled
def _in_accumulation_dtype(
    x: Array, y: Array, *, function: Callable[..., Array], dtype: DType, **options: Any
) -> Array:
    wide = accumulation_dtype(dtype)
    return cast(function(cast(x, wide), cast(y, wide), **options), dtype)


@op
@refusing_overflow
def dot(x: ArrayLike, y: ArrayLike, name: str | None = None) -> Array:
    """The dot product of two vectors, or of each pair of rows; 0 if they are empty.

    Args:
        x: An array of shape (K,) or (B, K). Complex numbers are not conjugated.
        y: An array of the same shape.

    Returns:
        A scalar, or a vector of B.

    Examples:
        >>> jaxops.dot([[1, 2], [3, 4]], [[1, 1], [1, 0]]).tolist()
        [3, 3]
    """
    x, y = as_array(x, "x"), as_array(y, "y")
    assert_rank(x, "x", 1, 2)
    assert_shape(y, "y", x.shape, "like x")
    return _widened(vector_dot, x, y)


@op
@refusing_overflow
def outer(x: ArrayLike, y: ArrayLike, name: str | None = None) -> Array:
    """The product of each element of `x` with each of `y`.

    Args:
        x: An array of any shape, possibly empty. It is flattened.
        y: Likewise.

    Returns:
        An array of shape (x.size, y.size).

    Examples:
        >>> jaxops.outer([1, 2], [3, 4]).tolist()
        [[3, 4], [6, 8]]
    """
    x, y = as_array(x, "x"), as_array(y, "y")
    check_result_size((x.size, y.size))
    return _widened(_outer, x, y)


def _outer(x: Array, y: Array) -> Array:
    return broadcast_product(x.reshape(x.size, 1), y.reshape(1, y.size))


@op
@refusing_overflow
def kron(x: ArrayLike, y: ArrayLike, name: str | None = None) -> Array:
    """The Kronecker product: blocks of `y`, each times one element of `x`. Nothing is static.

    Args:
        x: An array of any shape, possibly empty.
        y: Likewise. The one of lower rank gains leading axes of size 1.

    Returns:
        An array in the promoted dtype, whose size along each axis is the product of theirs.

    Examples:
        >>> jaxops.kron([[1, 0], [0, 2]], [3, 4]).tolist()
        [[3, 4, 0, 0], [0, 0, 6, 8]]
    """
    x, y = as_array(x, "x"), as_array(y, "y")
    blocks, block = (padded(a.shape, max(x.ndim, y.ndim)) for a in (x, y))
    check_result_size([m * n for m, n in zip(blocks, block, strict=True)])
    return _widened(_kron, x, y, blocks=blocks, block=block)


def _kron(x: Array, y: Array, *, blocks: Shape, block: Shape) -> Array:
    # Broadcasting over interleaved axes would double the rank of the gradient's sum of products,
    # and XLA crashes at a high one (see `workarounds.unfused`).
    products, rank = _outer(x, y).reshape((*blocks, *block)), len(block)
    interleaved = products.transpose([i for axis in range(rank) for i in (axis, axis + rank)])
    return interleaved.reshape([m * n for m, n in zip(blocks, block, strict=True)])


@op
@refusing_overflow
def cross(
    x: ArrayLike, y: ArrayLike, axis: IntLike | None = _FIRST_AXIS_OF_THREE, name: str | None = None
) -> Array:
    """The cross product of 3-vectors. A vector crossed with itself gives exactly 0.

    Args:
        x: An array, possibly empty along its other axes.
        y: An array of the same shape.
        axis: Static. The axis of the vectors. 9 and None mean the first axis of size 3, even if
            that is a batch axis.

    Returns:
        An array of that shape.

    Examples:
        >>> jaxops.cross([1, 0, 0], [0, 1, 0]).tolist() == [0, 0, 1]
        True
    """
    x, y = as_array(x, "x"), as_array(y, "y")
    assert_min_rank(x, "x", 1)
    assert_shape(y, "y", x.shape, "like x")
    if axis is None or as_int(axis, "axis") == _FIRST_AXIS_OF_THREE:
        if 3 not in x.shape:
            raise error(ValueError, f"x must have an axis of size 3, got shape {x.shape}.")
        axis = x.shape.index(3)
    axis = as_axis(axis, x.ndim)
    assert_axis_size(x, "x", axis, 3, "for a cross product")
    return _widened(_cross, x, y, axis=axis)


def _cross(x: Array, y: Array, *, axis: int) -> Array:
    u, v = jnp.unstack(x, axis=axis), jnp.unstack(y, axis=axis)
    pairs = ((1, 2), (2, 0), (0, 1))
    return jnp.stack([block_fma(u[i] * v[j]) - block_fma(u[j] * v[i]) for i, j in pairs], axis)
