"""`sort`, `argsort`, `argmax` and `argmin`."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from jaxops._core.arguments import ArrayLike, IntLike, as_flag, as_int, as_real_array
from jaxops._core.axes import Axes, as_axes, as_axis, check_not_empty, reduced_shape
from jaxops._core.dtypes import DType, cast, default_int, widen
from jaxops._core.errors import op
from jaxops._core.staging import compiled
from jaxops._numerics.workarounds import force_rounding
from jaxops._ops.search.order import as_index_dtype, in_order
from jaxops._steps.along_axis import read


def _sort(
    x: ArrayLike, axis: IntLike, descending: bool, stable: bool, return_indices: bool
) -> Array:
    x, _ = as_real_array(x, "x"), as_flag(stable, "stable")
    axis, descending = as_axis(axis, x.ndim), as_flag(descending, "descending")
    return _sorted(x, axis=axis, descending=descending, return_indices=return_indices)


@compiled
def _sorted(x: Array, *, axis: int, descending: bool, return_indices: bool) -> Array:
    rows = jnp.atleast_1d(x)
    indices = in_order(rows, axis, descending=descending)[1]
    result = cast(indices, default_int()) if return_indices else read(rows, indices, axis=axis)
    return result.reshape(x.shape)


@op
def sort(
    x: ArrayLike,
    axis: IntLike = -1,
    descending: bool = False,
    stable: bool = False,
    name: str | None = None,
) -> Array:
    """The elements in order along an axis. NaN counts as the largest value.

    Args:
        x: A real or boolean array, possibly empty.
        axis: Static.
        descending: Static.
        stable: Static. It has no effect: ties always keep their order.

    Returns:
        An array like `x`.

    Examples:
        >>> jaxops.sort([3, 1, 2], descending=True).tolist()
        [3, 2, 1]
    """
    return _sort(x, axis, descending, stable, return_indices=False)


@op
def argsort(
    x: ArrayLike,
    axis: IntLike = -1,
    descending: bool = False,
    stable: bool = False,
    name: str | None = None,
) -> Array:
    """The indices from which `sort` takes its elements. The arguments are those of `sort`.

    Returns:
        Integers of the shape of `x`.

    Examples:
        >>> jaxops.argsort([3, 1, 3], descending=True).tolist()
        [0, 2, 1]
    """
    return _sort(x, axis, descending, stable, return_indices=True)


def _checked_arg_extreme(
    kind: str, x: ArrayLike, axis: IntLike | None, keepdim: bool | None, dtype: Any
) -> Array:
    x, keepdim = as_real_array(x, "x"), keepdim is not None and as_flag(keepdim, "keepdim")
    axes = as_axes(None if axis is None else as_int(axis, "axis"), x.ndim)
    check_not_empty(x.shape, axes, "x", f"the place of the {kind}imum")
    return _arg_extreme(x, kind=kind, axes=axes, keepdim=keepdim, dtype=as_index_dtype(dtype))


@compiled
def _arg_extreme(x: Array, *, kind: str, axes: Axes, keepdim: bool, dtype: DType) -> Array:
    rows, axis = (x, axes[0]) if len(axes) == 1 else (x.reshape(-1), 0)
    index = (lax.argmax if kind == "max" else lax.argmin)(widen(force_rounding(rows)), axis, dtype)
    return index.reshape(reduced_shape(x.shape, axes, keepdim))


@op
def argmax(
    x: ArrayLike,
    axis: IntLike | None = None,
    keepdim: bool = False,
    dtype: DTypeLike = "int64",
    name: str | None = None,
) -> Array:
    """The index of the first maximum, or of the first NaN. An empty axis raises ValueError.

    Args:
        x: A real or boolean array.
        axis: Static. None searches `x` as if it were flat.
        keepdim: Static. Whether searched axes stay, with size 1.
        dtype: Static. "int32", or "int64" for JAX's default integer.

    Returns:
        Integers, in the shape of `x` without the searched axes.

    Examples:
        >>> jaxops.argmax([[1, 9, 9], [7, 2, 3]], axis=1).tolist()
        [1, 0]
    """
    return _checked_arg_extreme("max", x, axis, keepdim, dtype)


@op
def argmin(
    x: ArrayLike,
    axis: IntLike | None = None,
    keepdim: bool = False,
    dtype: DTypeLike = "int64",
    name: str | None = None,
) -> Array:
    """The index of the first minimum, or of the first NaN. The arguments are those of `argmax`.

    Returns:
        Integers, in the shape of `x` without the searched axes.

    Examples:
        >>> int(jaxops.argmin([[4, 9], [1, 2]]))
        2
    """
    return _checked_arg_extreme("min", x, axis, keepdim, dtype)
