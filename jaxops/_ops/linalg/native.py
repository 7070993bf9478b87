"""The matrix steps as calls of the kernels in `_native/src/matrices`."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxops._core.dispatch import Implementation
from jaxops._native.calls import call, is_native_float, native

_LARGEST_SIDE = 64
# Each matrix takes one SIMD lane, so LAPACK is faster for a small batch of large matrices.
_SIDE_PER_ITEM = 16


def _like(a: Array) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(a.shape, a.dtype)


def _factor(a: Array, *, pivot: bool) -> list[Array]:
    pivots = jax.ShapeDtypeStruct((a.shape[0], min(a.shape[1:])), np.int32)
    return call("factor", [_like(a), pivots], a, pivot=pivot)


def _lu_vjp(lu: Array, pivots: Array | None, g: Array) -> Array:
    return call("lu_vjp", _like(lu), lu, g, pivots)


def _substitute(lu: Array, pivots: Array | None, b: Array, **options: Any) -> Array:
    return call("substitute", _like(b), lu, b, pivots, **options)


def _determinant(a: Array) -> Array:
    return call("determinant", jax.ShapeDtypeStruct(a.shape[:1], a.dtype), a)


def _cofactors(a: Array) -> Array:
    return call("cofactors", _like(a), a)


def _side(*arrays: Array | None) -> int:
    return max(size for a in arrays if a is not None for size in a.shape[1:])


def _for_small_matrices(run: Callable[..., Any]) -> Implementation:
    return native(
        run,
        lambda a, *rest, **_: is_native_float(a.dtype) and _side(a, *rest) <= _LARGEST_SIDE,
        is_faster=lambda a, *rest, **_: _side(a, *rest) <= _SIDE_PER_ITEM * a.shape[0],
    )


FACTOR = _for_small_matrices(_factor)
LU_VJP = _for_small_matrices(_lu_vjp)
SUBSTITUTE = _for_small_matrices(_substitute)
DETERMINANT = _for_small_matrices(_determinant)
COFACTORS = _for_small_matrices(_cofactors)
