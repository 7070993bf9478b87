"""The length and angle of a point in the plane, with derivatives that are accurate at any scale.

The coordinates must have one shape and one real accumulation dtype.
"""

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.rules import gradient_rule
from jaxops._core.surrogates import with_derivative_of
from jaxops._numerics.norms import range_scale
from jaxops._numerics.workarounds import stable_divide


def _length(x: Array, y: Array) -> Array:
    scale = range_scale(jnp.maximum(jnp.abs(x), jnp.abs(y)))
    return jnp.sqrt(jnp.square(x * scale) + jnp.square(y * scale)) / scale


def _length_backward(g: Array, _: Array, x: Array, y: Array) -> tuple[Array, Array]:
    cos, sin = _direction(x, y)
    return g * cos, g * sin


@gradient_rule(_length_backward)
def length(x: Array, y: Array) -> Array:
    """sqrt(x² + y²). All its derivatives are 0 at the origin."""
    return _length(x, y)


def _angle_gradient(cos: Array, sin: Array, x: Array, y: Array) -> tuple[Array, Array]:
    size = length(x, y)
    inverse = stable_divide(1, jnp.where(size == 0, 1, size))
    return -sin * inverse, cos * inverse


def _direction_backward(
    g: tuple[Array, Array], direction: tuple[Array, Array], x: Array, y: Array
) -> tuple[Array, Array]:
    # A direction can only turn. The quotient rule would find that by subtracting near-equal terms.
    cos, sin = direction
    turn = g[1] * cos - g[0] * sin
    by_x, by_y = _angle_gradient(cos, sin, x, y)
    return turn * by_x, turn * by_y


@gradient_rule(_direction_backward)
def _direction(x: Array, y: Array) -> tuple[Array, Array]:
    """The cosine and sine of the angle: zeros at the origin, and their limits at infinity."""
    largest = jnp.maximum(jnp.abs(x), jnp.abs(y))
    scale = jnp.where(largest > jnp.finfo(x.dtype).max / 2, 0.5, jnp.ones_like(x))
    x, y = (
        jnp.where(largest == jnp.inf, jnp.where(jnp.isinf(a), jnp.sign(a), 0), a * scale)
        for a in (x, y)
    )
    size = jnp.where(largest == 0, 1, _length(x, y))
    return x / size, y / size


def _over_squared_length(x: Array, y: Array) -> Array:
    """x / (x² + y²). The value needs no square root, and so is faster than by `_direction`."""

    def directly(x: Array, y: Array) -> Array:
        largest = jnp.maximum(jnp.abs(x), jnp.abs(y))
        is_singular, scale = (largest == 0) | (largest == jnp.inf), range_scale(largest)
        x, y = (jnp.where(is_singular, 0, a * scale) for a in (x, y))
        return x / jnp.where(is_singular, 1, x * x + y * y) * scale

    return with_derivative_of(
        lambda x, y: _angle_gradient(*_direction(x, y), x, y)[1], directly, x, y
    )


def _angle_backward(g: Array, _: Array, x: Array, y: Array) -> tuple[Array, Array]:
    return g * -_over_squared_length(y, x), g * _over_squared_length(x, y)


@gradient_rule(_angle_backward)
def angle_of(x: Array, y: Array) -> Array:
    """The angle from the x axis, from -π to π. Its derivatives are 0 at the origin and infinity."""
    return lax.atan2(y, x)
