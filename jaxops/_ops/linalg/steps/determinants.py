"""The determinant, whose gradient is the cofactor matrix at any rank, as steps."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.dispatch import Implementation
from jaxops._core.dtypes import cast, real_dtype
from jaxops._core.sharding import vary_like
from jaxops._core.steps import lengthen_batch, step
from jaxops._ops.linalg.matrices import (
    diagonal,
    matmul,
    on_diagonal,
    over_diagonal,
    parity,
    sign_and_log,
)
from jaxops._ops.linalg.steps.substitution import substitute
from jaxops._ops.linalg.xla import written_out
from jaxops._ops.linalg.xla.routines import Routines, implementations


def _from_factors(lu: Array, pivots: Array) -> Array:
    product = parity(pivots, lu) * over_diagonal(diagonal(lu), "prod")
    # A partial product can leave the dtype's range though the whole one does not.
    sign, log = sign_and_log(lu, pivots)
    rescued = sign * cast(jnp.exp(log), lu.dtype)
    has_nan = jnp.isnan(over_diagonal(diagonal(lu), "sum"))
    return jnp.where((jnp.isfinite(product) & (product != 0)) | has_nan, product, rescued)


def _formula(routines: Routines, a: Array) -> Array:
    return _from_factors(*routines.run(routines.factor, a))


def _backward(g: Array, _: Array, a: Array, *, live: Any) -> tuple[Array]:
    return (g[:, None, None] * cofactors(a),)


@step(implementations(_formula), backward=_backward, batch=lengthen_batch)
def determinant(a: Array) -> Any:
    """The product of the pivots."""
    return jax.ShapeDtypeStruct(a.shape[:1], a.dtype)


def _pivoted_minor(a: Array, b: Array, c: Array, d: Array) -> Array:
    """a d - b c by elimination, which is exactly 0 for equal rows and overflows only if it must."""
    swap = written_out.pivot_size(c) > written_out.pivot_size(a)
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


def _cofactors_by_lu(routines: Routines, a: Array) -> Array:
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


def _leave_two_out(values: Array) -> Array:
    """At [b, i, k], the product of all of values[b] but the i-th and k-th; 0 where i == k."""
    square = jnp.broadcast_to(values[:, None], (*values.shape, values.shape[1]))
    without_i = jnp.where(on_diagonal(square), 1, square)
    ones = jnp.ones_like(square[:, :, :1])
    before = lax.cumprod(jnp.concatenate([ones, without_i[:, :, :-1]], 2), 2)
    after = lax.cumprod(jnp.concatenate([without_i[:, :, 1:], ones], 2), 2, reverse=True)
    return jnp.where(on_diagonal(square), 0, before * after)


def _cofactors_backward(g: Array, _: Array, a: Array, *, live: Any) -> tuple[Array]:
    if a.shape[1] in (1, 2, 3):
        return jax.vjp(lambda a: _tiny_cofactors(a, lambda a, b, c, d: a * d - b * c), a)[1](g)
    # The Hessian is symmetric, so this is also the cofactors' derivative along g. In the bases of
    # the SVD it needs only products of all singular values but two, and no division.
    u, values, vh = svd(a)
    weights = cast(_leave_two_out(values), a.dtype)
    turned = matmul(matmul(u.conj().mT, g), vh.conj().mT)
    stretch = matmul(weights, diagonal(turned)[:, :, None])
    change = jnp.where(on_diagonal(a), stretch, -weights * turned.mT)
    phase = (determinant(u) * determinant(vh))[:, None, None]
    return (phase * matmul(matmul(u.conj(), change), vh.conj()),)


_BY_MINORS = Implementation(
    "minors",
    lambda a: _tiny_cofactors(a, _pivoted_minor),
    can_run=lambda a: a.shape[1] in (1, 2, 3),
)


@step(
    [_BY_MINORS, *implementations(_cofactors_by_lu)],
    backward=_cofactors_backward,
    batch=lengthen_batch,
)
def cofactors(a: Array) -> Any:
    """The cofactor matrices."""
    return jax.ShapeDtypeStruct(a.shape, a.dtype)


def _svd_formula(routines: Routines, a: Array) -> tuple[Array, ...]:
    return routines.run(lambda a: tuple(jnp.linalg.svd(a)), a, cost=32)


def _svd_backward(*_: object, **__: object) -> tuple[Array]:
    raise NotImplementedError(
        "det: derivatives beyond the second are available only for matrices up to 3 x 3."
    )


@step(implementations(_svd_formula, writes_out=False), backward=_svd_backward, batch=lengthen_batch)
def svd(a: Array) -> tuple[Any, Any, Any]:
    """U, the singular values and Vᴴ of square matrices."""
    square = jax.ShapeDtypeStruct(a.shape, a.dtype)
    return square, jax.ShapeDtypeStruct(a.shape[:2], real_dtype(a.dtype)), square
