"""Singular values, eigenvalues and the QR factorisation."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxops._core.arguments import ArrayLike, as_flag, as_option
from jaxops._core.dtypes import DType, inexact_dtype, real_dtype
from jaxops._core.errors import op
from jaxops._core.sizes import check_result_size
from jaxops._core.staging import compiled
from jaxops._ops.linalg.matrices import identities
from jaxops._ops.linalg.operands import (
    as_matrices,
    as_square,
    flat_matrices,
    unflattened,
)
from jaxops._ops.linalg.steps.eigh import eigh as eigh_step
from jaxops._ops.linalg.steps.qr import qr as qr_step
from jaxops._ops.linalg.steps.qr import r_factor
from jaxops._ops.linalg.steps.svd import singular_values
from jaxops._ops.linalg.steps.svd import svd as svd_step


@op
def svd(
    x: ArrayLike, full_matrices: bool = False, name: str | None = None
) -> tuple[Array, Array, Array]:
    """U, S and VH with `(U * S[..., None, :]) @ VH == x`. An item that is not finite gives NaN.

    Where singular values repeat or vanish, the choice of their vectors is free, and the gradient
    holds it still. That is finite, and right for a loss that ignores the choice, such as one of
    `U @ VH`, of a subspace or of S. For `(U * f(S)) @ VH`, it lacks the term in the slope of f
    that mixes the vectors of equal or zero values, since a backward rule cannot see that slope.

    Args:
        x: Matrices, of shape (..., M, N). If they are empty, so is S.
        full_matrices: Static. Whether to complete U and VH to square matrices.

    Returns:
        With K = min(M, N): U of shape (..., M, K), the real, descending S of shape (..., K), and VH
        of shape (..., K, N). In each real row of VH, the first entry within 7% of the largest
        magnitude is positive. The phases of complex vectors can differ between platforms.

    Examples:
        >>> def nearest_rotation(x):
        ...     u, _, vh = jaxops.linalg.svd(x)
        ...     return u @ vh
        >>> jax.grad(lambda x: nearest_rotation(x)[0, 1])(jnp.eye(2)).tolist()
        [[0.0, 0.5], [-0.5, 0.0]]
    """
    x, is_full = as_matrices(x, "x"), as_flag(full_matrices, "full_matrices")
    if is_full:
        for side in x.shape[-2:]:
            check_result_size((*x.shape[:-2], side, side))
    return _svd(x, is_full=is_full, dtype=inexact_dtype(x.dtype))


@compiled
def _svd(x: Array, *, is_full: bool, dtype: DType) -> tuple[Array, Array, Array]:
    batch, (rows, columns) = x.shape[:-2], x.shape[-2:]
    if 0 in x.shape:
        size = jax.core.min_dim(rows, columns)
        return (
            identities(batch, rows, rows if is_full else size, dtype),
            jnp.zeros((*batch, size), real_dtype(dtype)),
            identities(batch, columns if is_full else size, columns, dtype),
        )
    u, values, vh = svd_step(flat_matrices(x), vectors="full" if is_full else "reduced")
    values = unflattened(values, batch, real_dtype(dtype))
    return unflattened(u, batch, dtype), values, unflattened(vh, batch, dtype)


@op
def svdvals(x: ArrayLike, name: str | None = None) -> Array:
    """The singular values, in descending order. Nothing is static.

    An item that is not finite gives NaN. The gradient is finite at any rank and at repeated values.

    Args:
        x: Matrices, of shape (..., M, N), possibly empty.

    Returns:
        A real array of shape (..., min(M, N)).

    Examples:
        >>> jaxops.linalg.svdvals([[0.0, 2.0], [-3.0, 0.0]]).tolist()
        [3.0, 2.0]
    """
    x = as_matrices(x, "x")
    return _svdvals(x, dtype=real_dtype(inexact_dtype(x.dtype)))


@compiled
def _svdvals(x: Array, *, dtype: DType) -> Array:
    if 0 in x.shape:
        return jnp.zeros((*x.shape[:-2], jax.core.min_dim(*x.shape[-2:])), dtype)
    return unflattened(singular_values(flat_matrices(x)), x.shape[:-2], dtype)


@op
def eigh(x: ArrayLike, UPLO: str = "L", name: str | None = None) -> tuple[Array, Array]:
    """The eigenvalues and eigenvectors. An item that is not finite gives NaN.

    Where eigenvalues repeat, the choice of their vectors is free, and the gradient holds it still.
    That is finite, and right for a loss of the values or of a subspace, and for a whitening of flat
    data. For `(V * f(w)) @ V.T`, it lacks the term in the slope of f that mixes the vectors of
    equal values, since a backward rule cannot see that slope. `pinv` and `matrix_exp` have it.

    Args:
        x: Symmetric or Hermitian matrices, of shape (..., N, N), possibly empty. The gradient is
            symmetric for a matrix that is exactly so, and otherwise lies in the triangle read.
        UPLO: Static. "L" to read the lower triangle, and "U" the upper.

    Returns:
        The real, ascending values w, of shape (..., N), and the vectors as the columns of V, of
        shape (..., N, N). In each real vector, the first entry within 7% of the largest magnitude
        is positive. The phases of complex vectors can differ between platforms.

    Examples:
        >>> values, vectors = jaxops.linalg.eigh([[3.0, 0.0], [0.0, 1.0]])
        >>> values.tolist(), abs(vectors).tolist()
        ([1.0, 3.0], [[0.0, 1.0], [1.0, 0.0]])
    """
    return _eigh(as_square(x, "x"), upper=_reads_upper(UPLO), with_vectors=True)


@op
def eigvalsh(x: ArrayLike, UPLO: str = "L", name: str | None = None) -> Array:
    """The eigenvalues of `eigh`, in ascending order. An item that is not finite gives NaN.

    Args:
        x: Symmetric or Hermitian matrices, of shape (..., N, N), possibly empty. The gradient is
            symmetric for a matrix that is exactly so, and otherwise lies in the triangle read.
        UPLO: Static. "L" to read the lower triangle, and "U" the upper.

    Returns:
        A real array of shape (..., N).

    Examples:
        >>> jaxops.linalg.eigvalsh([[2.0, 1.0], [1.0, 2.0]]).tolist()
        [1.0, 3.0]
    """
    return _eigh(as_square(x, "x"), upper=_reads_upper(UPLO), with_vectors=False)


def _reads_upper(triangle: str) -> bool:
    return as_option(triangle, "UPLO", ("L", "U")) == "U"


@compiled
def _eigh(x: Array, *, upper: bool, with_vectors: bool) -> Any:
    batch, dtype = x.shape[:-2], inexact_dtype(x.dtype)
    if 0 in x.shape:
        values, vectors = jnp.zeros(x.shape[:-1], real_dtype(dtype)), jnp.zeros(x.shape, dtype)
    else:
        values, vectors = eigh_step(flat_matrices(x), upper=upper)
        values = unflattened(values, batch, real_dtype(dtype))
        vectors = unflattened(vectors, batch, dtype)
    return (values, vectors) if with_vectors else values


@op
def qr(x: ArrayLike, mode: str = "reduced", name: str | None = None) -> Any:
    """Q with orthonormal columns and the upper triangular R, with `Q @ R == x` and LAPACK's signs.

    An item that is not finite gives NaN. The gradient is finite for every shape, mode and rank. A
    column of Q is a free choice if it lies beyond N, or if its column of `x` depends on the earlier
    ones, and the gradient turns it no more than it must. That is right for a loss that ignores the
    choice, except for one of `Q @ R` where a tall `x` has low rank: use "complete" there.

    Args:
        x: Matrices, of shape (..., M, N), possibly empty.
        mode: Static. "reduced", for K = min(M, N); "complete", for K = M; or "r", for the reduced
            R alone.

    Returns:
        Q of shape (..., M, K) and R of shape (..., K, N), or R alone.

    Examples:
        >>> jaxops.linalg.qr([[3.0], [4.0]], "r").tolist()
        [[-5.0]]
    """
    x, mode = as_matrices(x, "x"), as_option(mode, "mode", ("reduced", "complete", "r"))
    if mode == "complete":
        check_result_size((*x.shape[:-1], x.shape[-2]))
    return _qr(x, mode=mode, dtype=inexact_dtype(x.dtype))


@compiled
def _qr(x: Array, *, mode: str, dtype: DType) -> Any:
    batch, (rows, columns) = x.shape[:-2], x.shape[-2:]
    if 0 in x.shape:
        size = rows if mode == "complete" else jax.core.min_dim(rows, columns)
        r = jnp.zeros((*batch, size, columns), dtype)
        return r if mode == "r" else (identities(batch, rows, size, dtype), r)
    a = flat_matrices(x)
    factors = r_factor(a) if mode == "r" else qr_step(a, mode=mode)
    return jax.tree.map(lambda factor: unflattened(factor, batch, dtype), factors)
