"""The geometry of sliding windows: kernel sizes, strides, dilations and padding."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, IntsLike, as_flag, as_option, as_sizes
from jaxops._core.axes import Axes
from jaxops._core.errors import error
from jaxops._core.sizes import (
    MAX_AXIS,
    Shape,
    Size,
    check_result_size,
    is_static,
    surely_less,
    with_size,
)
from jaxops._ops.images.operands import as_images, channel_axis, per_axis, resized

PaddingLike: TypeAlias = IntsLike | Sequence[IntsLike] | str


class WindowAxis(NamedTuple):
    """How windows slide along one axis. `before` and `after` are the requested padding.

    For `i < count` and `t < kernel`, tap t of window i reads the pixel
    `i * stride + t * dilation - before`. There may be room for more than `count` windows.
    """

    size: Size
    kernel: Size
    stride: int
    dilation: int
    before: Size
    after: Size
    count: Size

    @property
    def span(self) -> Size:
        """The length of one window, from its first tap to its last."""
        return (self.kernel - 1) * self.dilation + 1

    @property
    def overhang(self) -> Size:
        """How far the last window reaches past the last pixel. It is negative if it stops short."""
        return (self.count - 1) * self.stride + self.span - self.size - self.before

    @property
    def padding(self) -> tuple[Size, Size]:
        """The requested padding, extended at the end to fit a last, partial window."""
        if not is_static(self.size):
            # JAX could not tell that a maximum of symbolic sizes gives room for `count` windows.
            for after in (self.after, self.after + self.stride - 1):
                room = self.size + self.before + after - self.span
                if jax.core.max_dim(room // self.stride + 1, 0) == self.count:
                    return self.before, after
        return self.before, jax.core.max_dim(self.after, self.overhang)


class Windows(NamedTuple):
    """The windows on a batch of images, whose layout follows from the spatial `axes`."""

    axes: Axes
    along: tuple[WindowAxis, ...]

    @property
    def channel(self) -> int:
        """The channel axis."""
        return channel_axis(self.axes)

    @property
    def kernel(self) -> Shape:
        """The number of taps along each axis."""
        return tuple(w.kernel for w in self.along)

    @property
    def taps(self) -> Size:
        """The number of taps in a window."""
        return math.prod(self.kernel)

    @property
    def counts(self) -> Shape:
        """The number of windows along each axis."""
        return tuple(w.count for w in self.along)

    @property
    def is_static(self) -> bool:
        """Whether no size is symbolic."""
        return all(is_static(*w) for w in self.along)

    @property
    def are_pixels(self) -> bool:
        """Whether each window is one pixel, and each pixel one window."""
        return all((w.kernel, w.stride, w.before, w.count) == (1, 1, 0, w.size) for w in self.along)

    @property
    def may_be_empty(self) -> bool:
        """Whether some undilated window may cover only padding."""
        return any(not surely_less(pad, w.kernel) for w in self.along for pad in w.padding)

    def image_shape(self, batch: Size, channels: Size) -> Shape:
        """The shape of images over which the windows slide."""
        return self._shape(batch, channels, tuple(w.size for w in self.along))

    def result_shape(self, batch: Size, channels: Size) -> Shape:
        """The shape of images that have a pixel for each window."""
        return self._shape(batch, channels, self.counts)

    def _shape(self, batch: Size, channels: Size, sizes: Shape) -> Shape:
        return resized((batch, *(channels,) * (len(sizes) + 1)), self.axes, sizes)


def as_padding(value: Any, axes: Axes) -> str | list[tuple[Size, Size]]:
    """The padding of a convolution or a pool: "SAME", or a pair for each spatial axis."""
    rank = len(axes)
    if isinstance(value, str):
        is_same = as_option(value, "padding", ("SAME", "VALID")) == "SAME"
        return "SAME" if is_same else [(0, 0)] * rank
    if isinstance(value, (list, tuple)) and any(isinstance(item, (list, tuple)) for item in value):
        pairs: list[Any] = [as_sizes(item, "padding", minimum=0) for item in value]
        is_whole = len(pairs) == rank + 2 and all(len(pair) == 2 for pair in pairs)
        if not is_whole or any(any(pair) for i, pair in enumerate(pairs) if i not in axes):
            raise error(
                ValueError,
                f"padding must hold a pair for each of the {rank + 2} axes, with zeros for the "
                f"batch and the channels, got {value}.",
            )
        return [pairs[axis] for axis in axes]
    sizes = as_margins(value, "padding", rank)
    if len(as_sizes(value, "padding")) == 2 * rank:
        return list(zip(sizes[::2], sizes[1::2], strict=True))
    return [(size, size) for size in sizes[:rank]]


def as_margins(value: Any, name: str, rank: int) -> Shape:
    """Parse one size, one per spatial axis or two per axis, and repeat them to `2 * rank` sizes."""
    sizes = as_sizes(value, name, minimum=0)
    if len(sizes) not in (1, rank, 2 * rank):
        fewer = "1" if rank == 1 else f"1, {rank}"
        raise error(ValueError, f"{name} must hold {fewer} or {2 * rank} integers, got {sizes}.")
    return sizes * (2 * rank // len(sizes))


def same_padding(size: Size, span: Size, stride: int) -> tuple[Size, Size]:
    """The least padding that fits `ceil(size / stride)` windows. An odd pixel goes at the end."""
    total = jax.core.max_dim((-(-size // stride) - 1) * stride + span - size, 0)
    return total // 2, total - total // 2


def window_axes(
    sizes: Shape,
    kernels: Shape,
    strides: Shape,
    dilations: Shape,
    padding: Any,
    ceil_mode: bool = False,
) -> tuple[WindowAxis, ...]:
    """The `WindowAxis` of each spatial axis.

    At least one window must fit. A symbolic size that proves too short gives an empty result.
    """
    found = []
    for i, (size, kernel, stride, dilation) in enumerate(
        zip(sizes, kernels, strides, dilations, strict=True)
    ):
        span = (kernel - 1) * dilation + 1
        if padding == "SAME":
            (before, after), ceil_mode = same_padding(size, span, stride), False
        else:
            before, after = padding[i]
        count = (size + before + after - span + (stride - 1) * ceil_mode) // stride + 1
        if surely_less(count, 1) or size == 0:
            raise error(
                ValueError,
                f"no window fits an image of sizes {sizes}: along its axis {i} a window spans "
                f"{span}, and the padding is {before} and {after}. Nor may the image be empty.",
            )
        if count == 1 and is_static(room := size + before + after):
            stride = min(stride, room)  # It is never taken, so no array need be as long as it.
        found.append(
            WindowAxis(size, kernel, stride, dilation, before, after, jax.core.max_dim(count, 0))
        )
    padded = [window.size + sum(window.padding) for window in found]
    if any(surely_less(MAX_AXIS, size) for size in (*padded, *strides, *dilations)):
        raise error(
            ValueError,
            f"the padded image has sizes {tuple(padded)}, with strides {strides} and dilations "
            f"{dilations}, but the limit for each is {MAX_AXIS:,}.",
        )
    check_result_size(padded)
    return tuple(found)


def as_pool(
    rank: int,
    x: ArrayLike,
    kernel_size: IntsLike,
    stride: IntsLike | None,
    padding: Any,
    ceil_mode: bool,
    data_format: str | None,
) -> tuple[Array, Windows]:
    """The images and the windows of a pool over `rank` spatial axes."""
    x, axes = as_images(x, data_format, rank + 2)
    kernels = per_axis(kernel_size, "kernel_size", rank)
    strides = kernels if stride is None else per_axis(stride, "stride", rank)
    sizes, ceil_mode = tuple(x.shape[axis] for axis in axes), as_flag(ceil_mode, "ceil_mode")
    along = window_axes(sizes, kernels, strides, (1,) * rank, as_padding(padding, axes), ceil_mode)
    check_result_size(resized(x.shape, axes, [w.count for w in along]))
    return x, Windows(axes, along)


def pixel_counts(windows: Windows, with_padding: bool = False) -> Array:
    """How many pixels each window covers, in a shape that broadcasts to the result."""

    def along(axis: int, w: WindowAxis) -> Array:
        low, high = (-w.before, w.size + w.after) if with_padding else (0, w.size)
        shape = with_size((1,) * (len(windows.axes) + 2), axis, w.count)
        start = lax.broadcasted_iota(jnp.int32, shape, axis) * w.stride - w.before
        return jnp.maximum(jnp.minimum(start + w.kernel, high) - jnp.maximum(start, low), 0)

    return functools.reduce(operator.mul, map(along, *windows))
