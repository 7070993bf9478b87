"""Ops that read by index.

Negative indices count from the end. A concrete index out of range raises IndexError; a traced one
reads NaN, or 0 for integers and bool, unless `check_indices` is on.
"""

from jax import Array

from jaxops._core.arguments import ArrayLike, IntLike, as_array, as_flag, as_size
from jaxops._core.asserts import assert_real
from jaxops._core.axes import as_axis
from jaxops._core.errors import error, op
from jaxops._core.indices import as_index
from jaxops._core.sizes import surely_less
from jaxops._kernels import gathers
from jaxops._ops.index_shapes import along_axis_index, array_and_axis, check_index_list, coordinates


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
    index = along_axis_index(arr, indices, axis, broadcast, arr_can_grow=True)
    return gathers.take_along(arr, index, axis=axis, broadcast=broadcast)


def _take_slices(x: ArrayLike, index: ArrayLike, axis: IntLike, scalar: bool) -> Array:
    x, axis = array_and_axis(x, "x", axis)
    index = as_index(index, "index", x.shape[axis])
    check_index_list(index, "index", scalar=True)
    index_shape = index.shape[:1] if scalar else (index.size,)
    return gathers.take_slices(x, index, axis=axis, index_shape=index_shape)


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
    return _take_slices(x, index, 0 if axis is None else axis, scalar=True)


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
    return _take_slices(x, index, axis, scalar=False)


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
    return gathers.take_coordinates(x, coordinates(x, index))


@op
def topk(
    x: ArrayLike,
    k: IntLike,
    axis: IntLike | None = None,
    largest: bool = True,
    sorted: bool = True,
    name: str | None = None,
) -> tuple[Array, Array]:
    """The k largest or smallest elements along an axis, and their places.

    NaN counts as the largest value. Among ties the earliest are chosen, and they alone get
    gradient. Unlike in Paddle, `k=0` is allowed and gives empty results.

    Args:
        x: A real or boolean array.
        k: Static; at most the size of the axis.
        axis: Static; the last by default.
        largest: Static. False picks the smallest.
        sorted: Static. The result is sorted either way.

    Returns:
        Values, and indices of JAX's default integer dtype, both of size k along `axis`.

    Examples:
        >>> values, indices = jaxops.topk([1, 9, 4], 2)
        >>> values.tolist(), indices.tolist()
        ([9, 4], [1, 2])
    """
    x, k = as_array(x, "x"), as_size(k, "k", minimum=0)
    assert_real(x, "x")
    axis = as_axis(-1 if axis is None else axis, x.ndim)
    largest, _ = as_flag(largest, "largest"), as_flag(sorted, "sorted")
    size = x.shape[axis] if x.ndim else 1
    if surely_less(size, k):
        raise error(ValueError, f"k must be at most {size}, the size of axis {axis} of x, got {k}.")
    if x.ndim == 0 and k == 1:
        values, indices = gathers.top(x[None], k=1, axis=0, largest=largest)
        return values[0], indices[0]
    return gathers.top(x if x.ndim else x[None], k=k, axis=axis, largest=largest)
