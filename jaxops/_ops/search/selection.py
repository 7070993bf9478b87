"""Elements that are chosen by their rank or by their frequency: `kthvalue` and `mode`."""

from __future__ import annotations

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, IntLike, as_flag, as_int, as_real_array, as_size
from jaxops._core.axes import Axes, as_axes, check_not_empty, reduced_shape
from jaxops._core.dtypes import cast, default_int
from jaxops._core.errors import error, op
from jaxops._core.sizes import Shape, Size, surely_less
from jaxops._core.staging import compiled
from jaxops._ops.search.order import as_ranks, as_rows, in_order
from jaxops._steps.along_axis import gather, read


@op
def kthvalue(
    x: ArrayLike,
    k: IntLike,
    axis: IntLike | None = None,
    keepdim: bool = False,
    name: str | None = None,
) -> tuple[Array, Array]:
    """The k-th smallest element along an axis, and its index.

    It is the element that `sort` puts in place `k - 1`: NaN counts as the largest value, and ties
    keep their order. That element alone gets gradient. An empty axis raises ValueError.

    Args:
        x: A real or boolean array.
        k: Static. From 1, for the minimum, to the size of the axis.
        axis: Static; the last by default.
        keepdim: Static. Whether the axis stays, with size 1.

    Returns:
        Values, and indices of JAX's default integer dtype, in the shape of `x` without the axis.

    Examples:
        >>> [int(a) for a in jaxops.kthvalue([7, 1, 9, 4], 2)]
        [4, 3]
    """
    x, k = as_real_array(x, "x"), as_size(k, "k", minimum=1)
    axes, shape = _checked_axis(x, -1 if axis is None else axis, keepdim, "a k-th value")
    size = x.shape[axes[0]] if axes else 1
    if surely_less(size, k):
        raise error(ValueError, f"k must be at most {size}, the size of the axis of x, got {k}.")
    return _kth(x, k=k, axes=axes, shape=shape)


@op
def mode(
    x: ArrayLike, axis: IntLike = -1, keepdim: bool = False, name: str | None = None
) -> tuple[Array, Array]:
    """The most frequent value along an axis, and the index of its last occurrence.

    Among values that are equally frequent, the smallest wins. No NaN equals another, so the mode is
    NaN only if all elements are. The element at the index alone gets gradient. Unlike in Paddle, an
    empty axis raises ValueError.

    Args:
        x: A real or boolean array.
        axis: Static.
        keepdim: Static. Whether the axis stays, with size 1.

    Returns:
        Values, and indices of JAX's default integer dtype, in the shape of `x` without the axis.

    Examples:
        >>> [int(a) for a in jaxops.mode([5, 2, 5, 2, 1])]
        [2, 3]
    """
    x = as_real_array(x, "x")
    axes, shape = _checked_axis(x, axis, keepdim, "a mode")
    return _mode(x, axes=axes, shape=shape)


def _checked_axis(x: Array, axis: IntLike, keepdim: bool, quantity: str) -> tuple[Axes, Shape]:
    """The axis to reduce, or none for a scalar, and the shape of the results."""
    axes = as_axes(as_int(axis, "axis"), x.ndim)
    check_not_empty(x.shape, axes, "x", quantity)
    return axes, reduced_shape(x.shape, axes, as_flag(keepdim, "keepdim"))


def chosen(rows: Array, index: Array, shape: Shape) -> tuple[Array, Array]:
    """The element of each row at `index`, and that index, as an op returns them."""
    value = read(rows, index, axis=rows.ndim - 1)
    return value.reshape(shape), cast(index, default_int()).reshape(shape)


@compiled
def _kth(x: Array, *, k: Size, axes: Axes, shape: Shape) -> tuple[Array, Array]:
    rows = as_rows(x, axes)
    index = in_order(rows, rows.ndim - 1, as_ranks(rows.ndim, k - 1))[1]
    return chosen(rows, index, shape)


@compiled
def _mode(x: Array, *, axes: Axes, shape: Shape) -> tuple[Array, Array]:
    rows = as_rows(x, axes)
    last = rows.ndim - 1
    keys, order = in_order(rows, last)
    places = lax.broadcasted_iota(jnp.int32, keys.shape, last)
    # NaNs come last, and each starts a run of its own.
    is_nan = places >= jnp.sum(~jnp.isnan(rows), last, dtype=jnp.int32, keepdims=True)
    starts_run = (keys != jnp.roll(keys, 1, last)) | is_nan
    repeats = places - lax.cummax(jnp.where(starts_run, places, 0), last)
    end_of_longest = lax.argmax(repeats, last, jnp.int32)[..., None]
    return chosen(rows, gather(order, end_of_longest, last), shape)
