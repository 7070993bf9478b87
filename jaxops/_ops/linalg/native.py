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
_LARGEST_DECOMPOSED_SIDE = 16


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


def _svd(a: Array, *, vectors: str) -> tuple[Any, Array, Any]:
    (batch, rows, columns), size = a.shape, min(a.shape[1:])
    values = jax.ShapeDtypeStruct((batch, size), a.dtype)
    if vectors == "none":
        return None, call("svd", values, a, vectors=vectors), None
    u = jax.ShapeDtypeStruct((batch, rows, rows if vectors == "full" else size), a.dtype)
    vh = jax.ShapeDtypeStruct((batch, columns if vectors == "full" else size, columns), a.dtype)
    found = call("svd", [values, u, vh], a, vectors=vectors)
    return found[1], found[0], found[2]


def _given(names: tuple[str, ...], cotangents: Any) -> dict[str, Any]:
    """The flags that tell a kernel which cotangents it gets."""
    return {f"has_{name}": g is not None for name, g in zip(names, cotangents, strict=True)}


def _svd_vjp(
    a: Array, u: Array, values: Array, vh: Array, cotangents: Any, *, is_full: bool
) -> Array:
    flags = _given(("u", "values", "vh"), cotangents)
    return call("svd_vjp", _like(a), a, u, values, vh, *cotangents, is_full=is_full, **flags)


def _eigh(a: Array, *, upper: bool) -> list[Array]:
    return call("eigh", [jax.ShapeDtypeStruct(a.shape[:2], a.dtype), _like(a)], a, upper=upper)


def _eigh_vjp(a: Array, values: Array, vectors: Array, cotangents: Any, *, upper: bool) -> Array:
    flags = _given(("values", "vectors"), cotangents)
    return call("eigh_vjp", _like(a), a, values, vectors, *cotangents, upper=upper, **flags)


def _qr(a: Array, *, mode: str) -> tuple[Any, Array]:
    batch, rows, columns = a.shape
    size = rows if mode == "complete" else min(rows, columns)
    r = jax.ShapeDtypeStruct((batch, size, columns), a.dtype)
    if mode == "r":
        return None, call("qr", r, a, mode=mode)
    found = call("qr", [r, jax.ShapeDtypeStruct((batch, rows, size), a.dtype)], a, mode=mode)
    return found[1], found[0]


def _qr_vjp(a: Array, q: Array, r: Array, cotangents: Any) -> Array:
    return call("qr_vjp", _like(a), a, q, r, *cotangents, **_given(("q", "r"), cotangents))


def _side(*arrays: Array | None) -> int:
    return max(size for a in arrays if a is not None for size in a.shape[1:])


def _for_small_matrices(run: Callable[..., Any]) -> Implementation:
    return native(
        run,
        lambda a, *rest, **_: is_native_float(a.dtype) and _side(a, *rest) <= _LARGEST_SIDE,
        is_faster=lambda a, *rest, **_: _side(a, *rest) <= _SIDE_PER_ITEM * a.shape[0],
    )


def _for_any_batch(run: Callable[..., Any]) -> Implementation:
    """Chosen even for one matrix, so that `vmap` gives the same vectors where values tie."""

    def can_run(*args: Any, **_: Any) -> bool:
        arrays = jax.tree.leaves(args)
        fits = all(0 < size <= _LARGEST_DECOMPOSED_SIDE for a in arrays for size in a.shape[1:])
        return fits and is_native_float(arrays[0].dtype)

    return native(run, can_run)


FACTOR = _for_small_matrices(_factor)
LU_VJP = _for_small_matrices(_lu_vjp)
SUBSTITUTE = _for_small_matrices(_substitute)
DETERMINANT = _for_small_matrices(_determinant)
COFACTORS = _for_small_matrices(_cofactors)
SVD = _for_any_batch(_svd)
SVD_VJP = _for_any_batch(_svd_vjp)
EIGH = _for_any_batch(_eigh)
EIGH_VJP = _for_any_batch(_eigh_vjp)
QR = _for_any_batch(_qr)
QR_VJP = _for_any_batch(_qr_vjp)
