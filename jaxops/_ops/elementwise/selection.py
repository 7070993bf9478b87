"""Ops that take each element from one of two arrays."""

from __future__ import annotations

import functools

import jax.numpy as jnp
from jax import Array

from jaxops._core.arguments import ArrayLike, as_array
from jaxops._core.asserts import assert_bool
from jaxops._core.broadcasting import common_shape
from jaxops._core.dtype_arguments import as_values_for, check_scalars_fit
from jaxops._core.dtypes import DType, cast, common_dtype
from jaxops._core.errors import op
from jaxops._core.sizes import Shape
from jaxops._core.staging import compiled
from jaxops._numerics.extremes import elementwise_extreme
from jaxops._numerics.replication import replicate, replicating_shared_halves
from jaxops._ops.elementwise.body import BinaryOp, binary

_MAXIMUM, _MINIMUM = (
    BinaryOp(functools.partial(elementwise_extreme, kind=kind), takes_complex=False, compares=True)
    for kind in ("max", "min")
)


@op
def maximum(x: ArrayLike, y: ArrayLike, name: str | None = None) -> Array:
    """The larger of `x` and `y`; NaN propagates. Nothing is static; operands may be empty.

    Args:
        x: A real array.
        y: A real array that broadcasts with `x`. A tie shares the gradient.

    Returns:
        An array of the broadcast shape and promoted dtype.

    Examples:
        >>> jaxops.maximum([1, 5], 3).tolist()
        [3, 5]
    """
    return binary(_MAXIMUM, x, y)


@op
def minimum(x: ArrayLike, y: ArrayLike, name: str | None = None) -> Array:
    """The smaller of `x` and `y`; NaN propagates. Nothing is static; operands may be empty.

    Args:
        x: A real array.
        y: A real array that broadcasts with `x`. A tie shares the gradient.

    Returns:
        An array of the broadcast shape and promoted dtype.

    Examples:
        >>> jaxops.minimum([1, 5], 3).tolist()
        [1, 3]
    """
    return binary(_MINIMUM, x, y)


@op
def where(condition: ArrayLike, x: ArrayLike, y: ArrayLike, name: str | None = None) -> Array:
    """`x` where the condition holds, else `y`. Nothing is static, and any operand may be empty.

    Paddle's one-argument form is `nonzero(condition, as_tuple=True)`.

    Args:
        condition: A boolean array.
        x: An array that broadcasts with the other two.
        y: Likewise.

    Returns:
        An array of the broadcast shape and promoted dtype.

    Examples:
        >>> jaxops.where([True, False], [1, 2], 0).tolist()
        [1, 0]
    """
    mask, first, second = as_array(condition, "condition"), as_array(x, "x"), as_array(y, "y")
    assert_bool(mask, "condition")
    shape = common_shape({"condition": mask.shape, "x": first.shape, "y": second.shape})
    dtype = common_dtype(first, second)
    check_scalars_fit(dtype, x=x, y=y)
    return _select(mask, first, second, shape=shape, dtype=dtype)


@compiled
@replicating_shared_halves
def _select(condition: Array, x: Array, y: Array, *, shape: Shape, dtype: DType) -> Array:
    """`x` where the condition holds, else `y`."""
    x, y = (replicate(cast(a, dtype), shape=shape) for a in (x, y))
    return jnp.where(jnp.broadcast_to(condition, shape), x, y)


def _pick_ignoring_nan(x: Array, y: Array, *, kind: str) -> Array:
    return elementwise_extreme(
        jnp.where(jnp.isnan(x), y, x), jnp.where(jnp.isnan(y), x, y), kind=kind
    )


_FMAX, _FMIN = (
    BinaryOp(functools.partial(_pick_ignoring_nan, kind=kind), takes_complex=False, compares=True)
    for kind in ("max", "min")
)


@op
def fmax(x: ArrayLike, y: ArrayLike, name: str | None = None) -> Array:
    """The larger of `x` and `y`; NaN only if both are NaN. A tie shares the gradient.

    Args:
        x: A real array, possibly empty.
        y: A real array that broadcasts with `x`.

    Returns:
        An array of the broadcast shape and promoted dtype.

    Examples:
        >>> jaxops.fmax([1.0, jnp.nan], 0.0).tolist()
        [1.0, 0.0]
    """
    return binary(_FMAX, x, y)


@op
def fmin(x: ArrayLike, y: ArrayLike, name: str | None = None) -> Array:
    """The smaller of `x` and `y`; NaN only if both are NaN. A tie shares the gradient.

    Args:
        x: A real array, possibly empty.
        y: A real array that broadcasts with `x`.

    Returns:
        An array of the broadcast shape and promoted dtype.

    Examples:
        >>> jaxops.fmin([1.0, jnp.nan], 2.0).tolist()
        [1.0, 2.0]
    """
    return binary(_FMIN, x, y)


@op
def masked_fill(x: ArrayLike, mask: ArrayLike, value: ArrayLike, name: str | None = None) -> Array:
    """`x` with `value` where the mask is true. What is replaced gets no gradient.

    Args:
        x: An array of any dtype, possibly empty.
        mask: A boolean array. It broadcasts with `x`, which may grow too.
        value: A number, or an array that broadcasts with both. It gets a gradient.

    Returns:
        An array of the broadcast shape, in the dtype of `x`.

    Examples:
        >>> jaxops.masked_fill([1, 2], [True, False], 9).tolist()
        [9, 2]
    """
    x, mask = as_array(x, "x"), as_array(mask, "mask")
    assert_bool(mask, "mask")
    value = as_values_for(x, value, "value")
    value = value.reshape(()) if value.shape == (1,) else value
    shape = common_shape({"x": x.shape, "mask": mask.shape, "value": value.shape})
    return _select(mask, value, x, shape=shape, dtype=x.dtype)
