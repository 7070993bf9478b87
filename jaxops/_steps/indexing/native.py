"""Gathers and scatters along one axis, as calls of the kernels in `_native/src/indexing`."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.sizes import MAX_AXIS, Shape, is_static, with_size
from jaxops._native.calls import call, is_native_float, native
from jaxops._numerics.long_sums import SHORT_SUM
from jaxops._steps.indexing.xla import is_sparse, poisoned_by_dropped

# For fewer elements, XLA's own code is as fast, and can be fused with its neighbours.
_MIN_GATHERED, _MIN_ADDED = 2**15, 2**12
# A gather reads little of its operand if the axis is at least this many times as long as the index.
_FEW_READS, _FEW_TANGENT_READS = 8, 4
GATHERED_DTYPES = (np.int32, np.int64, np.float16, jnp.bfloat16, np.float32, np.float64)


def _as_rows(shape: Shape, index: Array, axis: int) -> tuple[dict[str, Any], Array]:
    """The options that view the operand as rows, and the index as (items or 1, count)."""
    before, size, after = shape[:axis], shape[axis], shape[axis + 1 :]
    width = math.prod(after)
    if index.dtype != np.int32:
        index = jnp.where((index >= 0) & (index < size), index.astype(np.int32), -1)
    if math.prod(index.shape[:axis]) != 1:
        index = jnp.broadcast_to(index, (*before, *index.shape[axis:]))
    items, count = math.prod(index.shape[:axis]), index.shape[axis]
    if math.prod(index.shape[axis + 1 :]) == 1:
        return {"items": math.prod(before), "width": width}, index.reshape(items, count)
    # Each element has its own index, so treat it as a row of width 1.
    index = jnp.broadcast_to(index, (*index.shape[: axis + 1], *after)).reshape(items, count, width)
    flat = index * width + lax.broadcasted_iota(np.int32, index.shape, 2)
    flat = jnp.where((index >= 0) & (index < size), flat, -1)
    return {"items": math.prod(before), "width": 1}, flat.reshape(items, count * width)


def gather_natively(x: Array, index: Array, *, axis: int, fill: Any, **_: Any) -> Array:
    """The native implementation of the step `gather`."""
    sizes, flat = _as_rows(x.shape, index, axis)
    # After a reshape, XLA would not let an elementwise op reuse the result's buffer.
    rows = jax.ShapeDtypeStruct(with_size(x.shape, axis, index.shape[axis]), x.dtype)
    return call("gather_rows", rows, x, flat, jnp.asarray(fill, x.dtype), **sizes)


def add_natively(
    x: Array,
    index: Array,
    values: Array,
    *,
    axis: int,
    size: int,
    longest: int = SHORT_SUM,
    is_strict: bool = False,
    **_: Any,
) -> Array:
    """The native implementation of the step `scatter_add`.

    An element that gets more than `longest` terms is summed in double precision, and rounded once.
    """
    shape = with_size(values.shape, axis, size)
    sizes, flat = _as_rows(shape, index, axis)
    if is_strict and math.prod(index.shape[axis + 1 :]) > 1:  # The kernel sees these as one list.
        x, is_strict = poisoned_by_dropped(x, index, values, axis, size), False
    # The kernel fills or copies a table faster than XLA: on all threads, and into huge pages.
    fills = x.shape != shape and math.prod(x.shape[axis:]) == 1
    if fills:
        x = jnp.broadcast_to(x, (*shape[:axis], *x.shape[axis:])).ravel()
    else:
        x = jnp.broadcast_to(x, shape)  # Not reshaped, since in a loop XLA would then copy it.
    in_place = not fills and x.size > values.size
    options: dict[str, Any] = {
        "in_place": in_place,
        "longest": longest,
        "fills": fills,
        "strict": is_strict,
    }
    result = jax.ShapeDtypeStruct(shape, x.dtype)
    return call("add_rows", result, x, flat, values, **options, **sizes)


def _can_index(shape: Shape, index: Array, axis: int) -> bool:
    if not is_static(*shape, *index.shape):
        return False
    rows = math.prod(shape[axis + 1 :]) if math.prod(index.shape[axis + 1 :]) > 1 else 1
    others = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    return max(max(shape[axis], index.shape[axis]) * rows, *others) < MAX_AXIS


def _can_gather(x: Array, index: Array, *, axis: int, **_: Any) -> bool:
    return x.dtype in GATHERED_DTYPES and _can_index(x.shape, index, axis)


def _can_add(x: Array, index: Array, values: Array, *, axis: int, size: int, **_: Any) -> bool:
    return is_native_float(x.dtype) and _can_index(with_size(values.shape, axis, size), index, axis)


def _gather_is_faster(
    x: Array,
    index: Array,
    *,
    axis: int,
    is_stored: bool = True,
    is_tangent: bool = False,
    **_: Any,
) -> bool:
    # A kernel needs its operand stored, whereas XLA computes only the elements that are read. That
    # matters for a scaled or sliced table, and most for a tangent, which under `jacfwd` is a whole
    # identity matrix. Scores from which each row picks its own columns are stored anyway.
    is_stored |= axis == x.ndim - 1 and index.size > index.shape[axis]
    ratio = _FEW_TANGENT_READS if is_tangent else _FEW_READS
    if (is_tangent or not is_stored) and ratio * index.shape[axis] <= x.shape[axis]:
        return False
    return x.size // x.shape[axis] * index.shape[axis] >= _MIN_GATHERED


def _add_is_faster(x: Array, index: Array, values: Array, *, axis: int, **_: Any) -> bool:
    return values.size >= _MIN_ADDED and not is_sparse(x.shape, index.shape[axis], axis)


GATHER = native(gather_natively, _can_gather, is_faster=_gather_is_faster)
SCATTER_ADD = native(add_natively, _can_add, is_faster=_add_is_faster)
