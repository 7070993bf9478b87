"""A tile of Euclidean distances from a matrix product, wherever that is provably accurate.

For centred points a and b with D features, the rounding error of |a|² + |b|² - 2 a·b is at most
about 2 (D + 4) u (|a|² + |b|²), with u = 2⁻²⁴. The product is used only if that is below 2e-3 of
every squared distance in the tile; otherwise the tile is computed from differences.
"""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from jaxops._numerics.ranges import exponent_of, times_power_of_two
from jaxops._numerics.workarounds import lazy_cond

_ERROR_PER_FEATURE = 2**-24 * 2 / 2e-3


def _centred(x: Array, y: Array) -> tuple[Array, Array]:
    centre = lax.stop_gradient(x.mean(1, keepdims=True) + y.mean(1, keepdims=True)) / 2
    centre = jnp.where(jnp.isfinite(centre), centre, 0)  # A NaN must not spread to other points.
    return x - centre, y - centre


def _product(subscripts: str, a: Array, b: Array) -> Array:
    return jnp.einsum(subscripts, a, b, precision="highest")


def _squared_lengths(a: Array) -> Array:
    return (a * a).sum(2, keepdims=True)


def _mask_self_pairs(values: Array, x: Array, y: Array) -> Array:
    """Set diagonal pairs of identical points, as in cdist(x, x), to inf. They need no fallback."""
    if x.shape != y.shape:
        return values
    index = lax.iota(jnp.int32, x.shape[1])
    partner = jnp.where(abs(x - y).sum(2) == 0, index[None], -1)
    return jnp.where(partner[:, :, None] == index[None, None], jnp.inf, values)


def _is_accurate(nearest: Array, a: Array, b: Array) -> Array:
    """Whether each row's smallest distance is accurate, which implies that the others are too."""
    ratio = (jnp.asarray(a.shape[2]).astype(a.dtype) + 8) * _ERROR_PER_FEATURE
    limits, squared_length = jnp.finfo(a.dtype), _squared_lengths(a)[..., 0]
    # By the triangle inequality, |b| <= |a| + d. The last term rules out underflow.
    floor = (
        ratio * (squared_length + (jnp.sqrt(squared_length) + nearest) ** 2)
        + limits.tiny / limits.eps**2
    )
    in_range = (squared_length < limits.max / 8).all() & (
        _squared_lengths(b) < limits.max / 8
    ).all()
    return in_range & (nearest * nearest > floor).all()


def distances(x: Array, y: Array, exact: Callable[[], Array] | None, squared: bool) -> Array:
    """Each |x[b, i] - y[b, j]|. If the fallback `exact` is None, the product is not checked."""
    finish = jnp.positive if squared else jnp.sqrt
    a, b = _centred(x, y)
    # Two more features let one product give all three terms.
    left = jnp.concatenate([-2 * a, _squared_lengths(a), jnp.ones_like(a[..., :1])], 2)
    right = jnp.concatenate([b, jnp.ones_like(b[..., :1]), _squared_lengths(b)], 2)
    squares = _product("bid,bjd->bij", left, right)
    if exact is None:
        return finish(jnp.maximum(squares, 0))
    squares = _mask_self_pairs(squares, x, y)
    return lazy_cond(
        _is_accurate(jnp.sqrt(squares.min(2)), a, b),
        lambda: finish(jnp.where(squares == jnp.inf, 0, squares)),
        exact,
    )


def gradients(
    load: Callable[[], tuple[Array, Array]],
    x: Array,
    y: Array,
    exact: Callable[[], tuple[Array, Array]] | None,
) -> tuple[Array, Array]:
    """The gradients of `distances` for `x` and `y`.

    `load` returns the tile's cotangent and distances. Calling it inside each branch avoids a copy.
    """
    a, b = _centred(x, y)
    # Divided by `unit`, no distance exceeds 1, so a weight underflows only if its cotangent does.
    extent = jnp.maximum(*(abs(c).max((1, 2), keepdims=True) for c in (a, b)))
    extent *= 2 * jnp.sqrt(jnp.asarray(a.shape[2]).astype(a.dtype))
    unit = times_power_of_two(jnp.ones_like(extent), exponent_of(extent))

    def from_product() -> tuple[Array, Array]:
        g, norms = load()
        weights = jnp.where(norms == 0, 0, g) / jnp.where(norms == 0, 1, norms / unit)
        u, v = a / unit, b / unit
        return (
            u * weights.sum(2)[..., None] - _product("bij,bjd->bid", weights, v),
            v * weights.sum(1)[..., None] - _product("bdi,bij->bdj", u.mT, weights).mT,
        )

    if exact is None:
        return from_product()

    def product_if_finite() -> tuple[Array, Array]:
        dx, dy = from_product()
        is_finite = jnp.isfinite(dx).all() & jnp.isfinite(dy).all()
        return lazy_cond(is_finite, lambda: (dx, dy), exact)

    nearest = _mask_self_pairs(lax.stop_gradient(load()[1]), x, y).min(2)
    return lazy_cond(_is_accurate(nearest, a, b), product_if_finite, exact)
