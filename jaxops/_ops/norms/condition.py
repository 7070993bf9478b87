"""Condition numbers."""

from __future__ import annotations

import math
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.arguments import ArrayLike
from jaxops._core.dtypes import DType, inexact_dtype, real_dtype
from jaxops._core.errors import error, op
from jaxops._core.staging import compiled
from jaxops._ops.linalg.matrices import diagonal, identities, in_range, reduce_rows
from jaxops._ops.linalg.operands import as_matrices, flat_matrices, unflattened
from jaxops._ops.linalg.steps.factorisation import factor
from jaxops._ops.linalg.steps.substitution import solve_with
from jaxops._ops.linalg.steps.svd import singular_values
from jaxops._ops.norms.matrices import norm_of_matrices
from jaxops._ops.norms.orders import as_matrix_order
from jaxops._ops.norms.p_norm import norm_over


@op
def cond(x: ArrayLike, p: float | str | None = None, name: str | None = None) -> Array:
    """The norm of each matrix times that of its inverse; 0 for an empty matrix.

    Unlike in Paddle, a singular item never raises or gives NaN: it gives inf, or 0 for `p=-2`, with
    gradient 0. Rounding may leave a huge number instead. An item that is not finite gives NaN.

    Args:
        x: Matrices, of shape (..., M, N). They must be square unless `p` is ±2.
        p: Static. An order of `matrix_norm`. None means 2, for the largest singular value over the
            smallest.

    Returns:
        A real array of shape (...).

    Examples:
        >>> float(jaxops.linalg.cond([[4.0, 0.0], [0.0, 0.5]]))
        8.0
    """
    x, order = as_matrices(x, "x"), as_matrix_order(2 if p is None else p)
    if order not in (2, -2) and x.shape[-1] != x.shape[-2]:
        raise error(
            ValueError,
            f"x must be square in its last two axes for p={p!r}, got shape {x.shape}. Only ±2 "
            "takes any shape.",
        )
    return _cond(x, p=order, dtype=real_dtype(inexact_dtype(x.dtype)))


@compiled
def _cond(x: Array, *, p: Any, dtype: DType) -> Array:
    if 0 in x.shape:
        return jnp.zeros(x.shape[:-2], dtype)
    a, _ = in_range(flat_matrices(x))
    ratio, is_singular = (_by_values if p in (2, -2, "nuc") else _by_inverse)(a, p)
    ratio = jnp.where(is_singular, 0 if p == -2 else jnp.inf, ratio)
    return unflattened(jnp.where(jnp.isfinite(a).all((1, 2)), ratio, jnp.nan), x.shape[:-2], dtype)


def _by_values(a: Array, p: Any) -> tuple[Array, Array]:
    values = singular_values(a)
    is_singular = values[:, -1] == 0
    values = jnp.where(is_singular[:, None], 1, values)
    values = values / lax.stop_gradient(values[:, :1])
    if p == "nuc":
        return reduce_rows(values, "sum") * reduce_rows(1 / values, "sum"), is_singular
    # Unlike the first and last value, these share the gradient among ties.
    largest, least = (norm_over(values, order, (1,))[:, 0] for order in (math.inf, -math.inf))
    return (largest / least if p == 2 else least / largest), is_singular


def _by_inverse(a: Array, p: Any) -> tuple[Array, Array]:
    lu, pivots = factor(lax.stop_gradient(a), pivot=True)
    is_singular = (diagonal(lu) == 0).any(1)
    identity = identities(a.shape[:1], a.shape[1], a.shape[2], a.dtype)
    lu = jnp.where(is_singular[:, None, None], identity, lu)
    inverse = solve_with(a, lu, pivots, identity, transpose=False)
    ratio = (norm_of_matrices(a, p) * norm_of_matrices(inverse, p))[:, 0]
    return ratio, is_singular | jnp.isnan(ratio)  # An inverse that overflows can hold NaN.
