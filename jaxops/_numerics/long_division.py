"""Correctly rounded float32 division, for devices whose own division is off by a few ULPs."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

_FRACTION_BITS, _BIAS = 23, 127
_ONE = np.uint32(1 << _FRACTION_BITS)
_SIGN = np.uint32(1 << 31)
# The largest error of the device's quotient that can be corrected. More would overflow 32 bits.
_MAX_ULPS = 63


def correctly_rounded(divide: Callable[[Array, Array], Array], x: Array, y: Array) -> Array:
    """`x / y`: `divide` estimates the significand, and the exact integer remainder corrects it."""
    x_bits, y_bits = (lax.bitcast_convert_type(a, np.uint32) for a in (x, y))
    x_exponent, y_exponent = (bits >> _FRACTION_BITS & 0xFF for bits in (x_bits, y_bits))
    top, bottom = (bits & _ONE - 1 | _ONE for bits in (x_bits, y_bits))
    is_less = (top < bottom).astype(np.uint32)
    top <<= is_less
    guess = (divide(top.astype(x.dtype), bottom.astype(x.dtype)) * float(_ONE)).astype(np.uint32)
    # Both products wrap around, but their difference is small. No quotient lies exactly halfway
    # between two floats, so rounding needs no rule for ties.
    remainder = top * _ONE - guess * bottom
    significand = (
        guess + lax.div(2 * remainder + (2 * _MAX_ULPS + 1) * bottom, 2 * bottom) - _MAX_ULPS
    )
    exponent = x_exponent + _BIAS - y_exponent - is_less
    bits = (x_bits ^ y_bits) & _SIGN | (exponent - 1) * _ONE + significand
    are_normal = _is_normal(x_exponent) & _is_normal(y_exponent) & _is_normal(exponent)
    return jnp.where(are_normal, lax.bitcast_convert_type(bits, x.dtype), divide(x, y))


def _is_normal(exponent: Array) -> Array:
    return (exponent > 0) & (exponent <= 2 * _BIAS)
