"""Cholesky factors, and systems with triangular matrices."""

from __future__ import annotations

import functools
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

from jaxops._core.arguments import ArrayLike, as_flag
from jaxops._core.asserts import assert_axis_size
from jaxops._core.broadcasting import common_shape
from jaxops._core.dtypes import DType, cast, common_dtype, inexact_dtype, widen_to_float
from jaxops._core.errors import op
from jaxops._core.sizes import Shape
from jaxops._core.staging import compiled
from jaxops._numerics.workarounds import block_fma
from jaxops._ops.linalg.matrices import from_triangle
from jaxops._ops.linalg.operands import (
    as_matrices,
    as_square,
    flat_batch,
    flat_matrices,
    solve_batches,
)
from jaxops._ops.linalg.steps.cholesky import cholesky_factor
from jaxops._ops.linalg.steps.substitution import substitute


@op
def cholesky(x: ArrayLike, upper: bool = False, name: str | None = None) -> Array:
    """The triangular L with `L @ L.mT.conj() == x`. An empty `x` stays empty.

    Unlike in Paddle, an item that is not positive definite gives NaN rather than an error, and
    leaves the other items alone.

    Args:
        x: Symmetric or Hermitian matrices, of shape (..., N, N). Only the lower triangle is read.
            The gradient lies in that triangle, except that it is symmetric for a matrix that is
            exactly symmetric and not diagonal.
        upper: Static. Whether to read the upper triangle, and to give `L.mT.conj()`.

    Returns:
        An array of the same shape.

    Examples:
        >>> jaxops.linalg.cholesky([[4.0, 2.0], [2.0, 10.0]]).tolist()
        [[2.0, 0.0], [1.0, 3.0]]
    """
    return _cholesky(as_square(x, "x"), upper=as_flag(upper, "upper"))


@compiled
def _cholesky(x: Array, *, upper: bool) -> Array:
    dtype = inexact_dtype(x.dtype)
    if 0 in x.shape:
        return cast(x, dtype)
    a = flat_batch(widen_to_float(block_fma(x)))
    lower = cholesky_factor(from_triangle(a, upper=upper, diagonal_is_symmetric=False))
    return cast(lower.mT.conj() if upper else lower, dtype).reshape(x.shape)


def _checked_solve(
    solve: Callable[..., Array],
    names: tuple[str, str],
    triangle: ArrayLike,
    b: ArrayLike,
    **options: bool,
) -> Array:
    triangle, b = as_square(triangle, names[0]), as_matrices(b, names[1])
    assert_axis_size(
        b, names[1], -2, triangle.shape[-1], f"to fit {names[0]} of shape {triangle.shape}"
    )
    batches = {
        f"the batch of {key}": x.shape[:-2] for key, x in zip(names, (triangle, b), strict=True)
    }
    flags = {key: as_flag(value, key) for key, value in options.items()}
    dtype = inexact_dtype(common_dtype(triangle, b))
    return _solve_batched(
        triangle, b, solve=solve, batch=common_shape(batches), dtype=dtype, **flags
    )


@compiled
def _solve_batched(
    t: Array, b: Array, *, solve: Callable[..., Array], batch: Shape, dtype: DType, **flags: bool
) -> Array:
    if 0 in (*batch, *b.shape[-2:]):
        return jnp.zeros((*batch, *b.shape[-2:]), dtype)
    flat, b = flat_matrices(t, dtype), widen_to_float(b, dtype)
    return cast(
        solve_batches(functools.partial(solve, **flags), (flat,), t.shape[:-2], b, batch), dtype
    )


def _triangular_solve(
    t: Array, b: Array, *, upper: bool, transpose: bool, unitriangular: bool = False
) -> Array:
    """`substitute` takes a unit lower or a general upper triangle, so transpose the other kinds."""
    is_flipped = upper == unitriangular
    triangle = "L" if unitriangular else "U"
    return substitute(
        t.mT if is_flipped else t, None, b, triangles=triangle, transpose=transpose != is_flipped
    )


def _cholesky_solve(t: Array, b: Array, *, upper: bool) -> Array:
    factor = t if upper else t.mT.conj()  # The matrix is Uᴴ U.
    half = _triangular_solve(factor.conj(), b, upper=True, transpose=True)
    return _triangular_solve(factor, half, upper=True, transpose=False)


@op
def triangular_solve(
    x: ArrayLike,
    y: ArrayLike,
    upper: bool = True,
    transpose: bool = False,
    unitriangular: bool = False,
    name: str | None = None,
) -> Array:
    """Solve `x @ out = y` by substitution. A zero on the diagonal gives non-finite values.

    Args:
        x: Matrices of shape (..., N, N), possibly empty. What lies outside the triangle is not
            read, and gets no gradient.
        y: Right-hand sides, of shape (..., N, K). The batch axes broadcast.
        upper: Static. Which triangle of `x` to read.
        transpose: Static. Whether to solve with its transpose.
        unitriangular: Static. Whether to take its diagonal as ones.

    Returns:
        An array shaped like `y`, with the broadcast batch axes.

    Examples:
        >>> jaxops.linalg.triangular_solve([[1.0, 1.0], [0.0, 2.0]], [[3.0], [4.0]]).tolist()
        [[1.0], [2.0]]
    """
    return _checked_solve(
        _triangular_solve,
        ("x", "y"),
        x,
        y,
        upper=upper,
        transpose=transpose,
        unitriangular=unitriangular,
    )


@op
def cholesky_solve(
    x: ArrayLike, y: ArrayLike, upper: bool = False, name: str | None = None
) -> Array:
    """Solve `A @ out = x`, given the Cholesky factor `y` of A.

    Args:
        x: Right-hand sides, of shape (..., N, K), possibly empty.
        y: Factors, of shape (..., N, N); only their triangle is read. The batch axes broadcast.
        upper: Static. Whether `y` is the upper factor.

    Returns:
        An array shaped like `x`, with the broadcast batch axes.

    Examples:
        >>> jaxops.linalg.cholesky_solve([[8.0]], [[2.0]]).tolist()
        [[2.0]]
    """
    return _checked_solve(_cholesky_solve, ("y", "x"), y, x, upper=upper)
