"""Binary search in sorted sequences."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, as_flag, as_option, as_real_array
from jaxops._core.asserts import assert_min_rank, assert_rank, assert_shape
from jaxops._core.dtype_arguments import check_scalars_fit
from jaxops._core.dtypes import DType, cast, common_dtype, default_int
from jaxops._core.errors import error, op
from jaxops._core.faults import poisoning
from jaxops._core.indices import as_index, size_like
from jaxops._core.sharding import vary_like
from jaxops._core.sizes import MAX_AXIS, is_static
from jaxops._core.staging import compiled
from jaxops._ops.search.order import sort_keys
from jaxops._steps.along_axis import gather, resolve


@op
@poisoning
def searchsorted(
    sorted_sequence: ArrayLike,
    values: ArrayLike,
    out_int32: bool = False,
    right: bool = False,
    name: str | None = None,
    *,
    side: str | None = None,
    sorter: ArrayLike | None = None,
) -> Array:
    """Where each value would have to be inserted to keep the order.

    Args:
        sorted_sequence: Real, of shape (N,) or (..., N), and ascending along its last axis with NaN
            last. It may be empty.
        values: Real. Of any shape for one sequence, and else of shape (..., K).
        out_int32: Static. Whether to give int32 rather than JAX's default integer.
        right: Static. Whether a value goes after its equals rather than before them.
        side: Static. "left" or "right", as an alternative to `right`.
        sorter: Integers that sort `sorted_sequence` if it is not sorted, as `argsort` gives them.

    Returns:
        Integers from 0 to N, of the shape of `values`.

    Examples:
        >>> jaxops.searchsorted([1, 3, 5], [3, 9]).tolist()
        [1, 3]
    """
    sequence, queries = (
        as_real_array(sorted_sequence, "sorted_sequence"),
        as_real_array(values, "values"),
    )
    assert_min_rank(sequence, "sorted_sequence", 1)
    if sequence.ndim > 1 and sequence.shape[:-1] != queries.shape[:-1]:
        raise error(
            ValueError,
            f"values of shape {queries.shape} must match sorted_sequence of shape {sequence.shape} "
            "in all axes but the last.",
        )
    right = as_flag(right, "right")
    if side is not None:
        side = as_option(side, "side", ("left", "right"))
        if right and side == "left":
            raise error(ValueError, "side is 'left' but right is True; give only one of them.")
    if sorter is not None:
        sorter = as_index(sorter, "sorter", sequence.shape[-1])
        assert_shape(sorter, "sorter", sequence.shape, "like sorted_sequence")
    common = common_dtype(sequence, queries)
    check_scalars_fit(common, values=values)
    dtype = np.dtype(np.int32) if as_flag(out_int32, "out_int32") else default_int()
    return _bisect(
        sequence, queries, sorter, right=right or side == "right", common=common, dtype=dtype
    )


@op
def bucketize(
    x: ArrayLike,
    sorted_sequence: ArrayLike,
    out_int32: bool = False,
    right: bool = False,
    name: str | None = None,
) -> Array:
    """The bucket of each element: how many of the boundaries lie below it.

    It is `searchsorted(sorted_sequence, x)`. NaN counts as the largest value.

    Args:
        x: A real array, possibly empty.
        sorted_sequence: The N boundaries: a real vector, ascending with NaN last. It may be empty.
        out_int32: Static. Whether to give int32 rather than JAX's default integer.
        right: Static. Whether an element on a boundary goes to the bucket on its right.

    Returns:
        Integers from 0 to N, of the shape of `x`.

    Examples:
        >>> jaxops.bucketize([-jnp.inf, 3, 4, 9], [1, 3, 5], right=True).tolist()
        [0, 2, 2, 3]
    """
    values, sequence = as_real_array(x, "x"), as_real_array(sorted_sequence, "sorted_sequence")
    assert_rank(sequence, "sorted_sequence", 1)
    check_scalars_fit(common_dtype(sequence, values), x=x)
    return searchsorted(sequence, values, out_int32, right)


@compiled
def _bisect(
    sequence: Array,
    values: Array,
    sorter: Array | None,
    *,
    right: bool,
    common: DType,
    dtype: DType,
) -> Array:
    *batch, length = sequence.shape
    if length == 0 or 0 in values.shape:
        return jnp.zeros(values.shape, dtype)
    keys = sort_keys(cast(sequence, common))
    queries = sort_keys(cast(values, common)).reshape(*batch, -1)
    if sorter is not None:
        keys = gather(keys, resolve(sorter, length), len(batch))
    return cast(count_before(keys, queries, right), dtype).reshape(values.shape)


def count_before(keys: Array, queries: Array, right: bool) -> Array:
    """How many of a row's ascending keys are below each query, or with `right` not above it."""
    length, axis = keys.shape[-1], keys.ndim - 1
    bits = (length if is_static(length) else MAX_AXIS).bit_length()

    def decide_bit(done: Array, count: Array) -> Array:
        """Decide the next bit of `count`, the number of elements known to precede the value."""
        candidate = count | (1 << (bits - 1 - cast(done, count.dtype)))
        last = gather(keys, candidate - 1, axis)
        is_before = (last <= queries if right else last < queries) & (
            candidate <= size_like(length, candidate)
        )
        return jnp.where(is_before, candidate, count)

    start = vary_like(jnp.zeros(queries.shape, jnp.int32), (keys, queries))
    return lax.fori_loop(0, bits, decide_bit, start)
