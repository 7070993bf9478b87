"""The rank, and the pseudoinverse, which works at any rank."""

from __future__ import annotations

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, as_flag
from jaxops._core.broadcasting import check_expands, common_shape
from jaxops._core.dtypes import cast, default_int, inexact_dtype
from jaxops._core.errors import error, op
from jaxops._core.scalars import number_like
from jaxops._core.sizes import Shape
from jaxops._core.staging import compiled
from jaxops._ops.linalg.matrices import in_range
from jaxops._ops.linalg.operands import (
    as_matrices,
    as_square,
    as_tolerance,
    flat_hermitian,
    flat_matrices,
    unflattened,
)
from jaxops._ops.linalg.steps.eigh import eigh
from jaxops._ops.linalg.steps.svd import singular_values
from jaxops._ops.linalg.truncation import (
    has_usual_cutoff,
    pseudoinverse,
    rank_of,
    truncated,
    without_noise,
)


@op
def pinv(
    x: ArrayLike, rcond: ArrayLike = 1e-15, hermitian: bool = False, name: str | None = None
) -> Array:
    """The Moore-Penrose pseudoinverses. An item that is not finite gives NaN.

    The gradient is right at repeated singular values and at low rank, as long as no value crosses
    the cutoff. As with any SVD, the relative error can reach the condition number times the machine
    epsilon, also where that number comes only from rows or columns of unequal scales.

    Args:
        x: Matrices, of shape (..., M, N), possibly empty.
        rcond: Singular values up to this share of the largest count as 0. A number, or an array
            that broadcasts to (...). Unlike in Paddle, values that are only rounding error count as
            0 too, so the default also suits float32 matrices of low rank.
        hermitian: Static. Whether `x` is symmetric or Hermitian. Then only its lower triangle is
            read, as in `eigh`.

    Returns:
        An array of shape (..., N, M).

    Examples:
        >>> jaxops.linalg.pinv([[2.0, 0.0], [0.0, 0.0]]).tolist()
        [[0.5, 0.0], [0.0, 0.0]]
    """
    hermitian = as_flag(hermitian, "hermitian")
    x, rcond = (as_square if hermitian else as_matrices)(x, "x"), as_tolerance(rcond, "rcond")
    check_expands(rcond.shape, x.shape[:-2], "rcond")
    return _pinv(x, rcond, hermitian=hermitian)


@compiled
def _pinv(x: Array, rcond: Array, *, hermitian: bool) -> Array:
    batch, dtype = x.shape[:-2], inexact_dtype(x.dtype)
    if 0 in x.shape:
        return jnp.zeros(x.mT.shape, dtype)
    a, scale = in_range(flat_hermitian(x) if hermitian else flat_matrices(x))
    rcond = jnp.broadcast_to(cast(rcond, scale.dtype), batch).reshape(-1, 1)
    inverse = pseudoinverse(without_noise(truncated(a, rcond, hermitian=hermitian)))
    return unflattened(inverse * cast(scale, a.dtype), batch, dtype)


@op
def matrix_rank(
    x: ArrayLike,
    tol: ArrayLike | None = None,
    hermitian: bool = False,
    atol: ArrayLike | None = None,
    rtol: ArrayLike | None = None,
    name: str | None = None,
) -> Array:
    """How many singular values exceed both `atol` and `rtol` times the largest; 0 if `x` is empty.

    An item that is not finite has no rank, and gives the highest value of the result's dtype. Each
    tolerance is a number, or an array that broadcasts with the batch axes.

    Args:
        x: Matrices, of shape (..., M, N).
        tol: The only threshold, in place of `atol` and `rtol`.
        hermitian: Static. Whether `x` is symmetric or Hermitian. Then only its lower triangle is
            read.
        atol: By default 0.
        rtol: By default 0 where `atol` is positive, and otherwise max(M, N) times the machine
            epsilon. Half types take that of float32. Beyond 128 rows or columns, unlike in Paddle,
            the default leaves out only the values that are rounding error.

    Returns:
        Integers, of the broadcast batch shape.

    Examples:
        >>> int(jaxops.linalg.matrix_rank([[1.0, 2.0], [2.0, 4.0]]))
        1
    """
    hermitian = as_flag(hermitian, "hermitian")
    x = (as_square if hermitian else as_matrices)(x, "x")
    pairs = (("tol", tol), ("atol", atol), ("rtol", rtol))
    given = {key: as_tolerance(value, key) for key, value in pairs if value is not None}
    if "tol" in given and len(given) > 1:
        raise error(ValueError, "tol excludes atol and rtol; pass it as atol to combine them.")
    batch = common_shape({"the batch of x": x.shape[:-2]} | {k: t.shape for k, t in given.items()})
    limits = (given["tol"], 0.0) if "tol" in given else (given.get("atol", 0.0), given.get("rtol"))
    return _matrix_rank(x, *limits, hermitian=hermitian, batch=batch)


@compiled
def _matrix_rank(
    x: Array, atol: Array, rtol: Array | None, *, hermitian: bool, batch: Shape
) -> Array:
    if 0 in (*batch, *x.shape):
        return jnp.zeros(batch, default_int())
    x = lax.stop_gradient(x)
    a, scale = in_range(flat_hermitian(x) if hermitian else flat_matrices(x))
    if rtol is None and not has_usual_cutoff(x.shape):
        matrix = without_noise(truncated(a, 0.0, hermitian=hermitian))
        values, rtol = jnp.where(matrix.is_cut, 0, matrix.values), jnp.zeros(())
    else:
        values = abs(eigh(a, upper=False)[0]) if hermitian else singular_values(a)
    values = jnp.broadcast_to(values.reshape(*x.shape[:-2], -1), (*batch, values.shape[1]))

    def per_item(value: Array) -> Array:
        return jnp.broadcast_to(cast(value, values.dtype), batch)

    if rtol is None:
        side = number_like(jax.core.max_dim(*x.shape[-2:]), values)
        rtol = jnp.where(per_item(atol) > 0, 0, side * float(jnp.finfo(values.dtype).eps))
    least = per_item(atol) * per_item(scale.reshape(x.shape[:-2]))
    least = jnp.maximum(least, per_item(rtol) * values.max(-1))
    return rank_of(values, values <= least[..., None], default_int())
