"""Trigonometric and hyperbolic functions. Angles are in radians."""

from __future__ import annotations

import jax.numpy as jnp
from jax import Array

from jaxops._core.arguments import ArrayLike
from jaxops._core.errors import op
from jaxops._ops.unary.body import UnaryOp, unary
from jaxops._ops.unary.formulas import TANH, arcsine_derivative
from jaxops._ops.unary.inverses import ACOSH, ASINH, ATANH

_SIN = UnaryOp(jnp.sin, takes_complex=True)
_COS = UnaryOp(jnp.cos, takes_complex=True)
_TAN = UnaryOp(jnp.tan, takes_complex=True)
_ASIN = UnaryOp(jnp.arcsin, lambda x, _: arcsine_derivative(x), takes_complex=True)
_ACOS = UnaryOp(jnp.arccos, lambda x, _: -arcsine_derivative(x), takes_complex=True)
_ATAN = UnaryOp(jnp.arctan, takes_complex=True)
_SINH = UnaryOp(jnp.sinh, takes_complex=True)
_COSH = UnaryOp(jnp.cosh, takes_complex=True)


@op
def sin(x: ArrayLike, name: str | None = None) -> Array:
    """The sine of each element, an angle in radians.

    Args:
        x: An array of any dtype, possibly empty.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> round(float(jaxops.sin(1.0)), 4)
        0.8415
    """
    return unary(_SIN, x)


@op
def cos(x: ArrayLike, name: str | None = None) -> Array:
    """The cosine of each element, an angle in radians.

    Args:
        x: An array of any dtype, possibly empty.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> round(float(jaxops.cos(1.0)), 4)
        0.5403
    """
    return unary(_COS, x)


@op
def tan(x: ArrayLike, name: str | None = None) -> Array:
    """The tangent of each element, an angle in radians.

    Args:
        x: An array of any dtype, possibly empty.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> round(float(jaxops.tan(1.0)), 4)
        1.5574
    """
    return unary(_TAN, x)


@op
def asin(x: ArrayLike, name: str | None = None) -> Array:
    """The inverse sine, from -π/2 to π/2; NaN for a real element beyond ±1.

    Args:
        x: An array of any dtype, possibly empty.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> round(float(jaxops.asin(0.5)), 4)
        0.5236
    """
    return unary(_ASIN, x)


@op
def acos(x: ArrayLike, name: str | None = None) -> Array:
    """The inverse cosine, from 0 to π; NaN for a real element beyond ±1.

    Args:
        x: An array of any dtype, possibly empty.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> round(float(jaxops.acos(0.5)), 4)
        1.0472
    """
    return unary(_ACOS, x)


@op
def atan(x: ArrayLike, name: str | None = None) -> Array:
    """The inverse tangent, from -π/2 to π/2.

    Args:
        x: An array of any dtype, possibly empty.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> round(float(jaxops.atan(1.0)), 4)
        0.7854
    """
    return unary(_ATAN, x)


@op
def sinh(x: ArrayLike, name: str | None = None) -> Array:
    """The hyperbolic sine of each element.

    Args:
        x: An array of any dtype, possibly empty.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> round(float(jaxops.sinh(1.0)), 4)
        1.1752
    """
    return unary(_SINH, x)


@op
def cosh(x: ArrayLike, name: str | None = None) -> Array:
    """The hyperbolic cosine of each element.

    Args:
        x: An array of any dtype, possibly empty.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> round(float(jaxops.cosh(1.0)), 4)
        1.5431
    """
    return unary(_COSH, x)


@op
def tanh(x: ArrayLike, name: str | None = None) -> Array:
    """The hyperbolic tangent. Its gradient stays accurate where the value rounds to ±1.

    Args:
        x: An array of any dtype, possibly empty.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> round(float(jaxops.tanh(1.0)), 4)
        0.7616
    """
    return unary(TANH, x)


@op
def asinh(x: ArrayLike, name: str | None = None) -> Array:
    """The inverse hyperbolic sine. Its gradient stays accurate where `x * x` overflows.

    Args:
        x: An array of any dtype, possibly empty.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> round(float(jaxops.asinh(1.0)), 4)
        0.8814
    """
    return unary(ASINH, x)


@op
def acosh(x: ArrayLike, name: str | None = None) -> Array:
    """The inverse hyperbolic cosine; NaN for a real element below 1. The gradient at 1 is inf.

    Args:
        x: An array of any dtype, possibly empty.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> round(float(jaxops.acosh(2.0)), 4)
        1.317
    """
    return unary(ACOSH, x)


@op
def atanh(x: ArrayLike, name: str | None = None) -> Array:
    """The inverse hyperbolic tangent: infinite at ±1, and NaN for a real element beyond.

    Args:
        x: An array of any dtype, possibly empty.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> round(float(jaxops.atanh(0.5)), 4)
        0.5493
    """
    return unary(ATANH, x)
