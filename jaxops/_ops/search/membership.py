"""Membership of a set."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_batching import custom_vmap

from jaxops._core.arguments import ArrayLike, as_flag, as_real_array
from jaxops._core.dtype_arguments import check_scalars_fit
from jaxops._core.dtypes import DType, cast, common_dtype
from jaxops._core.errors import op
from jaxops._core.sizes import surely_less
from jaxops._core.staging import compiled
from jaxops._ops.search.bisection import count_before
from jaxops._ops.search.order import in_order, sort_keys
from jaxops._steps.along_axis import gather

# XLA compares an element with this many members in one fused loop, and stores no pairs.
_FEW_MEMBERS = 32
# This many passes over a set cost much less than sorting it.
_FEW_QUERIES = 8


@op
def isin(
    x: ArrayLike,
    test_x: ArrayLike,
    assume_unique: bool = False,
    invert: bool = False,
    name: str | None = None,
) -> Array:
    """Whether each element of `x` equals some element of `test_x`. NaN equals nothing.

    Unless one of the two is tiny, `test_x` is sorted and searched, so memory grows with the sum of
    their sizes and not with the product. They are compared in their common dtype, as by `equal`.

    Args:
        x: A real or boolean array, possibly empty.
        test_x: The set: a real or boolean array of any shape, possibly empty.
        assume_unique: Static. It has no effect: the result is right with duplicates either way.
        invert: Static. Whether to negate the result.

    Returns:
        Booleans of the shape of `x`.

    Examples:
        >>> jaxops.isin([[1, 2], [3, 4]], [4, 1]).tolist()
        [[True, False], [False, True]]
    """
    values, members = as_real_array(x, "x"), as_real_array(test_x, "test_x")
    as_flag(assume_unique, "assume_unique")
    common = common_dtype(values, members)
    check_scalars_fit(common, x=x, test_x=test_x)
    return _isin(values, members, common=common, invert=as_flag(invert, "invert"))


@compiled
def _isin(x: Array, members: Array, *, common: DType, invert: bool) -> Array:
    if 0 in x.shape or 0 in members.shape:
        return jnp.full(x.shape, invert)
    queries, keys = (sort_keys(cast(a, common)) for a in (x, members.ravel()))
    is_member = _contains(keys, queries) & ~jnp.isnan(x)
    return ~is_member if invert else is_member


def _search(keys: Array, queries: Array) -> Array:
    """A set is on the last axis of `keys`. Any other axes are the first ones of `queries` too."""
    if keys.ndim > 1:
        return jax.vmap(_search)(keys, queries)
    if surely_less(keys.size, _FEW_MEMBERS + 1) or surely_less(queries.size, _FEW_QUERIES + 1):
        return (queries[..., None] == jnp.expand_dims(keys, range(queries.ndim))).any(-1)
    keys, flat = in_order(keys, 0)[0], queries.ravel()
    # A query below all keys meets the first, which is not its equal.
    place = jnp.maximum(count_before(keys, flat, right=True) - 1, 0)
    return (gather(keys, place, 0) == flat).reshape(queries.shape)


_contains = custom_vmap(_search)


@_contains.def_vmap
def _contains_mapped(size: Any, mapped: Any, keys: Array, queries: Array) -> tuple[Array, bool]:
    """The queries of all items count together, since a few for each may be very many in all."""
    if not mapped[1]:
        queries = jnp.broadcast_to(queries, (size, *queries.shape))
    axis = 0 if mapped[0] else keys.ndim - 1
    return jnp.moveaxis(_contains(keys, jnp.moveaxis(queries, 0, axis)), axis, 0), True
