"""The attributes of ops on images: formats, padding and modes, as the public ops take them."""

from typing import Any

from jaxops._core.sizes import Shape, Size, surely_less
from jaxops._ops.windows.geometry import same_padding

CHANNELS_LAST = ("NHWC", "NDHWC")
FORMATS = {"data_format": ("NCHW", "NCDHW", "AnyLayout", *CHANNELS_LAST)}
FORMATS_AND_PADDINGS = {**FORMATS, "padding_algorithm": ("EXPLICIT", "SAME", "VALID")}


def channel_format(data_format: str) -> str:
    """The format, for an op that asks only where the channels are."""
    return "NHWC" if data_format in CHANNELS_LAST else "NCHW"


def format_for(x: Any, data_format: str) -> str:
    """The format's name at the rank of `x`. A program may say "NCHW" for any rank."""
    axes = {3: "W", 5: "DHW"}.get(x.ndim, "HW")
    return f"N{axes}C" if data_format in CHANNELS_LAST else f"NC{axes}"


def spatial_axes(x: Any, data_format: str) -> range:
    """The axes that are neither the batch nor the channels."""
    return range(1, x.ndim - 1) if data_format in CHANNELS_LAST else range(2, x.ndim)


def spatial_sizes(x: Any, data_format: str) -> Shape:
    """The sizes of those axes."""
    return tuple(x.shape[axis] for axis in spatial_axes(x, data_format))


def window_margins(
    sizes: Shape, spans: Shape, strides: Shape, paddings: Shape, algorithm: str
) -> list[Size]:
    """The padding before and after each spatial axis, in one flat list."""
    if len(paddings) == len(sizes):
        paddings = tuple(margin for margin in paddings for _ in range(2))
    if min(strides, default=1) < 1:
        raise ValueError(f"strides must be positive, got {strides}.")
    margins = []
    for size, span, stride, before, after in zip(
        sizes, spans, strides, paddings[::2], paddings[1::2], strict=True
    ):
        if algorithm == "SAME":
            before, after = same_padding(size, span, stride)
        elif algorithm == "VALID":
            before = after = 0
        # Paddle rounds the count of windows toward 0, so one that overhangs a little still counts.
        overhang = span - size - before - after
        if surely_less(0, overhang) and surely_less(overhang, stride):
            after += overhang
        margins += [before, after]
    return margins


def effective_dilations(dilations: Shape, padding_algorithm: str) -> Shape:
    """Paddle drops the dilation under "SAME", and the weights were trained that way."""
    return (1,) * len(dilations) if padding_algorithm == "SAME" else dilations


def convolution_options(
    x: Any,
    weight: Any,
    *,
    strides: Shape,
    paddings: Shape,
    padding_algorithm: str,
    dilations: Shape,
    groups: int,
    data_format: str,
) -> tuple[Any, ...]:
    """The arguments of a public convolution that follow its bias, from the op's attributes."""
    dilations = effective_dilations(dilations, padding_algorithm)
    spans = tuple((n - 1) * gap + 1 for n, gap in zip(weight.shape[2:], dilations, strict=True))
    sizes = spatial_sizes(x, data_format)
    margins = window_margins(sizes, spans, strides, paddings, padding_algorithm)
    return strides, margins, dilations, groups, format_for(x, data_format)


def uses_batch_statistics(
    training: bool, *, is_test: bool, use_global_stats: bool, trainable_statistics: bool, **_: Any
) -> bool:
    """Saving a batch norm in eval mode sets `use_global_stats` too, so training overrides it."""
    return training or ((trainable_statistics or not is_test) and not use_global_stats)
