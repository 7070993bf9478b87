"""`lu`, `lu_unpack` and `lu_solve`: computing LU factors, unpacking them and solving with them."""

from __future__ import annotations

import functools

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, as_flag, as_option
from jaxops._core.asserts import assert_axis_size, assert_min_rank, assert_shape
from jaxops._core.broadcasting import common_shape
from jaxops._core.chunking import MAPPED, chunked_under_vmap
from jaxops._core.dtypes import DType, cast, common_dtype, inexact_dtype, widen_to_float
from jaxops._core.errors import op
from jaxops._core.indices import as_index, signed, size_like
from jaxops._core.sizes import Shape
from jaxops._core.staging import compiled
from jaxops._numerics.replication import replicate
from jaxops._ops.linalg.matrices import diagonal, pivots_to_permutation, split_factors
from jaxops._ops.linalg.operands import (
    as_matrices,
    as_square,
    flat_batch,
    flat_matrices,
    solve_batches,
)
from jaxops._ops.linalg.steps.factorisation import factor
from jaxops._ops.linalg.steps.substitution import substitute


@op
def lu(
    x: ArrayLike, pivot: bool = True, get_infos: bool = False, name: str | None = None
) -> tuple[Array, ...]:
    """The LU factorisation, with LAPACK's choice of pivots.

    An empty `x` gives empty factors, int32 pivots and zero infos. A singular matrix is factored
    like any other, with a finite gradient; `infos` tells which they are.

    Args:
        x: Matrices, of shape (..., M, N).
        pivot: Static. False exchanges no rows, and unlike in Paddle works on every backend. A
            zero pivot above a non-zero entry then gives non-finite factors.
        get_infos: Static. Whether to return `infos` too.

    Returns:
        The packed factors (..., M, N), with L below the diagonal and U on and above it; int32
        pivots (..., min(M, N)), which say that row i was exchanged with row `pivots[i]`,
        counting from 1; and on request int32 `infos` (...), the index of the first zero pivot
        counting from 1, or 0.

    Examples:
        >>> packed, pivots, infos = jaxops.linalg.lu([[1.0, 2.0], [2.0, 4.0]], get_infos=True)
        >>> packed.tolist(), pivots.tolist(), int(infos)
        ([[2.0, 4.0], [0.5, 0.0]], [2, 2], 2)
    """
    x = as_matrices(x, "x")
    count = 3 if as_flag(get_infos, "get_infos") else 2
    return _lu(x, pivot=as_flag(pivot, "pivot"), dtype=inexact_dtype(x.dtype))[:count]


@compiled
def _lu(x: Array, *, pivot: bool, dtype: DType) -> tuple[Array, Array, Array]:
    """Packed factors, 1-based pivots, and the 1-based index of the first zero pivot."""
    batch, size = x.shape[:-2], jax.core.min_dim(*x.shape[-2:])
    if 0 in x.shape:
        return cast(x, dtype), jnp.zeros((*batch, size), jnp.int32), jnp.zeros(batch, jnp.int32)
    packed, pivots = factor(flat_matrices(x), pivot=pivot)
    is_zero = diagonal(packed) == 0
    infos = jnp.where(is_zero.any(1), lax.argmax(is_zero, 1, jnp.int32) + 1, 0)
    return (
        cast(packed, dtype).reshape(x.shape),
        pivots.reshape(*batch, size) + 1,
        infos.reshape(batch),
    )


@op
def lu_unpack(
    x: ArrayLike,
    y: ArrayLike,
    unpack_ludata: bool = True,
    unpack_pivots: bool = True,
    name: str | None = None,
) -> tuple[Array, Array, Array]:
    """Unpack the result of `lu` into P, L and U, whose product is the factored matrix.

    Empty factors give empty L and U. A traced pivot out of range makes its P NaN.

    Args:
        x: Packed factors, of shape (..., M, N).
        y: Pivots from 1 to M, of shape (..., K), where K is min(M, N).
        unpack_ludata: Static. If false, L and U have shape (0,).
        unpack_pivots: Static. If false, P has shape (0,).

    Returns:
        P (..., M, M), L (..., M, K) and U (..., K, N).

    Examples:
        >>> p, lower, upper = jaxops.linalg.lu_unpack(*jaxops.linalg.lu([[1.0, 2.0], [2.0, 6.0]]))
        >>> (p @ lower @ upper).tolist()
        [[1.0, 2.0], [2.0, 6.0]]
    """
    x, pivots = as_matrices(x, "x"), None
    if as_flag(unpack_pivots, "unpack_pivots"):
        pivots = as_index(y, "y", x.shape[-2], "pivots")
        expected = (*x.shape[:-2], jax.core.min_dim(*x.shape[-2:]))
        assert_shape(pivots, "y", expected, f"to hold the pivots of x of shape {x.shape}")
    permutation, lower, upper = _lu_unpack(x, pivots, dtype=inexact_dtype(x.dtype))
    if not as_flag(unpack_ludata, "unpack_ludata"):
        lower = upper = jnp.zeros(0, lower.dtype)
    return permutation, lower, upper


