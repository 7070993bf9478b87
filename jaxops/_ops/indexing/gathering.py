"""Ops that read by index.

Negative indices count from the end. A concrete index out of range raises IndexError; a traced one
reads NaN, or an integer dtype's highest value; see `check_indices`.
"""

from __future__ import annotations

from jax import Array

from jaxops._core.arguments import ArrayLike, IntLike, as_array, as_flag
from jaxops._core.asserts import assert_axis_size, assert_rank
from jaxops._core.errors import op
from jaxops._core.indices import as_index
from jaxops._core.sizes import with_size
from jaxops._core.staging import compiled
from jaxops._ops.indexing.operands import (
    along_axis_index,
    array_and_axis,
    check_index_list,
    check_order,
    coordinates,
    flatten_coordinates,
    leading_block,
)
from jaxops._steps.along_axis import read_checked, resolve, take_slices


@op
def take_along_axis(
    arr: ArrayLike,
    indices: ArrayLike,
    axis: IntLike,
    broadcast: bool = True,
    name: str | None = None,
) -> Array:
    """Pick elements along an axis: `out[i, j] = arr[i, indices[i, j]]` for axis 1.

    Empty indices give an empty result, and a zero gradient. Half-precision gradients add up in
    float32. A concrete index out of range raises IndexError; see `check_indices` for traced ones.

    Args:
        arr: An array of any dtype.
        indices: Integers, with the rank of `arr`. Negative ones count from the end.
        axis: Static.
        broadcast: Static. If true, `arr` and `indices` broadcast along the other axes. If not,
            smaller indices select from the leading block of `arr`.

    Returns:
        An array with the broadcast shape of `indices`.

    Examples:
        >>> jaxops.take_along_axis([[1, 2], [3, 4]], [[-1]], axis=0).tolist()
        [[3, 4]]
        >>> jaxops.take_along_axis([[1, 2], [3, 4]], [[-1]], axis=0, broadcast=False).tolist()
        [[3]]
    """
    arr, axis = array_and_axis(arr, "arr", axis)
    broadcast = as_flag(broadcast, "broadcast")
    index = along_axis_index(arr, indices, axis, broadcast, is_write=False)
    return _take_along(arr, index, axis=axis, broadcast=broadcast)


@compiled
def _take_along(x: Array, index: Array, *, axis: int, broadcast: bool) -> Array:
    """Elements picked along `axis`."""
    if not broadcast:
        x = leading_block(x, with_size(index.shape, axis, x.shape[axis]))
    return read_checked(x, resolve(index, x.shape[axis]), axis=axis)


def _select_slices(x: ArrayLike, index: ArrayLike, axis: IntLike, scalar: bool) -> Array:
    check_order(index, axis, "x, index, axis")
    x, axis = array_and_axis(x, "x", axis)
    index = as_index(index, "index", x.shape[axis])
    check_index_list(index, "index", scalar=True)
    index_shape = index.shape[:1] if scalar else (index.size,)
    return take_slices(x, index, axis=axis, index_shape=index_shape, is_checked=True)


@op
def gather(
    x: ArrayLike, index: ArrayLike, axis: IntLike | None = None, name: str | None = None
) -> Array:
    """Pick slices along an axis. An empty index gives an empty result.

    Args:
        x: An array of any dtype.
        index: Integers of shape (n,) or (n, 1), or a scalar, which removes the axis.
        axis: Static; 0 by default.

    Returns:
        An array of size n along `axis`.

    Examples:
        >>> jaxops.gather([[1, 2], [3, 4], [5, 6]], [2, 0]).tolist()
        [[5, 6], [1, 2]]
    """
    return _select_slices(x, index, 0 if axis is None else axis, scalar=True)


@op
def index_select(
    x: ArrayLike, index: ArrayLike, axis: IntLike = 0, name: str | None = None
) -> Array:
    """Pick slices along an axis, keeping the rank. An empty index gives an empty result.

    Args:
        x: An array of any dtype.
        index: Integers of shape (n,) or (n, 1).
        axis: Static.

    Returns:
        An array of size n along `axis`.

    Examples:
        >>> jaxops.index_select([[1, 2], [3, 4]], [1, 1, 0], axis=1).tolist()
        [[2, 2, 1], [4, 4, 3]]
    """
    return _select_slices(x, index, axis, scalar=False)


@op
def gather_nd(x: ArrayLike, index: ArrayLike, name: str | None = None) -> Array:
    """Pick slices by coordinates. Nothing is static; no coordinates give an empty result.

    Args:
        x: An array of any dtype.
        index: Integers of shape (..., k): coordinates along the first k axes of `x`.

    Returns:
        An array of shape `index.shape[:-1] + x.shape[k:]`.

    Examples:
        >>> jaxops.gather_nd([[1, 2], [3, 4]], [[0, 1], [1, 0]]).tolist()
        [2, 3]
    """
    x = as_array(x, "x")
    return _take_coordinates(x, coordinates(x, index))


@compiled
def _take_coordinates(x: Array, coordinates: Array) -> Array:
    """The slices that the last axis of `coordinates` addresses."""
    merged, index = flatten_coordinates(x, coordinates)
    return read_checked(merged, index, axis=0).reshape((*coordinates.shape[:-1], *merged.shape[1:]))


@op
def index_sample(x: ArrayLike, index: ArrayLike, name: str | None = None) -> Array:
    """Pick elements within each row: `out[i, j] = x[i, index[i, j]]`. Nothing is static.

    Args:
        x: An array of any dtype, of shape (N, M).
        index: Integers of shape (N, K), possibly empty.

    Returns:
        An array of shape (N, K).

    Examples:
        >>> jaxops.index_sample([[1, 2], [3, 4]], [[1], [0]]).tolist()
        [[2], [3]]
    """
    x = as_array(x, "x")
    assert_rank(x, "x", 2)
    index = as_index(index, "index", x.shape[1])
    assert_rank(index, "index", 2)
    assert_axis_size(index, "index", 0, x.shape[0], f"for the rows of x, of shape {x.shape}")
    return _take_along(x, index, axis=1, broadcast=True)
