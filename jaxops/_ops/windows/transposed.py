"""Transposed convolution: the gradient of a convolution by its images."""

from __future__ import annotations

from typing import Any

from jax import Array

from jaxops._core.arguments import ArrayLike, IntLike, IntsLike, as_array, as_size
from jaxops._core.asserts import assert_rank
from jaxops._core.errors import error, op
from jaxops._core.sizes import Shape, surely_less
from jaxops._numerics.sums import matmul_precision
from jaxops._ops.images.operands import as_images, channel_axis, per_axis
from jaxops._ops.windows.convolution import convolve_with_bias
from jaxops._ops.windows.form import Convolution, Form
from jaxops._ops.windows.geometry import PaddingLike, Windows, as_padding, same_padding, window_axes


@op
def conv1d_transpose(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: IntsLike = 1,
    padding: PaddingLike = 0,
    output_padding: IntsLike = 0,
    groups: IntLike = 1,
    dilation: IntsLike = 1,
    output_size: IntsLike | None = None,
    data_format: str = "NCL",
    name: str | None = None,
) -> Array:
    """`conv2d_transpose` along one axis. As in Paddle, `groups` comes before `dilation` here.

    Args:
        x: Sequences, of shape (N, C, L) or (N, L, C). N and C may be 0.
        weight: Filters, of shape (C, M / groups, length) in either format.
        bias: None, or an array of shape (M,).
        stride: Static. This and the other options are as in `conv2d_transpose`.
        padding: Static. What to crop, in the forms that `conv1d` takes.
        data_format: Static. "NCL" or "NLC".

    Returns:
        Float sequences of M channels, in the same format.

    Examples:
        >>> jaxops.nn.functional.conv1d_transpose([[[1, 10]]], [[[1, 2, 3]]], stride=2).tolist()
        [[[1.0, 2.0, 13.0, 20.0, 30.0]]]
    """
    options = stride, padding, output_padding, groups, dilation, output_size, data_format
    return _conv_transpose(1, x, weight, bias, *options)


