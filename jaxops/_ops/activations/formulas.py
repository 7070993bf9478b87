"""The activations' values and slopes."""

import math
import operator
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._numerics.logistic import sigmoid_pair, softplus_pair
from jaxops._numerics.piecewise import clamp
from jaxops._ops.unary.body import UnaryOp

# Beyond this, exp(-|x|) is 0 even in float64, and a cube still fits float32.
_SATURATED = 800.0


def gated(gate: Callable[[Array], Array]) -> UnaryOp:
    """`x * gate(x)` for a gate that rises from 0 to 1. At -inf it is 0, not NaN."""

    def value(x: Array) -> Array:
        return jnp.where(x < -_SATURATED, -_SATURATED, x) * gate(clamp(x, -_SATURATED, _SATURATED))

    def slope(x: Array, _: Array) -> Array:
        x = clamp(x, -_SATURATED, _SATURATED)
        return operator.add(*jax.jvp(gate, (x,), (x,)))

    return UnaryOp(value, slope)


def sigmoid_unit(x: Array) -> Array:
    """`gated` by the sigmoid, which needs no clamp. XLA would store a clamped `x`."""
    return jnp.where(x < -_SATURATED, -_SATURATED, x) * lax.logistic(x)


def sigmoid_unit_slope(x: Array, _: Array) -> Array:
    """Its derivative."""
    gate = lax.logistic(x)
    return gate * (1 + clamp(x, -_SATURATED, _SATURATED) * (1 - gate))


def normal_gate(x: Array) -> Array:
    """The normal distribution function. `1 + erf` would lose its lower tail."""
    return 0.5 * lax.erfc(x * -math.sqrt(0.5))


def cubic_gate(x: Array) -> Array:
    """Its approximation `(1 + tanh(u)) / 2`, which is `sigmoid(2 * u)`."""
    return lax.logistic(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3))


def mish_gate(x: Array) -> Array:
    """`tanh(softplus(x))`, with one exponential. From 20 on it is 1 in float64."""
    growth = jnp.exp(jnp.where(x > 20, 20, x))
    excess = growth * (growth + 2)
    share = 1 / (excess + 2)
    return jnp.where(x > 0, 1 - 2 * share, excess * share)


def ramp(x: Array, low: float, high: float) -> Array:
    """`x` between two bounds. On a bound it has no gradient, as in Paddle."""
    return jnp.where(x <= low, low, jnp.where(x >= high, high, x))


def hard_swish(x: Array) -> Array:
    """`x * relu6(x + 3) / 6`."""
    inner = ramp(x, -3, 3)
    return jnp.where(x >= 3, x, inner * (inner + 3) / 6)


def exponential_unit(x: Array, alpha: float, scale: float) -> Array:
    """ELU, times `scale`."""
    return scale * jnp.where(x > 0, x, alpha * jnp.expm1(x))


def exponential_unit_slope(x: Array, _: Array, alpha: float, scale: float) -> Array:
    """By `exp`, since `expm1(x) + 1` loses the tail."""
    return scale * jnp.where(x > 0, 1, alpha * jnp.exp(jnp.where(x > 0, 0, x)))


def soft_plus(x: Array, beta: float, threshold: float) -> Array:
    """`log(1 + exp(beta * x)) / beta`, and `x` itself beyond the threshold."""
    return jnp.where(beta * x > threshold, x, softplus_pair(beta * x)[0] / beta)


def soft_plus_slope(x: Array, _: Array, beta: float, threshold: float) -> Array:
    """Its derivative."""
    return jnp.where(beta * x > threshold, 1, sigmoid_pair(beta * x)[0])


def soft_sign(x: Array) -> Array:
    """`x / (1 + |x|)`, which is 1 at infinity."""
    x = clamp(x, -1e30, 1e30)
    return x / (1 + jnp.abs(x))
