"""Reading and writing tensor arrays. None is changed in place: an op makes a new one."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

import jaxops
from jaxops._core.arguments import is_traced
from jaxops._models.matching import partition_of, with_type
from jaxops._models.operands import (
    MaybeKnown,
    OneSize,
    ShapeOnly,
    Unchanged,
    as_data,
    as_known,
    is_symbolic_array,
)
from jaxops._models.registry import translates
from jaxops._models.tensor_arrays import Stacked, TensorArray, known_length, listed, stacked


def _position(index: int, length: int, *, may_append: bool = False) -> int:
    if not -length <= index < length + may_append:
        raise IndexError(f"index {index} is out of range for a list of {length} tensors.")
    return index + length if index < 0 else index


def _traced_position(index: Any, length: Array) -> Array:
    index = jnp.asarray(as_data(index), length.dtype).reshape(())
    return jnp.where(index < 0, index + length, index)


def _is_known(index: Any) -> bool:
    return not (is_traced(index) or is_symbolic_array(index))


@translates("create_array", ignores=["dtype"], writes={})
def create_array() -> TensorArray:
    """An empty list."""
    return []


@translates("array_length", writes={})
def array_length(array: ShapeOnly) -> Any:
    """A vector of one element."""
    length = known_length(array)
    return array.length.reshape(1) if length is None else np.array([length], np.int64)


@translates("array_read", "slice_array_dense", writes={})
def array_read(array: Unchanged, index: MaybeKnown) -> Any:
    """`array[index]`."""
    if isinstance(index, list):
        (index,) = index
    length = known_length(array)
    if length is None:
        position = _traced_position(index, array.length)
        is_used = (position >= 0) & (position < array.length)
        return jaxops.gather(array.items, jnp.where(is_used, position, len(array.items)))
    if not _is_known(index):
        return jaxops.gather(stacked(array), jaxops.reshape(as_data(index), []))
    i = _position(as_known(index, "index"), length)
    return array[i] if isinstance(array, list) else array.items[i]


@translates("array_write_", writes={0: 0})
def array_write_(array: Unchanged, x: Unchanged, index: MaybeKnown) -> TensorArray:
    """`array[index] = x`, or `array.append(x)` if the index is the length."""
    length = known_length(array)
    fits = isinstance(array, Stacked) and _fits(array.items, x)
    if length is None:
        if not fits:
            raise ValueError("the tensors in the list differ in shape or dtype.")
        position = _traced_position(index, array.length)
        item = with_type(x, x.shape, array.items.dtype, frozenset(), partition_of(array.items)[1:])
        items = lax.dynamic_update_index_in_dim(array.items, item, position, 0)
        return Stacked(items, jnp.maximum(array.length, position + 1))
    if not _is_known(index):
        where = jaxops.reshape(as_data(index), [1])
        return Stacked(jaxops.scatter(stacked(array), where, jaxops.unsqueeze(as_data(x), 0)))
    i = _position(as_known(index, "index"), length, may_append=True)
    if fits:
        item = jaxops.unsqueeze(as_data(x), 0)
        return Stacked(jaxops.concat([array.items[:i], item, array.items[i + 1 :]]))
    tensors = listed(array)
    return [*tensors[:i], x, *tensors[i + 1 :]]


def _fits(items: Array, x: Any) -> bool:
    return items.shape[1:] == x.shape and items.dtype == jnp.result_type(as_data(x))


@translates("array_pop", results=2, writes={0: 0})
def array_pop(array: Unchanged, *, index: int) -> tuple[TensorArray, Any]:
    """The list without an item, and that item."""
    item, length = array_read(array, np.array(index)), known_length(array)
    if length is None and index == -1:
        return Stacked(array.items, array.length - 1), item
    if isinstance(array, list):
        i = _position(index, len(array))
        return [*array[:i], *array[i + 1 :]], item
    items = stacked(array)
    i = _position(index, len(items))
    return Stacked(jaxops.concat([items[:i], items[i + 1 :]])), item


@translates("slice_array", writes={})
def slice_array(array: Unchanged, start: OneSize, end: OneSize) -> TensorArray:
    """`array[start:end]`."""
    if isinstance(array, list):
        return array[start:end]
    return Stacked(jaxops.slice(stacked(array), [0], [start], [end]))


@translates("array_to_tensor", results=2, writes={})
def array_to_tensor(array: Unchanged, *, axis: int, use_stack: bool) -> tuple[Array, np.ndarray]:
    """The items stacked or joined, and the size of each along `axis`."""
    if known_length(array) == 0:
        raise ValueError("the list is empty.")
    if isinstance(array, list):
        joined = (jaxops.stack if use_stack else jaxops.concat)(as_data(array), axis)
        shapes = [x.shape for x in array]
    else:
        items = stacked(array)
        place = axis if use_stack or axis >= 0 else axis - 1
        joined, shapes = jaxops.moveaxis(items, 0, place), [items.shape[1:]] * len(items)
        if not use_stack:
            joined = jaxops.flatten(joined, place, place + 1)
    sizes = [shape[axis] if -len(shape) <= axis < len(shape) else 1 for shape in shapes]
    return joined, np.array(sizes, object if any(map(is_traced, sizes)) else np.int32)
