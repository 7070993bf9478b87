"""The modified Bessel functions I0 and I1, plain or times exp(-|x|), and all their derivatives.

JAX builds each derivative from differences of `i0e` and `i1e`, which cancel near 0 and far from it.
Here each has two series of its own, a power series and an asymptotic one, whose coefficients are
differentiated exactly. The series are 10.25.2, 10.39.5 and 10.40.1 of https://dlmf.nist.gov.
"""

import functools
import math
from fractions import Fraction

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.staging import jit_with_options
from jaxops._ops.unary.body import UnaryOp, evaluate
from jaxops._ops.unary.series import power_series

# By bytes in a float: from which argument on the asymptotic series is accurate.
_FAR = {4: 10, 8: 22}
_TERMS = 140
# The power series take x in this unit, so that their coefficients fit float32.
_UNIT = 8
# Beyond this, I0 and I1 overflow even in float64.
_OVERFLOWING = 800.0


@functools.cache
def _power_coefficients(order: int, damping: int, derivative: int) -> list[float]:
    """The c for which a derivative of I(x) exp(-dx) is exp(-2dx) Σ c[k] (x / unit)**k.

    The damping d is 0 or 1. The factor exp(-2dx) leaves terms that do not alternate in sign.
    """
    terms = [Fraction(0)] * _TERMS
    terms[order] = Fraction(1, 2**order)
    if damping:
        for k in range(order, _TERMS - 1):
            terms[k + 1] = terms[k] * (2 * k + 1) / ((k + 1) ** 2 - order**2)
    else:
        for k in range(order, _TERMS - 2, 2):
            terms[k + 2] = terms[k] / ((k + 2) ** 2 - order**2)
    for _ in range(derivative):
        terms = [k * terms[k] - 2 * damping * terms[k - 1] for k in range(1, len(terms))]
    return [float(term * _UNIT**k) for k, term in enumerate(terms)]


@functools.cache
def _asymptotic_coefficients(order: int, is_scaled: bool, derivative: int, far: int) -> list[float]:
    """The c for which a derivative is Σ c[k] / x**(k + 1/2), times exp(x) unless it is scaled."""
    terms = [Fraction(1)]
    for k in range(1, 2 * far):  # At `far`, any later terms would grow again.
        terms.append(terms[-1] * ((2 * k - 1) ** 2 - 4 * order**2) / (8 * k))
    for _ in range(derivative):
        lowered = [Fraction(0), *(-(k + Fraction(1, 2)) * c for k, c in enumerate(terms[:-1]))]
        terms = lowered if is_scaled else [a + b for a, b in zip(terms, lowered, strict=True)]
    return [float(term) / math.sqrt(2 * math.pi) for term in terms]


def _near(x: Array, far: int, order: int, is_scaled: bool, derivative: int) -> Array:
    units, reach = x / _UNIT, far / _UNIT
    if is_scaled and derivative:
        coefficients = _power_coefficients(order, 1, derivative)
        return power_series(units, coefficients, reach) * jnp.exp(-2 * x)
    is_odd = (order + derivative) % 2
    coefficients = _power_coefficients(order, 0, derivative)[is_odd::2]
    even = power_series(units * units, coefficients, reach**2)
    plain = x * (even / _UNIT) if is_odd else even
    return plain * jnp.exp(-x) if is_scaled else plain


def _far(x: Array, far: int, order: int, is_scaled: bool, derivative: int) -> Array:
    x = x if is_scaled else jnp.where(x > _OVERFLOWING, _OVERFLOWING, x)
    coefficients = _asymptotic_coefficients(order, is_scaled, derivative, far)
    scaled = power_series(1 / x, coefficients, 1 / far) * lax.rsqrt(x)
    if is_scaled:
        return scaled
    root = jnp.exp(x / 2)  # exp(x) overflows before the result does.
    return scaled * root * root


@jit_with_options
def _bessel(x: Array, *, order: int, is_scaled: bool, derivative: int = 0) -> Array:
    size, far = jnp.abs(x), _FAR[x.dtype.itemsize]
    is_far = size >= far
    result = jnp.where(
        is_far,
        _far(jnp.where(is_far, size, far), far, order, is_scaled, derivative),
        _near(jnp.where(is_far, far, size), far, order, is_scaled, derivative),
    )
    return result * jnp.sign(x) if (order + derivative) % 2 else result


def _next_derivative(x: Array, _: Array, derivative: int = 0, **options: int) -> Array:
    return evaluate(BESSEL, x, derivative=derivative + 1, **options)


BESSEL = UnaryOp(_bessel, _next_derivative)
