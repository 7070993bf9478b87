"""Formulas that `jax.numpy` lacks, or computes too inaccurately."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.dtypes import cast, is_complex, is_inexact
from jaxops._core.surrogates import with_derivative_of
from jaxops._numerics.logistic import sigmoid_derivative
from jaxops._numerics.piecewise import abs_real
from jaxops._numerics.plane import angle_of, length
from jaxops._numerics.ranges import exponent_of, times_power_of_two
from jaxops._numerics.workarounds import exact_divide
from jaxops._ops.unary.body import UnaryOp

# log10(2) in two parts. The first has so few bits that its product with an exponent is exact.
_LOG10_2 = (1233 / 4096, 4.605038981195214e-06)


def _split_log(x: Array) -> tuple[Array, Array]:
    """The exponent e and log(m), where x = m * 2**e with m near 1."""
    exponent = exponent_of(x * math.sqrt(0.5))
    return cast(exponent, x.dtype), jnp.log(times_power_of_two(x, -exponent))


def binary_log(x: Array) -> Array:
    """log2, exact at powers of two. JAX gives 12.999999 for 8192."""
    if is_complex(x.dtype):
        return jnp.log2(x)
    exponent, rest = _split_log(x)
    return exponent + rest * math.log2(math.e)


def decimal_log(x: Array) -> Array:
    """log10, exact at powers of ten."""
    if is_complex(x.dtype):
        return jnp.log10(x)
    exponent, rest = _split_log(x)
    return exponent * _LOG10_2[0] + (exponent * _LOG10_2[1] + rest * math.log10(math.e))


def arcsine_derivative(x: Array) -> Array:
    """1 / sqrt(1 - x²), in a form that is accurate near 1."""
    return lax.rsqrt((1 - x) * (1 + x))


def absolute(x: Array) -> Array:
    """|x|, with derivative 0 at 0."""
    if is_complex(x.dtype):
        return with_derivative_of(lambda x: length(x.real, x.imag), jnp.abs, x)
    return with_derivative_of(abs_real, jnp.abs, x) if x.dtype.kind == "f" else jnp.abs(x)


def phase(x: Array) -> Array:
    """The angle in the complex plane. For real `x` it is 0 or π, and 0 for -0."""
    if is_complex(x.dtype):
        return angle_of(x.real, x.imag)
    return jnp.where(x < 0, math.pi, jnp.where(x >= 0, 0, lax.stop_gradient(x)))


def sign_of(x: Array) -> Array:
    """The sign. JAX gives a complex sign no gradient, although it changes with the phase of `x`."""
    if not is_complex(x.dtype):
        return jnp.sign(x)
    safe = jnp.where(x == 0, 1, x)
    return jnp.where(x == 0, 0, safe / cast(jnp.abs(safe), x.dtype))


def round_to_decimals(x: Array, decimals: int) -> Array:
    """`x` rounded to a decimal place, with halves to even."""
    if not is_inexact(x.dtype):
        return x if decimals >= 0 else _to_multiple(x, 10**-decimals)
    x, limits = lax.stop_gradient(x), jnp.finfo(x.dtype)
    if decimals == 0:
        return jnp.round(x)
    unit = jnp.full_like(x, 10.0 ** min(abs(decimals), int(math.log10(limits.max))))
    if decimals < 0:
        return jnp.round(exact_divide(x, unit)) * unit
    scaled = x * unit
    return jnp.where(jnp.abs(scaled) < 2.0**limits.nmant, exact_divide(jnp.round(scaled), unit), x)


def _to_multiple(x: Array, unit: int) -> Array:
    if unit > jnp.iinfo(x.dtype).max:
        return jnp.zeros_like(x)
    step = np.asarray(unit, x.dtype)
    count, rest = jnp.divmod(x, step)
    is_up = (rest > step // 2) | ((rest == step // 2) & (count % 2 == 1))
    return (count + cast(is_up, x.dtype)) * step


def replace_non_finite(
    x: Array, replacements: tuple[float, float | None, float | None], largest: float
) -> Array:
    """`x` with NaN, inf and -inf replaced; None stands for the largest number of that sign."""
    if is_complex(x.dtype):
        return lax.complex(
            *(replace_non_finite(part, replacements, largest) for part in (x.real, x.imag))
        )
    if not is_inexact(x.dtype):
        return x
    nan, high, low = replacements
    infinite = jnp.where(x > 0, largest if high is None else high, -largest if low is None else low)
    return jnp.where(jnp.isfinite(x), x, cast(jnp.where(jnp.isnan(x), nan, infinite), x.dtype))


SIGMOID = UnaryOp(lax.logistic, lambda x, _: sigmoid_derivative(x), takes_complex=True)
TANH = UnaryOp(jnp.tanh, lambda x, _: 4 * sigmoid_derivative(2 * x), takes_complex=True)
