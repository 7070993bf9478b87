"""Magnitudes, signs and simple powers."""

from __future__ import annotations

import jax.numpy as jnp
from jax import Array

from jaxops._core.arguments import ArrayLike, as_array
from jaxops._core.errors import error, op
from jaxops._core.narrowing import refusing_overflow
from jaxops._numerics import elementary
from jaxops._ops.unary.body import UnaryOp, unary
from jaxops._ops.unary.formulas import absolute, sign_of

_ABS = UnaryOp(absolute, keeps_integers=True, takes_complex=True, allows_fma=True)
_NEG = UnaryOp(jnp.negative, keeps_integers=True, takes_complex=True, allows_fma=True)
_SIGN = UnaryOp(sign_of, keeps_integers=True, takes_complex=True)
_SQUARE = UnaryOp(jnp.square, keeps_integers=True, takes_complex=True, allows_fma=True)
_SQRT = UnaryOp(jnp.sqrt, takes_complex=True)
_RSQRT = UnaryOp(elementary.rsqrt, takes_complex=True)
_RECIPROCAL = UnaryOp(lambda x: 1 / x, lambda _, y: -y * y, takes_complex=True)


@op
def abs(x: ArrayLike, name: str | None = None) -> Array:
    """The magnitude of each element, with gradient 0 at 0.

    Args:
        x: An array of any dtype, possibly empty.

    Returns:
        An array like `x`, but real.

    Examples:
        >>> jaxops.abs([-2, 3]).tolist()
        [2, 3]
    """
    return unary(_ABS, x)


@op
@refusing_overflow
def neg(x: ArrayLike, name: str | None = None) -> Array:
    """`-x`. Unsigned integers wrap around, as they do in JAX.

    Args:
        x: An array of any dtype but bool, possibly empty.

    Returns:
        An array like `x`.

    Examples:
        >>> jaxops.neg([-2, 3]).tolist()
        [2, -3]
    """
    x = as_array(x, "x")
    if x.dtype == bool:
        raise error(TypeError, "x must hold numbers, got bool. Use logical_not, or cast it first.")
    return unary(_NEG, x)


@op
def sign(x: ArrayLike, name: str | None = None) -> Array:
    """Each element divided by its magnitude, and 0 for 0.

    Args:
        x: An array of any dtype, possibly empty.

    Returns:
        An array like `x`.

    Examples:
        >>> jaxops.sign([-2, 0, 3]).tolist()
        [-1, 0, 1]
    """
    return unary(_SIGN, x)


@op
@refusing_overflow
def square(x: ArrayLike, name: str | None = None) -> Array:
    """The square of each element.

    Args:
        x: An array of any dtype, possibly empty.

    Returns:
        An array like `x`.

    Examples:
        >>> jaxops.square([-2, 3]).tolist()
        [4, 9]
    """
    return unary(_SQUARE, x)


@op
def sqrt(x: ArrayLike, name: str | None = None) -> Array:
    """The square root of each element; NaN for a negative real one. The gradient at 0 is inf.

    Args:
        x: An array of any dtype, possibly empty.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> jaxops.sqrt([4, 9]).tolist()
        [2.0, 3.0]
    """
    return unary(_SQRT, x)


@op
def rsqrt(x: ArrayLike, name: str | None = None) -> Array:
    """`1 / sqrt(x)`, which is infinite at 0 and NaN for a negative real element.

    Args:
        x: An array of any dtype, possibly empty.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> round(float(jaxops.rsqrt(4.0)), 4)
        0.5
    """
    return unary(_RSQRT, x)


@op
def reciprocal(x: ArrayLike, name: str | None = None) -> Array:
    """`1 / x`, which is infinite at 0.

    Args:
        x: An array of any dtype, possibly empty.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> jaxops.reciprocal([2, 4]).tolist()
        [0.5, 0.25]
    """
    return unary(_RECIPROCAL, x)
