"""Integer sort keys, the one sort that all ops use, and the dtype of returned indices."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.axes import Axes
from jaxops._core.dispatch import Implementation
from jaxops._core.dtype_arguments import as_dtype, as_exact_dtype
from jaxops._core.dtypes import DType, is_inexact, widen
from jaxops._core.errors import error
from jaxops._core.sharding import vary_like
from jaxops._core.sizes import Size, with_size
from jaxops._core.steps import Step, fold_batch, step, unfold_batch
from jaxops._native.calls import native
from jaxops._numerics.workarounds import force_rounding, materialised, ordered_bits
from jaxops._ops.search.native import can_order, find_order, is_large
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
    """The `ranks` for `in_order` that pick these positions along the last of `rank` axes."""
    ranks = jnp.stack([jnp.asarray(place).astype(jnp.int32) for place in places])
    return lax.expand_dims(ranks, range(rank - 1))


def has_nan(rows: Array) -> Array:
    """Whether each row holds a NaN, with a last axis of size 1."""
    # On a CPU, XLA reduces bytes several times faster than bools.
    return jnp.isnan(rows).astype(np.int8).max(-1, keepdims=True) > 0


def in_order(
    x: Array, axis: int, ranks: Array | None = None, descending: bool = False
) -> tuple[Array, Array]:
    """The `sort_keys` of `x` in order, and where each came from. Ties keep their order.

    With `ranks`, only those positions in the order are returned. It has as many axes as `x`,
    each but `axis` of the size in `x` or of size 1.

    Leave a result unused if you can: XLA then drops its work, and it sorts keys alone several times
    as fast as it sorts them with indices.
    """
    x = widen(force_rounding(lax.stop_gradient(x))) if is_inexact(x.dtype) else sort_keys(x)
    return stable_order(x, ranks, axis=axis, descending=descending)


def _in_xla(x: Array, ranks: Array | None, *, axis: int, descending: bool) -> tuple[Array, Array]:
    keys = ~sort_keys(x) if descending else sort_keys(x)
    if ranks is None:
        keys, indices = _with_indices(keys, axis)
    elif ranks.shape[axis] == 1:
        keys, indices = materialised(functools.partial(_one_rank, axis=axis), keys, ranks)
    else:
        indices = gather(_with_indices(keys, axis)[1], ranks, axis)
        keys = _keys_at(keys, ranks, axis)
    return ~keys if descending else keys, indices


def _by_kernel(
    x: Array, ranks: Array | None, *, axis: int, descending: bool
) -> tuple[Array, Array]:
    places = x.shape[axis] if ranks is None else ranks
    indices = find_order(x, places, axis, descending, flushes=True)
    return sort_keys(gather(x, indices, axis)), indices


def _batch(
    step: Step, size: Size, mapped: Any, x: Array, ranks: Array | None, *, axis: int, **options: Any
) -> Any:
    if ranks is not None and not mapped[0]:  # All items read one order.
        found = step(x, fold_batch(ranks, True, size, axis), axis=axis, **options)
        return tuple(unfold_batch(each, size, axis) for each in found)
    return step(x, ranks if ranks is None or mapped[1] else ranks[None], axis=axis + 1, **options)


@step(
    [native(_by_kernel, can_order, is_faster=is_large), Implementation("plain", _in_xla)],
    batch=_batch,
    backward=lambda *_, **__: (None, None),
)
def stable_order(x: Array, ranks: Array | None, *, axis: int, descending: bool) -> Any:
    """`in_order`, for integers and for floats of at least 32 bits."""
    shape = x.shape if ranks is None else with_size(x.shape, axis, ranks.shape[axis])
    dtype = np.dtype(f"int{8 * x.dtype.itemsize}") if is_inexact(x.dtype) else x.dtype
    return jax.ShapeDtypeStruct(shape, dtype), jax.ShapeDtypeStruct(shape, np.int32)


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
