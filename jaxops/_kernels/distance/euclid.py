"""A tile of Euclidean distances from a matrix product, wherever that is provably accurate.

For centred points a and b with D features, the rounding error of |a|² + |b|² - 2 a·b is at most
about 2 (D + 4) u (|a|² + |b|²), with u = 2⁻²⁴. A tile is trusted only if that is below 2e-3 of
every squared distance in it; otherwise it is computed from differences.
"""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

_ERROR_PER_FEATURE = 2**-24 * 2 / 2e-3


def _centred(x: Array, y: Array) -> tuple[Array, Array]:
    centre = lax.stop_gradient(x.mean(1, keepdims=True) + y.mean(1, keepdims=True)) / 2
    centre = jnp.where(jnp.isfinite(centre), centre, 0)  # A NaN must not spread to other points.
    return x - centre, y - centre


def _product(subscripts: str, a: Array, b: Array) -> Array:
    return jnp.einsum(subscripts, a, b, precision="highest")


def _squared_lengths(a: Array, b: Array) -> Array:
    return (a * a).sum(2)[:, :, None] + (b * b).sum(2)[:, None, :]


def _twins(x: Array, y: Array) -> Array:
    """Diagonal pairs that are one point, as in cdist(x, x). They are 0 and need no repair."""
    if x.shape != y.shape:
        return jnp.full((1, 1, 1), False)
    place = lax.iota(jnp.int32, x.shape[1])
    partner = jnp.where((x - y == 0).all(2), place[None], -1)
    return partner[:, :, None] == place[None, None]


def _is_trusted(squares: Array, lengths: Array, x: Array, y: Array) -> Array:
    ratio = (jnp.asarray(x.shape[2]).astype(x.dtype) + 8) * _ERROR_PER_FEATURE
    limits = jnp.finfo(x.dtype)
    # The comparisons are false for NaN, and the last term rules out underflow.
    accurate = (squares > ratio * lengths + limits.tiny / limits.eps**2) & (squares < jnp.inf)
    return jnp.where(accurate | _twins(x, y), 0.0, jnp.ones_like(squares)).sum() == 0


def distances(x: Array, y: Array, exact: Callable[[], Array] | None) -> Array:
    """Each |x[b, i] - y[b, j]|. Without `exact` to fall back on, the product is always trusted."""
    a, b = _centred(x, y)
    lengths = _squared_lengths(a, b)
    squares = lengths - 2 * _product("bid,bjd->bij", a, b)

    def from_product() -> Array:
        return jnp.sqrt(jnp.where(_twins(x, y) | (squares < 0), 0, squares))

    if exact is None:
        return from_product()
    return lax.cond(_is_trusted(squares, lengths, x, y), from_product, exact)


def gradients(
    g: Array, norms: Array, x: Array, y: Array, exact: Callable[[], tuple[Array, Array]] | None
) -> tuple[Array, Array]:
    """The gradients of `distances` for `x` and `y`."""
    a, b = _centred(x, y)

    def from_product() -> tuple[Array, Array]:
        weights = jnp.where(norms == 0, 0, g) / jnp.where(norms == 0, 1, norms)
        return (
            a * weights.sum(2)[..., None] - _product("bij,bjd->bid", weights, b),
            b * weights.sum(1)[..., None] - _product("bij,bid->bjd", weights, a),
        )

    if exact is None:
        return from_product()
    return lax.cond(_is_trusted(norms * norms, _squared_lengths(a, b), x, y), from_product, exact)
