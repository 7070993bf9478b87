"""The eigendecomposition of Hermitian matrices, as a step whose gradient is finite at ties."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.dtypes import cast, real_dtype
from jaxops._core.steps import merge_batch_axes, step
from jaxops._ops.linalg.matrices import adjoint, matmul, on_diagonal
from jaxops._ops.linalg.steps.bases import over_gaps, turns
from jaxops._ops.linalg.xla.routines import Run, implementations, on_finite


def _formula(run: Run, a: Array) -> Any:
    def decompose(a: Array) -> tuple[Array, Array]:
        vectors, values = lax.linalg.eigh(a, symmetrize_input=False)
        return values, vectors

    return run(functools.partial(on_finite, decompose), a, cost=32)


def _backward(cotangents: Any, results: Any, a: Array, *, live: Any) -> tuple[Array]:
    (d_values, d_vectors), values, vectors = cotangents, results[0], results[1].conj()
    stretch = 0 if d_values is None else cast(d_values, a.dtype)[:, None]
    if d_vectors is None:
        return (matmul(vectors * stretch, adjoint(vectors)),)
    core = over_gaps(turns(vectors, d_vectors, a.shape[1])[0], values)
    return (matmul(matmul(vectors, jnp.where(on_diagonal(core), stretch, core)), adjoint(vectors)),)


@step(implementations(_formula), backward=_backward, batch=merge_batch_axes, skips_unused=True)
def eigh(a: Array) -> tuple[Any, Any]:
    """Ascending eigenvalues, and eigenvectors as columns; all NaN if a matrix is not finite."""
    values = jax.ShapeDtypeStruct(a.shape[:2], real_dtype(a.dtype))
    return values, jax.ShapeDtypeStruct(a.shape, a.dtype)
