"""The QR factorisation, as a step whose gradient is finite for any shape and rank."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.dispatch import Implementation
from jaxops._core.steps import merge_batch_axes, step
from jaxops._ops.linalg import native
from jaxops._ops.linalg.matrices import adjoint, diagonal, on_diagonal, reduce_rows
from jaxops._ops.linalg.steps.bases import has_mapped_factors, least_divisor, turns, without_vectors
from jaxops._ops.linalg.steps.substitution import substitute
from jaxops._ops.linalg.xla.routines import Run, implementations, on_finite, safe_scale
from jaxops._steps.small_products import matmul


def _formula(run: Run, a: Array, *, mode: str) -> Any:
    def decompose(a: Array) -> tuple[Array | None, Array]:
        scale = safe_scale(a, (1, 2))
        q, r = lax.linalg.qr(a * scale, full_matrices=mode == "complete")
        return None if mode == "r" else q, r / scale

    return run(functools.partial(on_finite, decompose), a, cost=8)


def _is_dependent(a: Array, conjugate_q: Array, r: Array) -> Array:
    """Which columns depend on those before them, so that R's diagonal holds only rounding error.

    Rows of unlike scales also give a tiny entry. But it is accurate, which its sum qᴴ a shows.
    """
    entries, terms = diagonal(r), conjugate_q * a
    misfit = abs(reduce_rows(terms, "sum") - entries)
    doubt = 2 * misfit + least_divisor(reduce_rows(abs(terms), "sum"))
    return abs(entries) <= jnp.minimum(least_divisor(r).max(1), doubt)


def _gradient(a: Array, q: Array, r: Array, cotangents: Any) -> Array:
    # With X = Qᴴ dQ - dR Rᴴ, the gradient is Q dR + (Q tril(X - Xᴴ) + (1 - Q Qᴴ) dQ) R⁻ᴴ. Unlike
    # in the usual form, what is divided by R is 0 for a loss that ignores the choice of Q.
    q, r = q.conj(), r.conj()
    dq, dr = cotangents
    size, scale = jax.core.min_dim(*a.shape[1:]), safe_scale(r, (1, 2))
    r = r[:, :size] * scale
    square = r[:, :, :size]
    is_dependent = _is_dependent(a[:, :, :size] * scale, q[:, :, :size], square)[:, :, None]

    within, outside = turns(q, None if dq is None else dq * scale, size)
    if dr is not None:
        # At low rank, a change of A can fill the zeros of R, since Q is held still.
        dr = jnp.where(is_dependent.any(1, keepdims=True), dr, jnp.triu(dr))
        overlaps = matmul(dr, adjoint(r))
        within -= overlaps[:, :size] - adjoint(overlaps[:, :size])
        if q.shape[2] != size:
            below = matmul(q[:, :, size:], overlaps[:, size:])
            outside = -below if outside is None else outside - below
    turn = matmul(q[:, :, :size], jnp.where(on_diagonal(within), within / 2, jnp.tril(within)))
    turn = adjoint(turn if outside is None else turn + outside)

    # A column that depends on those before it does not determine its column of Q.
    square = jnp.where(is_dependent, on_diagonal(square).astype(a.dtype), square)
    turn = substitute(
        square, None, jnp.where(is_dependent, 0, turn), triangles="U", transpose=False
    )
    gradient = jnp.pad(adjoint(turn), ((0, 0), (0, 0), (0, a.shape[2] - size)))
    return gradient if dr is None else gradient + matmul(q, dr)


@step(
    [native.QR_VJP, Implementation("plain", _gradient)],
    backward=None,
    batch=merge_batch_axes,
    should_merge=has_mapped_factors,
)
def qr_vjp(a: Array, q: Array, r: Array, cotangents: Any) -> Any:
    """The gradient of `a`, for a cotangent or None for each of Q and R."""
    return jax.ShapeDtypeStruct(a.shape, a.dtype)


def _backward(cotangents: Any, results: Any, a: Array, *, live: Any, mode: str) -> tuple[Array]:
    factors = qr(a, mode="reduced") if mode == "r" else results
    return (qr_vjp(a, *factors, cotangents),)


@step(
    [native.QR, *implementations(_formula)],
    backward=_backward,
    batch=merge_batch_axes,
    skips_unused=True,
)
def qr(a: Array, *, mode: str) -> tuple[Any, Any]:
    """Q and R with the signs of LAPACK's geqrf; all NaN for a matrix that is not finite.

    `mode` is "reduced", "complete", or "r", which gives None for Q.
    """
    batch, rows, columns = a.shape
    size = rows if mode == "complete" else jax.core.min_dim(rows, columns)
    q = None if mode == "r" else jax.ShapeDtypeStruct((batch, rows, size), a.dtype)
    return q, jax.ShapeDtypeStruct((batch, size, columns), a.dtype)


r_factor = without_vectors(lambda a: qr(a, mode="r")[1], lambda a: qr(a, mode="reduced")[1])
