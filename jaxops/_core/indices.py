"""Index arguments: conversion, and range checks on the host or at run time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import custom_vmap

from jaxops._core.arguments import ArrayLike, as_array, is_readable, is_traced, on_host
from jaxops._core.counts import signed_dtype
from jaxops._core.deferred import deferred
from jaxops._core.errors import error, op_name
from jaxops._core.faults import poison_of, raises_faults, report
from jaxops._core.internals.constants import embeds_constants
from jaxops._core.internals.primitives import Target
from jaxops._core.raising import raise_if
from jaxops._core.sizes import MAX_AXIS, Size, is_static, surely_less
from jaxops._core.staging import compiled


def as_integers(value: ArrayLike, name: str) -> Any:
    """An integer array; concrete input stays on the host, where 64-bit values survive."""
    array: Any
    if isinstance(value, Array) and getattr(value.dtype, "kind", "") == "i":
        return value
    if isinstance(value, Array) or is_traced(value):
        array = as_array(value, name)
    else:
        array = on_host(value, name)
        if not array.size and isinstance(value, (list, tuple)):
            array = array.astype(np.int32)
    if array.dtype == object and all(isinstance(item, int) for item in array.flat):
        raise error(IndexError, f"{name} holds {max(array.flat, key=abs)}, which is out of range.")
    if array.dtype.kind not in "iu":
        raise error(TypeError, f"{name} must have an integer dtype, got {array.dtype}.")
    return array


# Which values are valid for an axis of size n: "from_end" allows -n to n - 1,
# "padding" -1 to n - 1, "labels" 0 to n - 1, and "pivots" 1 to n.
Counting = Literal["from_end", "padding", "labels", "pivots"]


def _bounds(size: Size, counting: Counting) -> tuple[Size, Size]:
    low = {"from_end": -size, "padding": -1, "labels": 0, "pivots": 1}[counting]
    return low, size if counting == "pivots" else size - 1


@compiled
def _find_fault(index: Array, *, size: Size, counting: Counting) -> tuple[Array, Array]:
    """Whether any value is out of range, and if so the first such value."""
    wide, (low, high) = signed(index), _bounds(size, counting)
    high = min(high, np.iinfo(wide.dtype).max) if is_static(high) else high
    low, high, (least, most) = size_like(low, wide), size_like(high, wide), index_range(wide)
    is_faulty = (least < low) | (most > high)
    example = index.ravel()[((wide < low) | (wide > high)).argmax()]
    show_index_to_checkify(jnp.where(is_faulty, signed(example), 0), size)
    return is_faulty, example


def show_index_to_checkify(index: Array, size: Size) -> None:
    """Add dead code that lets `checkify` see an index that is negative, or not below `size`."""
    if size != 0 and not surely_less(MAX_AXIS - 1, size):  # JAX would ask for int64.
        jnp.zeros(size, bool).at[index].get(mode="fill", wrap_negative_indices=False)


def index_range(index: Array) -> tuple[Array, Array]:
    """The lowest and the highest of signed indices."""
    inverse, most = highest_of_each(~index, index)
    return ~inverse, most


def highest_of_each(*indices: Array) -> list[Array]:
    """The maxima of signed integer arrays of one type, all of which a `vmap` maps or none."""
    axes, dtype = tuple(range(-indices[0].ndim, 0)), indices[0].dtype

    def lower(target: Target, one_by_one: Callable[..., Any], *arrays: Array) -> Any:
        if target.platform != "cpu" or target.is_partitioned:
            return one_by_one(*arrays)
        if embeds_constants():  # XLA would take seconds to reduce a constant while it compiles.
            arrays = lax.optimization_barrier(arrays)
        # XLA reduces several arrays together much faster than one, and stores none of them.
        starts = (dtype.type(np.iinfo(dtype).min),) * len(arrays)
        dims = [axis + arrays[0].ndim for axis in axes]
        return lax.reduce(arrays, starts, lambda a, b: tuple(map(lax.max, a, b)), dims)

    reduce = custom_vmap(lambda *xs: deferred(lower, lambda *xs: [x.max(axes) for x in xs], *xs))
    reduce.def_vmap(lambda _, mapped, *arrays: (reduce(*arrays), list(mapped)))
    return reduce(*indices)


def _out_of_range(name: str, size: Size, counting: Counting) -> str:
    """The error message, with a format field for the bad value."""
    low, high = _bounds(size, counting)
    expected = f"{low} to {high}" if size != 0 else "no index"
    if counting == "padding":
        expected = f"0 to {high}, or -1 for padding" if size != 0 else "only padding, -1"
    return (
        f"{op_name()}: {name} holds {{}}, which is out of range for size {size}: "
        f"expected {expected}."
    )


@compiled
def _poison_if(index: Array, is_faulty: Array) -> Array:
    """Make `index` depend on the flag, so that the check is not removed as dead code."""
    return jnp.where(is_faulty, np.asarray(poison_of(index.dtype), index.dtype), index)


def check_range(index: Any, name: str, size: Size, counting: Counting = "from_end") -> Any:
    """Require an index from `as_integers` to lie within an axis of `size`.

    A concrete index raises IndexError at once, and a traced one is handled as `faults.py`
    describes. An op without `@poisoning` must use the returned index, or else the run-time check is
    removed as dead code.
    """
    if 0 in index.shape:
        return index
    if is_readable(index):
        values, limit = np.asarray(index), size if is_static(size) else MAX_AXIS
        # Up to a few dozen items, Python's max and min are faster than NumPy's.
        candidates = values.ravel().tolist() if values.size <= 32 else (values.max(), values.min())
        low, high = _bounds(limit, counting)
        for value in (int(max(candidates)), int(min(candidates))):
            if not low <= value <= high:
                raise IndexError(_out_of_range(name, limit, counting).format(value))
        if is_static(size):
            return index
    elif size == 0 and counting != "padding":
        raise error(IndexError, f"{name} is out of range whatever it holds: the axis has size 0.")
    if not raises_faults():
        report(lambda: _find_fault(index, size=size, counting=counting)[0])
        return index
    is_faulty, example = _find_fault(index, size=size, counting=counting)
    is_faulty = raise_if(is_faulty, _out_of_range(name, size, counting), example)
    report(lambda: is_faulty)
    return _poison_if(index, is_faulty)


def as_index(value: ArrayLike, name: str, size: Size, counting: Counting = "from_end") -> Array:
    """An index array into an axis of `size`, checked before any cast can wrap it."""
    index = check_range(as_integers(value, name), name, size, counting)
    return index if isinstance(index, Array) else as_array(index, name)


def signed(index: Array) -> Array:
    """The index as int32 or int64. A value too large for that stays out of range."""
    dtype = signed_dtype(index.dtype)
    if index.dtype.kind == "u" and index.dtype.itemsize >= 4:
        index = jnp.minimum(index, np.asarray(np.iinfo(dtype).max, index.dtype))
    return index.astype(dtype)


def size_like(size: Size, index: Array) -> Array:
    """A size as a scalar of the index's dtype."""
    return jnp.asarray(size).astype(index.dtype)


def largest_label(labels: Any) -> Any:
    """The maximum of integers from `as_integers`, or -1 if there are none; traced if they are."""
    if 0 in labels.shape:
        return -1
    return max(int(np.asarray(labels).max()), -1) if is_readable(labels) else labels.max()
