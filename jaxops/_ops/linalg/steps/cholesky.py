"""The Cholesky factorisation, as a step."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.steps import merge_batch_axes, step
from jaxops._ops.linalg.matrices import on_diagonal
from jaxops._ops.linalg.steps.substitution import substitute
from jaxops._ops.linalg.xla.routines import implementations
from jaxops._steps.small_products import matmul


def _factor(a: Array) -> Array:
    lower = lax.linalg.cholesky(a, symmetrize_input=False)
    return jnp.where(jnp.isnan(lower).any((1, 2), keepdims=True), jnp.nan, lower)


def _backward(g: Array, lower: Array, a: Array, *, live: Any) -> tuple[Array]:
    # dL = L Φ(L⁻¹ dA L⁻ᴴ), where Φ keeps the lower triangle and half of the diagonal.
    inner = jnp.tril(matmul(lower.mT, jnp.tril(g)))
    inner = jnp.where(on_diagonal(inner), inner / 2, inner)
    left = substitute(lower.mT, None, inner, triangles="U", transpose=False)
    return (substitute(lower.mT.conj(), None, left.mT, triangles="U", transpose=False).mT,)


@step(implementations(lambda run, a: run(_factor, a)), backward=_backward, batch=merge_batch_axes)
def cholesky_factor(a: Array) -> Any:
    """The lower L with L Lᴴ = A, for Hermitian A; all NaN if A is not positive definite."""
    return jax.ShapeDtypeStruct(a.shape, a.dtype)
