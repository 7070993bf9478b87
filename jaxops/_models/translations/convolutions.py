"""Convolutions, plain and transposed. One of a single spatial axis is saved with two."""

from jax import Array

from jaxops._core.sizes import Shape
from jaxops._models.layouts import (
    FORMATS_AND_PADDINGS,
    convolution_options,
    effective_dilations,
    format_for,
)
from jaxops._models.operands import Sizes, Tensor
from jaxops._models.registry import translates
from jaxops.nn import functional as F


@translates(
    "conv2d",
    "conv3d",
    "depthwise_conv2d",
    "depthwise_conv2d_bias",
    "depthwise_conv3d_bias",
    accepts=FORMATS_AND_PADDINGS,
)
def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor = None,
    *,
    strides: Shape,
    paddings: Shape,
    padding_algorithm: str,
    dilations: Shape,
    groups: int,
    data_format: str,
) -> Array:
    """The rank of `x` tells two spatial axes from three."""
    options = convolution_options(
        x,
        weight,
        strides=strides,
        paddings=paddings,
        padding_algorithm=padding_algorithm,
        dilations=dilations,
        groups=groups,
        data_format=data_format,
    )
    return (F.conv3d if x.ndim == 5 else F.conv2d)(x, weight, bias, *options)


@translates(
    "conv2d_transpose",
    "conv3d_transpose",
    "depthwise_conv2d_transpose",
    accepts=FORMATS_AND_PADDINGS,
)
def conv_transpose(
    x: Tensor,
    weight: Tensor,
    size: Sizes = (),
    *,
    strides: Shape,
    paddings: Shape,
    output_padding: Shape,
    output_size: Shape = (),
    padding_algorithm: str,
    dilations: Shape,
    groups: int,
    data_format: str,
) -> Array:
    """The result's size, an operand in 2-D, overrides `output_padding`. Either may be empty."""
    output_size = size or output_size
    convolve = F.conv3d_transpose if x.ndim == 5 else F.conv2d_transpose
    return convolve(
        x,
        weight,
        stride=strides,
        padding=paddings if padding_algorithm == "EXPLICIT" else padding_algorithm,
        output_padding=output_padding if output_padding and not output_size else 0,
        dilation=effective_dilations(dilations, padding_algorithm),
        groups=groups,
        output_size=output_size or None,
        data_format=format_for(x, data_format),
    )
