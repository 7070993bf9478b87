"""Reading all windows at once: tap by tap, as slices of the padded images, or by a reduction."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from jax import Array, lax

from jaxops._core.sizes import Size, with_size
from jaxops._ops.images.operands import resized
from jaxops._ops.windows.geometry import Windows

# The most terms that may be added one by one: float32 then keeps a relative error of 1e-4.
MAX_TERMS = 2**12
# The same where such sums are summed again, since the errors add up.
MAX_RUN = 2**10


def pad_axis(x: Array, axis: int, before: Size, after: Size, between: int = 0) -> Array:
    """`x` with zeros along one axis. A negative `before` or `after` cuts it instead."""
    return lax.pad(
        x, np.zeros((), x.dtype), with_size(((0, 0, 0),) * x.ndim, axis, (before, after, between))
    )


def split_axis(x: Array, axis: int, parts: Size) -> Array:
    """`x` with one axis split in two, of which the first has the size `parts`."""
    return x.reshape(*x.shape[:axis], parts, x.shape[axis] // parts, *x.shape[axis + 1 :])


def in_chunks(x: Array, axis: int, count: int) -> Array:
    """`split_axis` into `count` parts, of which the last is filled up with zeros."""
    return split_axis(pad_axis(x, axis, 0, -x.shape[axis] % count), axis, count)


def padded(x: Array, windows: Windows, fill: Any = 0) -> Array:
    """`x` padded or cut, so that it runs from the first window's start to the last one's end."""
    margins = [(w.before, w.overhang, 0) for w in windows.along]
    return lax.pad(
        x, np.asarray(fill, x.dtype), resized(((0, 0, 0),) * x.ndim, windows.axes, margins)
    )


def all_taps(windows: Windows) -> Iterator[tuple[int, ...]]:
    """The position of each tap in a window, in row-major order."""
    return itertools.product(*map(range, windows.kernel))


def read_tap(x: Array, windows: Windows, tap: Sequence[Any]) -> Array:
    """The pixel at a tap of each window, from `padded` images. The tap may be traced."""
    for axis, w, position in zip(*windows, tap, strict=True):
        start, length = position * w.dilation, (w.count - 1) * w.stride + 1
        if not isinstance(start, int):
            x = lax.dynamic_slice_in_dim(x, start, length, axis, allow_negative_indices=False)
            start = 0
        x = lax.slice_in_dim(x, start, start + length, w.stride, axis)
    return x


def reduce_windows(x: Any, start: Any, combine: Callable[..., Any], windows: Windows) -> Any:
    """`lax.reduce_window` over undilated windows."""
    (axes, along), ndim = windows, len(windows.axes) + 2
    return lax.reduce_window(
        x,
        start,
        combine,
        resized((1,) * ndim, axes, windows.kernel),
        resized((1,) * ndim, axes, [w.stride for w in along]),
        resized(((0, 0),) * ndim, axes, [w.padding for w in along]),
    )


def sum_in_runs(add: Callable[[Array, Any], tuple[Array, None]], zeros: Array, items: Any) -> Array:
    """The sum that scanning `add` over `items` gives. A long one is a sum of shorter ones."""
    count = len(items[0])
    if count <= MAX_RUN:
        return lax.scan(add, zeros, items)[0]
    end = count - count % MAX_RUN
    runs = [split_axis(x[:end], 0, end // MAX_RUN) for x in items]
    found = sum_in_runs(lambda sums, run: (sums + lax.scan(add, zeros, run)[0], None), zeros, runs)
    return found if end == count else found + lax.scan(add, zeros, [x[end:] for x in items])[0]
