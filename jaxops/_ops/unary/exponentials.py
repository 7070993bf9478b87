"""Exponentials, logarithms, and the error function with its inverse."""

from __future__ import annotations

import math

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, as_number
from jaxops._core.errors import error, op
from jaxops._numerics import elementary
from jaxops._numerics.workarounds import stable_divide
from jaxops._ops.unary.body import UnaryOp, unary
from jaxops._ops.unary.formulas import binary_log, decimal_log
from jaxops._ops.unary.inverses import ERFINV, LOGIT

_EXP = UnaryOp(jnp.exp, takes_complex=True, allows_fma=True)
_EXPM1 = UnaryOp(jnp.expm1, lambda x, _: jnp.exp(x), takes_complex=True)
_LOG = UnaryOp(elementary.log, takes_complex=True)
_LOG1P = UnaryOp(elementary.log1p, takes_complex=True)
_LOG2 = UnaryOp(binary_log, lambda x, _: stable_divide(math.log2(math.e), x), takes_complex=True)
_LOG10 = UnaryOp(decimal_log, lambda x, _: stable_divide(math.log10(math.e), x), takes_complex=True)
_ERF = UnaryOp(lax.erf)


@op
def exp(x: ArrayLike, name: str | None = None) -> Array:
    """e to the power of each element.

    Args:
        x: An array of any dtype, possibly empty.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> round(float(jaxops.exp(1.0)), 4)
        2.7183
    """
    return unary(_EXP, x)


@op
def expm1(x: ArrayLike, name: str | None = None) -> Array:
    """`exp(x) - 1`, which is accurate near 0. Its gradient stays accurate far below 0.

    Args:
        x: An array of any dtype, possibly empty.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> round(float(jaxops.expm1(1.0)), 4)
        1.7183
    """
    return unary(_EXPM1, x)


@op
def log(x: ArrayLike, name: str | None = None) -> Array:
    """The natural logarithm: -inf at 0, and NaN for a negative real element.

    Args:
        x: An array of any dtype, possibly empty.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> round(float(jaxops.log(2.0)), 4)
        0.6931
    """
    return unary(_LOG, x)


@op
def log1p(x: ArrayLike, name: str | None = None) -> Array:
    """`log(1 + x)`, which is accurate near 0.

    Args:
        x: An array of any dtype, possibly empty.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> round(float(jaxops.log1p(1.0)), 4)
        0.6931
    """
    return unary(_LOG1P, x)


@op
def log2(x: ArrayLike, name: str | None = None) -> Array:
    """The logarithm to base 2. It is exact at powers of two.

    Args:
        x: An array of any dtype, possibly empty.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> jaxops.log2([8192, 0.5]).tolist()
        [13.0, -1.0]
    """
    return unary(_LOG2, x)


@op
def log10(x: ArrayLike, name: str | None = None) -> Array:
    """The logarithm to base 10. It is exact at powers of ten.

    Args:
        x: An array of any dtype, possibly empty.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> jaxops.log10([1000]).tolist()
        [3.0]
    """
    return unary(_LOG10, x)


@op
def logit(x: ArrayLike, eps: float | None = None, name: str | None = None) -> Array:
    """`log(x / (1 - x))`, the inverse of the sigmoid. It is accurate near 1/2 too.

    Args:
        x: A real array, possibly empty.
        eps: Static, from 0 to 0.5. `x` is first clipped to lie between `eps` and `1 - eps`, and
            what is clipped gets no gradient. Unlike in Paddle, that holds even if `1 - eps` rounds
            to 1. With None or 0, the result is infinite at 0 and 1, and NaN beyond.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> round(float(jaxops.logit(1.0, eps=1e-8)), 4)
        18.4207
    """
    eps = 0.0 if eps is None else as_number(eps, "eps")
    if not 0 <= eps <= 0.5:
        raise error(ValueError, f"eps must be None or lie between 0 and 0.5, got {eps:g}.")
    return unary(LOGIT, x, eps=eps)


@op
def erf(x: ArrayLike, name: str | None = None) -> Array:
    """The error function of each element.

    Args:
        x: A real array, possibly empty.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> round(float(jaxops.erf(1.0)), 4)
        0.8427
    """
    return unary(_ERF, x)


@op
def erfinv(x: ArrayLike, name: str | None = None) -> Array:
    """The inverse of `erf`: infinite at ±1, and NaN beyond, where Paddle's is infinite.

    Args:
        x: A real array, possibly empty.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> round(float(jaxops.erfinv(0.5)), 4)
        0.4769
    """
    return unary(ERFINV, x)
