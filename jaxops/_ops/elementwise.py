"""Elementwise ops. Operands broadcast as in NumPy, and mixed dtypes are promoted as in JAX."""

import numpy as np
from jax import Array

from jaxops._core.arguments import (
    ArrayLike,
    as_alpha,
    as_array,
    as_option,
    check_integers_fit,
    is_readable,
)
from jaxops._core.asserts import assert_bool, assert_real
from jaxops._core.broadcasting import common_shape
from jaxops._core.dtypes import DType, common_dtype, inexact_dtype, is_inexact
from jaxops._core.errors import error, op
from jaxops._kernels import arithmetic


def _check_scalars_fit(dtype: DType, **operands: ArrayLike) -> None:
    """A Python int takes the other operand's dtype, and must not wrap in it."""
    for name, value in operands.items():
        if type(value) is int and dtype.kind in "iu":
            check_integers_fit(np.asarray(value), dtype, name)


def _binary(kind: str, x: ArrayLike, y: ArrayLike, alpha: ArrayLike = 1) -> Array:
    first, second, factor = as_array(x, "x"), as_array(y, "y"), as_alpha(alpha)
    shape = common_shape({"x": first.shape, "y": second.shape})
    dtype = common_dtype(first, second, *(() if factor is None else (factor,)))
    if kind == "divide":
        dtype = inexact_dtype(dtype)
    _check_scalars_fit(dtype, x=x, y=y, alpha=alpha)
    if kind in ("maximum", "minimum", "floor", "trunc"):
        assert_real(first, "x")
        assert_real(second, "y")
    if dtype == bool and kind in ("subtract", "floor", "trunc"):
        raise error(TypeError, "x and y are both bool; cast one to an integer or float dtype.")
    if (
        kind in ("floor", "trunc")
        and not is_inexact(dtype)
        and is_readable(y)
        and not np.all(np.asarray(y))
    ):
        raise error(ValueError, "y holds 0, and an integer quotient has no infinity to give.")
    return arithmetic.binary(first, second, factor, kind=kind, shape=shape, dtype=dtype)


@op
def add(x: ArrayLike, y: ArrayLike, name: str | None = None, *, alpha: ArrayLike = 1) -> Array:
    """`x + alpha * y`. Nothing is static; empty operands give an empty result.

    Args:
        x: An array.
        y: An array that broadcasts with `x`.
        alpha: A scalar.

    Returns:
        An array of the broadcast shape and promoted dtype.

    Examples:
        >>> jaxops.add([1, 2], [[10], [20]], alpha=2).tolist()
        [[21, 22], [41, 42]]
    """
    return _binary("add", x, y, alpha)


@op
def subtract(x: ArrayLike, y: ArrayLike, name: str | None = None, *, alpha: ArrayLike = 1) -> Array:
    """`x - alpha * y`. Nothing is static; empty operands give an empty result.

    Args:
        x: An array.
        y: An array that broadcasts with `x`. The two must not both be boolean.
        alpha: A scalar.

    Returns:
        An array of the broadcast shape and promoted dtype.

    Examples:
        >>> jaxops.subtract([5, 6], 1, alpha=2).tolist()
        [3, 4]
    """
    return _binary("subtract", x, y, alpha)


@op
def multiply(x: ArrayLike, y: ArrayLike, name: str | None = None) -> Array:
    """`x * y`. Nothing is static; empty operands give an empty result.

    Args:
        x: An array.
        y: An array that broadcasts with `x`.

    Returns:
        An array of the broadcast shape and promoted dtype.

    Examples:
        >>> jaxops.multiply([1, 2], [[1], [3]]).tolist()
        [[1, 2], [3, 6]]
    """
    return _binary("multiply", x, y)


@op
def divide(
    x: ArrayLike, y: ArrayLike, name: str | None = None, *, rounding_mode: str | None = None
) -> Array:
    """`x / y`, correctly rounded. Empty operands give an empty result.

    Args:
        x: An array.
        y: An array that broadcasts with `x`.
        rounding_mode: Static. None divides truly, so integers give floats. "floor" and "trunc"
            round to a whole number, keep the dtype and have zero gradient. With them a concrete
            integer 0 in `y` raises ValueError; a traced one gives an unspecified value.

    Returns:
        An array of the broadcast shape.

    Examples:
        >>> jaxops.divide([7, -7], 2).tolist()
        [3.5, -3.5]
        >>> jaxops.divide([7, -7], 2, rounding_mode="trunc").tolist()
        [3, -3]
    """
    if rounding_mode is None:
        return _binary("divide", x, y)
    return _binary(as_option(rounding_mode, "rounding_mode", ("floor", "trunc")), x, y)


@op
def maximum(x: ArrayLike, y: ArrayLike, name: str | None = None) -> Array:
    """The larger of `x` and `y`; NaN wins. Nothing is static; empty operands give an empty result.

    Args:
        x: A real array.
        y: A real array that broadcasts with `x`. Unlike in Paddle, a tie shares the gradient.

    Returns:
        An array of the broadcast shape and promoted dtype.

    Examples:
        >>> jaxops.maximum([1, 5], 3).tolist()
        [3, 5]
    """
    return _binary("maximum", x, y)


@op
def minimum(x: ArrayLike, y: ArrayLike, name: str | None = None) -> Array:
    """The smaller of `x` and `y`; NaN wins. Nothing is static; empty operands give an empty result.

    Args:
        x: A real array.
        y: A real array that broadcasts with `x`. Unlike in Paddle, a tie shares the gradient.

    Returns:
        An array of the broadcast shape and promoted dtype.

    Examples:
        >>> jaxops.minimum([1, 5], 3).tolist()
        [1, 3]
    """
    return _binary("minimum", x, y)


@op
def where(condition: ArrayLike, x: ArrayLike, y: ArrayLike, name: str | None = None) -> Array:
    """`x` where the condition holds, else `y`. Nothing is static, and any operand may be empty.

    Paddle's one-argument form is left out, since its result's size depends on values.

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
    _check_scalars_fit(dtype, x=x, y=y)
    return arithmetic.select(mask, first, second, shape=shape, dtype=dtype)
