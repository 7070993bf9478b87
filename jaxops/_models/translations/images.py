"""Padding, sampling, patches, and the ops that move pixels among channels and frames."""

from typing import Any

import jax.numpy as jnp
from jax import Array

import jaxops
from jaxops._core.arguments import is_traced
from jaxops._core.sizes import Shape
from jaxops._models.layouts import FORMATS, format_for
from jaxops._models.operands import MaybeKnown, Sizes, Tensor, as_data, as_known
from jaxops._models.registry import translates
from jaxops.nn import functional as F

_PAD_MODES = ("constant", "reflect", "replicate", "circular")


def _fill_for(x: Any, value: float) -> Any:
    """A saved fill is a float, which Paddle truncates for integers."""
    if x.dtype == bool:
        return bool(value)
    return int(value) if jnp.issubdtype(x.dtype, jnp.integer) else value


@translates("pad")
def pad(x: Tensor, value: MaybeKnown, *, paddings: Shape) -> Array:
    """There is a pair for each axis, from the first."""
    if is_traced(value := as_data(value)):
        return F.pad(x, paddings, value=jaxops.cast(jaxops.reshape(value, []), x.dtype))
    return F.pad(x, paddings, value=_fill_for(x, as_known(value, "value")))


@translates("pad3d", accepts={**FORMATS, "mode": _PAD_MODES})
def pad3d(x: Tensor, paddings: Sizes, *, mode: str, pad_value: float, data_format: str) -> Array:
    """There is a pair for each spatial axis, from the last."""
    return F.pad(x, paddings, mode, _fill_for(x, pad_value), format_for(x, data_format))


@translates(
    "grid_sample",
    accepts={"mode": ("bilinear", "nearest"), "padding_mode": ("zeros", "border", "reflection")},
)
def grid_sample(
    x: Tensor, grid: Tensor, *, mode: str, padding_mode: str, align_corners: bool
) -> Array:
    """The image at the grid's coordinates."""
    return F.grid_sample(x, grid, mode, padding_mode, align_corners)


@translates("affine_grid")
def affine_grid(theta: Tensor, shape: Sizes, *, align_corners: bool) -> Array:
    """Paddle takes the batch from `theta`, so `shape` may hold -1 there."""
    return F.affine_grid(theta, (*theta.shape[:1], 1, *shape[2:]), align_corners)


@translates("unfold")
def unfold(
    x: Tensor, *, kernel_sizes: Shape, strides: Shape, paddings: Shape, dilations: Shape
) -> Array:
    """From images to columns of patches."""
    return F.unfold(x, kernel_sizes, strides, paddings, dilations)


@translates("fold")
def fold(
    x: Tensor,
    *,
    output_sizes: Shape,
    kernel_sizes: Shape,
    strides: Shape,
    paddings: Shape,
    dilations: Shape,
) -> Array:
    """From columns of patches to images."""
    return F.fold(x, output_sizes, kernel_sizes, strides, paddings, dilations)


@translates("pixel_shuffle", accepts=FORMATS)
def pixel_shuffle(x: Tensor, *, upscale_factor: int, data_format: str) -> Array:
    """From channels to pixels."""
    return F.pixel_shuffle(x, upscale_factor, format_for(x, data_format))


@translates("pixel_unshuffle", accepts=FORMATS)
def pixel_unshuffle(x: Tensor, *, downscale_factor: int, data_format: str) -> Array:
    """From pixels to channels."""
    return F.pixel_unshuffle(x, downscale_factor, format_for(x, data_format))


@translates("channel_shuffle", accepts=FORMATS)
def channel_shuffle(x: Tensor, *, groups: int, data_format: str) -> Array:
    """Interleave groups of channels."""
    return F.channel_shuffle(x, groups, format_for(x, data_format))


@translates("shuffle_channel")
def shuffle_channel(x: Tensor, *, group: int) -> Array:
    """The same, as converted programs have it."""
    return F.channel_shuffle(x, group)


@translates("temporal_shift", accepts=FORMATS)
def temporal_shift(x: Tensor, *, seg_num: int, shift_ratio: float, data_format: str) -> Array:
    """Move some channels to the next frame, and as many to the one before."""
    return F.temporal_shift(x, seg_num, shift_ratio, data_format=format_for(x, data_format))
