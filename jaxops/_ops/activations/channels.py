"""Activations that depend on a channel axis: `prelu` and `maxout`."""

from __future__ import annotations

import jax.numpy as jnp
from jax import Array

from jaxops._core.arguments import ArrayLike, IntLike, as_int, as_real_array, as_size
from jaxops._core.asserts import assert_min_rank, assert_rank, assert_shape
from jaxops._core.dtypes import DType, cast, common_float_dtype, widen_to_float
from jaxops._core.errors import error, op
from jaxops._core.rules import gradient_rule
from jaxops._core.sizes import with_size
from jaxops._core.staging import compiled
from jaxops._numerics.replication import sum_to_shape
from jaxops._numerics.workarounds import block_fma
from jaxops._ops.normalisation.operands import as_channel_axis
from jaxops._ops.reductions.extremes import amax


@op
def prelu(
    x: ArrayLike, weight: ArrayLike, data_format: str = "NCHW", name: str | None = None
) -> Array:
    """`x` where it is positive, and else `weight * x`. At 0 the gradient is `weight`.

    The gradient of `weight` is summed in at least float32.

    Args:
        x: A real array, possibly empty. It is at least 2-D if each channel has its own weight.
        weight: Of shape (channels,); or () or (1,), for one slope everywhere.
        data_format: Static. "NC", "NCL", "NCHW" and "NCDHW" put the channels on axis 1, and "NLC",
            "NHWC" and "NDHWC" on the last axis. It need not match the rank of `x`.

    Returns:
        An array of the shape of `x` and the promoted dtype; integers and bools give float32.

    Examples:
        >>> jaxops.nn.functional.prelu([[-4.0, -4.0], [1.0, 2.0]], [0.25, 0.5]).tolist()
        [[-1.0, -2.0], [1.0, 2.0]]
    """
    x, weight = as_real_array(x, "x"), as_real_array(weight, "weight")
    axis = as_channel_axis(data_format, x.ndim)
    assert_rank(weight, "weight", 0, 1)
    if weight.size != 1:
        assert_min_rank(x, "x, with a weight for each channel,", 2)
        reason = f"or (1,), for axis {axis} of x of shape {x.shape}"
        assert_shape(weight, "weight", (x.shape[axis],), reason)
    return _prelu(x, weight, axis=axis, dtype=common_float_dtype(x, weight))


@compiled
def _prelu(x: Array, weight: Array, *, axis: int, dtype: DType) -> Array:
    ones = (1,) * x.ndim
    weight = weight.reshape(ones if weight.size == 1 else with_size(ones, axis, x.shape[axis]))
    return cast(_leaky(widen_to_float(block_fma(x), dtype), widen_to_float(weight, dtype)), dtype)


def _leaky_backward(g: Array, _: Array, x: Array, slope: Array) -> tuple[Array, Array]:
    by_slope = sum_to_shape(g, slope.shape, times=jnp.where(x > 0, 0, x))
    return g * jnp.where(x > 0, 1, slope), by_slope


@gradient_rule(_leaky_backward)
def _leaky(x: Array, slope: Array) -> Array:
    return jnp.where(x > 0, x, slope * x)


@op
def maxout(x: ArrayLike, groups: IntLike, axis: IntLike = 1, name: str | None = None) -> Array:
    """The largest of each run of `groups` adjacent channels. NaN propagates.

    Ties share the gradient, where Paddle gives it all to the first.

    Args:
        x: A real 4-D array, possibly empty.
        groups: Static. The size of a group, not their number. It must divide the channels.
        axis: Static. The channel axis: 1, or 3 or -1 for channels last.

    Returns:
        An array like `x`, with `channels // groups` channels.

    Examples:
        >>> jaxops.nn.functional.maxout([[[[1, 5, 4, 2]]]], 2, axis=-1).tolist()
        [[[[5, 4]]]]
    """
    x = as_real_array(x, "x")
    assert_rank(x, "x", 4)
    groups, axis = as_size(as_int(groups, "groups"), "groups", 1), as_int(axis, "axis")
    if axis not in (1, 3, -1):
        raise error(ValueError, f"axis must be 1, or 3 or -1 for channels last, got {axis}.")
    if x.shape[axis] % groups != 0:
        raise error(
            ValueError,
            f"groups must divide the {x.shape[axis]} channels of x of shape {x.shape}, "
            f"got {groups}.",
        )
    return _maxout(x, groups=groups, axis=axis % 4)


@compiled
def _maxout(x: Array, *, groups: int, axis: int) -> Array:
    shape = (*x.shape[:axis], x.shape[axis] // groups, groups, *x.shape[axis + 1 :])
    return amax(x.reshape(shape), axis + 1)
