"""The mean of each window, and the transpose of that map, in XLA."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.dtypes import DType, cast
from jaxops._core.sharding import vary_like
from jaxops._core.sizes import Size, is_static, surely_less, with_size
from jaxops._numerics.division import average_by
from jaxops._numerics.sums import total
from jaxops._ops.windows.geometry import WindowAxis, Windows, pixel_counts
from jaxops._ops.windows.xla.phases import join_phases, split_phases
from jaxops._ops.windows.xla.taps import (
    MAX_RUN,
    MAX_TERMS,
    all_taps,
    pad_axis,
    padded,
    read_tap,
    reduce_windows,
)

# A longer window is not unrolled.
_MAX_SLICES = 16


def divisors_of(windows: Windows, dtype: DType, exclusive: bool, divisor: float | None) -> Array:
    """What each window's sum is divided by, in a shape that broadcasts to the result."""
    if divisor is None:
        return cast(jnp.maximum(pixel_counts(windows, with_padding=not exclusive), 1), dtype)
    return jnp.asarray(divisor, dtype)


def _means(
    sums: Callable[[Array, Windows], Array],
    spread: Callable[[Array, Windows], Array],
    x: Array,
    *,
    windows: Windows,
    exclusive: bool,
    divisor: float | None,
    backward: bool,
) -> Array:
    """The step, from the sums of the windows and their transpose, `spread`."""
    divisors = divisors_of(windows, x.dtype, exclusive, divisor)
    if backward:
        return spread(x / divisors, windows)
    return average_by(lambda x: sums(x, windows), divisors, x)


def _library_sums(x: Array, windows: Windows) -> Array:
    if not surely_less(windows.taps, MAX_TERMS + 1):
        return _separable_sums(x, windows)
    return reduce_windows(x, np.zeros((), x.dtype), lax.add, windows)


def _library_spread(g: Array, windows: Windows) -> Array:
    shape = windows.image_shape(g.shape[0], g.shape[windows.channel])
    example = vary_like(jnp.zeros(shape, g.dtype), g)
    return jax.linear_transpose(lambda x: _library_sums(x, windows), example)(g)[0]


def _sums_along(x: Array, axis: int, w: WindowAxis) -> Array:
    """The sums of the windows of one axis."""
    line = Windows((axis,), (w,))
    x = padded(x, line)
    if is_static(w.kernel) and w.kernel <= _MAX_SLICES:
        return functools.reduce(operator.add, (read_tap(x, line, tap) for tap in all_taps(line)))
    if surely_less(w.kernel, MAX_RUN + 1) or not is_static(w.kernel // w.stride):
        return _one_by_one(x, axis, w.kernel, stride=w.stride)
    return _long_sums(x, axis, w)


def _one_by_one(x: Array, axis: int, taps: Size, stride: int = 1, dilation: int = 1) -> Array:
    kernel, strides, gaps = (with_size((1,) * x.ndim, axis, n) for n in (taps, stride, dilation))
    zero = np.zeros((), x.dtype)
    return lax.reduce_window(x, zero, lax.add, kernel, strides, "VALID", window_dilation=gaps)


def _long_sums(x: Array, axis: int, w: WindowAxis) -> Array:
    """`_sums_along` for padded images, without adding many terms one by one.

    The axis is cut into frames of one stride. A window is some whole frames, and the start of the
    next one.
    """
    whole, rest = divmod(w.kernel, w.stride)
    count = w.count + whole - (rest == 0)
    frames = pad_axis(x, axis, 0, count * w.stride - x.shape[axis])
    frames = frames.reshape(*x.shape[:axis], count, w.stride, *x.shape[axis + 1 :])
    parts = []
    if whole != 0:
        totals = pad_axis(total(frames, (axis + 1,)), axis, 0, -int(rest != 0))
        parts.append(_sliding_sums(totals, axis, whole))
    if rest != 0:
        starts = pad_axis(frames, axis + 1, 0, rest - w.stride)
        parts.append(pad_axis(total(starts, (axis + 1,)), axis, -whole, 0))
    return functools.reduce(operator.add, parts)


def _sliding_sums(x: Array, axis: int, taps: int, dilation: int = 1) -> Array:
    """The sums of windows with stride 1. A long one is summed from the sums of short ones."""
    if taps <= MAX_RUN:
        return _one_by_one(x, axis, taps, dilation=dilation)
    runs, rest = divmod(taps, MAX_RUN)
    short = _one_by_one(pad_axis(x, axis, 0, -rest * dilation), axis, MAX_RUN, dilation=dilation)
    sums = _sliding_sums(short, axis, runs, dilation * MAX_RUN)
    if rest == 0:
        return sums
    ends = pad_axis(x, axis, (rest - taps) * dilation, 0)
    return sums + _one_by_one(ends, axis, rest, dilation=dilation)


def _spread_along(g: Array, axis: int, w: WindowAxis) -> Array:
    """The transpose of `_sums_along`. All phases with equally many taps get the same sums."""
    runs, skipped = split_phases(w)
    parts = [
        jnp.repeat(jnp.expand_dims(_sums_along(g, axis, window), axis + 1), end - first, axis + 1)
        for first, end, window in runs
    ]
    whole = lax.collapse(join_phases(parts, axis + 1, w.stride), axis, axis + 2)
    return lax.slice_in_dim(whole, skipped, skipped + w.size, axis=axis)


def _separable_sums(x: Array, windows: Windows) -> Array:
    for axis, w in zip(*windows, strict=True):
        x = _sums_along(x, axis, w)
    return x


def _separable_spread(g: Array, windows: Windows) -> Array:
    # The last axis is the slowest to interleave, so it goes first, while the array is smallest.
    for axis, w in reversed(list(zip(*windows, strict=True))):
        g = _spread_along(g, axis, w)
    return g


def can_separate(x: Array, *, windows: Windows, **_: Any) -> bool:
    """Whether `axis_by_axis` applies."""
    return windows.is_static


# XLA's transpose visits every tap of a window for each pixel, however long the stride.
by_library = functools.partial(_means, _library_sums, _library_spread)
axis_by_axis = functools.partial(_means, _separable_sums, _separable_spread)
