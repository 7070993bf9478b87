"""Comparisons and logical ops."""

from __future__ import annotations

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, as_array
from jaxops._core.broadcasting import common_shape, with_rank
from jaxops._core.dtypes import cast
from jaxops._core.errors import op
from jaxops._core.staging import compiled
from jaxops._numerics.workarounds import force_rounding
from jaxops._ops.elementwise.body import BinaryOp, binary


def _compare(function: Callable[[Array, Array], Array], x: ArrayLike, y: ArrayLike) -> Array:
    has_order = function not in (jnp.equal, jnp.not_equal)
    return binary(
        BinaryOp(function, takes_complex=not has_order, compares=True, gives_bool=True), x, y
    )


def _logical(function: Callable[[Array, Array], Array], x: ArrayLike, y: ArrayLike) -> Array:
    first, second = as_array(x, "x"), as_array(y, "y")
    shape = common_shape({"x": first.shape, "y": second.shape})
    return _apply_to_bools(first, second, function=function, rank=len(shape))


@compiled
def _apply_to_bools(*arrays: Array, function: Callable[..., Array], rank: int) -> Array:
    return function(*(with_rank(force_rounding(x) != np.zeros((), x.dtype), rank) for x in arrays))


@op
def equal(x: ArrayLike, y: ArrayLike, name: str | None = None) -> Array:
    """`x == y`, in the promoted dtype. It is false wherever either is NaN.

    Args:
        x: An array, possibly empty.
        y: An array that broadcasts with `x`.

    Returns:
        A boolean array of the broadcast shape.

    Examples:
        >>> jaxops.equal([1, 2, 3], 2).tolist()
        [False, True, False]
    """
    return _compare(jnp.equal, x, y)


@op
def not_equal(x: ArrayLike, y: ArrayLike, name: str | None = None) -> Array:
    """`x != y`, in the promoted dtype. It is true wherever either is NaN.

    Args:
        x: An array, possibly empty.
        y: An array that broadcasts with `x`.

    Returns:
        A boolean array of the broadcast shape.

    Examples:
        >>> jaxops.not_equal([1, 2, 3], 2).tolist()
        [True, False, True]
    """
    return _compare(jnp.not_equal, x, y)


@op
def less_than(x: ArrayLike, y: ArrayLike, name: str | None = None) -> Array:
    """`x < y`, in the promoted dtype. It is false wherever either is NaN.

    Args:
        x: A real array, possibly empty.
        y: A real array that broadcasts with `x`.

    Returns:
        A boolean array of the broadcast shape.

    Examples:
        >>> jaxops.less_than([1, 2, 3], 2).tolist()
        [True, False, False]
    """
    return _compare(jnp.less, x, y)


@op
def less_equal(x: ArrayLike, y: ArrayLike, name: str | None = None) -> Array:
    """`x <= y`, in the promoted dtype. It is false wherever either is NaN.

    Args:
        x: A real array, possibly empty.
        y: A real array that broadcasts with `x`.

    Returns:
        A boolean array of the broadcast shape.

    Examples:
        >>> jaxops.less_equal([1, 2, 3], 2).tolist()
        [True, True, False]
    """
    return _compare(jnp.less_equal, x, y)


@op
def greater_than(x: ArrayLike, y: ArrayLike, name: str | None = None) -> Array:
    """`x > y`, in the promoted dtype. It is false wherever either is NaN.

    Args:
        x: A real array, possibly empty.
        y: A real array that broadcasts with `x`.

    Returns:
        A boolean array of the broadcast shape.

    Examples:
        >>> jaxops.greater_than([1, 2, 3], 2).tolist()
        [False, False, True]
    """
    return _compare(jnp.greater, x, y)


@op
def greater_equal(x: ArrayLike, y: ArrayLike, name: str | None = None) -> Array:
    """`x >= y`, in the promoted dtype. It is false wherever either is NaN.

    Args:
        x: A real array, possibly empty.
        y: A real array that broadcasts with `x`.

    Returns:
        A boolean array of the broadcast shape.

    Examples:
        >>> jaxops.greater_equal([1, 2, 3], 2).tolist()
        [False, True, True]
    """
    return _compare(jnp.greater_equal, x, y)


@op
def heaviside(x: ArrayLike, y: ArrayLike, name: str | None = None) -> Array:
    """0 where `x` is negative, `y` where it is 0, and 1 where it is positive.

    A NaN in `x` gives NaN, where Paddle gives 0. Only `y` gets a gradient.

    Args:
        x: A real array, possibly empty.
        y: A real array that broadcasts with `x`. The two must not both be boolean.

    Returns:
        An array of the broadcast shape and promoted dtype.

    Examples:
        >>> jaxops.heaviside([-2.0, 0.0, 2.0], 0.5).tolist()
        [0.0, 0.5, 1.0]
    """
    return binary(BinaryOp(_step, takes_bool=False, takes_complex=False), x, y)


def _step(x: Array, at_zero: Array) -> Array:
    step = jnp.where(jnp.isnan(x), lax.stop_gradient(x), cast(x > 0, x.dtype))
    return jnp.where(x == 0, at_zero, step)


@op
def logical_and(x: ArrayLike, y: ArrayLike, name: str | None = None) -> Array:
    """Whether both `x` and `y` are true. Any number but 0 is true.

    Args:
        x: An array of any dtype, possibly empty.
        y: An array of any dtype that broadcasts with `x`.

    Returns:
        A boolean array of the broadcast shape.

    Examples:
        >>> jaxops.logical_and([0, 2], True).tolist()
        [False, True]
    """
    return _logical(jnp.logical_and, x, y)


@op
def logical_or(x: ArrayLike, y: ArrayLike, name: str | None = None) -> Array:
    """Whether `x` or `y` or both are true. Any number but 0 is true.

    Args:
        x: An array of any dtype, possibly empty.
        y: An array of any dtype that broadcasts with `x`.

    Returns:
        A boolean array of the broadcast shape.

    Examples:
        >>> jaxops.logical_or([0, 2], True).tolist()
        [True, True]
    """
    return _logical(jnp.logical_or, x, y)


@op
def logical_xor(x: ArrayLike, y: ArrayLike, name: str | None = None) -> Array:
    """Whether exactly one of `x` and `y` is true. Any number but 0 is true.

    Args:
        x: An array of any dtype, possibly empty.
        y: An array of any dtype that broadcasts with `x`.

    Returns:
        A boolean array of the broadcast shape.

    Examples:
        >>> jaxops.logical_xor([0, 2], True).tolist()
        [True, False]
    """
    return _logical(jnp.logical_xor, x, y)
