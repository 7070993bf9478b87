"""Inverses of the hyperbolic functions, the sigmoid and the error function, with derivatives."""

import math

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.dtypes import is_complex
from jaxops._numerics.workarounds import stable_divide
from jaxops._ops.unary.body import UnaryOp, evaluate

# From here on, 1 + x² is x² even in float64, and x² still fits float32.
_DOMINANT = 2.0**30
_HALF_ROOT_PI = math.sqrt(math.pi) / 2


def _inverse_root(real: Array, imag: Array) -> Array:
    """1 / sqrt(real + imag * 1j). On the branch cut, the sign of a zero picks the side."""
    is_below = jnp.signbit(imag)
    root = lax.rsqrt(lax.complex(real, jnp.where(is_below, -imag, imag)))
    return jnp.where(is_below, jnp.conj(root), root)


def _on_side_of(x: Array, result: Array, *, keeps_real: bool = False) -> Array:
    """`result` with the signs of the parts of `x`. On a branch cut, XLA takes -0 for 0."""
    real = result.real if keeps_real else jnp.copysign(result.real, x.real)
    return lax.complex(real, jnp.copysign(result.imag, x.imag))


def _asinh(x: Array) -> Array:
    return _on_side_of(x, jnp.arcsinh(x)) if is_complex(x.dtype) else jnp.arcsinh(x)


def _asinh_derivative(x: Array, _: Array) -> Array:
    if is_complex(x.dtype):
        return _inverse_root(1 - x.imag, x.real) * _inverse_root(1 + x.imag, -x.real)
    is_large = jnp.abs(x) > _DOMINANT
    root = jnp.sqrt(1 + jnp.square(jnp.where(is_large, 0, x)))
    return stable_divide(1, jnp.where(is_large, jnp.abs(x), root))


def _acosh(x: Array) -> Array:
    result = jnp.arccosh(x)
    return _on_side_of(x, result, keeps_real=True) if is_complex(x.dtype) else result


def _acosh_derivative(x: Array, _: Array) -> Array:
    if is_complex(x.dtype):
        return _inverse_root(x.real - 1, x.imag) * _inverse_root(x.real + 1, x.imag)
    return lax.rsqrt(x - 1) * lax.rsqrt(x + 1)


def _atanh(x: Array) -> Array:
    if not is_complex(x.dtype):
        size = jnp.abs(x)
        return jnp.sign(x) * jnp.log1p(2 * size / (1 - size)) / 2
    # XLA squares the distance from a pole, which underflows.
    is_near = (jnp.abs(x.real) == 1) & (jnp.abs(x.imag) < 1 / _DOMINANT)
    near = (math.log(2) - jnp.log(jnp.where(is_near, jnp.abs(x.imag), 1))) / 2
    result = jnp.arctanh(x)
    return _on_side_of(x, lax.complex(jnp.where(is_near, near, result.real), result.imag))


def _atanh_derivative(x: Array) -> Array:
    return (1 / (1 - x)) * (1 / (1 + x)) if is_complex(x.dtype) else 1 / ((1 - x) * (1 + x))


def _logit(x: Array, eps: float) -> Array:
    # Work from the nearer end: `1 - eps` may round to 1, and `log(x / (1 - x))` cancels at 1/2.
    margin = jnp.where(x < 0.5, x, 1 - x)
    margin = jnp.where(margin < eps if eps else margin == 0, eps, margin)
    size = jnp.log1p((1 - 2 * margin) / margin)
    return jnp.where(x < 0.5, -size, size)


def _logit_derivative(x: Array, _: Array, eps: float) -> Array:
    is_outside = (x < eps) | (x > 1 - eps) | ((x == 1) & (eps > 0))
    inside = evaluate(_LOGIT_DERIVATIVE, jnp.where(is_outside, 0.5, x))
    return jnp.where(is_outside, 0 if eps else jnp.nan, inside)


def _erfinv(x: Array) -> Array:
    # XLA forms 1 - x², which loses up to half the digits near ±1. A Newton step restores them.
    size, rough = jnp.abs(x), lax.erf_inv(x)
    is_tail = (size > 0.75) & (size < 1)
    start = jnp.where(is_tail, jnp.abs(rough), 0)
    step = (lax.erfc(start) - (1 - size)) * _erfinv_derivative(x, start)
    return jnp.where(is_tail, jnp.sign(x) * (start + step), rough)


def _erfinv_derivative(_: Array, y: Array) -> Array:
    return _HALF_ROOT_PI * jnp.exp(y * y)


# The product rule would make the second derivatives cancel around their zeros.
_ATANH_DERIVATIVE = UnaryOp(_atanh_derivative, lambda x, y: 2 * x * y * y, is_holomorphic=True)
_LOGIT_DERIVATIVE = UnaryOp(lambda x: 1 / (jnp.abs(x) * (1 - x)), lambda x, y: (2 * x - 1) * y * y)

ASINH = UnaryOp(_asinh, _asinh_derivative, takes_complex=True, is_holomorphic=True)
ACOSH = UnaryOp(_acosh, _acosh_derivative, takes_complex=True, is_holomorphic=True)
ATANH = UnaryOp(
    _atanh, lambda x, _: evaluate(_ATANH_DERIVATIVE, x), takes_complex=True, is_holomorphic=True
)
LOGIT = UnaryOp(_logit, _logit_derivative)
ERFINV = UnaryOp(_erfinv, _erfinv_derivative)
