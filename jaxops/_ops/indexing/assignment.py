"""Writing by index arrays, as in `x[i, j] = value` and `x[:, i] = value`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._core.arguments import (
    ArrayLike,
    IntLike,
    as_array,
    as_arrays,
    as_flag,
    is_readable,
    is_traced,
    on_host,
)
from jaxops._core.asserts import assert_min_rank, assert_shape
from jaxops._core.broadcasting import check_expands, common_shape, with_rank
from jaxops._core.dtype_arguments import as_values_for
from jaxops._core.dtypes import cast, default_int
from jaxops._core.errors import error, op
from jaxops._core.faults import poisoning
from jaxops._core.indices import as_index, as_integers, signed
from jaxops._core.narrowing import refusing_overflow
from jaxops._core.scalars import as_fill_for
from jaxops._core.sizes import MAX_AXIS, Shape, surely_less
from jaxops._core.staging import compiled
from jaxops._numerics.replication import replicate, replicating_shared_halves
from jaxops._ops.indexing.masking import coordinates_of, count_selected
from jaxops._ops.indexing.operands import (
    array_and_axis,
    check_addressable,
    check_index_list,
    check_order,
)
from jaxops._ops.indexing.scatter_reduce import scatter_reduce
from jaxops._steps.along_axis import resolve, scatter
from jaxops._steps.indexing.flattening import merge_columns


@op
@poisoning
@refusing_overflow
def index_put(
    x: ArrayLike,
    indices: Sequence[ArrayLike],
    value: ArrayLike,
    accumulate: bool = False,
    name: str | None = None,
    *,
    size: IntLike | None = None,
) -> Array:
    """A copy of `x` after `x[*indices] = value`. Among duplicates the last wins.

    Args:
        x: An array of any dtype, at least 1-D.
        indices: A list with an integer array for each leading axis; they broadcast, and may be
            empty. A boolean mask stands for the coordinates of its true elements, across as many
            axes as it has.
        value: An array that broadcasts to the indices' shape followed by the remaining axes of `x`.
        accumulate: Static. Whether to add instead, so that duplicates add up.
        size: Static. The most true elements that a traced mask may hold; any more are not written.
            A single mask needs no size if every selected slice gets the same value.

    Returns:
        An array with the shape and dtype of `x`.

    Examples:
        >>> jaxops.index_put([[0, 0], [0, 0]], ([0, 1], [1, 0]), [5, 7]).tolist()
        [[0, 5], [7, 0]]
    """
    x, accumulate = as_array(x, "x"), as_flag(accumulate, "accumulate")
    assert_min_rank(x, "x", 1)
    given = as_arrays(indices, "indices", _as_mask_or_integers)
    value = as_values_for(x, value, "value")
    value = value.reshape(()) if value.shape == (1,) else value
    spans = [index.ndim if index.dtype == bool else 1 for index in given]
    if sum(spans) > x.ndim or 0 in spans:
        raise error(
            ValueError,
            f"indices of shapes {[index.shape for index in given]} must address between 1 and "
            f"{x.ndim} axes of x, of shape {x.shape}, and each at least one.",
        )
    rest = x.shape[sum(spans) :]
    is_uniform = len(given) == 1 and size is None and value.ndim <= len(rest)
    columns: list[Array] = []
    for i, (raw, index) in enumerate(zip(indices, given, strict=True)):
        label, axis = f"indices[{i}]", len(columns)
        if index.dtype != bool:
            columns.append(as_index(index, label, x.shape[axis]))
            continue
        assert_shape(index, label, x.shape[axis : axis + index.ndim], "to mask those axes of x")
        if is_uniform:
            check_expands(value.shape, rest, "value")
            return _put_where(x, index, value, accumulate=accumulate)
        count = count_selected(size, raw, label, index.shape)
        if is_readable(raw) and surely_less(count, found := int(np.count_nonzero(np.asarray(raw)))):
            raise error(ValueError, f"size is {count}, but {label} selects {found} elements.")
        columns += coordinates_of(index, size=count, fill=MAX_AXIS)
    shape = common_shape({f"the index of axis {i}": c.shape for i, c in enumerate(columns)})
    check_expands(value.shape, (*shape, *rest), "value")
    check_addressable(x, len(columns), "indices")
    return _put(x, value, *columns, shape=shape, reduce="add" if accumulate else "assign")


def _as_mask_or_integers(value: ArrayLike, name: str) -> Any:
    """A boolean mask or an integer index. Host integers stay there until their range is checked."""
    array = (
        as_array(value, name)
        if isinstance(value, Array) or is_traced(value)
        else on_host(value, name)
    )
    return as_array(value, name) if array.dtype == bool else as_integers(value, name)


@compiled
@replicating_shared_halves
def _put_where(x: Array, mask: Array, value: Array, *, accumulate: bool) -> Array:
    mask = mask.reshape(*mask.shape, *(1,) * (x.ndim - mask.ndim))
    value = replicate(cast(value, x.dtype), shape=x.shape)
    return jnp.where(mask, x + value if accumulate else value, x)


@compiled
def _put(x: Array, value: Array, *columns: Array, shape: Shape, reduce: str) -> Array:
    sizes, rest = x.shape[: len(columns)], x.shape[len(columns) :]
    wide = [jnp.broadcast_to(cast(signed(c), default_int()), shape).ravel() for c in columns]
    index = merge_columns(wide, sizes).reshape(math.prod(shape), *(1,) * len(rest))
    value = replicate(cast(value, x.dtype), shape=(*shape, *rest)).reshape(index.size, *rest)
    merged = x.reshape(math.prod(sizes), *rest)
    return scatter_reduce(merged, index, value, 0, reduce, True).reshape(x.shape)


@op
@poisoning
def index_fill(
    x: ArrayLike, index: ArrayLike, axis: IntLike, value: ArrayLike, name: str | None = None
) -> Array:
    """A copy of `x` with some slices along an axis set to one value.

    Args:
        x: An array of any dtype, at least 1-D.
        index: Integers of shape (n,), or a scalar. An empty index changes nothing.
        axis: Static.
        value: A scalar. Its gradient counts each element once, however often `index` names it.

    Returns:
        An array with the shape and dtype of `x`.

    Examples:
        >>> jaxops.index_fill([[1, 2, 3], [4, 5, 6]], [0, -1], 1, 9).tolist()
        [[9, 2, 9], [9, 5, 9]]
    """
    check_order(index, axis, "x, index, axis, value")
    x, axis = array_and_axis(x, "x", axis)
    index = as_index(index, "index", x.shape[axis])
    check_index_list(index, "index", scalar=True)
    return _fill_slices(x, index, as_fill_for(x, value, "value"), axis=axis)


@compiled
@replicating_shared_halves
def _fill_slices(x: Array, index: Array, value: Array, *, axis: int) -> Array:
    size = x.shape[axis]
    index = resolve(index.reshape(index.size), size)
    is_named = scatter(jnp.zeros_like(index, shape=size), index, jnp.ones_like(index), 0, "max") > 0
    return _put_where(x, with_rank(is_named, axis + 1), value, accumulate=False)
