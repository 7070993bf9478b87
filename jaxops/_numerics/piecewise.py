"""Piecewise linear functions, with a chosen derivative at each kink."""

from typing import Any

import jax.numpy as jnp
from jax import Array


def abs_real(x: Array) -> Array:
    """|x| for real `x`. Its derivative is 0 at 0, where JAX's is 1."""
    return jnp.where(x == 0, 0, jnp.abs(x))


def positive_part(x: Array) -> Array:
    """max(x, 0). Where it is 0 it passes no gradient, not even an infinite one."""
    return jnp.where(x <= 0, 0, x)


def clamp(x: Array, low: Any, high: Any) -> Array:
    """`x` clipped to the bounds. NaN stays NaN, and at a bound `x` gets the whole gradient."""
    return jnp.where(x < low, low, jnp.where(x > high, high, x))


def lerp_exact_ends(x: Array, y: Array, weight: Array) -> Array:
    """`x + weight * (y - x)`, computed from the nearer end, so that both ends are exact."""
    is_near_x = weight.real < 0.5
    return jnp.where(is_near_x, x, y) + jnp.where(is_near_x, weight, weight - 1) * (y - x)
