"""A tile of distances from coordinate differences, for any p.

Points are (batch, count, features). Sums run over a leading axis, with the points innermost, so
that they vectorise however few the features are.
"""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.sizes import is_static
from jaxops._numerics.extremes import reduce_by
from jaxops._numerics.long_sums import add_to, running_sum
from jaxops._numerics.loops import Window, sweep
from jaxops._numerics.norms import norm_by, norm_slope

# Terms written out per step. XLA's CPU backend fuses these; it does not fuse a reduction.
_UNROLL = 16

# fold(term, arrays, kind): the "sum" or "max" of term(*items) over the arrays' leading axis.
Fold = Callable[[Callable[..., Array], tuple[Array, ...], str], Array]


def fold_at_once(term: Callable[..., Array], arrays: tuple[Array, ...], kind: str) -> Array:
    """One broadcast and reduction, for small inputs and for compilers that fuse the two."""
    return reduce_by(kind, jax.vmap(term)(*arrays), (0,))[0]


def fold_in_steps(term: Callable[..., Array], arrays: tuple[Array, ...], kind: str) -> Array:
    """A loop that holds nothing larger than its result. Terms of a "max" are not negative."""
    count = arrays[0].shape[0]
    combine = jnp.add if kind == "sum" else jnp.maximum
    term = jax.jit(term)
    unroll = _UNROLL if is_static(count) else 1

    def step(running: tuple[Array, ...], window: Window) -> tuple[Array, ...]:
        parts, fresh = [window.read(a) for a in arrays], window.fresh()
        terms = [term(*(part[i] for part in parts)) for i in range(window.size)]
        if is_static(count) and count > unroll and count % unroll:
            terms = [jnp.where(fresh[i], value, 0) for i, value in enumerate(terms)]
        if len(running) == 1:
            return (functools.reduce(combine, terms, running[0]),)
        return add_to(running, functools.reduce(combine, terms))

    like = jax.eval_shape(lambda: term(*(a[0] for a in arrays)))
    zeros = jnp.zeros(like.shape, like.dtype)
    return sweep(step, running_sum(zeros, count if kind == "sum" else 0), count, unroll, arrays)[0]


def _over_differences(
    x: Array, y: Array, fold: Fold, term: Callable[[Array], Array], kind: str
) -> Array:
    coordinates = (jnp.moveaxis(x, 2, 0), jnp.moveaxis(y, 2, 0))
    return fold(lambda a, b: term(a[:, :, None] - b[:, None, :]), coordinates, kind)


def distances(x: Array, y: Array, p: float, fold: Fold) -> Array:
    """The p-norm of each `x[b, i] - y[b, j]`."""
    return norm_by(functools.partial(_over_differences, x, y, fold), p)


def stretches(
    points: tuple[Array, Array], shifts: tuple[Array, Array], norms: Array, fold: Fold
) -> Array:
    """The derivative of Euclidean `norms` along the shifts of both sets of points."""

    def term(x: Array, y: Array, u: Array, v: Array) -> Array:
        direction = norm_slope(x[:, :, None] - y[:, None, :], norms, 2)
        return direction * (u[:, :, None] - v[:, None, :])

    coordinates = tuple(jnp.moveaxis(a, 2, 0) for a in (*points, *shifts))
    return jnp.where(norms == 0, 0, fold(term, coordinates, "sum"))


def gradients(
    g: Array, norms: Array, x: Array, y: Array, p: float, fold: Fold
) -> tuple[Array, Array]:
    """The gradients of `distances` for `x` and `y`."""
    if p == 2:  # At second order the norms are those of other points, which need not be equal.
        g = jnp.where(norms == 0, 0, g)
    if math.isinf(p):  # The saved norms may come from another rounding of the points.
        norms = lax.stop_gradient(distances(x, y, p, fold))
        ties = _over_differences(x, y, fold, lambda d: (abs(d) == norms).astype(d.dtype), "sum")
        g = g / jnp.maximum(ties, 1)

    def slope(difference: Array, norm: Array) -> Array:
        if math.isinf(p):
            return jnp.where(abs(difference) < norm, 0, jnp.sign(difference))
        return norm_slope(difference, norm, p)

    def pull(points: Array, others: Array, others_axis: int) -> Array:
        by_feature = points.swapaxes(1, 2)

        def term(other: Array, norm: Array, weight: Array) -> Array:
            return slope(by_feature - other[:, :, None], norm[:, None]) * weight[:, None]

        per_other = (jnp.moveaxis(a, others_axis, 0) for a in (norms, g))
        return fold(term, (others.swapaxes(0, 1), *per_other), "sum").swapaxes(1, 2)

    return pull(x, y, 2), pull(y, x, 1)
