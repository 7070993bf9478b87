"""Distinct values, and how often each occurs."""

from __future__ import annotations

import itertools
import math

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from jaxops._core.arguments import (
    ArrayLike,
    IntLike,
    as_array,
    as_flag,
    as_real_array,
    as_size,
    is_readable,
    keeping_concrete,
)
from jaxops._core.asserts import assert_rank, assert_shape
from jaxops._core.axes import as_axis
from jaxops._core.counts import as_result_size, padded_size, trimmed
from jaxops._core.dtypes import (
    DType,
    accumulation_dtype,
    cast,
    default_int,
    is_inexact,
    widen,
    widest_float,
)
from jaxops._core.errors import error, op
from jaxops._core.faults import poisoning
from jaxops._core.indices import as_index, as_integers, largest_label
from jaxops._core.scalars import as_fill_for
from jaxops._core.sharding import vary_like
from jaxops._core.sizes import MAX_AXIS, Size, check_result_size, surely_less, with_size
from jaxops._core.staging import compiled
from jaxops._numerics.replication import replicate
from jaxops._ops.indexing.compaction import nonzero_indices
from jaxops._ops.search.order import as_index_dtype, sort_keys
from jaxops._steps.along_axis import gather, read, resolve_label, scatter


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
        axis: Static. If given, the items are the slices along it, compared as after `swapaxes(0,
            axis)`.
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
    array, dtype = as_real_array(x, "x"), as_index_dtype(dtype)
    flags = {
        "return_index": return_index,
        "return_inverse": return_inverse,
        "return_counts": return_counts,
    }
    wanted = [as_flag(value, key) for key, value in flags.items()]
    as_flag(sorted, "sorted")
    along = None if axis is None else as_axis(axis, array.ndim)
    along = along if array.ndim else None
    fill = as_fill_for(array, fill_value, "fill_value")
    with keeping_concrete(x):
        order, is_first = _sort_and_mark_firsts(as_array(x, "x"), axis=along)
    count = as_result_size(size, lambda: jnp.count_nonzero(is_first), is_first)
    capacity = padded_size(count, size, array, fill)
    found = _unique_results(array, fill, order, is_first, axis=along, size=capacity, dtype=dtype)
    values = trimmed(found[0], count, along or 0)
    extras = trimmed(found[1], count), found[2], trimmed(found[3], count)
    return (values, *itertools.compress(extras, wanted)) if any(wanted) else values


@compiled
def _sort_and_mark_firsts(x: Array, *, axis: int | None) -> tuple[Array, Array]:
    """The order that sorts the items, and which of the sorted ones differ from the one before."""
    x = x.reshape(-1) if axis is None else x.swapaxes(0, axis)
    rows = x.reshape(x.shape[0], math.prod(x.shape[1:]))
    order = vary_like(lax.iota(jnp.int32, x.shape[0]), x)
    if 0 in rows.shape:
        return order, order == 0

    def by_column(order: Array, column: Array) -> tuple[Array, None]:
        return lax.sort_key_val(gather(column, order, 0), order, is_stable=True)[1], None

    keys = sort_keys(rows)
    order = lax.scan(by_column, order, keys.T, reverse=True)[0]
    keys, has_nan = gather(keys, order[:, None], 0), gather(jnp.isnan(rows).any(1), order, 0)
    differs = (keys[1:] != keys[:-1]).any(1) | has_nan[1:]
    return order, jnp.pad(differs, (1, 0), constant_values=True)


@compiled
def _unique_results(
    x: Array,
    fill: Array,
    order: Array,
    is_first: Array,
    *,
    axis: int | None,
    size: Size,
    dtype: DType,
) -> tuple[Array, ...]:
    """The values, index, inverse and counts."""
    x, axis = (x.reshape(-1), 0) if axis is None else (x, axis)
    bounds = nonzero_indices(is_first, size + 1)
    index = gather(order, bounds[:-1], 0, -1)
    along = index.reshape(with_size((1,) * x.ndim, axis, size))
    values = read(x, jnp.maximum(along, 0), axis=axis)
    values = jnp.where(along < 0, replicate(cast(fill, x.dtype), shape=values.shape), values)
    ranks = jnp.cumsum(is_first, dtype=order.dtype) - 1
    inverse = scatter(jnp.zeros_like(order), order, ranks, 0, "set")
    return values, *(cast(a, dtype) for a in (index, inverse, bounds[1:] - bounds[:-1]))


@op
@poisoning
def bincount(
    x: ArrayLike,
    weights: ArrayLike | None = None,
    minlength: IntLike = 0,
    name: str | None = None,
    *,
    size: IntLike | None = None,
) -> Array:
    """How often each of 0, 1, 2 and so on occurs, or the sum of its weights.

    Args:
        x: A vector of integers, possibly empty. A concrete one that is negative, or not below
            `size`, raises IndexError; see `check_indices` for a traced negative one.
        weights: None, or a vector of one weight for each element.
        minlength: Static. The result is at least this long.
        size: Static. The result's length; required if `x` is traced.

    Returns:
        A vector of JAX's default integer, or in the weights' dtype. Integer weights give the widest
        float.

    Examples:
        >>> jaxops.bincount([2, 0, 2]).tolist()
        [1, 0, 2]
    """
    ids, least = as_integers(x, "x"), as_size(minlength, "minlength", minimum=0)
    assert_rank(ids, "x", 1)
    if weights is not None:
        weights = as_array(weights, "weights")
        assert_shape(weights, "weights", ids.shape, "to give each element of x one")
    length = as_result_size(size, lambda: largest_label(ids) + 1, ids)
    if size is not None and surely_less(length, least):
        raise error(ValueError, f"size must be at least minlength, {least}, got {length}.")
    length = jax.core.max_dim(length, least)
    check_result_size((length,))
    # Under jit, `size` cuts the result, as in JAX.
    limit = length if is_readable(ids) else MAX_AXIS
    capacity = padded_size(length, size, ids, weights)
    return trimmed(_bincount(as_index(ids, "x", limit, "labels"), weights, length=capacity), length)


@compiled
def _bincount(ids: Array, weights: Array | None, *, length: Size) -> Array:
    if weights is None:
        weights = jnp.ones(ids.shape, default_int())
    elif not is_inexact(weights.dtype):
        weights = cast(weights, widest_float())
    zeros = jnp.zeros(length, accumulation_dtype(weights.dtype))
    return cast(scatter(zeros, resolve_label(ids, length), widen(weights), 0, "add"), weights.dtype)
