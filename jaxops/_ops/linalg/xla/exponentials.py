"""The matrix exponential by scaling and squaring, with as many squarings as each matrix needs."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.sharding import vary_like
from jaxops._numerics.ranges import exponent_of, times_power_of_two
from jaxops._ops.linalg.matrices import diagonal, on_diagonal, reduce_rows
from jaxops._ops.linalg.xla.routines import on_finite
from jaxops._steps.small_products import matmul

# By the bits of the dtype: how many terms of Taylor's series it takes at a norm below 1.
_TERMS = {32: 12, 64: 18}

# A matrix, and its diagonal less 1.
_Power = tuple[Array, Array]


def exponential(a: Array, *directions: Array) -> Array:
    """The XLA implementation of the step `exponential`."""

    def of_finite(a: Array) -> Array:
        norms = jnp.minimum(reduce_rows(abs(a), "sum").max(1), jnp.finfo(a.dtype).max)
        square = _square if directions else _square_past_overflow
        function = functools.partial(_scale_and_square, square, jnp.maximum(exponent_of(norms), 0))
        for direction in directions:
            function = functools.partial(_derivative, function, direction)
        return function(a)

    return on_finite(of_finite, a)


def _derivative(function: Callable[[Array], Array], direction: Array, a: Array) -> Array:
    return jax.jvp(function, (a,), (direction,))[1]


def _scale_and_square(square: Callable[..., _Power], squarings: Array, a: Array) -> Array:
    """exp(A / 2**s), squared s times."""
    change = _expm1(times_power_of_two(a, -squarings[:, None, None]))
    most = squarings.max()

    def advance(state: Any) -> Any:
        done, power, excess = state
        squared, new_excess = square(power, excess)
        return done + 1, jnp.where((done < squarings)[:, None, None], squared, power), new_excess

    start = jnp.zeros_like(most), jnp.where(on_diagonal(a), change + 1, change), diagonal(change)
    return lax.while_loop(lambda state: state[0] < most, advance, vary_like(start, a))[1]


def _expm1(a: Array) -> Array:
    """exp(A) - 1 at a norm below 1, by Horner's rule in A³ (Paterson and Stockmeyer)."""
    second = matmul(a, a)
    third = matmul(second, a)
    terms = range(1, _TERMS[jnp.finfo(a.dtype).bits] + 1)
    weights = np.array([1 / math.factorial(k) for k in terms], a.dtype).reshape(-1, 3)

    def block(weight: Any) -> Array:
        return weight[2] * third + weight[1] * second + weight[0] * a

    def add_block(later: Array, weight: Any) -> tuple[Array, None]:
        return matmul(third, later) + block(weight), None

    return lax.scan(add_block, block(weights[-1]), weights[:-1], reverse=True)[0]


def _square(power: Array, excess: Array) -> _Power:
    """The square, and its diagonal less 1.

    A large entry of A forces a small step, in which the others change the diagonal by less than a
    rounding of 1. So an entry near 1 is carried as its excess, and any other as itself.
    """
    entries, rest = diagonal(power), jnp.where(on_diagonal(power), 0, power)
    crossed = matmul(rest, rest)
    excess = excess * (1 + entries) + diagonal(crossed)
    is_near_one = abs(excess) < 0.5
    squares = jnp.where(is_near_one, 1 + excess, entries * entries + diagonal(crossed))
    rest = crossed + rest * entries[:, None] + rest * entries[:, :, None]
    return (
        jnp.where(on_diagonal(power), squares[:, None], rest),
        jnp.where(is_near_one, excess, squares - 1),
    )


def _square_past_overflow(power: Array, excess: Array) -> _Power:
    """`_square`, in which an overflow makes infinities and keeps zeros, instead of making NaN."""
    is_lost = ~jnp.isfinite(power)
    squared, excess = _square(jnp.nan_to_num(power), excess)
    is_reached = is_lost.any(1, keepdims=True) | is_lost.any(2, keepdims=True)
    overflows = (is_reached & (squared != 0)) | jnp.isnan(squared)
    infinity = jnp.full((), jnp.inf, power.dtype)
    return jnp.where(overflows, jnp.where(squared.real < 0, -infinity, infinity), squared), excess
