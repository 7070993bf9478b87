"""Integration by the trapezoidal rule."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, IntLike, as_array, as_numbers, is_traced
from jaxops._core.asserts import assert_axis_size, assert_min_rank
from jaxops._core.axes import as_axis
from jaxops._core.broadcasting import common_shape, padded
from jaxops._core.chunking import chunked_under_vmap
from jaxops._core.dtypes import DType, cast, common_float_dtype, is_inexact, widen_to_float
from jaxops._core.errors import error, op
from jaxops._core.recomputing import recomputed_if_uneven
from jaxops._core.scalars import as_scalar
from jaxops._core.sizes import Shape, is_symbolic, with_size
from jaxops._core.staging import compiled
from jaxops._numerics.replication import broadcast_product
from jaxops._numerics.sums import total
from jaxops._numerics.workarounds import block_fma, force_rounding
from jaxops._ops.scans.differences import neighbours
from jaxops._ops.scans.running_sums import running_sum


@op
def trapezoid(
    y: ArrayLike,
    x: ArrayLike | None = None,
    dx: ArrayLike | None = None,
    axis: IntLike = -1,
    name: str | None = None,
) -> Array:
    """The integral of samples along an axis, by the trapezoidal rule; 0 for fewer than two.

    Args:
        y: The samples: an array of any dtype with at least one axis, possibly empty.
        x: Where they were taken, in any order: a vector as long as the axis, or an array that has
            that length along it and otherwise broadcasts with `y`. Integers and NumPy's float64
            are subtracted before they are rounded, so timestamps keep their spacing.
        dx: In place of `x`, the spacing: one number, which may be traced. The default is 1.
        axis: Static. An axis of `y`.

    Returns:
        The broadcast shape without the axis, in the common dtype, or float32 for integers.

    Examples:
        >>> float(jaxops.trapezoid([1.0, 3.0, 3.0], x=[0.0, 1.0, 3.0]))
        8.0
    """
    return _checked(y, x, dx, axis, is_running=False)


@op
def cumulative_trapezoid(
    y: ArrayLike,
    x: ArrayLike | None = None,
    dx: ArrayLike | None = None,
    axis: IntLike = -1,
    name: str | None = None,
) -> Array:
    """The integral from the first sample to each later one. The arguments are those of `trapezoid`.

    As in `cumsum`, rounding never makes it fall over an area that is not negative.

    Returns:
        The broadcast shape, but one shorter along the axis, unless that is empty already.

    Examples:
        >>> jaxops.cumulative_trapezoid([1.0, 3.0, 3.0], dx=0.5).tolist()
        [1.0, 2.5]
    """
    return _checked(y, x, dx, axis, is_running=True)


def _checked(
    y: ArrayLike, x: ArrayLike | None, dx: ArrayLike | None, axis: IntLike, is_running: bool
) -> Array:
    y = as_array(y, "y")
    assert_min_rank(y, "y", 1)
    axis = as_axis(axis, y.ndim)
    if x is not None and dx is not None:
        raise error(ValueError, "x and dx both set the spacing; give only one of them.")
    widths: Any
    if x is None:
        widths = as_scalar(as_array(1.0 if dx is None else dx, "dx"), "dx")
        dtype = common_float_dtype(y, widths)
    else:
        places = as_array(x, "x")
        shape, dtype = _aligned_shape(places, y, axis), common_float_dtype(y, places)
        host = None if isinstance(x, Array) or is_traced(x) else as_numbers(x, "x")
        if host is not None and host.dtype == np.float64 != places.dtype:
            with np.errstate(all="ignore"):
                widths = np.diff(host.reshape(shape), axis=axis).astype(places.dtype)
        else:
            widths = _widths(places, shape=shape, axis=axis, dtype=dtype)
    return _integrate(y, widths, axis=axis, dtype=dtype, is_running=is_running)


def _aligned_shape(x: Array, y: Array, axis: int) -> Shape:
    """The shape that gives `x` the rank of `y`, with its places along `axis`."""
    own_axis = 0 if x.ndim == 1 else axis - (y.ndim - x.ndim)
    if own_axis < 0 or x.ndim > y.ndim:
        raise error(
            ValueError,
            f"x of shape {x.shape} must be a vector, or have the axes of y of shape {y.shape} from "
            f"axis {axis} or an earlier one on.",
        )
    assert_axis_size(x, "x", own_axis, y.shape[axis], f"to match axis {axis} of y")
    if x.ndim == 1:
        return with_size((1,) * y.ndim, axis, x.shape[0])
    common_shape({"y": y.shape, "x": x.shape})
    return padded(x.shape, y.ndim)


@compiled
def _widths(x: Array, *, shape: Shape, axis: int, dtype: DType) -> Array:
    x = x.reshape(shape)
    if is_inexact(x.dtype) or x.dtype == bool:
        left, right = neighbours(widen_to_float(block_fma(x), dtype), axis)
        return right - left
    left, right = neighbours(x, axis)
    unsigned = np.dtype(f"uint{8 * x.dtype.itemsize}")
    size = lax.bitcast_convert_type(jnp.maximum(left, right) - jnp.minimum(left, right), unsigned)
    return jnp.where(right < left, -widen_to_float(size, dtype), widen_to_float(size, dtype))


@compiled
@chunked_under_vmap()
@recomputed_if_uneven
def _integrate(y: Array, widths: Array, *, axis: int, dtype: DType, is_running: bool) -> Array:
    # Halving first keeps the sum of two large samples in range.
    left, right = neighbours(widen_to_float(force_rounding(y), dtype) * 0.5, axis)
    widths = widen_to_float(widths, dtype).reshape(padded(widths.shape, y.ndim))
    areas = broadcast_product(left + right, widths)
    if not is_running:
        return cast(total(areas, (axis,)), dtype)
    if is_symbolic(areas.shape[axis]):
        # JAX cannot scan an axis whose size may turn out to be 0.
        areas = jnp.pad(areas, with_size(((0, 0),) * y.ndim, axis, (1, 0)))
        return cast(neighbours(running_sum(areas, axis), axis)[1], dtype)
    return cast(areas if 0 in areas.shape else running_sum(areas, axis), dtype)
