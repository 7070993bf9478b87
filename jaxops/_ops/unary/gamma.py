"""The logarithm of the gamma function, and its derivatives of every order.

XLA's own lose their digits near the zeros at 1, 1.46 and 2, give NaN for digamma at 0, and for
negative input give wrong derivatives of digamma (https://github.com/jax-ml/jax/issues/37635).

Here a small argument is moved by whole steps to a Taylor series around a zero, a large one takes
Stirling's series, and a negative one is reflected. The formulas are in https://dlmf.nist.gov/5.
"""

import math
from fractions import Fraction
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._core.staging import jit_with_options
from jaxops._ops.unary.body import UnaryOp, evaluate
from jaxops._ops.unary.series import polynomial, power_series

# The Bernoulli numbers B2, B4, B6 and so on.
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
# By bytes in a float: from which argument on Stirling's series is accurate, with how many terms.
_STIRLING = {4: (5, 4), 8: (10, 8)}
_TAYLOR_TERMS = 32
_DIGAMMA_ZERO = Fraction("1.4616321449683623412626595423257213")
_SIN_PI = [(-1) ** k * math.pi ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(14)]


def _zeta(s: int, x: Any, itemsize: int = 8) -> Any:
    """The sum of (x + k)**-s over k = 0, 1, ..., for a positive float or array."""
    start, terms = _STIRLING[itemsize]
    inverse, tail = 1 / (x + start), 0.0
    for k in range(terms, 0, -1):
        weight = _BERNOULLI[k - 1] * math.comb(s + 2 * k - 2, 2 * k - 1) / (2 * k)
        tail = (tail + weight) * inverse * inverse
    result = inverse ** (s - 1) * (1 / (s - 1) + inverse / 2 + tail)
    for k in range(start - 1, 0, -1):
        result += (1 / (x + k)) ** s
    return result + (1 / x) ** s


def _sin_pi(x: Array) -> Array:
    """sin(πx) for |x| up to 1/2."""
    return x * power_series(x * x, _SIN_PI, 0.25)


def _lgamma_near_two(offset: Array) -> Array:
    higher = [(-1) ** k * _zeta(k, 2.0) / k for k in range(2, _TAYLOR_TERMS)]
    return offset * power_series(offset, [1 - np.euler_gamma, *higher], 0.5)


def _lgamma_unreflected(x: Array) -> Array:
    """log |Γ(x)| for x from -1/2 on."""
    start, terms = _STIRLING[x.dtype.itemsize]
    is_large = x >= start
    small, large = jnp.where(is_large, 2, x), jnp.where(is_large, x, start)
    whole = jnp.round(small)
    offset = small - whole
    # The factor between Γ(x) and Γ(2 + offset).
    factor = jnp.where(whole == 0, jnp.abs(small) * (1 + small), jnp.where(whole == 1, small, 1))
    for k in range(2, start):
        factor = jnp.where(whole > k, factor * (offset + k), factor)
    log = jnp.log(jnp.where(is_large, x, factor))
    inverse = 1 / large
    weights = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI[:terms], 1)]
    rest = (math.log(2 * math.pi) - 1) / 2 + inverse * polynomial(inverse * inverse, weights)
    by_taylor = _lgamma_near_two(offset) + jnp.where(whole < 2, -log, log)
    return jnp.where(is_large, (large - 0.5) * (log - 1) + rest, by_taylor)


@jax.jit
def _lgamma(x: Array) -> Array:
    is_reflected = x < -0.5
    direct = _lgamma_unreflected(jnp.where(is_reflected, -x, x))
    negative = jnp.where(is_reflected, x, -0.5)
    sine = _sin_pi(negative - jnp.round(negative))
    reflected = -jnp.log(jnp.abs(negative * sine) / math.pi) - jnp.where(is_reflected, direct, 0)
    is_pole = (sine == 0) | (x == -jnp.inf)
    return jnp.where(is_pole, jnp.inf, jnp.where(is_reflected, reflected, direct))


def _digamma_near_zero(x: Array) -> Array:
    """ψ(x) for x from 1 to 2, around the float that is nearest to its zero."""
    centre = float(x.dtype.type(float(_DIGAMMA_ZERO)))
    at_centre = float(Fraction(centre) - _DIGAMMA_ZERO) * _zeta(2, centre)
    # With the pole at 0 taken out, the series needs a third fewer terms.
    weights = [(-1) ** k * _zeta(k + 2, centre + 1) for k in range(_TAYLOR_TERMS)]
    offset = x - centre
    return offset * (1 / (x * centre) + power_series(offset, weights, 2 - centre)) + at_centre


def _digamma_unreflected(x: Array) -> Array:
    start, terms = _STIRLING[x.dtype.itemsize]
    is_large = x >= start
    small = jnp.where(is_large, 1, x)
    whole = jnp.floor(small)
    base = small - (whole - 1)
    # The sum of 1 / (base + k) over the steps from `base` to `x`, as one fraction.
    above, below = jnp.zeros_like(x), jnp.ones_like(x)
    for k in range(start - 2):
        is_step = whole > k + 1
        above = jnp.where(is_step, above * (base + k) + below, above)
        below = jnp.where(is_step, below * (base + k), below)
    inverse = 1 / x
    by_taylor = _digamma_near_zero(base) + jnp.where(whole < 1, -inverse, above / below)
    square = jnp.square(jnp.where(is_large, inverse, 0))
    weights = [b / (2 * k) for k, b in enumerate(_BERNOULLI[:terms], 1)]
    by_stirling = jnp.log(x) - (inverse / 2 + square * polynomial(square, weights))
    return jnp.where(is_large, by_stirling, by_taylor)


def _cot_pi_derivative(offset: Array, order: int) -> Array:
    """A derivative of π cot(πx), for |x| up to 1/2. Each is a polynomial in the cotangent."""
    form = np.polynomial.Polynomial([0, math.pi])
    for _ in range(order):
        form = form.deriv() * np.polynomial.Polynomial([-math.pi, 0, -math.pi])
    cotangent = _sin_pi(0.5 - jnp.abs(offset)) / _sin_pi(offset)
    return polynomial(cotangent, [float(coefficient) for coefficient in form.coef])


@jit_with_options
def _polygamma(x: Array, *, order: int) -> Array:
    """The derivative of that order of digamma."""
    is_reflected, sign = x < 0, (-1) ** order
    positive, negative = jnp.where(is_reflected, 1 - x, x), jnp.where(is_reflected, x, -0.5)
    if order == 0:
        direct = _digamma_unreflected(positive)
    else:
        direct = _zeta(order + 1, positive, x.dtype.itemsize) * float(-sign * math.factorial(order))
    offset = negative - jnp.round(negative)
    reflected = sign * direct - _cot_pi_derivative(offset, order)
    if order % 2 == 0:  # The two sides of a pole have opposite signs.
        reflected = jnp.where(offset == 0, jnp.nan, reflected)
    return jnp.where(is_reflected, reflected, direct)


POLYGAMMA: UnaryOp = UnaryOp(
    _polygamma, lambda x, _, order: evaluate(POLYGAMMA, x, order=order + 1)
)
LGAMMA = UnaryOp(_lgamma, lambda x, _: evaluate(POLYGAMMA, x, order=0))
