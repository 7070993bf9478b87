"""Ops that return a copy of an array with some elements written by index.

Negative indices count from the end. A concrete index out of range raises IndexError; a traced one
makes the whole result NaN; see `check_indices`.
"""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.arguments import (
    ArrayLike,
    IntLike,
    IntsLike,
    as_alpha,
    as_array,
    as_flag,
    as_option,
    as_sizes,
)
from jaxops._core.asserts import assert_min_rank, assert_rank, assert_real, assert_shape
from jaxops._core.broadcasting import check_expands
from jaxops._core.chunking import chunked_under_vmap
from jaxops._core.dtype_arguments import as_values_for
from jaxops._core.dtypes import cast, widen
from jaxops._core.errors import error, op
from jaxops._core.faults import poisoning
from jaxops._core.indices import as_index
from jaxops._core.narrowing import refusing_overflow
from jaxops._core.sizes import check_result_size, surely_less, with_size
from jaxops._core.staging import compiled
from jaxops._ops.indexing.operands import (
    along_axis_index,
    array_and_axis,
    check_index_list,
    check_order,
    coordinates,
    flatten_coordinates,
    leading_block,
    pytorch_order_error,
)
from jaxops._ops.indexing.scatter_reduce import scatter_reduce
from jaxops._steps import along_axis
from jaxops._steps.along_axis import slice_index
from jaxops._steps.coordinates import resolve_coordinates

_REDUCTIONS = ("assign", "add", "mul", "multiply", "mean", "amax", "amin")


def _written_values(_: Any, __: Any, values: Any, *___: Any) -> Any:
    """Tell `chunked_under_vmap` that each batch item needs its own copy of `values`."""
    return values


@op
@poisoning
@refusing_overflow
def put_along_axis(
    arr: ArrayLike,
    indices: ArrayLike,
    values: ArrayLike,
    axis: IntLike,
    reduce: str = "assign",
    include_self: bool = True,
    broadcast: bool = True,
    name: str | None = None,
) -> Array:
    """Write elements along an axis: `out[i, indices[i, j]] = values[i, j]` for axis 1.

    Among duplicate assignments the last wins and alone gets gradient. Ties in "amax" and "amin"
    share it. Empty indices change nothing. Unlike in Paddle, indices that are longer than `arr`
    along `axis` are broadcast like any others.

    Args:
        arr: An array of any dtype.
        indices: Integers, with the rank of `arr`.
        values: Broadcast to the shape of the indices, and cast to the dtype of `arr`.
        axis: Static.
        reduce: Static. "assign", "add", "mul" (or "multiply"), "mean", "amax" or "amin".
            A mean of integers is rounded down.
        include_self: Static. Whether an element's old value takes part in its reduction.
        broadcast: Static. If true, `indices` broadcast to `arr` along the other axes. If not,
            they address the leading blocks of `arr` and `values`.

    Returns:
        An array with the shape and dtype of `arr`.

    Examples:
        >>> jaxops.put_along_axis([1, 1, 1], [0, 0], [5, 7], axis=0).tolist()
        [7, 1, 1]
        >>> jaxops.put_along_axis([1, 1, 1], [0, 0], [5, 7], axis=0, reduce="add").tolist()
        [13, 1, 1]
    """
    arr, axis = array_and_axis(arr, "arr", axis)
    reduce = as_option(reduce, "reduce", _REDUCTIONS).replace("multiply", "mul")
    include_self = as_flag(include_self, "include_self")
    broadcast = as_flag(broadcast, "broadcast")
    if reduce in ("amax", "amin"):
        assert_real(arr, "arr")
    index = along_axis_index(arr, indices, axis, broadcast, is_write=True)
    values = as_values_for(arr, values, "values")
    if broadcast:
        check_expands(values.shape, with_size(arr.shape, axis, index.shape[axis]), "values")
    elif values.ndim:
        assert_rank(values, "values", 0, index.ndim)
        if any(map(surely_less, values.shape, index.shape)):
            raise error(
                ValueError,
                f"values of shape {values.shape} must be no smaller than indices of shape "
                f"{index.shape} when broadcast=False.",
            )
    return _put_along(
        arr, index, values, axis=axis, reduce=reduce, include_self=include_self, broadcast=broadcast
    )


@compiled
@chunked_under_vmap(_written_values)
def _put_along(
    x: Array,
    index: Array,
    values: Array,
    *,
    axis: int,
    reduce: str,
    include_self: bool,
    broadcast: bool,
) -> Array:
    """Elements written along `axis`."""
    index = resolve_coordinates(index[..., None], (x.shape[axis],))
    if broadcast:
        return scatter_reduce(x, index, values, axis, reduce, include_self)
    block = leading_block(x, with_size(index.shape, axis, x.shape[axis]))
    values = leading_block(values, index.shape) if values.ndim else values
    block = scatter_reduce(block, index, values, axis, reduce, include_self)
    return lax.dynamic_update_slice(x, block, (0,) * x.ndim)


