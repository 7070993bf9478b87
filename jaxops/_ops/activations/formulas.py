"""The activations' values and derivatives."""

import math
import operator
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._numerics.logistic import sigmoid_pair, softplus_pair
from jaxops._numerics.piecewise import clamp
from jaxops._ops.unary.body import UnaryOp, evaluate
from jaxops._ops.unary.formulas import TANH
from jaxops._ops.unary.series import power_series

# Beyond this, exp(-|x|) is 0 even in float64, and a cube still fits float32.
_SATURATED = 800.0
# Series in x² of cosh(x), and of (x cosh(x) - sinh(x)) / x³.
_COSH = [1 / math.factorial(2 * k) for k in range(12)]
_SHRUNK_SINH = [2 * k / math.factorial(2 * k + 1) for k in range(1, 12)]


def gated(gate: Callable[[Array], Array]) -> UnaryOp:
    """`x * gate(x)` for a gate that rises from 0 to 1. At -inf it is 0, not NaN."""

    def value(x: Array) -> Array:
        return jnp.where(x < -_SATURATED, -_SATURATED, x) * gate(clamp(x, -_SATURATED, _SATURATED))

    def derivative(x: Array, _: Array) -> Array:
        x = clamp(x, -_SATURATED, _SATURATED)
        return operator.add(*jax.jvp(gate, (x,), (x,)))

    return UnaryOp(value, derivative)


def silu_value(x: Array) -> Array:
    """`x * sigmoid(x)`. Unlike `gated`, it does not clamp the gate's input.

    The sigmoid needs no clamp, and XLA would store the clamped `x` in memory.
    """
    return jnp.where(x < -_SATURATED, -_SATURATED, x) * lax.logistic(x)


def silu_derivative(x: Array, _: Array) -> Array:
    """The derivative of SiLU."""
    gate = lax.logistic(x)
    return gate * (1 + clamp(x, -_SATURATED, _SATURATED) * (1 - gate))


def normal_cdf(x: Array) -> Array:
    """The standard normal CDF. `1 + erf` would be inaccurate in the lower tail."""
    return 0.5 * lax.erfc(x * -math.sqrt(0.5))


def normal_cdf_tanh(x: Array) -> Array:
    """GELU's approximation of the normal CDF: `(1 + tanh(u)) / 2`, as `sigmoid(2 * u)`."""
    return lax.logistic(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3))


def mish_gate(x: Array) -> Array:
    """`tanh(softplus(x))`, with one exponential. From 20 on it is 1 in float64."""
    growth = jnp.exp(jnp.where(x > 20, 20, x))
    excess = growth * (growth + 2)
    share = 1 / (excess + 2)
    return jnp.where(x > 0, 1 - 2 * share, excess * share)


def saturate(x: Array, low: float, high: float) -> Array:
    """`x` clamped to two bounds. The gradient on a bound is 0, as in Paddle."""
    return jnp.where(x <= low, low, jnp.where(x >= high, high, x))


def hardswish_value(x: Array) -> Array:
    """`x * relu6(x + 3) / 6`."""
    inner = saturate(x, -3, 3)
    return jnp.where(x >= 3, x, inner * (inner + 3) / 6)


def elu_value(x: Array, alpha: float, scale: float) -> Array:
    """ELU, times `scale`."""
    return scale * jnp.where(x > 0, x, alpha * jnp.expm1(x))


def elu_derivative(x: Array, _: Array, alpha: float, scale: float) -> Array:
    """The derivative of ELU. It uses `exp`, since `expm1(x) + 1` cancels far below 0."""
    return scale * jnp.where(x > 0, 1, alpha * jnp.exp(jnp.where(x > 0, 0, x)))


def celu_value(x: Array, alpha: float) -> Array:
    """CELU. Near 0 it is `x` itself, also where `x / alpha` underflows."""
    ratio = jnp.where(x > 0, 0, x) / alpha
    return jnp.where(jnp.abs(ratio) < 1e-20, x, alpha * jnp.expm1(ratio))


def celu_derivative(x: Array, _: Array, alpha: float) -> Array:
    """The derivative of CELU."""
    return jnp.exp(jnp.where(x > 0, 0, x) / alpha)


def softshrink_value(x: Array, threshold: float) -> Array:
    """`x`, moved toward 0 by the threshold but not past it."""
    return jnp.where(jnp.abs(x) <= threshold, 0, jnp.where(x > 0, x - threshold, x + threshold))


def tanhshrink_value(x: Array) -> Array:
    """`x - tanh(x)`. Below 1, where that cancels, it is a quotient of two positive series."""
    near = clamp(x, -1, 1)
    square = near * near
    ratio = power_series(square, _SHRUNK_SINH, 1) / power_series(square, _COSH, 1)
    return jnp.where(jnp.abs(x) < 1, near * square * ratio, x - jnp.tanh(x))


def tanhshrink_derivative(x: Array, _: Array) -> Array:
    """The derivative of `x - tanh(x)`."""
    return jnp.square(evaluate(TANH, x))


def softplus_value(x: Array, beta: float, threshold: float) -> Array:
    """`log(1 + exp(beta * x)) / beta`, and `x` itself beyond the threshold."""
    return jnp.where(beta * x > threshold, x, softplus_pair(beta * x)[0] / beta)


def softplus_derivative(x: Array, _: Array, beta: float, threshold: float) -> Array:
    """The derivative of softplus."""
    return jnp.where(beta * x > threshold, 1, sigmoid_pair(beta * x)[0])


def softsign_value(x: Array) -> Array:
    """`x / (1 + |x|)`, which is 1 at infinity."""
    x = clamp(x, -1e30, 1e30)
    return x / (1 + jnp.abs(x))
