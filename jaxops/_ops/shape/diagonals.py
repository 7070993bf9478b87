"""Diagonals and triangles of matrices."""

from __future__ import annotations

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, IntLike, as_array, as_int, as_size
from jaxops._core.asserts import assert_min_rank, assert_rank
from jaxops._core.axes import Axes, as_axis
from jaxops._core.broadcasting import with_rank
from jaxops._core.dtypes import accumulation_dtype, cast, default_int, widen
from jaxops._core.errors import error, op
from jaxops._core.narrowing import refusing_overflow
from jaxops._core.scalars import as_fill_for
from jaxops._core.sizes import check_result_size, is_static
from jaxops._core.staging import compiled
from jaxops._numerics.replication import replicate, replicating_shared_halves
from jaxops._steps.along_axis import read


def _triangle(function: Callable[..., Array], x: ArrayLike, diagonal: IntLike) -> Array:
    x = as_array(x, "x")
    assert_min_rank(x, "x", 2)
    offset = as_size(diagonal, "diagonal")
    offset = min(max(offset, -(2**30)), 2**30) if is_static(offset) else offset
    return compiled(function)(x, k=offset)


@op
def tril(x: ArrayLike, diagonal: IntLike = 0, name: str | None = None) -> Array:
    """`x` with zeros above a diagonal, whatever values were there.

    Args:
        x: Matrices of any dtype, of shape (..., M, N), possibly empty.
        diagonal: Static. 0 is the main one, and positive ones lie above it.

    Returns:
        An array like `x`.

    Examples:
        >>> jaxops.tril([[1, 2], [3, 4]]).tolist()
        [[1, 0], [3, 4]]
    """
    return _triangle(jnp.tril, x, diagonal)


@op
def triu(x: ArrayLike, diagonal: IntLike = 0, name: str | None = None) -> Array:
    """`x` with zeros below a diagonal, whatever values were there.

    Args:
        x: Matrices of any dtype, of shape (..., M, N), possibly empty.
        diagonal: Static. 0 is the main one, and positive ones lie above it.

    Returns:
        An array like `x`.

    Examples:
        >>> jaxops.triu([[1, 2], [3, 4]], 1).tolist()
        [[0, 2], [0, 0]]
    """
    return _triangle(jnp.triu, x, diagonal)


@op
def diag(
    x: ArrayLike, offset: IntLike = 0, padding_value: ArrayLike = 0, name: str | None = None
) -> Array:
    """A matrix with the vector `x` on a diagonal, or a diagonal of the matrix `x`.

    Args:
        x: A vector or a matrix of any dtype, possibly empty.
        offset: Static. 0 is the main diagonal, and positive ones lie above it.
        padding_value: The scalar that fills the rest of a new matrix.

    Returns:
        For a vector of n, a square of side `n + abs(offset)`. For a matrix, a vector.

    Examples:
        >>> jaxops.diag([1, 2], padding_value=9).tolist()
        [[1, 9], [9, 2]]
    """
    x, offset = as_array(x, "x"), as_int(offset, "offset")
    assert_rank(x, "x", 1, 2)
    if x.ndim == 2:
        return _diagonal(x, offset=offset, axes=(0, 1))
    padding = as_fill_for(x, padding_value, "padding_value")
    check_result_size((x.size + abs(offset),) * 2)
    return _embed(x, padding, offset=offset, axes=(0, 1))


@op
def diag_embed(
    input: ArrayLike,
    offset: IntLike = 0,
    dim1: IntLike = -2,
    dim2: IntLike = -1,
    name: str | None = None,
) -> Array:
    """Matrices of zeros, each with one vector of `input` on a diagonal. `diagonal` undoes it.

    Args:
        input: Vectors of any dtype, of shape (..., N), possibly empty. Unlike in Paddle, they get
            a gradient.
        offset: Static. 0 is the main diagonal, and a positive one moves along `dim2`.
        dim1: Static. The result's axis of the rows.
        dim2: Static. The result's axis of the columns.

    Returns:
        An array of one more axis, with the size `N + abs(offset)` along `dim1` and `dim2`.

    Examples:
        >>> jaxops.diag_embed([[1, 2], [3, 4]]).tolist()
        [[[1, 0], [0, 2]], [[3, 0], [0, 4]]]
    """
    x, offset = as_array(input, "input"), as_int(offset, "offset")
    assert_min_rank(x, "input", 1)
    axes = _matrix_axes(x.ndim + 1, dim1=dim1, dim2=dim2)
    check_result_size((*x.shape[:-1], *(x.shape[-1] + abs(offset),) * 2))
    return _embed(x, None, offset=offset, axes=axes)


