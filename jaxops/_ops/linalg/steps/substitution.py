"""Forward and back substitution with packed LU factors, as steps."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxops._core.dispatch import Implementation
from jaxops._core.sizes import Size
from jaxops._core.steps import Step, merge_batch_axes, step
from jaxops._ops.linalg import native
from jaxops._ops.linalg.matrices import solve_as_columns
from jaxops._ops.linalg.xla import routines
from jaxops._ops.linalg.xla.routines import Run, implementations, swap_rows
from jaxops._steps.small_products import matmul


def _formula(
    run: Run,
    lu: Array,
    pivots: Array | None,
    b: Array,
    *,
    triangles: str,
    transpose: bool,
) -> Array:
    """Apply the row exchanges, then solve each triangle. The transpose reverses that order."""

    def solve(b: Array, triangle: str) -> Array:
        return run(routines.triangular_solve, lu, b, lower=triangle == "L", transpose=transpose)

    if pivots is not None and not transpose:
        b = swap_rows(b, pivots, undo=False)
    b = functools.reduce(solve, triangles[::-1] if transpose else triangles, b)
    return swap_rows(b, pivots, undo=True) if pivots is not None and transpose else b


def _backward(
    g: Array,
    x: Array,
    lu: Array,
    pivots: Array | None,
    b: Array,
    *,
    live: Any,
    triangles: str,
    transpose: bool,
) -> tuple[Array | None, None, Array]:
    if live[0] and triangles == "LU":

        def by_single_triangles(lu: Array, b: Array) -> Array:
            for triangle in "UL" if transpose else "LU":
                exchanges = pivots if triangle == "L" else None
                b = substitute(lu, exchanges, b, triangles=triangle, transpose=transpose)
            return b

        d_lu, db = jax.vjp(by_single_triangles, lu, b)[1](g)
        return d_lu, None, db
    db = substitute(lu, pivots, g, triangles=triangles, transpose=not transpose)
    if not live[0]:
        return None, None, db
    left, right = (x, db) if transpose else (db, x)
    whole = -matmul(left if pivots is None else swap_rows(left, pivots, undo=False), right.mT)
    return (jnp.tril(whole, -1) if triangles == "L" else jnp.triu(whole)), None, db


def _shares_matrix(mapped: Any, *_: Any, **__: Any) -> bool:
    """Whether only the last array, the right-hand side, is mapped."""
    return not any(mapped[:-1])


def _batch(step: Step, size: Size, mapped: Any, *arrays: Any, **options: Any) -> Array:
    if not _shares_matrix(mapped):
        return merge_batch_axes(step, size, mapped, *arrays, **options)
    return solve_as_columns(functools.partial(step, *arrays[:-1], **options), arrays[-1])


@step(
    [native.SUBSTITUTE, *implementations(_formula)],
    backward=_backward,
    batch=_batch,
    merge_avoids_copies=_shares_matrix,
    is_linear=lambda lu, *_, **__: not lu,
)
def substitute(
    lu: Array, pivots: Array | None, b: Array, *, triangles: str, transpose: bool
) -> Any:
    """Solve A x = b or Aᵀ x = b, where A is "L", "U" or "LU", permuted by `pivots` if given."""
    return jax.ShapeDtypeStruct(b.shape, b.dtype)


def _solve_backward(
    g: Array, x: Array, a: Array, lu: Array, pivots: Array, _: Array, *, live: Any, transpose: bool
) -> tuple[Array | None, None, None, Array]:
    db = solve_with(a, lu, pivots, g, transpose=not transpose)
    if not live[0]:
        return None, None, None, db
    return -(matmul(x, db.mT) if transpose else matmul(db, x.mT)), None, None, db


@step(
    [Implementation("plain", lambda _, *rest, **how: substitute(*rest, triangles="LU", **how))],
    backward=_solve_backward,
    batch=_batch,
    should_merge=lambda *_, **__: False,  # Merging could copy `a`; `substitute` merges the rest.
    merge_avoids_copies=_shares_matrix,
    is_linear=lambda a, lu, *_, **__: not (a or lu),
)
def solve_with(a: Array, lu: Array, pivots: Array, b: Array, *, transpose: bool) -> Any:
    """Solve A x = b or Aᵀ x = b. The value reads only the factors; the gradient goes to `a`."""
    return jax.ShapeDtypeStruct(b.shape, b.dtype)
