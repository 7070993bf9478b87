"""The singular value decomposition, as a step whose gradient is finite at any rank and at ties."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.dispatch import Implementation
from jaxops._core.dtypes import cast, real_dtype
from jaxops._core.steps import merge_batch_axes, step
from jaxops._ops.linalg import native
from jaxops._ops.linalg.matrices import adjoint, on_diagonal
from jaxops._ops.linalg.steps.bases import (
    divide_unless,
    has_mapped_factors,
    noise_level,
    noise_levels,
    orientation,
    over_gaps,
    turns,
    without_vectors,
)
from jaxops._ops.linalg.xla.routines import Run, implementations, on_finite
from jaxops._steps.small_products import matmul


def _formula(run: Run, a: Array, *, vectors: str) -> Any:
    def decompose(a: Array) -> Any:
        if vectors == "none":
            return None, lax.linalg.svd(a, full_matrices=False, compute_uv=False), None
        u, values, vh = lax.linalg.svd(a, full_matrices=vectors == "full")
        if jnp.iscomplexobj(a):
            return u, values, vh
        size, right = values.shape[1], orientation(vh.mT)
        left = right[:, :, :size]
        if u.shape[2] != size:
            left = jnp.concatenate([left, orientation(u[:, :, size:])], 2)
        return u * left, values, vh * right.mT

    return run(functools.partial(on_finite, decompose), a, cost=32)


def _gradient(
    a: Array, u: Array, values: Array, vh: Array, cotangents: Any, *, is_full: bool
) -> Array:
    du, d_values, dvh = cotangents
    u, v, size = u.conj(), vh.mT, values.shape[1]
    own_u, own_vh = u[:, :, :size], adjoint(v[:, :, :size])
    stretch = 0 if d_values is None else cast(d_values, u.dtype)[:, None]
    if du is None and dvh is None:
        return matmul(own_u * stretch, own_vh)

    left, out_of_u = turns(u, du, size)
    right, out_of_v = turns(v, None if dvh is None else adjoint(dvh), size)
    # Only U and V turning together is divided by gaps. Their turning against each other, which is
    # all that U Vᴴ sees, is divided by sums.
    noise = noise_levels(a.conj(), own_u, values, v[:, :, :size])
    means = values[:, None] / 2 + values[:, :, None] / 2
    is_noise = means <= jnp.maximum(noise[:, None], noise[:, :, None])
    core = over_gaps(left + right, values, noise) + divide_unless(
        is_noise, (left - right) / 4, means
    )
    gradient = matmul(own_u, jnp.where(on_diagonal(core), core + stretch, core))

    # In a reduced basis, a loss that has a derivative weighs a vanishing value's vector by that
    # value, which then cancels even if it is only noise.
    least = noise_level(values)[:, None] * (1 if is_full else float(jnp.finfo(u.dtype).eps))
    over_values = functools.partial(
        divide_unless, values[:, None] <= least, divisor=values[:, None]
    )
    gradient = matmul(gradient if out_of_u is None else gradient + over_values(out_of_u), own_vh)
    if out_of_v is not None:
        gradient += matmul(own_u, adjoint(over_values(out_of_v)))
    return gradient


@step(
    [native.SVD_VJP, Implementation("plain", _gradient)],
    backward=None,
    batch=merge_batch_axes,
    should_merge=has_mapped_factors,
)
def svd_vjp(a: Array, u: Array, values: Array, vh: Array, cotangents: Any, *, is_full: bool) -> Any:
    """The gradient of the matrices, for a cotangent or None for each of the three factors."""
    return jax.ShapeDtypeStruct(a.shape, a.dtype)


def _backward(cotangents: Any, results: Any, a: Array, *, live: Any, vectors: str) -> tuple[Array]:
    factors = svd(a, vectors="reduced") if vectors == "none" else results
    return (svd_vjp(a, *factors, cotangents, is_full=vectors == "full"),)


@step(
    [native.SVD, *implementations(_formula)],
    backward=_backward,
    batch=merge_batch_axes,
    skips_unused=True,
)
def svd(a: Array, *, vectors: str) -> tuple[Any, Any, Any]:
    """U, the descending singular values and Vᴴ; all NaN for a matrix that is not finite.

    `vectors` is "reduced", "full", or "none", which gives None for U and Vᴴ.
    """
    batch, rows, columns = a.shape
    size = jax.core.min_dim(rows, columns)
    values = jax.ShapeDtypeStruct((batch, size), real_dtype(a.dtype))
    if vectors == "none":
        return None, values, None
    u = jax.ShapeDtypeStruct((batch, rows, rows if vectors == "full" else size), a.dtype)
    vh = jax.ShapeDtypeStruct((batch, columns if vectors == "full" else size, columns), a.dtype)
    return u, values, vh


singular_values = without_vectors(
    lambda a: svd(a, vectors="none")[1], lambda a: svd(a, vectors="reduced")[1]
)
