"""How often each small integer occurs."""

from __future__ import annotations

import jax
import jax.numpy as jnp
from jax import Array

from jaxops._core.arguments import ArrayLike, IntLike, as_array, as_size, is_readable
from jaxops._core.asserts import assert_rank, assert_shape
from jaxops._core.counts import as_result_size, padded_size, trimmed
from jaxops._core.dtypes import (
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
from jaxops._core.sizes import MAX_AXIS, Size, check_result_size, surely_less
from jaxops._core.staging import compiled
from jaxops._steps.along_axis import scatter
from jaxops._steps.coordinates import report_if_traced, resolve_coordinates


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
        size: Static. The result's length; required if `x` is traced. As in JAX, it cuts the
            result, so traced values from `size` on are not counted.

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
    capacity = padded_size(length, size, ids, weights)
    # Under jit, `size` cuts the result, as in JAX.
    if not report_if_traced(ids, (capacity,), truncates=True):
        ids = as_index(ids, "x", length if is_readable(ids) else MAX_AXIS, "labels")
    return trimmed(_bincount(ids, weights, length=capacity), length)


@compiled
def _bincount(ids: Array, weights: Array | None, *, length: Size) -> Array:
    sums = tally(resolve_coordinates(ids[:, None], (length,), truncates=True), weights, length)
    return cast(sums, weights.dtype) if weights is not None and is_inexact(weights.dtype) else sums


def tally(ids: Array, weights: Array | None, length: Size) -> Array:
    """Each id's count, or its weights' sum in at least 32 bits. The id `length` is dropped."""
    if weights is None:
        weights = jnp.ones(ids.shape, default_int())
    elif not is_inexact(weights.dtype):
        weights = cast(weights, widest_float())
    zeros = jnp.zeros(length, accumulation_dtype(weights.dtype))
    return scatter(zeros, ids, widen(weights), 0, "add")
