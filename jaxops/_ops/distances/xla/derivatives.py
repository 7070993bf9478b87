"""The derivatives of a tile of distances, from coordinate differences."""

import math

import jax.numpy as jnp
from jax import Array, lax

from jaxops._numerics.extremes import equals_extreme
from jaxops._numerics.norms import norm_derivative
from jaxops._ops.distances.xla.differences import Fold, distances, over_differences


def cdist_jvp(
    points: tuple[Array, Array], tangents: tuple[Array, Array], norms: Array, fold: Fold
) -> Array:
    """The derivative of the Euclidean `norms` along the tangents of both sets of points."""

    def term(x: Array, y: Array, u: Array, v: Array) -> Array:
        direction = norm_derivative(x[:, :, None] - y[:, None, :], norms, 2)
        return direction * (u[:, :, None] - v[:, None, :])

    coordinates = tuple(jnp.moveaxis(a, 2, 0) for a in (*points, *tangents))
    return jnp.where(norms == 0, 0, fold(term, coordinates, "sum"))


def gradients(
    g: Array, norms: Array, x: Array, y: Array, p: float, fold: Fold
) -> tuple[Array, Array]:
    """The gradients of `distances` for `x` and `y`."""
    # In a second derivative, x and y are tangents, which may differ even where the norm is 0.
    if p == 2:
        g = jnp.where(norms == 0, 0, g)
    if math.isinf(p):  # The saved norms may come from differently rounded points.
        norms = lax.stop_gradient(distances(x, y, p, fold))
        ties = over_differences(x, y, fold, lambda d: (abs(d) == norms).astype(d.dtype), "sum")
        g = g / jnp.maximum(ties, 1)

    def derivative(difference: Array, norm: Array) -> Array:
        if math.isinf(p):
            return jnp.where(equals_extreme(abs(difference), norm), jnp.sign(difference), 0)
        return norm_derivative(difference, norm, p)

    def gradient_for(points: Array, others: Array, others_axis: int) -> Array:
        by_feature = points.swapaxes(1, 2)

        def term(other: Array, norm: Array, weight: Array) -> Array:
            return derivative(by_feature - other[:, :, None], norm[:, None]) * weight[:, None]

        per_other = (jnp.moveaxis(a, others_axis, 0) for a in (norms, g))
        return fold(term, (others.swapaxes(0, 1), *per_other), "sum").swapaxes(1, 2)

    return gradient_for(x, y, 2), gradient_for(y, x, 1)
