"""Calls of the kernels that scan through time. They take float32 layers without a projection."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._native.calls import call

# The kernels' tiles have six rows, and fewer sequences would leave most of them idle.
_MIN_SEQUENCES = 3
# With this few units, a time step is too short for that to matter.
_NARROW = 64
# Each call packs the weights, which costs about as much as multiplying them by this many states.
_MIN_STATES = 32


def can_scan(x: Array, weights: Any) -> bool:
    """Whether the kernels take a sequence, or its terms, and these weights."""
    is_empty = x.size == 0 or weights.weight_hh.size == 0
    return x.dtype == np.float32 and weights.weight_ho is None and not is_empty


def is_faster(x: Array, weights: Any) -> bool:
    """Whether they beat XLA's loop."""
    time, batch, _ = x.shape
    is_large = batch >= _MIN_SEQUENCES and time * batch >= _MIN_STATES
    return is_large or weights.weight_hh.shape[1] <= _NARROW


def scan(
    kernel: str,
    types: Any,
    weights: Any,
    is_valid: Array | None,
    sequence: Array,
    *others: Any,
    kind: str,
    reverse: bool,
) -> Any:
    """The kernel's results, in the structure of `types`."""
    is_valid = jnp.ones(sequence.shape[:2], bool) if is_valid is None else is_valid[..., 0]
    leaves, structure = jax.tree.flatten(types)
    arrays = weights.weight_hh, is_valid, sequence, *others
    return jax.tree.unflatten(structure, call(kernel, leaves, *arrays, cell=kind, reverse=reverse))
