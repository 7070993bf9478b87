"""Matrix norms, and Paddle's `norm`, which is one or a vector norm depending on its arguments."""

from __future__ import annotations

import math
from typing import Any

import jax.numpy as jnp
from jax import Array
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
from jaxops._core.dtypes import DType, cast, real_dtype
from jaxops._core.errors import error, op
from jaxops._core.staging import compiled
from jaxops._ops.linalg.operands import as_matrices, flat_matrices
from jaxops._ops.linalg.steps.svd import singular_values
from jaxops._ops.norms.lengths import vector_norm
from jaxops._ops.norms.orders import as_matrix_order
from jaxops._ops.norms.p_norm import norm_over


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
    order = as_matrix_order(order)
    if isinstance(order, float) and order < 0:
        check_not_empty(x.shape, axes, "x", f"the norm of order p={order:g}")
    keepdim, dtype = as_flag(keepdim, "keepdim"), as_inexact_dtype(dtype, x)
    return _matrix_norm(x, p=order, axes=axes, keepdim=keepdim, dtype=dtype)


@op
def matrix_norm(
    x: ArrayLike,
    p: float | str = "fro",
    axis: IntsLike = (-2, -1),
    keepdim: bool = False,
    name: str | None = None,
) -> Array:
    """A norm of each matrix. That of an empty one is 0, but a negative order raises ValueError.

    Nothing overflows where the answer fits. The gradient is 0 at a zero norm, and finite at any
    rank and where singular values repeat.

    Args:
        x: An array with at least two axes.
        p: Static. "fro" for the root of the sum of squares; 2 for the largest singular value, -2
            for the smallest and "nuc" for their sum; ±1 for the extreme column sum of magnitudes,
            and ±inf for the extreme row sum.
        axis: Static. The axes of the rows and of the columns.
        keepdim: Static. Whether those axes stay, with size 1.

    Returns:
        The shape of `x` without those axes, as a real float.

    Examples:
        >>> float(jaxops.linalg.matrix_norm([[3.0, 0.0], [0.0, 4.0]], "nuc"))
        7.0
    """
    x, axes = as_matrices(x, "x"), as_sizes(axis, "axis")
    if len(axes) != 2:
        raise error(ValueError, f"axis must name two axes, for rows and columns, got {axes}.")
    return norm(x, as_matrix_order(p), axes, keepdim)


@compiled
def _matrix_norm(x: Array, *, p: Any, axes: Axes, keepdim: bool, dtype: DType) -> Array:
    shape = reduced_shape(x.shape, axes, keepdim)
    if 0 in x.shape:
        return jnp.zeros(shape, real_dtype(dtype))
    a = flat_matrices(jnp.moveaxis(cast(x, dtype), axes, (-2, -1)))
    return cast(norm_of_matrices(a, p), real_dtype(dtype)).reshape(shape)


def norm_of_matrices(a: Array, p: Any) -> Array:
    """The norms of matrices of shape (batch, rows, columns), as (batch, 1)."""
    if p == "fro":
        return norm_over(a, 2.0, (1, 2))[:, 0]
    if p != "nuc" and abs(p) != 2:
        sums = norm_over(a, 1.0, (1 if abs(p) == 1 else 2,)).reshape(a.shape[0], -1)
        return norm_over(sums, math.copysign(math.inf, p), (1,))
    result = norm_over(singular_values(a), 1.0 if p == "nuc" else math.copysign(math.inf, p), (1,))
    # A matrix with an infinity has NaN for singular values, but its norm is infinite.
    is_infinite = jnp.isinf(a).any((1, 2)) & ~jnp.isnan(a).any((1, 2))
    return jnp.where(is_infinite[:, None], jnp.inf, result)
