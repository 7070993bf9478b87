"""Calls of the platform's library (LAPACK on CPU), on a whole batch or on chunks of it."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.dispatch import Implementation
from jaxops._numerics.loops import map_windows
from jaxops._numerics.workarounds import lapack_batch_limit
from jaxops._ops.linalg.matrices import diagonal, pivots_to_permutation
from jaxops._steps.along_axis import gather

# `run(function, *arrays, cost=1, **options)` applies `function` to a batch of matrices. `function`
# takes about `cost` n³ operations per matrix.
Run = Callable[..., Any]


def safe_scale(x: Array, axes: tuple[int, ...]) -> Array:
    """A factor that scales each huge matrix down.

    LAPACK multiplies by a pivot's reciprocal, which is flushed to zero if it is subnormal.
    """
    is_huge = (abs(x) > float(jnp.finfo(x.dtype).max) / 256).any(axes).reshape(-1, 1, 1)
    return jnp.where(is_huge, 1 / 256, jnp.ones((), x.dtype))


def factor(a: Array) -> tuple[Array, Array]:
    """Packed LU factors and 0-based pivots."""
    scale = safe_scale(a, (1, 2))
    lu, pivots, _ = lax.linalg.lu(a * scale)
    row, column = (lax.broadcasted_iota(jnp.int32, lu.shape, axis) for axis in (1, 2))
    lu = jnp.where(row <= column, lu / scale, lu)
    # A pivot of 0 or NaN stops a NaN from propagating, which would leave finite but wrong entries.
    return jnp.where(jnp.isnan(lu).any((1, 2), keepdims=True), jnp.nan, lu), pivots


def triangular_solve(t: Array, b: Array, *, lower: bool, transpose: bool) -> Array:
    """Substitution with the unit lower or the upper triangle of `t`."""
    if not lower:
        scale = safe_scale(diagonal(t), (1,))
        t, b = t * scale, b * scale
    # LAPACK is column-major, so solving the transposed system saves three copies.
    return lax.linalg.triangular_solve(
        t.mT, b.mT, left_side=False, lower=not lower, transpose_a=transpose, unit_diagonal=lower
    ).mT


def on_finite(function: Callable[[Array], Any], a: Array) -> Any:
    """`function(a)`, all NaN for a matrix that is not finite, on which an iteration may not end."""
    is_finite = jnp.isfinite(a).all((1, 2))

    def only_if_finite(x: Array, otherwise: float) -> Array:
        return jnp.where(lax.expand_dims(is_finite, range(1, x.ndim)), x, otherwise)

    return jax.tree.map(lambda x: only_if_finite(x, jnp.nan), function(only_if_finite(a, 0)))


def swap_rows(b: Array, pivots: Array, *, undo: bool) -> Array:
    """Apply the pivots' row exchanges, or with `undo` their inverse."""
    return gather(b, pivots_to_permutation(pivots, b.shape[1], undo)[:, :, None], 1)


def _at_once(function: Callable[..., Any], *arrays: Array, cost: int = 1, **options: Any) -> Any:
    return function(*arrays, **options)


def _in_chunks(function: Callable[..., Any], *arrays: Array, cost: int = 1, **options: Any) -> Any:
    """Run a few matrices at a time: jaxlib's LAPACK calls cannot deadlock, and stay in cache."""
    (_, rows, columns), others = arrays[0].shape, arrays[-1].shape[1:]
    limit = lapack_batch_limit(rows, columns, others, arrays[0].dtype, cost)
    return map_windows(functools.partial(function, **options), arrays, limit)


def implementations(formula: Callable[..., Any]) -> list[Implementation]:
    """The implementations of `formula`, whose first argument is a `Run`: chunked, and unchunked."""
    return [
        Implementation("windows", functools.partial(formula, _in_chunks), ("cpu",)),
        Implementation("library", functools.partial(formula, _at_once)),
    ]
