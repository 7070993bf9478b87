"""The coordinates of a matrix's triangle, found without making a mask of the whole matrix."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from jaxops._core.arguments import IntLike, as_size, check_integers_fit
from jaxops._core.dtype_arguments import as_dtype
from jaxops._core.dtypes import DType, cast, default_int
from jaxops._core.errors import error, op
from jaxops._core.indices import size_like
from jaxops._core.sizes import Size, check_result_size, is_static
from jaxops._core.staging import compiled
from jaxops._numerics.workarounds import block_constant_folding
from jaxops._ops.shape.repetition import repeat_by


def _clipped(size: Size, low: Size, high: Size) -> Size:
    return jax.core.min_dim(jax.core.max_dim(size, low), high)


def _count_below(rows: Size, columns: Size, offset: Size) -> Size:
    """How many elements lie strictly below a diagonal."""

    def staircase(steps: Size) -> Size:
        """0 + 1 + ... + (steps - 1)."""
        steps = jax.core.max_dim(steps - 1, 0)
        return steps * (steps + 1) // 2

    # Row i has max(offset + i, 0) such elements, less those that lie beyond the last column.
    unbounded = staircase(offset + rows) - staircase(offset)
    return unbounded - staircase(offset + rows - columns) + staircase(offset - columns)


def _triangle_indices(row: Any, col: Any, offset: Any, dtype: Any, *, lower: bool) -> Array:
    rows = as_size(row, "row", minimum=0)
    columns = rows if col is None else as_size(col, "col", minimum=0)
    dtype = as_dtype(dtype, np.int64)
    if dtype.kind not in "iu":
        raise error(TypeError, f"dtype must be an integer dtype, got {dtype}.")
    for name, size in (("row", rows), ("col", columns)):
        if is_static(size) and size:
            check_integers_fit(np.array(size - 1, object), dtype, f"the last index for {name}")
            check_integers_fit(np.array(size, object), default_int(), name)
    # A lower triangle is what lies strictly below the next diagonal, and an upper one is the rest.
    edge = as_size(offset, "offset") + int(lower)
    edge = _clipped(edge, -rows, columns) if is_static(edge, rows, columns) else edge
    below = _count_below(rows, columns, edge)
    count = jax.core.max_dim(below if lower else rows * columns - below, 0)
    check_result_size((2, count))
    return _coordinates(
        rows=rows, columns=columns, edge=edge, count=count, lower=lower, dtype=dtype
    )


@compiled
def _coordinates(
    *, rows: Size, columns: Size, edge: Size, count: Size, lower: bool, dtype: DType
) -> Array:
    if count == 0:
        return jnp.zeros((2, 0), dtype)
    # Rows outside the triangle are skipped, since a tall matrix has far more of them than results.
    top = _clipped(1 - edge, 0, rows) if lower else 0
    height = rows - top if lower else _clipped(columns - edge, 0, rows)
    row = block_constant_folding(lax.iota(default_int(), jax.core.max_dim(height, 1)))
    row += size_like(top, row)
    split = jnp.clip(row + size_like(edge, row), 0, size_like(columns, row))
    first, lengths = (0, split) if lower else (split, size_like(columns, row) - split)
    # An element's column is its position in the result, plus a shift that is constant in a row.
    shift = first - (jnp.cumsum(lengths) - lengths)
    # JAX can index only what it knows is not empty, which a symbolic count may be.
    room = count if is_static(count) else count + 1
    row, shift = (
        lax.slice_in_dim(repeat_by(each, lengths, axis=0, size=room), 0, count)
        for each in (row, shift)
    )
    return cast(jnp.stack([row, shift + lax.iota(shift.dtype, count)]), dtype)


@op
def tril_indices(
    row: IntLike,
    col: IntLike | None,
    offset: IntLike = 0,
    dtype: DTypeLike = "int64",
    name: str | None = None,
) -> Array:
    """The coordinates of the elements on and below a diagonal, in row-major order.

    Args:
        row: Static. The number of rows, possibly 0.
        col: Static. The number of columns; None means `row`.
        offset: Static. 0 is the main diagonal, and positive ones lie above it.
        dtype: Static. An integer dtype. While x64 is off, int64 means int32.

    Returns:
        An array of shape (2, count): the rows, and then the columns.

    Examples:
        >>> jaxops.tril_indices(3, 3, -1).tolist()
        [[1, 2, 2], [0, 0, 1]]
    """
    return _triangle_indices(row, col, offset, dtype, lower=True)


@op
def triu_indices(
    row: IntLike,
    col: IntLike | None = None,
    offset: IntLike = 0,
    dtype: DTypeLike = "int64",
    name: str | None = None,
) -> Array:
    """The coordinates of the elements on and above a diagonal, in row-major order.

    Args:
        row: Static. The number of rows, possibly 0.
        col: Static. The number of columns, by default `row`.
        offset: Static. 0 is the main diagonal, and positive ones lie above it.
        dtype: Static. An integer dtype. While x64 is off, int64 means int32.

    Returns:
        An array of shape (2, count): the rows, and then the columns.

    Examples:
        >>> jaxops.triu_indices(3, offset=1).tolist()
        [[0, 0, 1], [1, 2, 2]]
    """
    return _triangle_indices(row, col, offset, dtype, lower=False)
