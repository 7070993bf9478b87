"""Reads and writes at indices that may be out of range, as those of padding are."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array


def take(arrays: Any, index: Array, axis: int = -1) -> Any:
    """Each array's entries along an axis. An index out of range, even -1, reads the nearer end."""
    return jax.tree.map(lambda x: jnp.take(x, index, axis, mode="clip"), arrays)


def put(x: Array, slots: Array, values: Array) -> Array:
    """`x` with these rows replaced. A slot out of range, even -1, writes nothing."""
    return x.at[slots].set(values, mode="drop", wrap_negative_indices=False)
