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
from jaxops._core.sizes import with_size
from jaxops._numerics.division import average_by
from jaxops._ops.windows.geometry import WindowAxis, Windows, pixel_counts
from jaxops._ops.windows.xla.phases import join_phases, split_phases
from jaxops._ops.windows.xla.taps import all_taps, padded, read_tap, reduce_windows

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
    return reduce_windows(x, np.zeros((), x.dtype), lax.add, windows)


def _library_spread(g: Array, windows: Windows) -> Array:
    shape = windows.image_shape(g.shape[0], g.shape[windows.channel])
    example = vary_like(jnp.zeros(shape, g.dtype), g)
    return jax.linear_transpose(lambda x: _library_sums(x, windows), example)(g)[0]


def _sums_along(x: Array, axis: int, w: WindowAxis) -> Array:
    """The sums of the windows of one axis."""
    line = Windows((axis,), (w,))
    x = padded(x, line)
    if w.kernel <= _MAX_SLICES:
        return functools.reduce(operator.add, (read_tap(x, line, tap) for tap in all_taps(line)))
    kernel, strides = (with_size((1,) * x.ndim, axis, size) for size in (w.kernel, w.stride))
    return lax.reduce_window(x, np.zeros((), x.dtype), lax.add, kernel, strides, "VALID")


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