@op
def conv2d_transpose(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: IntsLike = 1,
    padding: PaddingLike = 0,
    output_padding: IntsLike = 0,
    dilation: IntsLike = 1,
    groups: IntLike = 1,
    output_size: IntsLike | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Array:
    """Each pixel times the filters, placed `stride` apart and summed: the transpose of `conv2d`.

    An axis of size H becomes `(H - 1) * stride + (kernel - 1) * dilation + 1`, less the padding at
    both ends, plus `output_padding`. A weight that is not finite may also give NaN at pixels of its
    output channel that its tap does not reach; at which ones depends on the implementation.

    Args:
        x: Images, of shape (N, C, H, W) or (N, H, W, C). N and C may be 0.
        weight: Filters, of shape (C, M / groups, height, width) in either format.
        bias: None, or an array of shape (M,).
        stride: Static. One step, or one for each spatial axis.
        padding: Static. What to crop, in the forms that `conv2d` takes. As in Paddle, "SAME" crops
            what `conv2d` would add to `x`, so the size need not be `H * stride`.
        output_padding: Static. How many more pixels to keep at the end; one number, or one for each
            axis. It must be less than the stride or the dilation.
        dilation: Static. The distance between a filter's taps; one, or one for each axis.
        groups: Static. The number of independent groups into which both C and M are divided.
        output_size: Static. The result's height and width, in place of `output_padding`. It may add
            less than a stride.
        data_format: Static. "NCHW" or "NHWC".

    Returns:
        Float images of M channels, in the same format.

    Examples:
        >>> F = jaxops.nn.functional
        >>> F.conv2d_transpose([[[[1, 2]]]], jnp.ones((1, 1, 2, 2)), stride=2).tolist()
        [[[[1.0, 1.0, 2.0, 2.0], [1.0, 1.0, 2.0, 2.0]]]]
    """
    options = stride, padding, output_padding, groups, dilation, output_size, data_format
    return _conv_transpose(2, x, weight, bias, *options)


@op
def conv3d_transpose(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: IntsLike = 1,
    padding: PaddingLike = 0,
    output_padding: IntsLike = 0,
    groups: IntLike = 1,
    dilation: IntsLike = 1,
    output_size: IntsLike | None = None,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Array:
    """`conv2d_transpose` along three axes. As in Paddle, `groups` comes before `dilation` here.

    Args:
        x: Volumes, of shape (N, C, D, H, W) or (N, D, H, W, C). N and C may be 0.
        weight: Filters, of shape (C, M / groups, depth, height, width) in either format.
        bias: None, or an array of shape (M,).
        stride: Static. This and the other options are as in `conv2d_transpose`.
        padding: Static. What to crop, in the forms that `conv3d` takes.
        data_format: Static. "NCDHW" or "NDHWC".

    Returns:
        Float volumes of M channels, in the same format.

    Examples:
        >>> x, weight = jnp.ones((1, 4, 3, 3, 3)), jnp.ones((4, 2, 2, 2, 2))
        >>> jaxops.nn.functional.conv3d_transpose(x, weight, stride=2).shape
        (1, 2, 6, 6, 6)
    """
    options = stride, padding, output_padding, groups, dilation, output_size, data_format
    return _conv_transpose(3, x, weight, bias, *options)


def _conv_transpose(
    rank: int,
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None,
    stride: IntsLike,
    padding: PaddingLike,
    output_padding: IntsLike,
    groups: IntLike,
    dilation: IntsLike,
    output_size: IntsLike | None,
    data_format: str,
) -> Array:
    (x, axes), weight = as_images(x, data_format, rank + 2), as_array(weight, "weight")
    assert_rank(weight, "weight", rank + 2)
    groups, channels = as_size(groups, "groups", minimum=1), x.shape[channel_axis(axes)]
    counts, kernel = tuple(x.shape[axis] for axis in axes), weight.shape[2:]
    if weight.shape[0] != channels or channels % groups != 0 or 0 in kernel:
        raise error(
            ValueError,
            f"weight of shape {weight.shape} does not fit the {channels} channels of x, of shape "
            f"{x.shape}, in {groups} groups: expected (channels, which groups must divide, output "
            "channels / groups, a size of at least 1 for each spatial axis).",
        )
    strides, dilations = per_axis(stride, "stride", rank), per_axis(dilation, "dilation", rank)
    spans = [(taps - 1) * gap + 1 for taps, gap in zip(kernel, dilations, strict=True)]
    crops = as_padding(padding, axes)
    if isinstance(crops, str):
        crops = list(map(same_padding, counts, spans, strides))
    least = tuple(
        (count - 1) * step + span - sum(crop)
        for count, step, span, crop in zip(counts, strides, spans, crops, strict=True)
    )
    sizes = _output_sizes(least, strides, dilations, output_padding, output_size)
    if 0 in counts or any(surely_less(size, 1) for size in sizes):
        raise error(
            ValueError,
            f"x of shape {x.shape}, with the padding {crops} cropped, gives sizes {sizes}. Neither "
            "x nor the result may be empty along a spatial axis.",
        )
    # With an output padding of a stride or more, there is room for more windows than x has pixels.
    fitting = window_axes(sizes, kernel, strides, dilations, crops)
    along = tuple(w._replace(count=count) for w, count in zip(fitting, counts, strict=True))
    conv = Convolution(Windows(axes, along), groups, matmul_precision())
    return convolve_with_bias(Form(None, weight, x), conv, bias)


def _output_sizes(
    least: Shape, strides: Shape, dilations: Shape, output_padding: Any, output_size: Any
) -> Shape:
    """The sizes that `output_padding` or `output_size` asks for. With neither they are `least`."""
    extra = per_axis(output_padding, "output_padding", len(least), minimum=0)
    if output_size is None:
        limits = tuple(map(max, strides, dilations))
        if any(surely_less(limit - 1, more) for more, limit in zip(extra, limits, strict=True)):
            raise error(
                ValueError,
                f"output_padding must be less than the stride or the dilation, so below {limits}, "
                f"got {extra}.",
            )
        return tuple(size + more for size, more in zip(least, extra, strict=True))
    if any(more != 0 for more in extra):
        raise error(ValueError, "give output_padding or output_size, not both.")
    sizes = per_axis(output_size, "output_size", len(least))
    most = tuple(size + step - 1 for size, step in zip(least, strides, strict=True))
    if any(map(surely_less, sizes, least)) or any(map(surely_less, most, sizes)):
        raise error(ValueError, f"output_size must lie between {least} and {most}, got {sizes}.")
    return sizes
