"""Argument checks and conversions that the norms share."""

import math

from jax import Array

from jaxops._core.arguments import ArrayLike, as_option, as_real_array
from jaxops._core.asserts import assert_min_rank, assert_shape
from jaxops._core.dtypes import accumulation_dtype, cast, float_dtype

_CHANNELS_FIRST = ("NC", "NCL", "NCHW", "NCDHW")
_CHANNELS_LAST = ("NLC", "NHWC", "NDHWC")


def as_input(value: ArrayLike, name: str) -> Array:
    """The array to normalise."""
    return as_real_array(value, name, "complex numbers have no standard form")


def as_channels(value: ArrayLike, data_format: str, min_rank: int = 2) -> tuple[Array, int]:
    """The argument `x` and its channel axis."""
    x = as_input(value, "x")
    assert_min_rank(x, "x", min_rank)
    return x, as_channel_axis(data_format, x.ndim)


def as_channel_axis(data_format: str, ndim: int) -> int:
    """The channel axis. As in Paddle, the format need not match the rank."""
    data_format = as_option(data_format, "data_format", _CHANNELS_FIRST + _CHANNELS_LAST)
    return 1 if data_format in _CHANNELS_FIRST else ndim - 1


def as_per_channel(value: ArrayLike, name: str, x: Array, axis: int) -> Array:
    """A vector with a number for each channel."""
    array = as_real_array(value, name, "the result has the dtype of x")
    assert_shape(
        array, name, (x.shape[axis],), f"to fit the channels, axis {axis} of x of shape {x.shape}"
    )
    return array


def as_affine(
    weight: ArrayLike | None, bias: ArrayLike | None, x: Array, axis: int
) -> tuple[Array | None, Array | None]:
    """The optional weight and bias of each channel."""
    return (
        None if weight is None else as_per_channel(weight, "weight", x, axis),
        None if bias is None else as_per_channel(bias, "bias", x, axis),
    )


def channel_view(x: Array, axis: int, *, per_item: bool) -> Array:
    """`x` as floats of shape (items, before, channels, after). A batch may count as one item."""
    start = 1 if per_item else 0
    parts = x.shape[:start], x.shape[start:axis], x.shape[axis : axis + 1], x.shape[axis + 1 :]
    return cast(x, float_dtype(x.dtype)).reshape(tuple(map(math.prod, parts)))


def vector_for(x: Array, parameter: Array | None) -> Array | None:
    """A parameter as a vector of the dtype in which `x` is normalised."""
    dtype = accumulation_dtype(float_dtype(x.dtype))
    return None if parameter is None else cast(parameter, dtype).ravel()
