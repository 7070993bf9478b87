"""The building blocks, each sent to the written-out path or to the platform's library."""

import functools
import operator

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.rules import gradient_rule
from jaxops._core.sizes import is_static
from jaxops._kernels.linalg import small
from jaxops._kernels.linalg.batching import call_library, merging_vmap
from jaxops._kernels.linalg.pivots import swap_rows


@merging_vmap
def factor(a: Array) -> tuple[Array, Array]:
    """Packed LU factors and 0-based pivots. Not differentiable."""
    if small.suits(a):
        return small.factor(a)
    return call_library(lambda a: tuple(lax.linalg.lu(a)[:2]), a)


def matmul(a: Array, b: Array) -> Array:
    """The batched product at full precision."""
    inner = a.shape[2]
    if is_static(inner) and inner <= small.MAX_SIZE:
        return functools.reduce(
            operator.add, (a[:, :, k, None] * b[:, None, k] for k in range(inner))
        )
    return jnp.matmul(a, b, precision="highest")


def _substitute(t: Array, b: Array, *, lower: bool, transpose: bool) -> Array:
    def routine(t: Array, b: Array) -> Array:
        # LAPACK is column-major, so the transposed system spares it three copies.
        return lax.linalg.triangular_solve(
            t.mT, b.mT, left_side=False, lower=not lower, transpose_a=transpose, unit_diagonal=lower
        ).mT

    def choose(t: Array, b: Array) -> Array:
        if small.suits(t):
            return small.triangular_solve(t, b, lower=lower, transpose=transpose)
        return call_library(routine, t, b)

    solve = jax.custom_batching.custom_vmap(choose)

    @solve.def_vmap
    def rule(size: int, is_mapped: list[bool], t: Array, b: Array) -> tuple[Array, bool]:
        if is_mapped[0] or size == 0:
            axes = [0 if mapped else None for mapped in is_mapped]
            return jax.vmap(merging_vmap(choose), axes)(t, b), True
        # One matrix for many right-hand sides: they become its columns, and it is not copied.
        columns = jnp.moveaxis(b, 0, 2)
        solved = solve(t, columns.reshape(*columns.shape[:2], -1))
        return jnp.moveaxis(solved.reshape(columns.shape), 2, 0), True

    return solve(t, b)


def _triangular_solve_backward(
    g: Array, x: Array, t: Array, b: Array, *, lower: bool, transpose: bool
) -> tuple[Array, Array]:
    db = triangular_solve(t, g, lower=lower, transpose=not transpose)
    dt = -matmul(x, db.mT) if transpose else -matmul(db, x.mT)
    return (jnp.tril(dt, -1) if lower else jnp.triu(dt)), db


@gradient_rule(_triangular_solve_backward)
def triangular_solve(t: Array, b: Array, *, lower: bool, transpose: bool) -> Array:
    """Solve with the unit lower or the upper triangle of packed factors, or with its transpose."""
    return _substitute(t, b, lower=lower, transpose=transpose)


def solve_factored(lu: Array, pivots: Array, b: Array, *, transpose: bool) -> Array:
    """Solve A x = b, or Aᵀ x = b, from the factors of A."""
    if transpose:
        b = triangular_solve(lu, b, lower=False, transpose=True)
        return swap_rows(triangular_solve(lu, b, lower=True, transpose=True), pivots, undo=True)
    b = triangular_solve(lu, swap_rows(b, pivots, undo=False), lower=True, transpose=False)
    return triangular_solve(lu, b, lower=False, transpose=False)


def identity_like(a: Array) -> Array:
    """Identity matrices, or their leading blocks, in the shape and dtype of `a`."""
    return jnp.where(on_diagonal(a), 1, jnp.zeros_like(a))


def on_diagonal(a: Array) -> Array:
    """A mask of the diagonal that broadcasts to `a`."""
    return jnp.eye(a.shape[1], a.shape[2], dtype=bool)[None]


def diagonal(a: Array) -> Array:
    """The diagonals, as (batch, size)."""
    if small.suits(a):
        return jnp.stack([a[:, i, i] for i in range(min(a.shape[1:]))], 1)
    size, step = jax.core.min_dim(*a.shape[1:]), a.shape[2] + 1
    flat = a.reshape(a.shape[0], -1)
    return lax.slice_in_dim(flat, 0, (size - 1) * step + 1, step, axis=1)
