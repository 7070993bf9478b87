"""The determinant and its gradient, the cofactor matrix, as steps. Singular matrices work too."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.dtypes import cast
from jaxops._core.rules import gradient_rule
from jaxops._core.steps import merge_batch_axes, step
from jaxops._ops.linalg import native
from jaxops._ops.linalg.matrices import diagonal, on_diagonal
from jaxops._ops.linalg.steps.svd import svd
from jaxops._ops.linalg.xla import determinants
from jaxops._ops.linalg.xla.routines import implementations
from jaxops._steps.small_products import matmul


def _backward(g: Array, _: Array, a: Array, *, live: Any) -> tuple[Array]:
    return (g[:, None, None] * cofactors(a),)


@step(
    [native.DETERMINANT, *implementations(determinants.determinant)],
    backward=_backward,
    batch=merge_batch_axes,
)
def determinant(a: Array) -> Any:
    """The product of the pivots."""
    return jax.ShapeDtypeStruct(a.shape[:1], a.dtype)


def _leave_two_out(values: Array) -> Array:
    """At [b, i, k], the product of all of values[b] but the i-th and k-th; 0 where i == k."""
    square = jnp.broadcast_to(values[:, None], (*values.shape, values.shape[1]))
    without_i = jnp.where(on_diagonal(square), 1, square)
    ones = jnp.ones_like(square[:, :, :1])
    before = lax.cumprod(jnp.concatenate([ones, without_i[:, :, :-1]], 2), 2)
    after = lax.cumprod(jnp.concatenate([without_i[:, :, 1:], ones], 2), 2, reverse=True)
    return jnp.where(on_diagonal(square), 0, before * after)


def _by_minors(a: Array) -> Array:
    """The cofactors up to 3 x 3, as polynomials, which have derivatives of every order."""
    if a.shape[1] == 1:
        return jnp.ones_like(a)
    if a.shape[1] == 2:
        entries = [a[:, 1, 1], -a[:, 1, 0], -a[:, 0, 1], a[:, 0, 0]]
    else:  # Taking the other rows and columns cyclically gives each minor its sign.
        others = [(1, 2), (2, 0), (0, 1)]
        entries = [
            a[:, i, k] * a[:, j, m] - a[:, i, m] * a[:, j, k] for i, j in others for k, m in others
        ]
    return jnp.stack(entries, 1).reshape(a.shape)


def _refuse_derivative(*_: object) -> tuple[Array]:
    # The derivative of `svd` would miss terms wherever singular values repeat.
    raise NotImplementedError(
        "det: derivatives beyond the second are available only for matrices up to 3 x 3."
    )


@gradient_rule(_refuse_derivative)
def _svd_without_derivative(a: Array) -> tuple[Array, Array, Array]:
    return svd(a, vectors="reduced")


def _cofactors_backward(g: Array, _: Array, a: Array, *, live: Any) -> tuple[Array]:
    if a.shape[1] in (1, 2, 3):
        return jax.vjp(_by_minors, a)[1](g)
    # The Hessian is symmetric, so this is also the cofactors' derivative along g. In the bases of
    # the SVD it needs only products of all singular values but two, and no division.
    u, values, vh = _svd_without_derivative(a)
    weights = cast(_leave_two_out(values), a.dtype)
    rotated = matmul(matmul(u.conj().mT, g), vh.conj().mT)
    on_diagonal_terms = matmul(weights, diagonal(rotated)[:, :, None])
    tangent = jnp.where(on_diagonal(a), on_diagonal_terms, -weights * rotated.mT)
    phase = (determinant(u) * determinant(vh))[:, None, None]
    return (phase * matmul(matmul(u.conj(), tangent), vh.conj()),)


@step(
    [native.COFACTORS, *implementations(determinants.cofactors)],
    backward=_cofactors_backward,
    batch=merge_batch_axes,
)
def cofactors(a: Array) -> Any:
    """The cofactor matrices."""
    return jax.ShapeDtypeStruct(a.shape, a.dtype)
