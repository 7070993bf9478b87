"""Determinants and cofactors, from LU factors or, up to 3 x 3, from minors."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.dtypes import cast
from jaxops._core.sharding import vary_like
from jaxops._ops.linalg.matrices import (
    on_diagonal,
    over_diagonal,
    parity,
    pivot_values,
    sign_and_log,
)
from jaxops._ops.linalg.steps.substitution import substitute
from jaxops._ops.linalg.xla import written_out
from jaxops._ops.linalg.xla.routines import Routines


def determinant(routines: Routines, a: Array) -> Array:
    """The step `determinants.determinant`."""
    return _from_factors(*routines.run(routines.factor, a))


def _from_factors(lu: Array, pivots: Array) -> Array:
    entries = pivot_values(lu)
    product = parity(pivots, lu) * over_diagonal(entries, "prod")
    # A partial product can leave the dtype's range though the whole one does not.
    sign, log = sign_and_log(lu, pivots)
    rescued = sign * cast(jnp.exp(log), lu.dtype)
    return jnp.where(jnp.isfinite(product) & (product != 0), product, rescued)


def cofactors_by_lu(routines: Routines, a: Array) -> Array:
    """The step `determinants.cofactors`, at any size."""
    lu, pivots = routines.run(routines.factor, a)
    det = _from_factors(lu, pivots)[:, None, None]
    # det(A) A⁻ᵀ is accurate even when A is nearly singular, if both come from the same factors.
    identity = jnp.where(on_diagonal(a), 1, jnp.zeros_like(a))
    scaled_inverse = det * substitute(lu, pivots, identity, triangles="LU", transpose=True)
    usable = (det != 0) & jnp.isfinite(scaled_inverse).all((1, 2), keepdims=True)

    def repaired() -> Array:
        adjugate = substitute(lu, pivots, _upper_adjugate(lu).mT, triangles="L", transpose=True)
        return jnp.where(usable, scaled_inverse, parity(pivots, lu)[:, None, None] * adjugate)

    return lax.cond(usable.all(), lambda: scaled_inverse, repaired)


def _upper_adjugate(lu: Array) -> Array:
    """adj(U) without division: bordering U by (c, u) gives [[u adj, -adj c], [0, det]]."""
    row, column = (lax.broadcasted_iota(jnp.int32, lu.shape, axis) for axis in (1, 2))

    def border(carry: tuple[Array, Array], k: Array) -> tuple[tuple[Array, Array], None]:
        adjugate, det = carry
        edge = lax.dynamic_index_in_dim(jnp.triu(lu), k, 2)
        corner = lax.dynamic_index_in_dim(edge, k, 1)
        last = jnp.where(row == k, det, -(adjugate * edge.mT).sum(2, keepdims=True))
        return (jnp.where(column == k, last, adjugate * corner), det * corner), None

    start = vary_like((jnp.zeros_like(lu), jnp.ones_like(lu[:, :1, :1])), lu)
    return lax.scan(border, start, lax.iota(jnp.int32, lu.shape[1]))[0][0]


def tiny_cofactors(a: Array, minor: Callable[..., Array]) -> Array:
    """The cofactors up to 3 x 3, where `minor(a, b, c, d)` is a d - b c."""
    size = a.shape[1]
    if size == 1:
        return jnp.ones_like(a)
    if size == 2:
        entries = [a[:, 1, 1], -a[:, 1, 0], -a[:, 0, 1], a[:, 0, 0]]
    else:  # Taking the other rows and columns cyclically gives each minor its sign.
        others = [(1, 2), (2, 0), (0, 1)]
        entries = [minor(*(a[:, i, j] for i in r for j in c)) for r in others for c in others]
    return jnp.stack(entries, 1).reshape(a.shape)


def pivoted_minor(a: Array, b: Array, c: Array, d: Array) -> Array:
    """a d - b c by elimination, which is exactly 0 for equal rows and overflows only if it must."""
    swap = written_out.pivot_size(c) > written_out.pivot_size(a)
    a, b, c, d = (jnp.where(swap, u, v) for u, v in ((c, a), (d, b), (a, c), (b, d)))
    return jnp.where(swap, -a, a) * (d - c / jnp.where(a == 0, 1, a) * b)
