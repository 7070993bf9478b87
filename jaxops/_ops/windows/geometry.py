"""The geometry of sliding windows: kernel sizes, strides, dilations and padding."""

from typing import Any, NamedTuple

import jax

from jaxops._core.arguments import as_option, as_sizes
from jaxops._core.axes import Axes
from jaxops._core.errors import error
from jaxops._core.sizes import MAX_AXIS, Shape, Size, check_result_size, surely_less


class WindowAxis(NamedTuple):
    """How windows slide along one axis. `before` and `after` are the requested padding."""

    size: Size
    kernel: Size
    stride: int
    dilation: int
    before: Size
    after: Size
    count: Size

    @property
    def padding(self) -> tuple[Size, Size]:
        """The requested padding, extended at the end to fit a last, partial window."""
        extent = (self.count - 1) * self.stride + (self.kernel - 1) * self.dilation + 1
        return self.before, jax.core.max_dim(self.after, extent - self.size - self.before)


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


def window_axes(
    sizes: Shape,
    kernels: Shape,
    strides: Shape,
    dilations: Shape,
    padding: Any,
    ceil_mode: bool = False,
) -> tuple[WindowAxis, ...]:
    """The `WindowAxis` of each spatial axis. At least one window must fit."""
    found = []
    for i, (size, kernel, stride, dilation) in enumerate(
        zip(sizes, kernels, strides, dilations, strict=True)
    ):
        span = (kernel - 1) * dilation + 1
        if padding == "SAME":
            total = jax.core.max_dim((-(-size // stride) - 1) * stride + span - size, 0)
            before, after, ceil_mode = total // 2, total - total // 2, False
        else:
            before, after = padding[i]
        count = (size + before + after - span + (stride - 1) * ceil_mode) // stride + 1
        if surely_less(count, 1) or size == 0:
            raise error(
                ValueError,
                f"no window fits an image of sizes {sizes}: along its axis {i} a window spans "
                f"{span}, and the padding is {before} and {after}. Nor may the image be empty.",
            )
        found.append(
            WindowAxis(size, kernel, stride, dilation, before, after, jax.core.max_dim(count, 1))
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
