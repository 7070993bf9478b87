"""The operands of a convolution, as the three factors of a trilinear form.

    T(images, filters, responses) = sum over n, groups g, filters m, channels c, windows i, taps t
        of images[n, g, c, i * stride + t * dilation - before] * filters[g, m, c, t]
           * responses[n, g, m, i]

Images and responses have one layout, channels first or last, with g merged into their channel axis.
Filters are (groups * m, c, *kernel) in either layout.
"""

import math
from typing import Any, NamedTuple

from jaxops._core.dtypes import DType
from jaxops._core.sizes import Shape, Size, is_static
from jaxops._ops.windows.geometry import Windows


class Form(NamedTuple):
    """Two factors of the form, and None for the one by which it is to be differentiated."""

    images: Any
    filters: Any
    responses: Any

    @property
    def dtype(self) -> DType:
        """The dtype of all three."""
        return (self.filters if self.images is None else self.images).dtype


class Epilogue(NamedTuple):
    """What follows a convolution, if anything: a factor and a term for each channel, and a term of
    the result's own shape."""

    scale: Any = None
    shift: Any = None
    residual: Any = None


class Convolution(NamedTuple):
    """All that is static in a convolution.

    Attributes:
        precision: JAX's name for that of its products.
        has_constant_filters: Whether the compiler knows the filters. It only guides speed.
    """

    windows: Windows
    groups: Size
    precision: str
    has_constant_filters: bool = False


class Sizes(NamedTuple):
    """The number of images, and the channels and filters in one group."""

    batch: Size
    channels: Size
    filters: Size


def sizes_of(form: Form, conv: Convolution) -> Sizes:
    """The sizes that the two given factors imply."""
    images, filters, responses = form
    channel = conv.windows.channel
    return Sizes(
        (responses if images is None else images).shape[0],
        images.shape[channel] // conv.groups if filters is None else filters.shape[1],
        (responses.shape[channel] if filters is None else filters.shape[0]) // conv.groups,
    )


def missing_shape(form: Form, conv: Convolution) -> Shape:
    """The shape of the factor that is None."""
    (batch, channels, filters), groups = sizes_of(form, conv), conv.groups
    if form.images is None:
        return conv.windows.image_shape(batch, groups * channels)
    if form.responses is None:
        return conv.windows.result_shape(batch, groups * filters)
    return (groups * filters, channels, *conv.windows.kernel)


def has_static_sizes(form: Form, conv: Convolution) -> bool:
    """Whether no size is symbolic, other than the number of images."""
    return conv.windows.is_static and is_static(conv.groups, *sizes_of(form, conv)[1:])


def count_terms(form: Form, conv: Convolution) -> int:
    """The number of terms in the form. A symbolic batch counts as one image."""
    sizes = (*sizes_of(form, conv), conv.groups, conv.windows.taps, *conv.windows.counts)
    return math.prod(filter(is_static, sizes))


def terms_per_result(form: Form, conv: Convolution) -> int:
    """The most terms in one response or one pixel; 0 if the filters are the missing factor."""
    if form.filters is None:
        return 0
    sizes = sizes_of(form, conv)
    summed = sizes.filters if form.images is None else sizes.channels
    return math.prod(filter(is_static, (summed, conv.windows.taps)))