@compiled
@replicating_shared_halves
def _embed(x: Array, padding: Array | None, *, offset: int, axes: Axes) -> Array:
    side = x.shape[-1] + abs(offset)
    shape = (*x.shape[:-1], side, side)
    row = jnp.pad(x, [*[(0, 0)] * (x.ndim - 1), (max(offset, 0), max(-offset, 0))])
    values = replicate(jnp.expand_dims(row, -2), shape=shape)
    rest = (
        np.zeros((), x.dtype) if padding is None else replicate(cast(padding, x.dtype), shape=shape)
    )
    is_diagonal = with_rank(jnp.eye(side, k=offset, dtype=bool), len(shape))
    return jnp.moveaxis(jnp.where(is_diagonal, values, rest), (-2, -1), axes)


def _matrix_axes(rank: int, **given: IntLike) -> Axes:
    """The axes of the rows and the columns."""
    rows, columns = (as_axis(axis, rank, name) for name, axis in given.items())
    if rows == columns:
        raise error(ValueError, f"{' and '.join(given)} must differ, but both name axis {rows}.")
    return rows, columns


def _diagonal_of(x: ArrayLike, offset: IntLike, axis1: IntLike, axis2: IntLike) -> Array:
    x = as_array(x, "x")
    assert_min_rank(x, "x", 2)
    axes = _matrix_axes(x.ndim, axis1=axis1, axis2=axis2)
    return _diagonal(x, offset=as_int(offset, "offset"), axes=axes)


@compiled
def _diagonal(x: Array, *, offset: int, axes: Axes) -> Array:
    x = jnp.moveaxis(x, axes, (-2, -1))
    *batch, rows, columns = x.shape
    top, left = max(-offset, 0), max(offset, 0)
    length = jax.core.max_dim(jax.core.min_dim(rows - top, columns - left), 0)
    if length == 0:
        return jnp.zeros((*batch, 0), x.dtype)
    indices = (top * columns + left) + (columns + 1) * lax.iota(default_int(), length)
    flat = x.reshape(*batch, rows * columns)
    return read(flat, with_rank(indices, flat.ndim), axis=len(batch))


@op
def diagonal(
    x: ArrayLike,
    offset: IntLike = 0,
    axis1: IntLike = 0,
    axis2: IntLike = 1,
    name: str | None = None,
) -> Array:
    """The diagonals across two axes; empty if the offset lies outside.

    Args:
        x: An array of any dtype, at least 2-D.
        offset: Static. A positive one moves along `axis2`.
        axis1: Static. The axis of the rows.
        axis2: Static. The axis of the columns.

    Returns:
        The other axes of `x`, then the diagonal.

    Examples:
        >>> jaxops.diagonal([[1, 2], [3, 4]]).tolist()
        [1, 4]
    """
    return _diagonal_of(x, offset, axis1, axis2)


@op
@refusing_overflow
def trace(
    x: ArrayLike,
    offset: IntLike = 0,
    axis1: IntLike = 0,
    axis2: IntLike = 1,
    name: str | None = None,
) -> Array:
    """The sums of the diagonals across two axes; 0 for an empty one.

    Args:
        x: An array, at least 2-D. What lies off the diagonal is not read.
        offset: Static. A positive one moves along `axis2`.
        axis1: Static. The axis of the rows.
        axis2: Static. The axis of the columns.

    Returns:
        The other axes of `x`, in its dtype; bools give int32.

    Examples:
        >>> int(jaxops.trace([[1, 2], [3, 4]]))
        5
    """
    return _sum_rows(_diagonal_of(x, offset, axis1, axis2))


@compiled
def _sum_rows(x: Array) -> Array:
    return cast(widen(x).sum(-1), accumulation_dtype(x.dtype) if x.dtype == bool else x.dtype)
