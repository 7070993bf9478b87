"""Paddle's tensor arrays: the lists that a program changes as it runs.

One is a Python list of tensors, except in and after a scan, where it is `Stacked`.
"""

import dataclasses
from typing import Any

import jax
from jax import Array

import jaxops
from jaxops._models.operands import as_data


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Stacked:
    """Items of one shape, along the first axis.

    Attributes:
        length: Inside a scan, how many are in use; the scan has made room for all that it writes.
            None means all.
    """

    items: Array
    length: Array | None = None


TensorArray = list[Any] | Stacked


def known_length(array: TensorArray) -> int | None:
    """The number of items, or None if that is traced."""
    if isinstance(array, list):
        return len(array)
    return len(array.items) if array.length is None else None


def stacked(array: TensorArray) -> Array:
    """All the items in one tensor."""
    if isinstance(array, list):
        return jaxops.stack(as_data(array))
    if array.length is not None:
        raise ValueError("the list has another length in each iteration of the loop.")
    return array.items


def listed(array: TensorArray) -> list[Any]:
    """All the items, one by one."""
    return array if isinstance(array, list) else jaxops.unbind(stacked(array))
