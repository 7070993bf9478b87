"""Determinants and cofactors from LU factors."""

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.dtypes import cast
from jaxops._core.sharding import vary_like
from jaxops._ops.linalg.matrices import diagonal, on_diagonal, parity, reduce_rows, sign_and_log
from jaxops._ops.linalg.steps.substitution import substitute
from jaxops._ops.linalg.xla import routines
from jaxops._ops.linalg.xla.routines import Run


def determinant(run: Run, a: Array) -> Array:
    """The XLA implementation of the step `determinant`."""
    return _from_factors(*run(routines.factor, a))


def _from_factors(lu: Array, pivots: Array) -> Array:
    entries = diagonal(lu)
    product = parity(pivots, lu) * reduce_rows(entries, "prod")
    # A partial product can overflow or underflow even though the determinant does not.
    sign, log = sign_and_log(lu, pivots)
    from_log = sign * cast(jnp.exp(log), lu.dtype)
    return jnp.where(jnp.isfinite(product) & (product != 0), product, from_log)


def cofactors(run: Run, a: Array) -> Array:
    """The XLA implementation of the step `cofactors`."""
    lu, pivots = run(routines.factor, a)
    det = _from_factors(lu, pivots)[:, None, None]
    # det(A) A⁻ᵀ is accurate even when A is nearly singular, if both come from the same factors.
    identity = jnp.where(on_diagonal(a), 1, jnp.zeros_like(a))
    scaled_inverse = det * substitute(lu, pivots, identity, triangles="LU", transpose=True)
    usable = (det != 0) & jnp.isfinite(scaled_inverse).all((1, 2), keepdims=True)

    def from_adjugate() -> Array:
        adjugate = substitute(lu, pivots, _upper_adjugate(lu).mT, triangles="L", transpose=True)
        return jnp.where(usable, scaled_inverse, parity(pivots, lu)[:, None, None] * adjugate)

    return lax.cond(usable.all(), lambda: scaled_inverse, from_adjugate)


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
