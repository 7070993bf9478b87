"""The eigendecomposition of Hermitian matrices, as a step whose gradient is finite at ties."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.dispatch import Implementation
from jaxops._core.dtypes import cast, real_dtype
from jaxops._core.steps import merge_batch_axes, step
from jaxops._numerics.workarounds import block_fma
from jaxops._ops.linalg import native
from jaxops._ops.linalg.matrices import adjoint, diagonal, from_triangle, on_diagonal
from jaxops._ops.linalg.steps.bases import (
    has_mapped_factors,
    noise_levels,
    orientation,
    over_gaps,
    turns,
)
from jaxops._ops.linalg.xla.routines import Run, implementations, on_finite
from jaxops._steps.along_axis import gather
from jaxops._steps.small_products import matmul


def _hermitian(a: Array, upper: bool) -> Array:
    return from_triangle(block_fma(a), upper=upper)


def _decompose(a: Array) -> tuple[Array, Array]:
    if jnp.iscomplexobj(a):  # Reordering would change the vectors' phases from LAPACK's.
        vectors, values = lax.linalg.eigh(a, symmetrize_input=False)
        return values, vectors
    # LAPACK keeps small values beside large ones only if the large rows come first.
    order = jnp.argsort(abs(diagonal(a)), descending=True)
    graded = gather(gather(a, order[:, :, None], 1), order[:, None], 2)
    vectors, values = lax.linalg.eigh(graded, symmetrize_input=False)
    vectors = gather(vectors, jnp.argsort(order)[:, :, None], 1)
    return values, vectors * orientation(vectors)


def _formula(run: Run, a: Array, *, upper: bool) -> Any:
    return run(functools.partial(on_finite, _decompose), _hermitian(a, upper), cost=32)


def _gradient(a: Array, values: Array, vectors: Array, cotangents: Any, *, upper: bool) -> Array:
    (d_values, d_vectors), vectors = cotangents, vectors.conj()
    stretch = 0 if d_values is None else cast(d_values, a.dtype)[:, None]
    if d_vectors is None:
        moved = vectors * stretch
    else:
        noise = noise_levels(_hermitian(a, upper).conj(), vectors, values, vectors)
        core = over_gaps(turns(vectors, d_vectors, a.shape[1])[0], values, noise)
        moved = matmul(vectors, jnp.where(on_diagonal(core), stretch, core))
    _, pullback = jax.vjp(lambda a: _hermitian(a, upper), lax.stop_gradient(a))
    return pullback(matmul(moved, adjoint(vectors)))[0]


@step(
    [native.EIGH_VJP, Implementation("plain", _gradient)],
    backward=None,
    batch=merge_batch_axes,
    should_merge=has_mapped_factors,
)
def eigh_vjp(a: Array, values: Array, vectors: Array, cotangents: Any, *, upper: bool) -> Any:
    """The gradient of `a`, for a cotangent or None for each of the values and the vectors."""
    return jax.ShapeDtypeStruct(a.shape, a.dtype)


def _backward(cotangents: Any, results: Any, a: Array, *, live: Any, upper: bool) -> tuple[Array]:
    return (eigh_vjp(a, *results, cotangents, upper=upper),)


@step(
    [native.EIGH, *implementations(_formula)],
    backward=_backward,
    batch=merge_batch_axes,
    skips_unused=True,
)
def eigh(a: Array, *, upper: bool) -> tuple[Any, Any]:
    """Ascending eigenvalues, and eigenvectors as columns; all NaN if a matrix is not finite.

    It reads one triangle of `a`, as `from_triangle` does.
    """
    values = jax.ShapeDtypeStruct(a.shape[:2], real_dtype(a.dtype))
    return values, jax.ShapeDtypeStruct(a.shape, a.dtype)
