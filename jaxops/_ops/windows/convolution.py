"""Convolution over one, two or three spatial axes."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxops._core.arguments import ArrayLike, IntLike, IntsLike, as_array, as_size, is_closed_over
from jaxops._core.asserts import assert_rank, assert_shape
from jaxops._core.dtypes import DType, accumulation_dtype, cast, common_dtype, float_dtype
from jaxops._core.errors import error, op
from jaxops._core.sizes import check_result_size
from jaxops._core.staging import compiled
from jaxops._numerics.sums import matmul_precision
from jaxops._ops.images.operands import as_images, channel_axis, per_axis
from jaxops._ops.windows.form import Convolution, Epilogue, Form, missing_shape
from jaxops._ops.windows.fused import convolve_with_epilogue, shifted
from jaxops._ops.windows.geometry import PaddingLike, Windows, as_padding, window_axes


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
    rank: int, x: ArrayLike, weight: ArrayLike, bias: ArrayLike | None, *options: Any
) -> Array:
    return convolve_with_bias(*as_convolution(rank, x, weight, *options), bias)


def as_convolution(
    rank: int,
    x: ArrayLike,
    weight: ArrayLike,
    stride: IntsLike,
    padding: PaddingLike,
    dilation: IntsLike,
    groups: IntLike,
    data_format: str | None,
) -> tuple[Form, Convolution]:
    """Check the arguments of a convolution along `rank` axes."""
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
    conv = Convolution(windows, groups, matmul_precision(), is_closed_over(weight, beside=x))
    return Form(x, weight, None), conv


def convolve_with_bias(form: Form, conv: Convolution, bias: ArrayLike | None) -> Array:
    """The images or responses that `form` lacks, in the operands' common float dtype, plus bias."""
    shape = missing_shape(form, conv)
    shift = None if bias is None else as_array(bias, "bias")
    if shift is not None:
        assert_shape(
            shift, "bias", (shape[conv.windows.channel],), "to give each output channel one"
        )
    check_result_size(shape)
    dtype = float_dtype(common_dtype(*jax.tree.leaves((form, shift))))
    return convolve_as(form, Epilogue(shift=shift), conv=conv, dtype=dtype, activation="none")


@compiled
def convolve_as(
    form: Form, epilogue: Epilogue, *, conv: Convolution, dtype: DType, activation: str
) -> Array:
    """`convolve_with_epilogue` in a given dtype. With only a shift, the arrays may be empty."""
    shape, wide = missing_shape(form, conv), accumulation_dtype(dtype)
    scale, shift = jax.tree.map(lambda x: cast(x, wide), epilogue[:2])
    if 0 in shape or any(0 in x.shape for x in jax.tree.leaves(form)):
        return shifted(jnp.zeros(shape, dtype), shift, conv)
    form, residual = jax.tree.map(lambda x: cast(x, dtype), (form, epilogue.residual))
    epilogue = Epilogue(scale, shift, residual)
    return convolve_with_epilogue(form, epilogue, conv=conv, activation=activation)
