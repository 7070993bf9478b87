"""Distinct values or runs of equal ones, and how often each occurs."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from jaxops._core.arguments import (
    ArrayLike,
    IntLike,
    as_array,
    as_flag,
    as_real_array,
    keeping_concrete,
)
from jaxops._core.axes import as_axis
from jaxops._core.counts import as_result_size, padded_size, trimmed
from jaxops._core.dtypes import DType, cast
from jaxops._core.errors import op
from jaxops._core.scalars import as_fill_for
from jaxops._core.sharding import vary_like
from jaxops._core.sizes import Size, with_size
from jaxops._core.staging import compiled
from jaxops._numerics.replication import replicate
from jaxops._numerics.workarounds import force_rounding
from jaxops._ops.indexing.compaction import nonzero_indices
from jaxops._ops.search.order import as_index_dtype, in_order, sort_keys
from jaxops._steps.along_axis import gather, read, scatter


@op
def unique(
    x: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: IntLike | None = None,
    dtype: DTypeLike = "int64",
    sorted: bool = True,
    name: str | None = None,
    *,
    size: IntLike | None = None,
    fill_value: ArrayLike = 0,
) -> Array | tuple[Array, ...]:
    """The distinct values or slices, in ascending order. No NaN equals another.

    The first occurrence of a value gets its gradient.

    Args:
        x: A real or boolean array, possibly empty.
        return_index: Static. Whether to also return the index of each first occurrence.
        return_inverse: Static. Whether to also return each item's index among the distinct ones,
            as a flat vector.
        return_counts: Static. Whether to also return how often each occurs.
        axis: Static. If given, the items are the slices along it. They are compared element by
            element, in row-major order after `swapaxes(0, axis)`.
        dtype: Static. The dtype of those extras: "int32", or "int64" for JAX's default integer.
        sorted: Static. The result is sorted either way.
        size: Static. How many to return; required if `x` is traced. Larger ones are left
            out, though the inverse still counts them.
        fill_value: The scalar padding, if there are fewer than `size` values. Padding has index -1
            and count 0.

    Returns:
        The values, or a tuple of them and what was asked for.

    Examples:
        >>> [a.tolist() for a in jaxops.unique([3, 1, 3], return_counts=True)]
        [[1, 3], [1, 2]]
    """
    as_real_array(x, "x")
    as_flag(sorted, "sorted")
    extras = return_index, return_inverse, return_counts
    return _distinct(_sort_and_mark_firsts, x, extras, axis, dtype, size, fill_value)


@op
def unique_consecutive(
    x: ArrayLike,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: IntLike | None = None,
    dtype: DTypeLike = "int64",
    name: str | None = None,
    *,
    size: IntLike | None = None,
    fill_value: ArrayLike = 0,
) -> Array | tuple[Array, ...]:
    """The first item of each run of equal values or slices. No NaN equals another.

    That item gets the gradient.

    Args:
        x: An array of any dtype, possibly empty.
        return_inverse: Static. Whether to also return the number of each item's run, as a flat
            vector.
        return_counts: Static. Whether to also return the length of each run.
        axis: Static. If given, the items are the slices along it. None flattens `x` first.
        dtype: Static. The dtype of those extras: "int32", or "int64" for JAX's default integer.
        size: Static. How many runs to return; required if `x` is traced. Later ones are left out,
            though the inverse still counts them.
        fill_value: The scalar padding, if there are fewer than `size` runs. Padding has count 0.

    Returns:
        The values, or a tuple of them and what was asked for.

    Examples:
        >>> [a.tolist() for a in jaxops.unique_consecutive([3, 3, 1, 3], return_counts=True)]
        [[3, 1, 3], [2, 1, 1]]
        >>> jax.jit(lambda x: jaxops.unique_consecutive(x, size=3))(jnp.array([7, 7, 2])).tolist()
        [7, 2, 0]
    """
    extras = False, return_inverse, return_counts
    return _distinct(_mark_firsts, x, extras, axis, dtype, size, fill_value)


def _distinct(
    mark: Callable[..., tuple[Array | None, Array]],
    x: ArrayLike,
    flags: tuple[bool, bool, bool],
    axis: IntLike | None,
    dtype: DTypeLike,
    size: IntLike | None,
    fill_value: ArrayLike,
) -> Array | tuple[Array, ...]:
    """`mark` gives an order of the items, or None for their own, and which ones start a run."""
    array, dtype = as_array(x, "x"), as_index_dtype(dtype)
    wanted = list(map(as_flag, flags, ("return_index", "return_inverse", "return_counts")))
    along = None if axis is None else as_axis(axis, array.ndim)
    along = along if array.ndim else None
    fill = as_fill_for(array, fill_value, "fill_value")
    with keeping_concrete(x):
        order, is_first = mark(as_array(x, "x"), axis=along)
    count = as_result_size(size, lambda: jnp.count_nonzero(is_first), is_first)
    capacity = padded_size(count, size, array, fill)
    found = _unique_results(array, fill, order, is_first, axis=along, size=capacity, dtype=dtype)
    values = trimmed(found[0], count, along or 0)
    extras = trimmed(found[1], count), found[2], trimmed(found[3], count)
    return (values, *itertools.compress(extras, wanted)) if any(wanted) else values


def _items_as_rows(x: Array, axis: int | None) -> Array:
    x = x.reshape(-1) if axis is None else x.swapaxes(0, axis)
    return x.reshape(x.shape[0], math.prod(x.shape[1:]))


@compiled
def _mark_firsts(x: Array, *, axis: int | None) -> tuple[None, Array]:
    """Which items differ from the one before."""
    rows = force_rounding(lax.stop_gradient(_items_as_rows(x, axis)))
    differs = (rows != jnp.roll(rows, 1, 0)).any(1)
    return None, differs | (lax.iota(jnp.int32, rows.shape[0]) == 0)


@compiled
def _sort_and_mark_firsts(x: Array, *, axis: int | None) -> tuple[Array, Array]:
    """The order that sorts the items, and which of the sorted ones differ from the one before."""
    rows = _items_as_rows(x, axis)
    order = vary_like(lax.iota(jnp.int32, rows.shape[0]), x)
    if 0 in rows.shape:
        return order, order == 0

    def by_column(order: Array, column: Array) -> tuple[Array, None]:
        return gather(order, in_order(gather(column, order, 0), 0)[1], 0), None

    keys = sort_keys(rows)
    order = lax.scan(by_column, order, keys.T, reverse=True)[0]
    keys, has_nan = gather(keys, order[:, None], 0), gather(jnp.isnan(rows).any(1), order, 0)
    differs = (keys[1:] != keys[:-1]).any(1) | has_nan[1:]
    return order, jnp.pad(differs, (1, 0), constant_values=True)


@compiled
def _unique_results(
    x: Array,
    fill: Array,
    order: Array | None,
    is_first: Array,
    *,
    axis: int | None,
    size: Size,
    dtype: DType,
) -> tuple[Array, ...]:
    """The values, index, inverse and counts."""
    x, axis = (x.reshape(-1), 0) if axis is None else (x, axis)
    bounds = nonzero_indices(is_first, size + 1)
    inverse = jnp.cumsum(is_first, dtype=jnp.int32) - 1
    if order is None:
        index = jnp.where(bounds[:-1] < bounds[1:], bounds[:-1], -1)
    else:
        index = gather(order, bounds[:-1], 0, -1)
        inverse = scatter(jnp.zeros_like(order), order, inverse, 0, "set")
    along = index.reshape(with_size((1,) * x.ndim, axis, size))
    values = read(x, jnp.maximum(along, 0), axis=axis)
    values = jnp.where(along < 0, replicate(cast(fill, x.dtype), shape=values.shape), values)
    return values, *(cast(a, dtype) for a in (index, inverse, bounds[1:] - bounds[:-1]))
