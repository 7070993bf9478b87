"""Arithmetic on sizes that may be symbolic, and the limits on a result's size."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import jax
from jax.errors import InconclusiveDimensionOperation

from jaxops._core.errors import error

# An int or a symbolic dimension of jax.export, which has no public type.
Size: TypeAlias = Any
Shape: TypeAlias = tuple[Size, ...]

MAX_AXIS = 2**31 - 1
MAX_ELEMENTS = 2**40


def is_symbolic(value: Any) -> bool:
    """Whether a value is a symbolic dimension."""
    return type(value) not in (int, float) and jax.export.is_symbolic_dim(value)


def is_static(*sizes: Size) -> bool:
    """Whether none of the sizes is symbolic."""
    return all(isinstance(size, int) for size in sizes)


def surely_less(a: Size, b: Size) -> bool:
    """`a < b`, or False where that depends on a symbolic dimension."""
    try:
        return bool(a < b)
    except InconclusiveDimensionOperation:
        return False


def with_size(shape: Shape, axis: int, size: Size) -> Shape:
    """`shape` with the size of one axis replaced."""
    return (*shape[:axis], size, *shape[axis + 1 :])


def check_result_size(shape: Sequence[Size]) -> None:
    """Refuse a result that cannot be indexed or held, before XLA tries to allocate it."""
    known = [size for size in shape if isinstance(size, int)]
    if max(known, default=0) > MAX_AXIS or math.prod(known) > MAX_ELEMENTS:
        raise error(
            ValueError,
            f"the result would have shape {tuple(shape)}, but the limit is {MAX_AXIS:,} along "
            "an axis (what an int32 can index) and 2**40 elements in all. Work in pieces.",
        )
