"""Paddle's `norm`, which is a matrix norm or a vector norm depending on its arguments."""

from __future__ import annotations

import math
from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from jaxops._core.arguments import (
    ArrayLike,
    IntsLike,
    as_array,
    as_flag,
    as_number,
    as_option,
    as_sizes,
)
from jaxops._core.axes import Axes, as_axis, check_not_empty, reduced_shape
from jaxops._core.dtype_arguments import as_inexact_dtype
from jaxops._core.dtypes import DType, cast, real_dtype, widen
from jaxops._core.errors import error, op
from jaxops._core.sizes import is_static
from jaxops._core.staging import compiled
from jaxops._numerics.workarounds import force_rounding, lapack_batch_limit
from jaxops._ops.norms.lengths import vector_norm
from jaxops._ops.norms.p_norm import norm_over

_MATRIX_ORDERS = (1.0, 2.0, math.inf)


@op
def norm(
    x: ArrayLike,
    p: float | str | None = None,
    axis: IntsLike | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Array:
    """A matrix norm for "nuc" or two axes, and otherwise `linalg.vector_norm`.

    Nothing overflows where the answer fits, and the gradient is 0 at a zero norm. The norm of an
    empty array is 0, but an order that takes a minimum raises ValueError.

    Args:
        x: An array of any dtype.
        p: Static. None means 2, which for a matrix is its largest singular value. A matrix also
            takes -2 for its smallest, "nuc" for their sum, "fro", ±1 for the extreme column sum of
            magnitudes, and ±inf for the extreme row sum.
        axis: Static. None for all, one axis, or those of the rows and the columns.
        keepdim: Static. Whether those axes stay, with size 1.
        dtype: Static and inexact. If given, `x` is cast to it first.

    Returns:
        The shape of `x` without those axes, as a real float.

    Examples:
        >>> float(jaxops.linalg.norm([[3.0, 0.0], [0.0, 4.0]]))
        5.0
        >>> float(jaxops.linalg.norm([[3.0, 0.0], [0.0, 4.0]], axis=[0, 1]))
        4.0
    """
    x, given = as_array(x, "x"), () if axis is None else as_sizes(axis, "axis")
    order = (
        as_option(p, "p", ("fro", "nuc"))
        if isinstance(p, str)
        else as_number(2 if p is None else p, "p")
    )
    if order == "fro" or (order != "nuc" and len(given) != 2):
        return vector_norm(x, 2 if isinstance(order, str) else order, given, keepdim, dtype=dtype)
    axes = tuple(as_axis(item, x.ndim) for item in given or range(x.ndim))
    if len(axes) != 2 or axes[0] == axes[1]:
        raise error(
            ValueError,
            f"a matrix norm needs two distinct axes of x, of shape {x.shape}, got {axes}.",
        )
    if isinstance(order, float):
        if abs(order) not in _MATRIX_ORDERS:
            raise error(
                ValueError,
                f"p must be ±1, ±2, ±inf, 'fro' or 'nuc' for two axes, got {order:g}. For the "
                "norm of the elements, use linalg.vector_norm.",
            )
        if order < 0:
            check_not_empty(x.shape, axes, "x", f"the norm of order p={order:g}")
    keepdim, dtype = as_flag(keepdim, "keepdim"), as_inexact_dtype(dtype, x)
    return _matrix_norm(x, p=order, axes=axes, keepdim=keepdim, dtype=dtype)


@compiled
def _matrix_norm(x: Array, *, p: Any, axes: Axes, keepdim: bool, dtype: DType) -> Array:
    shape = reduced_shape(x.shape, axes, keepdim)
    if 0 in x.shape:
        return jnp.zeros(shape, real_dtype(dtype))
    a = jnp.moveaxis(widen(force_rounding(cast(x, dtype))), axes, (-2, -1))
    a = a.reshape(-1, *a.shape[-2:])
    if p == "nuc" or abs(p) == 2:
        parts = _singular_values(a)
    else:
        parts = norm_over(a, 1.0, (1 if abs(p) == 1 else 2,)).reshape(a.shape[0], -1)
    result = norm_over(parts, 1.0 if p == "nuc" else math.copysign(math.inf, p), (1,))
    return cast(result, real_dtype(dtype)).reshape(shape)


def _singular_values(a: Array) -> Array:
    """Singular values. LAPACK gets no non-finite matrix, and no batch large enough to deadlock."""
    is_finite = jnp.isfinite(a).all((1, 2), keepdims=True)
    count, rows, columns = a.shape
    limit = lapack_batch_limit(rows, columns, (), a.dtype, cost=20)

    def in_chunks(a: Array) -> Array:
        return lax.map(
            jnp.linalg.svdvals, a, batch_size=min(limit, count) if is_static(count) else None
        )

    values = lax.platform_dependent(
        jnp.where(is_finite, a, 0), cpu=in_chunks, default=jnp.linalg.svdvals
    )
    return jnp.where(is_finite[:, 0], values, lax.stop_gradient(jnp.abs(a)).sum((1, 2))[:, None])
