"""Convolution over any number of spatial axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, IntLike, IntsLike, as_array, as_size
from jaxops._core.asserts import assert_rank, assert_shape
from jaxops._core.axes import Axes
from jaxops._core.dtypes import DType, cast, common_dtype, float_dtype
from jaxops._core.errors import error, op
from jaxops._core.sharding import vary_like
from jaxops._core.sizes import check_result_size, with_size
from jaxops._core.staging import compiled
from jaxops._numerics.replication import replicate
from jaxops._numerics.workarounds import with_wide_padding
from jaxops._ops.images.operands import as_images, channel_axis, per_axis, resized
from jaxops._ops.windows.geometry import WindowAxis, as_padding, window_axes


@op
def conv2d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: IntsLike = 1,
    padding: IntsLike | Sequence[IntsLike] | str = 0,
    dilation: IntsLike = 1,
    groups: IntLike = 1,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Array:
    """The cross-correlation of the images with each filter. The batch and channels may be empty.

    Args:
        x: Images, of shape (N, C, H, W) or (N, H, W, C).
        weight: Filters, of shape (M, C / groups, height, width) in either format.
        bias: None, or an array of shape (M,).
        stride: Static. One step, or one for each spatial axis.
        padding: Static. "SAME", "VALID", one size, one for each spatial axis, four (top, bottom,
            left, right), or a pair for each of the 4 axes.
        dilation: Static. The distance between a filter's taps; one, or one for each axis.
        groups: Static. The number of independent groups into which both C and M are divided.
        data_format: Static. "NCHW" or "NHWC".

    Returns:
        Float images of M channels, in the same format.

    Examples:
        >>> jaxops.nn.functional.conv2d(jnp.ones((1, 1, 2, 3)), jnp.ones((1, 1, 2, 2))).tolist()
        [[[[4.0, 4.0]]]]
    """
    return conv(2, x, weight, bias, stride, padding, dilation, groups, data_format)


def conv(
    rank: int,
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None,
    stride: IntsLike,
    padding: Any,
    dilation: IntsLike,
    groups: IntLike,
    data_format: str | None,
) -> Array:
    """`conv2d` for `rank` spatial axes."""
    (x, axes), weight = as_images(x, data_format, rank + 2), as_array(weight, "weight")
    assert_rank(weight, "weight", rank + 2)
    groups, channels = as_size(groups, "groups", minimum=1), x.shape[channel_axis(axes)]
    if (
        weight.shape[1] * groups != channels
        or weight.shape[0] % groups != 0
        or 0 in weight.shape[2:]
    ):
        raise error(
            ValueError,
            f"weight of shape {weight.shape} does not fit the {channels} channels of x, of shape "
            f"{x.shape}, in {groups} groups: expected (a multiple of groups, channels / groups, "
            "a size of at least 1 for each spatial axis).",
        )
    biases = [] if bias is None else [as_array(bias, "bias")]
    for b in biases:
        assert_shape(b, "bias", weight.shape[:1], "to give each filter one")
    steps = per_axis(stride, "stride", rank), per_axis(dilation, "dilation", rank)
    sizes = tuple(x.shape[axis] for axis in axes)
    windows = window_axes(sizes, weight.shape[2:], *steps, as_padding(padding, axes))
    dtype = float_dtype(common_dtype(x, weight, *biases))
    return _convolve(x, weight, *biases, axes=axes, windows=windows, groups=groups, dtype=dtype)


@compiled
def _convolve(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    *,
    axes: Axes,
    windows: tuple[WindowAxis, ...],
    groups: int,
    dtype: DType,
) -> Array:
    channel, filters = channel_axis(axes), weight.shape[0]
    layout = (0, channel, *axes)
    shape = resized(x.shape, (channel, *axes), (filters, *(w.count for w in windows)))
    check_result_size(shape)
    if 0 in (*x.shape, filters):
        y = jnp.zeros(shape, dtype)
    else:
        # Leading padding beyond a filter's span is added explicitly, to work around an XLA bug.
        spanned = [jax.core.min_dim(w.before, (w.kernel - 1) * w.dilation) for w in windows]
        for axis, window, before in zip(axes, windows, spanned, strict=True):
            x = with_wide_padding(x, axis, window.before - before)
        y = lax.conv_general_dilated(
            *vary_like((cast(x, dtype), cast(weight, dtype)), (x, weight)),
            [w.stride for w in windows],
            [(before, w.after) for before, w in zip(spanned, windows, strict=True)],
            rhs_dilation=[w.dilation for w in windows],
            dimension_numbers=lax.ConvDimensionNumbers(layout, tuple(range(x.ndim)), layout),
            feature_group_count=groups,
        )
    if bias is None:
        return y
    return y + replicate(
        cast(bias, dtype).reshape(with_size((1,) * x.ndim, channel, filters)), shape=y.shape
    )
