"""Constants, shapes, and the lists that carry several tensors as one operand."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np

import jaxops
from jaxops._core.sizes import is_static
from jaxops._models.operands import ShapeOnly, Unchanged, holding_sizes
from jaxops._models.registry import translates
from jaxops._models.sizes import SMALL


def _restored(numbers: list[Any], dtype: str) -> list[Any]:
    """Paddle saves integers as doubles, in which the largest int64 rounds to one out of range."""
    if not dtype.startswith(("int", "uint")):
        return numbers
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return [int(min(max(x, low), high)) for x in numbers]


@translates("full", writes={})
def full(*, shape: tuple[int, ...], value: Any, dtype: str) -> Any:
    """A small constant stays in NumPy, where `sizes.py` can compute with it."""
    (value,) = _restored([value], dtype)
    if math.prod(shape) <= SMALL:
        with np.errstate(over="ignore"):
            return np.full(shape, value, jnp.dtype(dtype))
    return jaxops.full(shape, value, dtype)


@translates("full_", writes={0: 0})
def full_(output: ShapeOnly, *, shape: tuple[int, ...], value: Any, dtype: str) -> Any:
    """The same as `full`, written over a tensor."""
    return full(shape=shape, value=value, dtype=dtype)


@translates("assign_value", writes={})
def literal(*, shape: tuple[int, ...], dtype: str, values: tuple[Any, ...]) -> np.ndarray:
    """Numbers written in the program. A complex one is saved as a pair."""
    numbers = _restored([complex(*x) if isinstance(x, tuple) else x for x in values], dtype)
    with np.errstate(over="ignore"):
        return np.array(numbers, jnp.dtype(dtype)).reshape(shape)


@translates("assign_value_", writes={0: 0})
def assign_value_(
    output: ShapeOnly, *, shape: tuple[int, ...], dtype: str, values: tuple[Any, ...]
) -> np.ndarray:
    """The same, written over a tensor."""
    return literal(shape=shape, dtype=dtype, values=values)


@translates("full_int_array")
def full_int_array(*, value: tuple[int, ...], dtype: str) -> np.ndarray:
    """A vector of sizes or axes."""
    return np.array(value, dtype)


@translates("shape64")
def shape64(x: ShapeOnly) -> np.ndarray:
    """The sizes of a tensor."""
    return np.array(x.shape, np.int64 if is_static(*x.shape) else object)


@translates("shape")
def shape(x: ShapeOnly) -> np.ndarray:
    """The same in int32, as converted programs have it."""
    return np.array(x.shape, np.int32 if is_static(*x.shape) else holding_sizes("int32"))


@translates("builtin.combine")
def combine(*tensors: Unchanged) -> list[Any]:
    """A list."""
    return list(tensors)


@translates("builtin.split", results=None)
def split(tensors: Unchanged) -> tuple[Any, ...]:
    """The items of a list."""
    return tuple(tensors)


@translates("builtin.slice")
def item(tensors: Unchanged, *, index: int) -> Any:
    """One item of a list."""
    return tensors[index]
