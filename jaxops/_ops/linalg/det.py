"""Determinants."""

from __future__ import annotations

import jax.numpy as jnp
from jax import Array

from jaxops._core.arguments import ArrayLike
from jaxops._core.dtypes import DType, inexact_dtype
from jaxops._core.errors import op
from jaxops._core.staging import compiled
from jaxops._ops.linalg.matrices import sign_and_log
from jaxops._ops.linalg.operands import as_square, flat_matrices, unflattened
from jaxops._ops.linalg.steps.determinants import determinant
from jaxops._ops.linalg.steps.factorisation import factor


@op
def det(x: ArrayLike, name: str | None = None) -> Array:
    """The determinants, by pivoted elimination; 1 for a 0 x 0 matrix. Nothing is static.

    The gradient is the cofactor matrix. It and the Hessian are correct for singular matrices. Above
    3 x 3 there is no third derivative.

    Args:
        x: Matrices, of shape (..., N, N).

    Returns:
        An array of shape (...).

    Examples:
        >>> jax.grad(jaxops.linalg.det)(jnp.array([[1.0, 2.0], [2.0, 4.0]])).tolist()
        [[4.0, -2.0], [-2.0, 1.0]]
    """
    x = as_square(x, "x")
    return _det(x, dtype=inexact_dtype(x.dtype))


@compiled
def _det(a: Array, *, dtype: DType) -> Array:
    if 0 in a.shape:
        return jnp.ones(a.shape[:-2], dtype)
    return unflattened(determinant(flat_matrices(a)), a.shape[:-2], dtype)


@op
def slogdet(x: ArrayLike, name: str | None = None) -> Array:
    """The sign of each determinant and the log of its magnitude. Nothing is static.

    A singular matrix gives 0 and -inf, with zero gradient. A 0 x 0 matrix gives 1 and 0.

    Args:
        x: Matrices, of shape (..., N, N).

    Returns:
        One array of shape (2, ...): the signs, which are phases for complex `x`, then the logs.

    Examples:
        >>> jaxops.linalg.slogdet([[0.0, 1.0], [1.0, 0.0]]).tolist()
        [-1.0, 0.0]
    """
    x = as_square(x, "x")
    return _slogdet(x, dtype=inexact_dtype(x.dtype))


@compiled
def _slogdet(a: Array, *, dtype: DType) -> Array:
    batch = a.shape[:-2]
    if 0 in a.shape:
        return jnp.stack([jnp.ones(batch, dtype), jnp.zeros(batch, dtype)])
    parts = sign_and_log(*factor(flat_matrices(a), pivot=True))
    return jnp.stack([unflattened(part, batch, dtype) for part in parts])
