"""The determinant, whose gradient is the cofactor matrix at any rank."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.dtypes import cast
from jaxops._core.rules import gradient_rule
from jaxops._core.sharding import vary_like
from jaxops._kernels.linalg import small
from jaxops._kernels.linalg.batching import call_library, merging_vmap
from jaxops._kernels.linalg.lu import lu_factor
from jaxops._kernels.linalg.pivots import swap_rows
from jaxops._kernels.linalg.routines import (
    diagonal,
    factor,
    identity_like,
    matmul,
    on_diagonal,
    solve_factored,
    triangular_solve,
)


def _over_diagonal(values: Array, kind: str) -> Array:
    """The "prod" or "sum" of each row; written out when short, since XLA then fuses it."""
    if small.suits(values):
        combine = jnp.multiply if kind == "prod" else jnp.add
        return functools.reduce(combine, jnp.unstack(values, axis=1))
    return getattr(jnp, kind)(values, axis=1)


def _parity(pivots: Array, like: Array) -> Array:
    unmoved = pivots == lax.broadcasted_iota(pivots.dtype, pivots.shape, 1)
    return _over_diagonal(cast(jnp.where(unmoved, 1, -1), like.dtype), "prod")


def _sign_and_log(lu: Array, pivots: Array) -> tuple[Array, Array]:
    entries = diagonal(lu)
    singular = _over_diagonal(cast(entries == 0, pivots.dtype), "sum") > 0
    entries = jnp.where(singular[:, None], 1, entries)
    sizes = jnp.abs(entries)
    phases = entries / cast(sizes, lu.dtype) if jnp.iscomplexobj(lu) else jnp.sign(entries)
    return (
        jnp.where(singular, 0, _parity(pivots, lu) * _over_diagonal(phases, "prod")),
        jnp.where(singular, -jnp.inf, _over_diagonal(jnp.log(sizes), "sum")),
    )


def sign_and_log(a: Array) -> tuple[Array, Array]:
    """The determinant's sign or phase, and the log of its size. Singular items get no gradient."""
    return _sign_and_log(*lu_factor(a, pivot=True))


def _from_factors(lu: Array, pivots: Array) -> Array:
    product = _parity(pivots, lu) * _over_diagonal(diagonal(lu), "prod")
    # A partial product can leave the dtype's range though the whole one does not.
    sign, log = _sign_and_log(lu, pivots)
    rescued = sign * cast(jnp.exp(log), lu.dtype)
    has_nan = jnp.isnan(_over_diagonal(diagonal(lu), "sum"))
    return jnp.where((jnp.isfinite(product) & (product != 0)) | has_nan, product, rescued)


def _pivoted_minor(a: Array, b: Array, c: Array, d: Array) -> Array:
    """a d - b c by elimination, which is exactly 0 for equal rows and overflows only if it must."""
    swap = small.pivot_size(c) > small.pivot_size(a)
    a, b, c, d = (jnp.where(swap, u, v) for u, v in ((c, a), (d, b), (a, c), (b, d)))
    return jnp.where(swap, -a, a) * (d - c / jnp.where(a == 0, 1, a) * b)


def _tiny_cofactors(a: Array, minor: Callable[..., Array]) -> Array:
    size = a.shape[1]
    if size == 1:
        return jnp.ones_like(a)
    if size == 2:
        entries = [a[:, 1, 1], -a[:, 1, 0], -a[:, 0, 1], a[:, 0, 0]]
    else:  # Taking the other rows and columns cyclically gives each minor its sign.
        others = [(1, 2), (2, 0), (0, 1)]
        entries = [minor(*(a[:, i, j] for i in r for j in c)) for r in others for c in others]
    return jnp.stack(entries, 1).reshape(a.shape)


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


@merging_vmap
def _cofactors_by_lu(a: Array) -> Array:
    lu, pivots = factor(a)
    det = _from_factors(lu, pivots)[:, None, None]
    # det(A) A⁻ᵀ is accurate even when A is nearly singular, if both come from the same factors.
    scaled_inverse = det * solve_factored(lu, pivots, identity_like(a), transpose=True)
    usable = (det != 0) & jnp.isfinite(scaled_inverse).all((1, 2), keepdims=True)

    def repaired() -> Array:
        adjugate = triangular_solve(lu, _upper_adjugate(lu).mT, lower=True, transpose=True)
        exact = _parity(pivots, lu)[:, None, None] * swap_rows(adjugate, pivots, undo=True)
        return jnp.where(usable, scaled_inverse, exact)

    return lax.cond(usable.all(), lambda: scaled_inverse, repaired)


def _leave_two_out(values: Array) -> Array:
    """At [b, i, k], the product of all of values[b] but the i-th and k-th; 0 where i == k."""
    square = jnp.broadcast_to(values[:, None], (*values.shape, values.shape[1]))
    without_i = jnp.where(on_diagonal(square), 1, square)
    ones = jnp.ones_like(square[:, :, :1])
    before = lax.cumprod(jnp.concatenate([ones, without_i[:, :, :-1]], 2), 2)
    after = lax.cumprod(jnp.concatenate([without_i[:, :, 1:], ones], 2), 2, reverse=True)
    return jnp.where(on_diagonal(square), 0, before * after)


def _svd_backward(*_: object) -> tuple[Array]:
    raise NotImplementedError(
        "det: derivatives beyond the second are available only for matrices up to 3 x 3."
    )


@gradient_rule(_svd_backward)
def _svd(a: Array) -> tuple[Array, Array, Array]:
    return merging_vmap(lambda a: call_library(lambda a: tuple(jnp.linalg.svd(a)), a, cost=32))(a)


def _cofactors_backward(g: Array, _: Array, a: Array) -> tuple[Array]:
    if a.shape[1] in (1, 2, 3):
        return jax.vjp(lambda a: _tiny_cofactors(a, lambda a, b, c, d: a * d - b * c), a)[1](g)
    # The Hessian is symmetric, so this is also the cofactors' derivative along g. In the bases of
    # the SVD it needs only products of all singular values but two, and no division.
    u, values, vh = _svd(a)
    weights = cast(_leave_two_out(values), a.dtype)
    turned = matmul(matmul(u.conj().mT, g), vh.conj().mT)
    stretch = matmul(weights, diagonal(turned)[:, :, None])
    change = jnp.where(on_diagonal(a), stretch, -weights * turned.mT)
    phase = (determinant(u) * determinant(vh))[:, None, None]
    return (phase * matmul(matmul(u.conj(), change), vh.conj()),)


@gradient_rule(_cofactors_backward)
def _cofactors(a: Array) -> Array:
    return _tiny_cofactors(a, _pivoted_minor) if a.shape[1] in (1, 2, 3) else _cofactors_by_lu(a)


def _determinant_backward(g: Array, _: Array, a: Array) -> tuple[Array]:
    return (g[:, None, None] * _cofactors(a),)


@gradient_rule(_determinant_backward)
def determinant(a: Array) -> Array:
    """The product of the pivots."""
    return _from_factors(*factor(a))
