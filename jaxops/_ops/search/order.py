"""Integer sort keys, the one sort that all ops use, and the dtype of returned indices."""

import functools
import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.axes import Axes
from jaxops._core.dtype_arguments import as_dtype, as_exact_dtype
from jaxops._core.dtypes import DType, widen
from jaxops._core.errors import error
from jaxops._core.sharding import vary_like
from jaxops._core.sizes import Size
from jaxops._numerics.workarounds import force_rounding, materialised, ordered_bits
from jaxops._steps.along_axis import gather


def as_index_dtype(value: Any) -> DType:
    """Check the `dtype` argument of an op that returns indices."""
    dtype = as_exact_dtype(value)
    if dtype not in (np.int32, np.int64):
        raise error(TypeError, f"dtype must be 'int32' or 'int64', got {dtype}.")
    return as_dtype(dtype, None)


def as_rows(x: Array, axes: Axes) -> Array:
    """`x` with `axes` merged into one last axis."""
    kept = [i for i in range(x.ndim) if i not in axes]
    length = math.prod(x.shape[i] for i in axes)
    return x.transpose([*kept, *axes]).reshape(*(x.shape[i] for i in kept), length)


def sort_keys(x: Array, nan: str = "max") -> Array:
    """Integers that sort like `x`, with -0 equal to 0. XLA sorts integers faster.

    NaN becomes the "max" or the "min" integer.
    """
    x = widen(force_rounding(lax.stop_gradient(x)))
    return ordered_bits(jnp.where(x == 0, 0, x), nan)


def as_ranks(rank: int, *places: Size) -> Array:
    """The same places for every row, as `in_order` takes them for the last of `rank` axes."""
    ranks = jnp.stack([jnp.asarray(place).astype(jnp.int32) for place in places])
    return lax.expand_dims(ranks, range(rank - 1))


def in_order(keys: Array, axis: int, ranks: Array | None = None) -> tuple[Array, Array]:
    """Integer keys in ascending order, and where each came from. Ties keep their order.

    With `ranks`, only those places of the order are returned. It has the rank of `keys`, and along
    each other axis their size or 1. Leave a result unused if you can: XLA then drops its work, and
    it sorts keys alone several times as fast as it sorts them with indices.
    """
    if ranks is None:
        return _with_indices(keys, axis)
    if ranks.shape[axis] == 1:
        return materialised(functools.partial(_one_rank, axis=axis), keys, ranks)
    return _keys_at(keys, ranks, axis), gather(_with_indices(keys, axis)[1], ranks, axis)


def _with_indices(keys: Array, axis: int) -> tuple[Array, Array]:
    indices = lax.broadcasted_iota(jnp.int32, keys.shape, axis)
    return lax.sort_key_val(keys, vary_like(indices, keys), axis, is_stable=True)


def _keys_at(keys: Array, ranks: Array, axis: int) -> Array:
    return gather(lax.sort(keys, axis, is_stable=False), ranks, axis)


def _one_rank(keys: Array, rank: Array, *, axis: int) -> tuple[Array, Array]:
    """Find the index by counting the key's equals, which is faster than sorting the indices."""
    count = functools.partial(jnp.sum, axis=axis, dtype=jnp.int32, keepdims=True)
    key = _keys_at(keys, rank, axis)
    equals_so_far = jnp.cumsum(keys == key, axis, dtype=jnp.int32)
    return key, count(equals_so_far <= rank - count(keys < key))
