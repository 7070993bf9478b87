"""Powers, and sums of exponentials."""

from __future__ import annotations

import functools
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.arguments import ArrayLike
from jaxops._core.dtypes import is_inexact
from jaxops._core.errors import op
from jaxops._core.narrowing import refusing_overflow
from jaxops._core.rules import gradient_rule
from jaxops._numerics import elementary
from jaxops._numerics.workarounds import FUSED_SUMS_FAIL
from jaxops._ops.elementwise.body import BinaryOp, binary

_MAX_UNROLLED_POWER = 8


@op
@refusing_overflow
def pow(x: ArrayLike, y: ArrayLike, name: str | None = None) -> Array:
    """`x ** y`. At `x = 0` the gradient for `y` is 0, and so is that for `x` if `y` is 0.

    Args:
        x: An array, possibly empty.
        y: An array that broadcasts with `x`. An integer to a negative integer power is truncated
            toward zero.

    Returns:
        An array of the broadcast shape and promoted dtype.

    Examples:
        >>> jaxops.pow([2, 3], 2).tolist()
        [4, 9]
    """
    if type(y) in (int, float) and y in _UNROLLED:
        return binary(_UNROLLED[y], x, y)
    return binary(BinaryOp(_any_power, takes_bool=False), x, y)


def _unrolled_power(x: Array, _: Array, *, exponent: int) -> Array:
    return lax.integer_pow(x, exponent)


# On a jaxlib that miscompiles fused sums, `block_fma` also keeps a later sum from fusing with this.
_UNROLLED: dict[Any, BinaryOp] = {
    n: BinaryOp(functools.partial(_unrolled_power, exponent=n), allows_fma=not FUSED_SUMS_FAIL)
    for n in range(_MAX_UNROLLED_POWER + 1)
}


def _any_power(x: Array, y: Array) -> Array:
    if is_inexact(x.dtype):
        return _power(x, y)
    # Exponentiation by squaring, over all bits of the exponent: `jnp.power` reads only six.
    power, square = jnp.ones_like(x), x
    for bit in range(jnp.iinfo(y.dtype).bits):
        power, square = jnp.where((y >> bit) & 1, power * square, power), square * square
    # A negative power truncates to 0, unless the base is 1 or -1.
    return jnp.where((y < 0) & (jnp.abs(x) != 1), 0, power)


def _power_backward(g: Array, power: Array, x: Array, y: Array) -> tuple[Array, Array]:
    dx = y * _power(x, jnp.where((x == 0) & (y == 0), 1, y - 1))
    is_flat = (x == 0) | (power == 0)
    return g * dx, g * (jnp.where(is_flat, 0, power) * elementary.log(jnp.where(is_flat, 1, x)))


@gradient_rule(_power_backward)
def _power(x: Array, y: Array) -> Array:
    return lax.pow(x, y)


@op
def logaddexp(x: ArrayLike, y: ArrayLike, name: str | None = None) -> Array:
    """`log(exp(x) + exp(y))`, at any magnitude.

    Two equal infinities give that infinity, where Paddle gives NaN. Two of -inf get no gradient, as
    in `logsumexp`.

    Args:
        x: A real array, possibly empty.
        y: A real array that broadcasts with `x`.

    Returns:
        An array of the broadcast shape and promoted dtype; integers and bools give float32.

    Examples:
        >>> round(float(jaxops.logaddexp(0.0, 0.0)), 4)
        0.6931
    """
    return binary(BinaryOp(_logaddexp, takes_complex=False, gives_float32=True), x, y)


def _lead(x: Array, y: Array) -> Array:
    """`x - y`, but 0 for equal infinities."""
    is_tied = jnp.isinf(x) & (x == y)
    return jnp.where(is_tied, 0, x) - jnp.where(is_tied, 0, y)


def _logaddexp_backward(g: Array, result: Array, x: Array, y: Array) -> tuple[Array, Array]:
    # JAX's own rule takes exp(x - result), which is spoilt by the rounding of a large result.
    lead = _lead(x, y)
    behind = lax.logistic(jnp.where(lead >= 0, -lead, lead))
    g = jnp.where(result == -jnp.inf, 0, g)
    ahead = 1 - behind
    return g * jnp.where(lead >= 0, ahead, behind), g * jnp.where(lead >= 0, behind, ahead)


@gradient_rule(_logaddexp_backward)
def _logaddexp(x: Array, y: Array) -> Array:
    return jnp.where(x > y, x, y) + jnp.log1p(jnp.exp(-jnp.abs(_lead(x, y))))