@op
@poisoning
@refusing_overflow
def scatter(
    x: ArrayLike,
    index: ArrayLike,
    updates: ArrayLike,
    overwrite: bool = True,
    name: str | None = None,
) -> Array:
    """Replace rows of `x`. An empty index changes nothing.

    Args:
        x: An array of any dtype, of shape (m, ...).
        index: Integers of shape (n,) or (n, 1), or a scalar.
        updates: The new rows, of shape (n, ...), or one row for a scalar index. As in Paddle,
            rows beyond the n-th are ignored.
        overwrite: Static. If true, the last of duplicate updates wins and alone gets gradient.
            If not, a row is replaced by the sum of its updates.

    Returns:
        An array with the shape and dtype of `x`.

    Examples:
        >>> jaxops.scatter([1, 1, 1], [2, 2], [5, 7]).tolist()
        [1, 1, 7]
        >>> jaxops.scatter([1, 1, 1], [2, 2], [5, 7], overwrite=False).tolist()
        [1, 1, 12]
    """
    if (
        type(index) is int
        and isinstance(overwrite, Array | np.ndarray | list)
        and np.ndim(overwrite)
    ):
        raise pytorch_order_error(
            "overwrite", "x, index, updates, overwrite", " Along an axis, use put_along_axis."
        )
    x = as_array(x, "x")
    assert_min_rank(x, "x", 1)
    index, updates = as_index(index, "index", x.shape[0]), as_values_for(x, updates, "updates")
    check_index_list(index, "index", scalar=True)
    rows = index.shape[:1]
    if updates.ndim == x.ndim and not surely_less(updates.shape[0], index.size):
        rows = updates.shape[:1]
    assert_shape(updates, "updates", (*rows, *x.shape[1:]), "to give each index a row of x")
    reduce = "assign" if as_flag(overwrite, "overwrite") else "add"
    return _put_rows(x, index, updates, reduce=reduce)


@compiled
@chunked_under_vmap(_written_values)
def _put_rows(x: Array, index: Array, rows: Array, *, reduce: str) -> Array:
    """Replace each indexed row by the last of its updates, or by their sum."""
    rows = rows if rows.ndim == x.ndim else rows[None]
    return scatter_reduce(x, slice_index(index, x.shape, 0), rows[: index.size], 0, reduce, False)


@op
@poisoning
@refusing_overflow
def scatter_nd_add(
    x: ArrayLike, index: ArrayLike, updates: ArrayLike, name: str | None = None
) -> Array:
    """Add to slices by coordinates; duplicates add up. Nothing is static.

    An empty list of coordinates changes nothing.

    Args:
        x: An array of any dtype.
        index: Integers of shape (..., k): coordinates along the first k axes of `x`.
        updates: An array of shape `index.shape[:-1] + x.shape[k:]`.

    Returns:
        An array with the shape and dtype of `x`.

    Examples:
        >>> jaxops.scatter_nd_add([[0, 0], [0, 0]], [[0, 1], [0, 1]], [5, 7]).tolist()
        [[0, 12], [0, 0]]
    """
    x = as_array(x, "x")
    index, updates = coordinates(x, index), as_values_for(x, updates, "updates")
    expected = (*index.shape[:-1], *x.shape[index.shape[-1] :])
    assert_shape(updates, "updates", expected, "to give each coordinate a slice of the result")
    return _add_at_coordinates(x, index, updates)


@compiled
@chunked_under_vmap(_written_values)
def _add_at_coordinates(x: Array, coordinates: Array, values: Array) -> Array:
    """`values` added to the slices that the last axis of `coordinates` addresses."""
    merged, index = flatten_coordinates(x, coordinates)
    values = values.reshape(index.size, *merged.shape[1:])
    return scatter_reduce(merged, index, values, 0, "add", True).reshape(x.shape)


@op
@poisoning
@refusing_overflow
def index_add(
    x: ArrayLike,
    index: ArrayLike,
    axis: IntLike,
    value: ArrayLike,
    alpha: ArrayLike = 1,
    name: str | None = None,
) -> Array:
    """Add to slices along an axis; duplicates add up. An empty index changes nothing.

    Args:
        x: An array of any dtype.
        index: Integers of shape (n,).
        axis: Static.
        value: An array with the shape of `x`, but of size n along `axis`.
        alpha: A scalar that multiplies `value`.

    Returns:
        An array with the shape and dtype of `x`.

    Examples:
        >>> jaxops.index_add([0, 0, 0], [1, 1], 0, [5, 7], alpha=2).tolist()
        [0, 24, 0]
    """
    check_order(index, axis, "x, index, axis, value")
    x, axis = array_and_axis(x, "x", axis)
    index, value = as_index(index, "index", x.shape[axis]), as_values_for(x, value, "value")
    check_index_list(index, "index")
    expected = with_size(x.shape, axis, index.size)
    assert_shape(value, "value", expected, "to give each index a slice of the result")
    factor = None if as_alpha(alpha) is None else as_values_for(x, alpha, "alpha")
    return _add_slices(x, index, value, factor, axis=axis)


@compiled
@chunked_under_vmap(_written_values)
def _add_slices(x: Array, index: Array, values: Array, alpha: Array | None, *, axis: int) -> Array:
    """`alpha * values` added to the slices along `axis`."""
    wide = widen(x)
    values = cast(values, wide.dtype)
    values = values if alpha is None else values * cast(alpha, wide.dtype)
    index = slice_index(index, x.shape, axis)
    return cast(along_axis.scatter(wide, index, values, axis, "add"), x.dtype)


@op
@poisoning
@refusing_overflow
def scatter_nd(
    index: ArrayLike, updates: ArrayLike, shape: IntsLike, name: str | None = None
) -> Array:
    """Zeros, with slices added by coordinates; duplicates add up.

    Args:
        index: Integers of shape (..., k), possibly empty: coordinates along the first k axes.
        updates: An array of any dtype, of shape `index.shape[:-1] + shape[k:]`.
        shape: Static.

    Returns:
        An array of `shape`, in the dtype of `updates`.

    Examples:
        >>> jaxops.scatter_nd([[2], [0], [2]], [1, 2, 3], [3]).tolist()
        [2, 0, 4]
    """
    updates, sizes = as_array(updates, "updates"), as_sizes(shape, "shape", minimum=0)
    check_result_size(sizes)
    return scatter_nd_add(jnp.zeros(sizes, updates.dtype), index, updates)
