"""The building blocks, each sent to the written-out path or to the platform's library."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core import staging
from jaxops._core.dtypes import is_complex
from jaxops._core.rules import gradient_rule
from jaxops._core.sharding import vary_like
from jaxops._core.sizes import is_static
from jaxops._kernels.along_axis import gather
from jaxops._kernels.linalg import small
from jaxops._kernels.loops import map_windows

# From 200,000 steps on, counting complex ones thrice, jaxlib spreads a batch over XLA's thread pool
# and blocks until that is done. Two such calls at once can hold every thread, and wait for good.
INLINE_LAPACK_WORK = 2**17


def call_library(routine: Callable[..., Any], *arrays: Array, cost: int = 1) -> Any:
    """Run a batched routine that takes about `cost` n³ steps a matrix, without risk of a hang."""
    sizes = (*arrays[0].shape[1:], *arrays[-1].shape[1:])
    limit = 1
    if is_static(*sizes):
        work = cost * sizes[0] * sizes[1] * max(sizes) * (3 if is_complex(arrays[0].dtype) else 1)
        limit = max(INLINE_LAPACK_WORK // work, 1)
    batch = arrays[0].shape[0]
    if is_static(batch) and batch <= limit:
        return routine(*arrays)
    return staging.by_platform(
        cpu=lambda: map_windows(routine, arrays, limit), accelerator=lambda: routine(*arrays)
    )


def merging_vmap(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make vmap lengthen the batch axis, so that `function` sees the true batch when it chooses."""
    merged = jax.custom_batching.custom_vmap(function)

    @merged.def_vmap
    def rule(size: int, is_mapped: list[bool], *arrays: Array) -> tuple[Any, Any]:
        full = [
            a if m else jnp.broadcast_to(a, (size, *a.shape))
            for a, m in zip(arrays, is_mapped, strict=True)
        ]
        batch = full[0].shape[1]
        if size == 0:
            outputs = jax.vmap(function)(*full)
        else:
            outputs = merged(*(a.reshape(size * batch, *a.shape[2:]) for a in full))
            outputs = jax.tree.map(lambda a: a.reshape(size, batch, *a.shape[1:]), outputs)
        return outputs, jax.tree.map(lambda _: True, outputs)

    return merged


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

    @jax.custom_batching.custom_vmap
    def solve(t: Array, b: Array) -> Array:
        if small.suits(t):
            return small.triangular_solve(t, b, lower=lower, transpose=transpose)
        return call_library(routine, t, b)

    @solve.def_vmap
    def rule(size: int, is_mapped: list[bool], t: Array, b: Array) -> tuple[Array, bool]:
        if is_mapped[0] or size == 0:
            return jax.vmap(merging_vmap(solve.fun), [0 if m else None for m in is_mapped])(
                t, b
            ), True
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


def row_order(pivots: Array, size: int, undo: bool) -> Array:
    """Which row stands at each place after the pivots' exchanges, or after taking them back."""

    def exchange(order: Array, step: tuple[Array, Array]) -> tuple[Array, None]:
        k, pivot = step[0], step[1][:, None]
        return jnp.where(order == k, pivot, jnp.where(order == pivot, k, order)), None

    # Exchanging values rather than places needs no gather, but composes in the opposite order.
    start = vary_like(lax.broadcasted_iota(jnp.int32, (pivots.shape[0], size), 1), pivots)
    steps = (lax.iota(jnp.int32, pivots.shape[1]), pivots.T)
    return lax.scan(exchange, start, steps, reverse=not undo)[0]


def swap_rows(b: Array, pivots: Array, *, undo: bool) -> Array:
    """Apply the pivots' row exchanges to `b`, or take them back."""
    if small.suits(b):
        return small.swap_rows(b, pivots, undo)
    return gather(b, row_order(pivots, b.shape[1], undo)[:, :, None], 1)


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
