"""Ops that move the elements of images among channels, pixels and frames."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, IntLike, as_number, as_size
from jaxops._core.errors import error, op
from jaxops._core.sizes import Size, is_static
from jaxops._core.staging import compiled
from jaxops._ops.images.operands import as_images, channel_axis


def _check_multiple(x: Array, axis: int, what: str, divisor: Size, source: str) -> None:
    if x.shape[axis] % divisor != 0:
        raise error(
            ValueError,
            f"x of shape {x.shape} has {x.shape[axis]} {what}, but needs a multiple of {divisor}, "
            f"which is {source}.",
        )


@op
def pixel_shuffle(
    x: ArrayLike, upscale_factor: IntLike, data_format: str = "NCHW", name: str | None = None
) -> Array:
    """Enlarge images by a factor r: each run of r * r channels becomes an r x r block of pixels.

    Args:
        x: Images of any dtype, of shape (N, C * r * r, H, W) or (N, H, W, C * r * r). Any axis may
            be empty.
        upscale_factor: Static. The factor r.
        data_format: Static. "NCHW" or "NHWC". The channels have the same order in both.

    Returns:
        Images of C channels and H * r by W * r pixels, in the same format.

    Examples:
        >>> jaxops.nn.functional.pixel_shuffle(jnp.arange(4).reshape(1, 4, 1, 1), 2).tolist()
        [[[[0, 1], [2, 3]]]]
    """
    x, axes = as_images(x, data_format, 4)
    factor, channel = as_size(upscale_factor, "upscale_factor", minimum=1), channel_axis(axes)
    _check_multiple(x, channel, "channels", factor * factor, "the square of upscale_factor")
    return _to_pixels(x, factor=factor, is_last=channel == 3)


@compiled
def _to_pixels(x: Array, *, factor: Size, is_last: bool) -> Array:
    if is_last:
        n, h, w, c = *x.shape[:3], x.shape[3] // (factor * factor)
        blocks = x.reshape(n, h, w, c, factor, factor).transpose(0, 1, 4, 2, 5, 3)
        return blocks.reshape(n, h * factor, w * factor, c)
    n, c, h, w = x.shape[0], x.shape[1] // (factor * factor), *x.shape[2:]
    blocks = x.reshape(n, c, factor, factor, h, w).transpose(0, 1, 4, 2, 5, 3)
    return blocks.reshape(n, c, h * factor, w * factor)


@op
def pixel_unshuffle(
    x: ArrayLike, downscale_factor: IntLike, data_format: str = "NCHW", name: str | None = None
) -> Array:
    """The inverse of `pixel_shuffle`: each r x r block of pixels becomes a run of r * r channels.

    Args:
        x: Images of any dtype, of shape (N, C, H * r, W * r) or (N, H * r, W * r, C). Any axis may
            be empty.
        downscale_factor: Static. The factor r.
        data_format: Static. "NCHW" or "NHWC". The channels have the same order in both.

    Returns:
        Images of C * r * r channels and H by W pixels, in the same format.

    Examples:
        >>> jaxops.nn.functional.pixel_unshuffle([[[[0, 1], [2, 3]]]], 2).tolist()
        [[[[0]], [[1]], [[2]], [[3]]]]
    """
    x, axes = as_images(x, data_format, 4)
    factor = as_size(downscale_factor, "downscale_factor", minimum=1)
    for axis, what in zip(axes, ("rows", "columns"), strict=True):
        _check_multiple(x, axis, what, factor, "downscale_factor")
    return _to_channels(x, factor=factor, is_last=channel_axis(axes) == 3)


@compiled
def _to_channels(x: Array, *, factor: Size, is_last: bool) -> Array:
    if is_last:
        n, h, w, c = x.shape[0], x.shape[1] // factor, x.shape[2] // factor, x.shape[3]
        blocks = x.reshape(n, h, factor, w, factor, c).transpose(0, 1, 3, 5, 2, 4)
        return blocks.reshape(n, h, w, c * factor * factor)
    n, c, h, w = *x.shape[:2], x.shape[2] // factor, x.shape[3] // factor
    blocks = x.reshape(n, c, h, factor, w, factor).transpose(0, 1, 3, 5, 2, 4)
    return blocks.reshape(n, c * factor * factor, h, w)


@op
def channel_shuffle(
    x: ArrayLike, groups: IntLike, data_format: str = "NCHW", name: str | None = None
) -> Array:
    """Interleave groups of channels: the first channel of each group, then the second, and so on.

    Args:
        x: Images of any dtype, of shape (N, C, H, W) or (N, H, W, C). Any axis may be empty.
        groups: Static. The number of groups, which must divide C.
        data_format: Static. "NCHW" or "NHWC".

    Returns:
        Images of the same shape.

    Examples:
        >>> x = jnp.arange(6).reshape(1, 6, 1, 1)
        >>> jaxops.nn.functional.channel_shuffle(x, 2).ravel().tolist()
        [0, 3, 1, 4, 2, 5]
    """
    x, axes = as_images(x, data_format, 4)
    groups, channel = as_size(groups, "groups", minimum=1), channel_axis(axes)
    _check_multiple(x, channel, "channels", groups, "groups")
    return _interleave(x, groups=groups, axis=channel)


@compiled
def _interleave(x: Array, *, groups: Size, axis: int) -> Array:
    grouped = x.reshape(*x.shape[:axis], groups, x.shape[axis] // groups, *x.shape[axis + 1 :])
    return grouped.swapaxes(axis, axis + 1).reshape(x.shape)


@op
def temporal_shift(
    x: ArrayLike,
    seg_num: IntLike,
    shift_ratio: float = 0.25,
    name: str | None = None,
    data_format: str = "NCHW",
) -> Array:
    """In clips of video, take some channels from the frame before, and some from the next.

    The first `int(C * shift_ratio)` channels come from the frame before, and those from there up to
    `int(2 * C * shift_ratio)` from the next. Beyond the ends of a clip they are 0. As in Paddle,
    both products are rounded to float32 first, so 0.29 of 100 channels are 29.

    Args:
        x: The frames of N clips, one clip after another, of shape (N * T, C, H, W) or
            (N * T, H, W, C). Any dtype will do, and any axis may be empty. C cannot be symbolic.
        seg_num: Static. The number T of frames in a clip.
        shift_ratio: Static. From 0 to 0.5.
        data_format: Static. "NCHW" or "NHWC".

    Returns:
        Frames of the same shape.

    Examples:
        >>> x = jnp.arange(1, 9).reshape(2, 4, 1, 1)
        >>> jaxops.nn.functional.temporal_shift(x, 2).reshape(2, 4).tolist()
        [[0, 6, 3, 4], [1, 0, 7, 8]]
    """
    x, axes = as_images(x, data_format, 4)
    frames, channel = as_size(seg_num, "seg_num", minimum=1), channel_axis(axes)
    _check_multiple(x, 0, "frames", frames, "seg_num")
    if not 0 <= (ratio := as_number(shift_ratio, "shift_ratio")) <= 0.5:
        raise error(ValueError, f"shift_ratio must lie between 0 and 0.5, got {ratio:g}.")
    if not is_static(x.shape[channel]):
        raise error(ValueError, f"x of shape {x.shape} must have a fixed number of channels.")
    share = np.float32(x.shape[channel]) * np.float32(ratio)
    return _shift(x, frames=frames, ends=(int(share), int(2 * share)), axis=channel)


@compiled
def _shift(x: Array, *, frames: Size, ends: tuple[int, int], axis: int) -> Array:
    clips = x.reshape(x.shape[0] // frames, frames, *x.shape[1:])
    delayed, advanced, rest = jnp.split(clips, ends, axis + 1)

    def moved(part: Array, by: int) -> Array:
        return lax.pad(part, np.zeros((), x.dtype), [(0, 0, 0), (by, -by, 0), *[(0, 0, 0)] * 3])

    parts = [moved(delayed, 1), moved(advanced, -1), rest]
    return jnp.concatenate(parts, axis + 1).reshape(x.shape)
