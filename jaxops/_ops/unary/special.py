"""Gamma functions and modified Bessel functions."""

from __future__ import annotations

from jax import Array

from jaxops._core.arguments import ArrayLike
from jaxops._core.errors import op
from jaxops._ops.unary.bessel import BESSEL
from jaxops._ops.unary.body import unary
from jaxops._ops.unary.gamma import LGAMMA, POLYGAMMA


@op
def lgamma(x: ArrayLike, name: str | None = None) -> Array:
    """`log(abs(gamma(x)))`, which is inf at 0 and at the negative whole numbers.

    It keeps its relative accuracy near its zeros at 1 and 2, but not near the negative ones.

    Args:
        x: A real array, possibly empty.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> round(float(jaxops.lgamma(4.0)), 4)
        1.7918
    """
    return unary(LGAMMA, x)


@op
def digamma(x: ArrayLike, name: str | None = None) -> Array:
    """The derivative of `lgamma`: -inf at 0, inf at -0, and NaN at the negative whole numbers.

    It keeps its relative accuracy near its zero at 1.46, but not near the negative ones. Its own
    derivatives are right for negative `x` too.

    Args:
        x: A real array, possibly empty.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> round(float(jaxops.digamma(1.0)), 4)
        -0.5772
    """
    return unary(POLYGAMMA, x, order=0)


@op
def i0(x: ArrayLike, name: str | None = None) -> Array:
    """The modified Bessel function of the first kind, of order 0.

    It overflows beyond ±91.9 in float32 and ±713.9 in float64; `i0e` does not.

    Args:
        x: A real array, possibly empty.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> round(float(jaxops.i0(1.0)), 4)
        1.2661
    """
    return unary(BESSEL, x, order=0, is_scaled=False)


@op
def i0e(x: ArrayLike, name: str | None = None) -> Array:
    """`i0(x) * exp(-abs(x))`, at any magnitude. Its gradient at 0 is 0, where Paddle's is -1.

    Args:
        x: A real array, possibly empty.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> round(float(jaxops.i0e(1.0)), 4)
        0.4658
    """
    return unary(BESSEL, x, order=0, is_scaled=True)


@op
def i1(x: ArrayLike, name: str | None = None) -> Array:
    """The modified Bessel function of the first kind, of order 1: the derivative of `i0`.

    It overflows beyond ±91.9 in float32 and ±713.9 in float64; `i1e` does not.

    Args:
        x: A real array, possibly empty.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> round(float(jaxops.i1(1.0)), 4)
        0.5652
    """
    return unary(BESSEL, x, order=1, is_scaled=False)


@op
def i1e(x: ArrayLike, name: str | None = None) -> Array:
    """`i1(x) * exp(-abs(x))`, at any magnitude.

    Args:
        x: A real array, possibly empty.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> round(float(jaxops.i1e(1.0)), 4)
        0.2079
    """
    return unary(BESSEL, x, order=1, is_scaled=True)
