"""Least-squares solutions."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._core.arguments import ArrayLike, as_number, as_option
from jaxops._core.asserts import assert_axis_size
from jaxops._core.broadcasting import common_shape
from jaxops._core.counts import as_result_size
from jaxops._core.dtypes import (
    DType,
    cast,
    common_dtype,
    default_int,
    inexact_dtype,
    real_dtype,
    widen_to_float,
)
from jaxops._core.errors import error, op
from jaxops._core.scalars import number_like
from jaxops._core.sizes import Shape, surely_less
from jaxops._core.staging import compiled
from jaxops._numerics.norms import squared_magnitude
from jaxops._numerics.replication import replicate
from jaxops._numerics.sums import total
from jaxops._numerics.workarounds import force_rounding
from jaxops._ops.linalg.matrices import in_range
from jaxops._ops.linalg.operands import as_matrices, flat_matrices, solve_batches, unflattened
from jaxops._ops.linalg.truncation import (
    Truncated,
    has_usual_cutoff,
    least_squares,
    rank_of,
    truncated,
    without_noise,
)
from jaxops._steps.small_products import matmul

_DRIVERS = ("gels", "gelsy", "gelsd", "gelss")


@op
def lstsq(
    x: ArrayLike,
    y: ArrayLike,
    rcond: float | None = None,
    driver: str | None = None,
    name: str | None = None,
    *,
    size: int | None = None,
) -> tuple[Array, Array, Array, Array]:
    """The smallest `out` that minimises the norm of `x @ out - y`; zeros if `x` has no rows.

    Unlike in Paddle, it has a gradient, at any rank, and every driver works on every platform: all
    use the SVD. An item of `x` that is not finite gives NaN, and the highest int32 as its rank.

    Args:
        x: Matrices, of shape (..., M, N).
        y: Right-hand sides, of shape (..., M, K). The batch axes broadcast.
        rcond: Static. Singular values up to this share of the largest count as 0. By default it is
            max(M, N) times 1e-7, or 1e-15 in float64. Beyond 128 rows or columns, unlike in
            Paddle, the default cuts only rounding error. If negative, it is the machine epsilon.
        driver: Static. Which results to give. None means "gelsy", which gives the rank. "gels"
            ignores `rcond`, and gives residuals if M > N. "gelsd" and "gelss" give the rank, the
            singular values, and residuals if M > N and every item has rank N.
        size: Static. How many residuals to give for each item, whatever the driver and the rank:
            K or 0. Under `jit`, "gelsd" and "gelss" need it if M > N.

    Returns:
        The solutions, of shape (..., N, K); the sums of squared residuals, of shape (..., K); the
        int32 ranks of `x`; and its singular values. A result that is not given has shape (0,).

    Examples:
        >>> out, _, rank, _ = jaxops.linalg.lstsq([[2.0, 0.0], [0.0, 0.0]], [[4.0], [1.0]])
        >>> out.tolist(), int(rank)
        ([[2.0], [0.0]], 1)
    """
    x, y = as_matrices(x, "x"), as_matrices(y, "y")
    (rows, columns), count = x.shape[-2:], y.shape[-1]
    assert_axis_size(y, "y", -2, rows, f"to fit x of shape {x.shape}")
    batch = common_shape({"the batch of x": x.shape[:-2], "the batch of y": y.shape[:-2]})
    driver = "gelsy" if driver is None else as_option(driver, "driver", _DRIVERS)
    rcond = None if rcond is None else as_number(rcond, "rcond")
    if size is not None:
        size = as_result_size(size, lambda: count)
        if size not in (0, count):
            raise error(ValueError, f"size must be 0, or {count} as y has columns, got {size}.")
    is_tall = driver != "gelsy" and surely_less(columns, rows)
    out, residuals, rank, values = _lstsq(
        x,
        y,
        rcond=0.0 if driver == "gels" else rcond,
        driver=driver,
        with_residuals=is_tall if size is None else size != 0,
        batch=batch,
        dtype=inexact_dtype(common_dtype(x, y)),
    )
    if is_tall and driver != "gels" and size is None:
        is_full_rank = as_result_size(None, lambda: (rank >= columns).all(), rank)
        residuals = residuals if is_full_rank else jnp.zeros(0, residuals.dtype)
    return out, residuals, rank, values


@compiled
def _lstsq(
    x: Array,
    y: Array,
    *,
    rcond: float | None,
    driver: str,
    with_residuals: bool,
    batch: Shape,
    dtype: DType,
) -> tuple[Array, Array, Array, Array]:
    own_batch, (rows, columns), real = x.shape[:-2], x.shape[-2:], real_dtype(dtype)
    b = replicate(widen_to_float(force_rounding(y), dtype), shape=(*batch, *y.shape[-2:]))
    out, misfit = jnp.zeros((*batch, columns, y.shape[-1]), b.dtype), b
    if 0 in x.shape:
        rank = jnp.zeros(own_batch, np.int32)
        values = jnp.zeros((*own_batch, jax.core.min_dim(rows, columns)), real)
    else:
        a = flat_matrices(x, dtype)
        scaled, scale = in_range(a)
        matrix = _truncated(scaled, rcond)
        rank = rank_of(matrix.values, matrix.is_cut, np.int32).reshape(own_batch)
        values = unflattened(matrix.values / scale[:, 0], own_batch, real)

        def solve(b: Array) -> Array:
            return least_squares(matrix, b) * cast(scale, b.dtype)

        if 0 not in b.shape:
            out = solve_batches(solve, (), own_batch, b, batch)
            if with_residuals:
                misfit = solve_batches(matmul, (a,), own_batch, out, batch) - b
    nothing = jnp.zeros(0, real)
    return (
        cast(out, dtype),
        cast(total(squared_magnitude(misfit), (-2,)), real) if with_residuals else nothing,
        jnp.zeros(0, default_int()) if driver == "gels" else rank,
        values if driver in ("gelsd", "gelss") else nothing,
    )


def _truncated(a: Array, rcond: float | None) -> Truncated:
    if rcond is not None:
        return truncated(a, float(jnp.finfo(a.dtype).eps) if rcond < 0 else rcond)
    if not has_usual_cutoff(a.shape):
        return without_noise(truncated(a, 0.0))
    unit = 1e-15 if real_dtype(a.dtype) == np.float64 else 1e-7
    return truncated(a, unit * number_like(jax.core.max_dim(*a.shape[1:]), a).real)
