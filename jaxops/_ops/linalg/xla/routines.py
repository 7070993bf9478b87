"""The platform's library, which on CPU is LAPACK, and the two ways to hand it a batch."""

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.dispatch import Implementation
from jaxops._numerics.loops import map_windows
from jaxops._numerics.workarounds import lapack_batch_limit
from jaxops._ops.linalg.matrices import diagonal, row_order
from jaxops._steps.along_axis import gather

# `run(function, *arrays, cost=1, **options)` calls one that takes about `cost` n³ steps a matrix.
Run = Callable[..., Any]


def _headroom(x: Array, axes: tuple[int, ...]) -> Array:
    """A scale for each matrix. LAPACK multiplies by a pivot's reciprocal, which may be flushed."""
    is_huge = (abs(x) > float(jnp.finfo(x.dtype).max) / 256).any(axes).reshape(-1, 1, 1)
    return jnp.where(is_huge, 1 / 256, jnp.ones((), x.dtype))


def factor(a: Array) -> tuple[Array, Array]:
    """Packed LU factors and 0-based pivots."""
    scale = _headroom(a, (1, 2))
    lu, pivots, _ = lax.linalg.lu(a * scale)
    row, column = (lax.broadcasted_iota(jnp.int32, lu.shape, axis) for axis in (1, 2))
    lu = jnp.where(row <= column, lu / scale, lu)
    # A pivot that is 0 or NaN stops a NaN from spreading, and finite nonsense would follow.
    return jnp.where(jnp.isnan(lu).any((1, 2), keepdims=True), jnp.nan, lu), pivots


def triangular_solve(t: Array, b: Array, *, lower: bool, transpose: bool) -> Array:
    """Substitution with the unit lower or the upper triangle of `t`."""
    if not lower:
        scale = _headroom(diagonal(t), (1,))
        t, b = t * scale, b * scale
    # LAPACK is column-major, so the transposed system spares it three copies.
    return lax.linalg.triangular_solve(
        t.mT, b.mT, left_side=False, lower=not lower, transpose_a=transpose, unit_diagonal=lower
    ).mT


def swap_rows(b: Array, pivots: Array, *, undo: bool) -> Array:
    """Apply the pivots' row exchanges, or take them back."""
    return gather(b, row_order(pivots, b.shape[1], undo)[:, :, None], 1)


def _at_once(function: Callable[..., Any], *arrays: Array, cost: int = 1, **options: Any) -> Any:
    return function(*arrays, **options)


def _in_windows(function: Callable[..., Any], *arrays: Array, cost: int = 1, **options: Any) -> Any:
    """A few matrices at a time: LAPACK then cannot hang, and they stay in cache."""
    (_, rows, columns), others = arrays[0].shape, arrays[-1].shape[1:]
    limit = lapack_batch_limit(rows, columns, others, arrays[0].dtype, cost)
    return map_windows(functools.partial(function, **options), arrays, limit)


def implementations(formula: Callable[..., Any]) -> list[Implementation]:
    """The formula, whose first argument is a `Run`, with each of them."""
    return [
        Implementation("windows", functools.partial(formula, _in_windows), ("cpu",)),
        Implementation("library", functools.partial(formula, _at_once)),
    ]
