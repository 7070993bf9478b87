"""The LU factorisation and its gradient, as steps."""

from typing import Any

import jax
import numpy as np
from jax import Array

from jaxops._core.steps import merge_batch_axes, step
from jaxops._ops.linalg import native
from jaxops._ops.linalg.xla import factors
from jaxops._ops.linalg.xla.routines import implementations


@step(
    [native.LU_VJP, *implementations(factors.gradient)],
    backward=None,
    batch=merge_batch_axes,
)
def lu_vjp(lu: Array, pivots: Array | None, g: Array) -> Any:
    """The gradient of the factored matrices for the cotangent `g` of `lu`; finite at any rank."""
    return jax.ShapeDtypeStruct(lu.shape, lu.dtype)


def _backward(cotangents: Any, results: Any, a: Array, *, live: Any, pivot: bool) -> tuple[Array]:
    lu, pivots = results
    return (lu_vjp(lu, pivots if pivot else None, cotangents[0]),)


@step([native.FACTOR, *implementations(factors.factor)], backward=_backward, batch=merge_batch_axes)
def factor(a: Array, *, pivot: bool) -> tuple[Any, Any]:
    """Packed factors and 0-based pivots, as LAPACK's getrf gives them.

    With pivoting, if any entry of a matrix's factors is NaN, all of them are.
    """
    pivots = jax.ShapeDtypeStruct((a.shape[0], jax.core.min_dim(*a.shape[1:])), np.int32)
    return jax.ShapeDtypeStruct(a.shape, a.dtype), pivots
