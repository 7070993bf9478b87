"""The compiled linalg ops: batch axes flattened, empty input answered, halves widened."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.dtypes import DType, cast, widen_to_float
from jaxops._core.indices import signed, size_like
from jaxops._core.sizes import Shape
from jaxops._core.staging import kernel
from jaxops._kernels.linalg import routines
from jaxops._kernels.linalg.determinant import determinant, sign_and_log
from jaxops._kernels.linalg.lu import lu_factor, solve_with, split_factors
from jaxops._kernels.linalg.pivots import row_order
from jaxops._kernels.replication import replicate


def _flat(x: Array, core_rank: int = 2) -> Array:
    return x.reshape(math.prod(x.shape[:-core_rank]), *x.shape[-core_rank:])


def _zero_based(pivots: Array, rows: int) -> tuple[Array, Array]:
    """Usable pivots, and for each matrix whether all of its given ones were in range."""
    pivots = signed(pivots)
    in_range = (pivots >= 1) & (pivots <= size_like(rows, pivots))
    return jnp.where(in_range, pivots - 1, 0).astype(jnp.int32), in_range.all(-1)[..., None, None]


@kernel
def lu(x: Array, *, pivot: bool, dtype: DType) -> tuple[Array, Array, Array]:
    """Packed factors, 1-based pivots, and the 1-based place of the first zero pivot."""
    batch, size = x.shape[:-2], jax.core.min_dim(*x.shape[-2:])
    if 0 in x.shape:
        return cast(x, dtype), jnp.zeros((*batch, size), jnp.int32), jnp.zeros(batch, jnp.int32)
    packed, pivots = lu_factor(_flat(widen_to_float(x)), pivot=pivot)
    is_zero = routines.diagonal(packed) == 0
    infos = jnp.where(is_zero.any(1), lax.argmax(is_zero, 1, jnp.int32) + 1, 0)
    return (
        cast(packed, dtype).reshape(x.shape),
        pivots.reshape(*batch, size) + 1,
        infos.reshape(batch),
    )


@kernel
def lu_unpack(x: Array, pivots: Array | None, *, dtype: DType) -> tuple[Array, Array, Array]:
    """P, L and U; P is empty without pivots."""
    batch, rows = x.shape[:-2], x.shape[-2]
    lower, upper = (a.reshape(*batch, *a.shape[1:]) for a in split_factors(_flat(cast(x, dtype))))
    if pivots is None:
        return jnp.zeros(0, dtype), lower, upper
    pivots, in_range = _zero_based(pivots, rows)
    places = row_order(_flat(pivots, 1), rows, undo=True).reshape(*batch, rows)
    return jnp.where(in_range, jax.nn.one_hot(places, rows, dtype=dtype), jnp.nan), lower, upper


def _solve_batches(
    solve: Callable[..., Array], factors: tuple[Array, ...], own: Shape, b: Array, batch: Shape
) -> Array:
    """Solve for `b` with flat `factors` of batch shape `own`; both broadcast to `batch`."""
    b = replicate(b, shape=(*batch, *b.shape[-2:]))
    if math.prod(own) == 1 and math.prod(batch) != 1:
        # All right-hand sides become columns, so the matrix and its gradient are not copied.
        columns = jnp.moveaxis(b, -2, 0)
        solved = solve(*factors, columns.reshape(1, b.shape[-2], -1))
        return jnp.moveaxis(solved.reshape(columns.shape), 0, -2)

    def spread(a: Array) -> Array:
        core = a.shape[1:]
        return _flat(replicate(a.reshape(*own, *core), shape=(*batch, *core)), len(core))

    return solve(*map(spread, factors), _flat(b)).reshape(b.shape)


@kernel
def lu_solve(
    b: Array, packed: Array, pivots: Array, *, trans: str, batch: Shape, dtype: DType
) -> Array:
    """Solve from packed factors and 1-based pivots."""
    if 0 in (*batch, *b.shape[-2:]):
        return jnp.zeros((*batch, *b.shape[-2:]), dtype)
    own = jnp.broadcast_shapes(packed.shape[:-2], pivots.shape[:-1])
    packed = replicate(widen_to_float(packed, dtype), shape=(*own, *packed.shape[-2:]))
    pivots, in_range = _zero_based(jnp.broadcast_to(pivots, packed.shape[:-1]), b.shape[-2])
    x = _solve_batches(
        lambda *args: routines.solve_factored(*args, transpose=trans != "N"),
        (_flat(packed.conj() if trans == "C" else packed), _flat(pivots, 1)),
        own,
        widen_to_float(b, dtype),
        batch,
    )
    return cast(jnp.where(jnp.broadcast_to(in_range, x.shape), x, jnp.nan), dtype)


def _solve(a: Array, b: Array, transpose: bool, batch: Shape, dtype: DType) -> Array:
    if 0 in (*batch, *b.shape[-2:]):
        return jnp.zeros((*batch, *b.shape[-2:]), dtype)
    flat = _flat(widen_to_float(a, dtype))
    x = _solve_batches(
        lambda *args: solve_with(*args, transpose=transpose),
        (flat, *routines.factor(lax.stop_gradient(flat))),
        a.shape[:-2],
        widen_to_float(b, dtype),
        batch,
    )
    return cast(x, dtype)


@kernel
def solve(a: Array, b: Array, *, left: bool, vectors: bool, batch: Shape, dtype: DType) -> Array:
    """Solve A x = b, or x A = b."""
    if vectors:
        return _solve(a, b[..., None], not left, batch, dtype)[..., 0]
    return _solve(a, b, False, batch, dtype) if left else _solve(a, b.mT, True, batch, dtype).mT


@kernel
def inv(a: Array, *, dtype: DType) -> Array:
    """The inverses."""
    return _solve(a, jnp.eye(a.shape[-1], dtype=dtype), False, a.shape[:-2], dtype)


@kernel
def det(a: Array, *, dtype: DType) -> Array:
    """The determinants."""
    if 0 in a.shape:
        return jnp.ones(a.shape[:-2], dtype)
    return cast(determinant(_flat(widen_to_float(a))), dtype).reshape(a.shape[:-2])


@kernel
def slogdet(a: Array, *, dtype: DType) -> Array:
    """Signs stacked on logs."""
    batch = a.shape[:-2]
    if 0 in a.shape:
        return jnp.stack([jnp.ones(batch, dtype), jnp.zeros(batch, dtype)])
    parts = sign_and_log(_flat(widen_to_float(a)))
    return jnp.stack([cast(part, dtype).reshape(batch) for part in parts])