@compiled
def _lu_unpack(x: Array, pivots: Array | None, *, dtype: DType) -> tuple[Array, Array, Array]:
    """P, L and U; P is empty without pivots."""
    batch, rows = x.shape[:-2], x.shape[-2]
    lower, upper = (
        a.reshape(*batch, *a.shape[1:]) for a in split_factors(flat_batch(cast(x, dtype)))
    )
    if pivots is None:
        return jnp.zeros(0, dtype), lower, upper
    pivots, in_range = _zero_based(pivots, rows)
    indices = pivots_to_permutation(flat_batch(pivots, 1), rows, undo=True).reshape(*batch, rows)
    return jnp.where(in_range, jax.nn.one_hot(indices, rows, dtype=dtype), jnp.nan), lower, upper


@op
def lu_solve(
    b: ArrayLike, lu: ArrayLike, pivots: ArrayLike, trans: str = "N", name: str | None = None
) -> Array:
    """Solve linear systems from the result of `lu`. Empty systems give an empty result.

    A singular item, or one with a traced pivot out of range, gives non-finite values.

    Args:
        b: Right-hand sides, of shape (..., N, K).
        lu: Packed factors of A, of shape (..., N, N).
        pivots: Integers from 1 to N, of shape (..., N). All batch axes broadcast.
        trans: Static. "N" solves A x = b, "T" uses the transpose of A, and "C" its adjoint.

    Returns:
        An array of shape (..., N, K).

    Examples:
        >>> factors = jaxops.linalg.lu([[2.0, 0.0], [2.0, 4.0]])
        >>> jaxops.linalg.lu_solve([[2.0], [10.0]], *factors).tolist()
        [[1.0], [2.0]]
    """
    b, lu = as_matrices(b, "b"), as_square(lu, "lu")
    size = lu.shape[-1]
    pivots = as_index(pivots, "pivots", size, "pivots")
    assert_min_rank(pivots, "pivots", 1)
    assert_axis_size(pivots, "pivots", -1, size, f"to fit lu of shape {lu.shape}")
    assert_axis_size(b, "b", -2, size, f"to fit lu of shape {lu.shape}")
    batches = {"b": b.shape[:-2], "lu": lu.shape[:-2], "pivots": pivots.shape[:-1]}
    batch = common_shape({f"the batch of {key}": shape for key, shape in batches.items()})
    trans, dtype = as_option(trans, "trans", ("N", "T", "C")), inexact_dtype(common_dtype(b, lu))
    return _lu_solve(b, lu, pivots, trans=trans, batch=batch, dtype=dtype)


@compiled
@chunked_under_vmap(lambda _, packed, pivots: packed if pivots is MAPPED else ())
def _lu_solve(
    b: Array, packed: Array, pivots: Array, *, trans: str, batch: Shape, dtype: DType
) -> Array:
    """Solve from packed factors and 1-based pivots."""
    if 0 in (*batch, *b.shape[-2:]):
        return jnp.zeros((*batch, *b.shape[-2:]), dtype)
    factor_batch = jnp.broadcast_shapes(packed.shape[:-2], pivots.shape[:-1])
    packed = replicate(widen_to_float(packed, dtype), shape=(*factor_batch, *packed.shape[-2:]))
    pivots, in_range = _zero_based(jnp.broadcast_to(pivots, packed.shape[:-1]), b.shape[-2])
    x = solve_batches(
        functools.partial(substitute, triangles="LU", transpose=trans != "N"),
        (flat_batch(packed.conj() if trans == "C" else packed), flat_batch(pivots, 1)),
        factor_batch,
        widen_to_float(b, dtype),
        batch,
    )
    return cast(jnp.where(jnp.broadcast_to(in_range, x.shape), x, jnp.nan), dtype)


def _zero_based(pivots: Array, rows: int) -> tuple[Array, Array]:
    """0-based pivots with 0 for any out of range, and whether each matrix's were all in range."""
    pivots = signed(pivots)
    in_range = (pivots >= 1) & (pivots <= size_like(rows, pivots))
    return jnp.where(in_range, pivots - 1, 0).astype(jnp.int32), in_range.all(-1)[..., None, None]
