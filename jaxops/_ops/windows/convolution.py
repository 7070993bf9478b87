"""Convolution over one, two or three spatial axes."""

from __future__ import annotations

import jax
import jax.numpy as jnp
from jax import Array

from jaxops._core.arguments import ArrayLike, IntLike, IntsLike, as_array, as_size
from jaxops._core.asserts import assert_rank, assert_shape
from jaxops._core.dtypes import DType, cast, common_dtype, float_dtype
from jaxops._core.errors import error, op
from jaxops._core.sizes import Size, check_result_size, with_size
from jaxops._core.staging import compiled
from jaxops._numerics.replication import replicate
from jaxops._ops.images.operands import as_images, channel_axis, per_axis
from jaxops._ops.windows.form import Convolution, Form, missing_shape
from jaxops._ops.windows.geometry import PaddingLike, Windows, as_padding, window_axes
from jaxops._ops.windows.trilinear import convolve


@op
def conv1d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: IntsLike = 1,
    padding: PaddingLike = 0,
    dilation: IntsLike = 1,
    groups: IntLike = 1,
    data_format: str = "NCL",
    name: str | None = None,
) -> Array:
    """`conv2d` along one axis. The batch and channels may be empty.

    Args:
        x: Sequences, of shape (N, C, L) or (N, L, C).
        weight: Filters, of shape (M, C / groups, length) in either format.
        bias: None, or an array of shape (M,).
        stride: Static. This, `dilation` and `groups` are as in `conv2d`.
        padding: Static. "SAME", "VALID", one size, two (before, after), or a pair for each of the 3
            axes.
        data_format: Static. "NCL" or "NLC".

    Returns:
        Float sequences of M channels, in the same format.

    Examples:
        >>> jaxops.nn.functional.conv1d([[[1, 2, 4]]], [[[-1, 1]]], padding=[1, 0]).tolist()
        [[[1.0, 1.0, 2.0]]]
    """
    return _conv(1, x, weight, bias, stride, padding, dilation, groups, data_format)


@op
def conv2d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: IntsLike = 1,
    padding: PaddingLike = 0,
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
    return _conv(2, x, weight, bias, stride, padding, dilation, groups, data_format)


@op
def conv3d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: IntsLike = 1,
    padding: PaddingLike = 0,
    dilation: IntsLike = 1,
    groups: IntLike = 1,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Array:
    """`conv2d` along three axes. The batch and channels may be empty.

    Args:
        x: Volumes, of shape (N, C, D, H, W) or (N, D, H, W, C).
        weight: Filters, of shape (M, C / groups, depth, height, width) in either format.
        bias: None, or an array of shape (M,).
        stride: Static. This, `dilation` and `groups` are as in `conv2d`.
        padding: Static. "SAME", "VALID", one size, one for each spatial axis, six (before and after
            each), or a pair for each of the 5 axes.
        data_format: Static. "NCDHW" or "NDHWC".

    Returns:
        Float volumes of M channels, in the same format.

    Examples:
        >>> x, weight = jnp.ones((1, 1, 2, 2, 3)), jnp.ones((1, 1, 2, 2, 2))
        >>> jaxops.nn.functional.conv3d(x, weight).tolist()
        [[[[[8.0, 8.0]]]]]
    """
    return _conv(3, x, weight, bias, stride, padding, dilation, groups, data_format)


def _conv(
    rank: int,
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None,
    stride: IntsLike,
    padding: PaddingLike,
    dilation: IntsLike,
    groups: IntLike,
    data_format: str | None,
) -> Array:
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
    steps = per_axis(stride, "stride", rank), per_axis(dilation, "dilation", rank)
    sizes = tuple(x.shape[axis] for axis in axes)
    windows = Windows(axes, window_axes(sizes, weight.shape[2:], *steps, as_padding(padding, axes)))
    return convolve_with_bias(Form(x, weight, None), bias, windows, groups)


def convolve_with_bias(form: Form, bias: ArrayLike | None, windows: Windows, groups: Size) -> Array:
    """The images or responses that `form` lacks, in the operands' common float dtype, plus bias."""
    # The step is lowered later, when a `default_matmul_precision` block may have ended.
    conv = Convolution(windows, groups, jax.default_matmul_precision.value or "default")
    shape = missing_shape(form, conv)
    biases = [] if bias is None else [as_array(bias, "bias")]
    for b in biases:
        assert_shape(b, "bias", (shape[windows.channel],), "to give each output channel one")
    check_result_size(shape)
    dtype = float_dtype(common_dtype(*(x for x in form if x is not None), *biases))
    return _convolve(form, *biases, conv=conv, dtype=dtype)


@compiled
def _convolve(form: Form, bias: Array | None = None, *, conv: Convolution, dtype: DType) -> Array:
    shape, channel = missing_shape(form, conv), conv.windows.channel
    if 0 in shape or any(0 in x.shape for x in jax.tree.leaves(form)):
        y = jnp.zeros(shape, dtype)
    else:
        y = convolve(jax.tree.map(lambda x: cast(x, dtype), form), conv=conv)
    if bias is None:
        return y
    bias = cast(bias, dtype).reshape(with_size((1,) * len(shape), channel, shape[channel]))
    return y + replicate(bias, shape=shape)
