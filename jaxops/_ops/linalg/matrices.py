"""Helpers for matrices of shape (batch, rows, columns), and for 0-based pivots."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.dtypes import DType, cast
from jaxops._core.sharding import vary_like
from jaxops._core.sizes import Shape, Size, is_static
from jaxops._numerics import elementary
from jaxops._numerics.norms import range_scale
from jaxops._steps.small_products import is_tiny


def adjoint(a: Array) -> Array:
    """The conjugate transposes."""
    return a.mT.conj()


def identities(batch: Shape, rows: Size, columns: Size, dtype: DType) -> Array:
    """Identity matrices, of shape (*batch, rows, columns)."""
    return jnp.broadcast_to(jnp.eye(rows, columns, dtype=dtype), (*batch, rows, columns))


def in_range(a: Array) -> tuple[Array, Array]:
    """Each matrix times a power of two that makes its square safe, and those factors."""
    scale = range_scale(abs(lax.stop_gradient(a)).max((1, 2), keepdims=True))
    return a * cast(scale, a.dtype), scale


def from_triangle(a: Array, *, upper: bool, diagonal_is_symmetric: bool = True) -> Array:
    """The Hermitian matrices that one triangle describes. Pass `a` through `block_fma` first.

    The gradient lies in that triangle, but is symmetric for a matrix that is exactly symmetric.
    """
    a, mirror = (adjoint(a), a) if upper else (a, adjoint(a))
    # For a symmetric matrix, `averaged` and `mirrored` are equal but have different gradients.
    averaged = a / 2 + mirror / 2
    is_symmetric = (a == mirror).all((1, 2), keepdims=True)
    if not diagonal_is_symmetric:
        is_symmetric &= (jnp.triu(a, 1) != 0).any((1, 2), keepdims=True)
    mirrored = jnp.where(jnp.tri(a.shape[1], dtype=bool)[None], a, mirror)
    return jnp.where(is_symmetric | on_diagonal(a), averaged, mirrored)


def on_diagonal(a: Array) -> Array:
    """A mask of the diagonal that broadcasts to `a`."""
    return jnp.eye(a.shape[1], a.shape[2], dtype=bool)[None]


def diagonal(a: Array) -> Array:
    """The diagonals, as (batch, size)."""
    size, step = jax.core.min_dim(*a.shape[1:]), a.shape[2] + 1
    flat = a.reshape(a.shape[0], -1)
    return lax.slice_in_dim(flat, 0, (size - 1) * step + 1, step, axis=1)


def split_factors(lu: Array) -> tuple[Array, Array]:
    """L with its unit diagonal, and U."""
    size = jax.core.min_dim(*lu.shape[1:])
    lower = lu[:, :, :size]
    return jnp.where(on_diagonal(lower), 1, jnp.tril(lower)), jnp.triu(lu[:, :size])


def pivots_to_permutation(pivots: Array, size: int, undo: bool) -> Array:
    """Which row ends up at each index after the pivots' exchanges; with `undo`, the inverse."""

    def in_one_launch(pivots: Array) -> Array:
        order = lax.linalg.lu_pivots_to_permutation(pivots, size)
        return vary_like(jnp.argsort(order, axis=1).astype(jnp.int32) if undo else order, pivots)

    by_scan = functools.partial(_permutation_by_scan, size=size, undo=undo)
    if not is_static(*pivots.shape, size) or pivots.size == 0:
        return by_scan(pivots)
    return lax.platform_dependent(pivots, cuda=in_one_launch, default=by_scan)


def _permutation_by_scan(pivots: Array, size: int, undo: bool) -> Array:
    def exchange(order: Array, step: tuple[Array, Array]) -> tuple[Array, None]:
        k, pivot = step[0], step[1][:, None]
        return jnp.where(order == k, pivot, jnp.where(order == pivot, k, order)), None

    # Exchanging values rather than positions needs no gather, but composes in the opposite order.
    start = vary_like(lax.broadcasted_iota(jnp.int32, (pivots.shape[0], size), 1), pivots)
    steps = (lax.iota(jnp.int32, pivots.shape[1]), pivots.T)
    return lax.scan(exchange, start, steps, reverse=not undo)[0]


def solve_as_columns(solve: Callable[[Array], Array], b: Array) -> Array:
    """Solve for all items of `b` in one call, as extra columns, so that no matrix is copied."""
    columns = jnp.moveaxis(b, 0, 2)
    solved = solve(columns.reshape(*columns.shape[:2], -1))
    return jnp.moveaxis(solved.reshape(columns.shape), 2, 0)


def parity(pivots: Array, like: Array) -> Array:
    """The sign of the row exchanges, in the dtype of `like`."""
    unmoved = pivots == lax.broadcasted_iota(pivots.dtype, pivots.shape, 1)
    return reduce_rows(cast(jnp.where(unmoved, 1, -1), like.dtype), "prod")


def sign_and_log(lu: Array, pivots: Array) -> tuple[Array, Array]:
    """The determinant's sign or phase, and its log magnitude. Singular items get no gradient."""
    entries = diagonal(lu)
    singular = reduce_rows(cast(entries == 0, pivots.dtype), "sum") > 0
    entries = jnp.where(singular[:, None], 1, entries)
    magnitudes = jnp.abs(entries)
    phases = entries / cast(magnitudes, lu.dtype) if jnp.iscomplexobj(lu) else jnp.sign(entries)
    return (
        jnp.where(singular, 0, parity(pivots, lu) * reduce_rows(phases, "prod")),
        jnp.where(singular, -jnp.inf, reduce_rows(elementary.log(magnitudes), "sum")),
    )


def reduce_rows(values: Array, kind: str) -> Array:
    """The "prod" or "sum" over axis 1."""
    if is_tiny(values.shape[1]):
        combine = jnp.multiply if kind == "prod" else jnp.add
        return functools.reduce(combine, jnp.unstack(values, axis=1))
    return getattr(jnp, kind)(values, axis=1)
