"""Max pooling, average pooling and adaptive average pooling."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, IntLike, IntsLike, as_flag, as_number
from jaxops._core.asserts import assert_real
from jaxops._core.axes import Axes
from jaxops._core.dtypes import (
    cast,
    extreme_identity,
    float_dtype,
    is_inexact,
    widen,
    widen_to_float,
)
from jaxops._core.errors import error, op
from jaxops._core.indices import size_like
from jaxops._core.rules import gradient_rule
from jaxops._core.sharding import vary_like
from jaxops._core.sizes import MAX_AXIS, check_result_size, surely_less, with_size
from jaxops._core.staging import compiled
from jaxops._numerics.division import average_by
from jaxops._numerics.workarounds import force_rounding, from_ordered_bits, ordered_bits
from jaxops._ops.images.operands import as_images, per_axis, resized
from jaxops._ops.images.resizing import checked_resize
from jaxops._ops.images.taps import Resize
from jaxops._ops.windows.geometry import WindowAxis, as_padding, window_axes
from jaxops._steps.along_axis import scatter

_NO_INDEX = np.int32(MAX_AXIS)


def _as_pool(
    rank: int,
    x: ArrayLike,
    kernel_size: IntsLike,
    stride: IntsLike | None,
    padding: Any,
    ceil_mode: bool,
    data_format: str | None,
) -> tuple[Array, Axes, tuple[WindowAxis, ...]]:
    x, axes = as_images(x, data_format, rank + 2)
    kernels = per_axis(kernel_size, "kernel_size", rank)
    strides = kernels if stride is None else per_axis(stride, "stride", rank)
    sizes, ceil_mode = tuple(x.shape[axis] for axis in axes), as_flag(ceil_mode, "ceil_mode")
    windows = window_axes(
        sizes, kernels, strides, (1,) * rank, as_padding(padding, axes), ceil_mode
    )
    check_result_size(resized(x.shape, axes, [window.count for window in windows]))
    return x, axes, windows


def _reduce_windows(
    x: Any, start: Any, combine: Callable[..., Any], axes: Axes, windows: Sequence[WindowAxis]
) -> Any:
    ndim = len(axes) + 2
    return lax.reduce_window(
        x,
        start,
        combine,
        resized((1,) * ndim, axes, [w.kernel for w in windows]),
        resized((1,) * ndim, axes, [w.stride for w in windows]),
        resized(((0, 0),) * ndim, axes, [w.padding for w in windows]),
    )


@op
def max_pool2d(
    x: ArrayLike,
    kernel_size: IntsLike,
    stride: IntsLike | None = None,
    padding: IntsLike | Sequence[IntsLike] | str = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Array | tuple[Array, Array]:
    """The maximum of each window; NaN propagates. The first of equal elements gets the gradient.

    Args:
        x: Real images, of shape (N, C, H, W) or (N, H, W, C). N and C may be 0.
        kernel_size: Static. One size, or a height and a width.
        stride: Static. One step, or one for each axis; by default `kernel_size`.
        padding: Static, as in `conv2d`. The padding is never the maximum.
        return_mask: Static. Whether to also return each maximum's index, `row * W + column`, as
            int32.
        ceil_mode: Static. Whether to add a last window that reaches past the padding. As in Paddle
            it is kept even if it covers no pixel, and then gives the dtype's lowest number and
            index -1.
        data_format: Static. "NCHW" or "NHWC".

    Returns:
        Images in the dtype and format of `x`; or those and the indices.

    Examples:
        >>> jaxops.nn.functional.max_pool2d([[[[1, 5, 2, 0], [3, 4, 0, 1]]]], 2).tolist()
        [[[[5, 2]]]]
    """
    return max_pool(2, x, kernel_size, stride, padding, return_mask, ceil_mode, data_format)


def max_pool(
    rank: int,
    x: ArrayLike,
    kernel_size: IntsLike,
    stride: IntsLike | None,
    padding: Any,
    return_mask: bool,
    ceil_mode: bool,
    data_format: str | None,
) -> Array | tuple[Array, Array]:
    """`max_pool2d` for `rank` spatial axes."""
    x, axes, windows = _as_pool(rank, x, kernel_size, stride, padding, ceil_mode, data_format)
    assert_real(x, "x")
    values, indices = _max_pool(
        x, axes=axes, windows=windows, with_indices=as_flag(return_mask, "return_mask")
    )
    return values if indices is None else (values, indices)


@compiled
def _max_pool(
    x: Array, *, axes: Axes, windows: tuple[WindowAxis, ...], with_indices: bool
) -> tuple[Array, Array | None]:
    values, indices = _max_and_argmax(widen(force_rounding(x)), axes=axes, windows=windows)
    lowest = jnp.finfo(x.dtype).min if is_inexact(x.dtype) else extreme_identity(x.dtype, "max")
    values = jnp.where(_pixel_counts(axes, windows) == 0, lowest, cast(values, x.dtype))
    return values, jnp.where(indices == _NO_INDEX, -1, indices) if with_indices else None


def _argmax_reducer(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
    """The (key, index) pair with the larger key; on a tie, the one with the smaller index."""
    # With symbolic sizes, a reducer cannot call `jnp.where`.
    a_wins = (a[0] > b[0]) | ((a[0] == b[0]) & (a[1] < b[1]))
    return lax.select(a_wins, a[0], b[0]), lax.select(a_wins, a[1], b[1])


def _max_and_argmax_backward(
    cotangents: Any, results: Any, x: Array, *, axes: Axes, windows: Any
) -> tuple[Array]:
    def flat(a: Array) -> Array:
        return lax.collapse(a, axes[0], axes[-1] + 1)

    zeros = flat(jnp.zeros_like(x))
    indices = jnp.minimum(flat(results[1]), size_like(zeros.shape[axes[0]], results[1]))
    return (scatter(zeros, indices, flat(cotangents[0]), axes[0], "add").reshape(x.shape),)


@gradient_rule(_max_and_argmax_backward)
def _max_and_argmax(
    x: Array, *, axes: Axes, windows: tuple[WindowAxis, ...]
) -> tuple[Array, Array]:
    """The maxima and their indices, as separate reductions so that XLA can drop an unused one."""
    indices = lax.broadcasted_iota(jnp.int32, x.shape, axes[0])
    for axis in axes[1:]:
        indices *= size_like(x.shape[axis], indices)
        indices += lax.broadcasted_iota(jnp.int32, x.shape, axis)
    indices = vary_like(indices, x)
    # Compare integer keys, because XLA's maximum of many floats can lose a NaN.
    keys = ordered_bits(jnp.where(x == 0, 0, x) if is_inexact(x.dtype) else x, "max")
    start = extreme_identity(keys.dtype, "max")
    argmax = _reduce_windows((keys, indices), (start, _NO_INDEX), _argmax_reducer, axes, windows)[1]
    return from_ordered_bits(_reduce_windows(keys, start, lax.max, axes, windows), x.dtype), argmax


def _pixel_counts(axes: Axes, windows: Sequence[WindowAxis], with_padding: bool = False) -> Array:
    """How many pixels each window covers, in a shape that broadcasts to the result."""

    def along(axis: int, w: WindowAxis) -> Array:
        low, high = (-w.before, w.size + w.after) if with_padding else (0, w.size)
        shape = with_size((1,) * (len(axes) + 2), axis, w.count)
        start = lax.broadcasted_iota(jnp.int32, shape, axis) * w.stride - w.before
        return jnp.maximum(jnp.minimum(start + w.kernel, high) - jnp.maximum(start, low), 0)

    return functools.reduce(operator.mul, map(along, axes, windows))


@op
def avg_pool2d(
    x: ArrayLike,
    kernel_size: IntsLike,
    stride: IntsLike | None = None,
    padding: IntsLike | Sequence[IntsLike] | str = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Array:
    """The mean of each window, summed in at least float32.

    Args:
        x: Images, of shape (N, C, H, W) or (N, H, W, C). N and C may be 0.
        kernel_size: Static. One size, or a height and a width.
        stride: Static. One step, or one for each axis; by default `kernel_size`.
        padding: Static, as in `conv2d`.
        ceil_mode: Static. Whether to add a last window that reaches past the padding. As in Paddle
            it is kept even if it covers no pixel; a mean over nothing is NaN.
        exclusive: Static. False counts the padding, as zeros.
        divisor_override: Static. If given, each window's sum is divided by it instead.
        data_format: Static. "NCHW" or "NHWC".

    Returns:
        Float images in the format of `x`.

    Examples:
        >>> jaxops.nn.functional.avg_pool2d([[[[1, 5, 2, 0], [2, 4, 0, 2]]]], 2).tolist()
        [[[[3.0, 1.0]]]]
    """
    options = ceil_mode, exclusive, divisor_override, data_format
    return avg_pool(2, x, kernel_size, stride, padding, *options)


def avg_pool(
    rank: int,
    x: ArrayLike,
    kernel_size: IntsLike,
    stride: IntsLike | None,
    padding: Any,
    ceil_mode: bool,
    exclusive: bool,
    divisor_override: float | None,
    data_format: str | None,
) -> Array:
    """`avg_pool2d` for `rank` spatial axes."""
    x, axes, windows = _as_pool(rank, x, kernel_size, stride, padding, ceil_mode, data_format)
    divisor = None if divisor_override is None else as_number(divisor_override, "divisor_override")
    if divisor is not None and divisor <= 0:
        raise error(ValueError, f"divisor_override must be positive, got {divisor:g}.")
    return _average_pool(
        x, axes=axes, windows=windows, exclusive=as_flag(exclusive, "exclusive"), divisor=divisor
    )


@compiled
def _average_pool(
    x: Array, *, axes: Axes, windows: tuple[WindowAxis, ...], exclusive: bool, divisor: float | None
) -> Array:
    dtype = float_dtype(x.dtype)
    x = widen_to_float(x, dtype)

    def total(x: Array) -> Array:
        return _reduce_windows(x, np.zeros((), x.dtype), lax.add, axes, windows)

    if divisor is not None:
        return cast(average_by(total, jnp.asarray(divisor, x.dtype), x), dtype)
    count = _pixel_counts(axes, windows, with_padding=not exclusive)
    means = average_by(total, cast(jnp.maximum(count, 1), x.dtype), x)
    may_be_empty = any(not surely_less(pad, w.kernel) for w in windows for pad in w.padding)
    return cast(jnp.where(count == 0, jnp.nan, means) if may_be_empty else means, dtype)


@op
def adaptive_avg_pool2d(
    x: ArrayLike,
    output_size: IntLike | Sequence[IntLike | None],
    data_format: str = "NCHW",
    name: str | None = None,
) -> Array:
    """The means of `output_size` windows, which together cover each image.

    Of n windows along H pixels, window i runs from `floor(i * H / n)` to `ceil((i + 1) * H / n)`.

    Args:
        x: Images, of shape (N, C, H, W) or (N, H, W, C). N and C may be 0.
        output_size: Static. One size, or a height and a width; None keeps that size of `x`.
        data_format: Static. "NCHW" or "NHWC".

    Returns:
        Float images in the format of `x`.

    Examples:
        >>> jaxops.nn.functional.adaptive_avg_pool2d([[[[1, 3, 5]]]], [1, 2]).tolist()
        [[[[2.0, 4.0]]]]
    """
    return adaptive_avg_pool(2, x, output_size, data_format)


def adaptive_avg_pool(rank: int, x: ArrayLike, output_size: Any, data_format: str | None) -> Array:
    """`adaptive_avg_pool2d` for `rank` spatial axes."""
    x, axes = as_images(x, data_format, rank + 2)
    old, given = [x.shape[axis] for axis in axes], output_size
    if isinstance(given, (list, tuple)) and len(given) == rank:
        given = [size if new is None else new for size, new in zip(old, given, strict=True)]
    sizes = zip(old, per_axis(given, "output_size", rank), strict=True)
    return checked_resize(x, axes, tuple(Resize(*pair, "area") for pair in sizes))
