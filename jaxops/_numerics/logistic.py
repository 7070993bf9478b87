"""Sigmoid and softplus, accurate in both tails for derivatives of every order.

Each is written in terms of exp(-|x|), which cannot overflow, and which XLA computes once for all of
them. Both branches of a formula are the same smooth function, so derivatives are right at 0 too.
"""

import jax.numpy as jnp
from jax import Array


def _decay(x: Array) -> Array:
    return jnp.exp(jnp.where(x >= 0, -x, x))


def sigmoid_pair(x: Array) -> tuple[Array, Array]:
    """sigmoid(x) and sigmoid(-x)."""
    decay = _decay(x)
    large = 1 / (1 + decay)
    small = decay * large
    return jnp.where(x >= 0, large, small), jnp.where(x >= 0, small, large)


def sigmoid_derivative(x: Array) -> Array:
    """The derivative of the sigmoid."""
    decay = _decay(x)
    return decay / jnp.square(1 + decay)


def softplus_pair(x: Array) -> tuple[Array, Array]:
    """log(1 + exp(x)) and log(1 + exp(-x))."""
    correction = jnp.log1p(_decay(x))
    return jnp.where(x >= 0, x, 0) + correction, jnp.where(x >= 0, 0, -x) + correction
