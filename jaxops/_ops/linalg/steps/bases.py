"""What `svd`, `eigh` and `qr` share: the signs of an orthonormal basis, and how it turns.

Where values tie or vanish, any basis of their subspace would do. The rules hold that basis still,
where the textbook formulas divide by zero. They are written for cotangents that pair with
conjugation, so the steps conjugate their factors first. The kernels' `bases.h` does the same.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.dtypes import cast
from jaxops._core.sizes import Size
from jaxops._numerics.workarounds import stable_divide
from jaxops._ops.linalg.matrices import adjoint, reduce_rows
from jaxops._steps.small_products import matmul

# A factorisation moves each value by up to this many roundings of the largest.
_ROUNDINGS = 8
# Entries often tie for the largest, and rounding would then pick one. They seldom have this ratio.
_NEARLY = 0.93


def orientation(basis: Array) -> Array:
    """A sign for each column, which makes the first of its nearly largest entries positive.

    Every implementation applies them, so that all give the same real vectors.
    """
    least = _NEARLY * abs(basis).max(1, keepdims=True)
    rows = lax.broadcasted_iota(jnp.int32, basis.shape, 1)
    positive, negative = (
        jnp.where(x >= least, rows, jnp.iinfo(jnp.int32).max).min(1, keepdims=True)
        for x in (basis, -basis)
    )
    return jnp.where(negative < positive, -1, jnp.ones((), basis.dtype))


def noise_level(values: Array) -> Array:
    """The magnitude that rounding cannot tell from 0, for each vector along axis 1."""
    return _ROUNDINGS * float(jnp.finfo(values.dtype).eps) * abs(values).max(1, keepdims=True)


def confirmations(a: Array, left: Array, values: Array, right: Array) -> tuple[Array, Array]:
    """How far each value is from its uᴴ A v, and the rounding error of that sum's terms."""
    quotients = reduce_rows(left.conj() * matmul(a, right), "sum")
    terms = reduce_rows(abs(left) * matmul(abs(a), abs(right)), "sum")
    return abs(quotients.real - values), noise_level(terms[:, None])[:, 0]


def noise_levels(a: Array, left: Array, values: Array, right: Array) -> Array:
    """For each value, how far rounding may have moved it, given its vectors as columns.

    That is often far less than `noise_level`: if one feature is large, the others' values are tiny
    beside the largest, yet accurate and distinct.
    """
    a, left, values, right = lax.stop_gradient((a, left, values, right))
    (misfit, rounding), most = confirmations(a, left, values, right), noise_level(values)
    own = rounding + 4 * misfit
    return jnp.where(own < most, own, most)


def least_divisor(x: Array) -> Array:
    """The smallest difference of numbers like `x` that keeps a quarter of its digits."""
    return float(jnp.finfo(x.dtype).eps) ** 0.75 * abs(x)


def divide_unless(is_dropped: Array, x: Array, divisor: Array) -> Array:
    """`x / divisor`, and 0 where `is_dropped`. It is linear in `x`."""
    return jnp.where(
        is_dropped, 0, stable_divide(x, cast(jnp.where(is_dropped, 1, divisor), x.dtype))
    )


def over_gaps(x: Array, values: Array, noise: Array) -> Array:
    """`x[i, j] / (2 * (values[j] - values[i]))`, and 0 where the two tie."""
    halves = values / 2  # Their differences cannot overflow.
    gaps = halves[:, None] - halves[:, :, None]
    least = jnp.maximum(least_divisor(halves), noise / 2)
    return divide_unless(abs(gaps) <= jnp.maximum(least[:, None], least[:, :, None]), x / 4, gaps)


def turns(basis: Array, g: Array | None, size: Size) -> tuple[Array, Array | None]:
    """Split the cotangent `g` of orthonormal columns by how the first `size` of them can turn.

    Returns the skew-Hermitian cotangent of their turning into each other, and that of their
    turning out of their span, or None if they cannot. Further columns turn only as they must.
    """
    batch, rows, columns = basis.shape
    if g is None:
        return jnp.zeros((batch, size, size), basis.dtype), None
    own = basis[:, :, :size]
    overlaps = matmul(adjoint(basis), g[:, :, :size])
    within = overlaps[:, :size] - adjoint(overlaps[:, :size])
    if rows == size:
        return within, None
    if columns == size:
        return within, g - matmul(own, overlaps)
    across = overlaps[:, size:] - matmul(adjoint(g[:, :, size:]), own)
    return within, matmul(basis[:, :, size:], across)


def has_mapped_factors(_: Any, mapped: Any, *__: Any, **___: Any) -> bool:
    """For `Step.should_merge`. A Jacobian maps only cotangents, and must not copy the factors."""
    return bool(mapped[0])


def without_vectors(
    alone: Callable[[Array], Array], with_vectors: Callable[[Array], Array]
) -> Callable[[Array], Array]:
    """`alone`, but `with_vectors` under differentiation, which would otherwise factor twice."""
    function = jax.custom_jvp(alone)
    function.defjvp(lambda primals, tangents: jax.jvp(with_vectors, primals, tangents))
    return function
