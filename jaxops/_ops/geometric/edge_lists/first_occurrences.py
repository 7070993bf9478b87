"""The step that finds repeated ids."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.dispatch import Implementation
from jaxops._core.steps import is_unsharded, loop_over_batch, step
from jaxops._native.calls import call, native


def _by_hashing(ids: Array) -> Array:
    return call("first_occurrences", jax.ShapeDtypeStruct(ids.shape, np.int32), ids)


def _by_sorting(ids: Array) -> Array:
    positions = lax.iota(jnp.int32, ids.shape[0])
    ids, order = lax.sort((ids, positions), num_keys=1)
    run_starts = lax.cummax(jnp.where(ids != jnp.roll(ids, 1), positions, 0))
    return jnp.zeros_like(order).at[order].set(order[run_starts], unique_indices=True)


@step(
    [
        native(_by_hashing, lambda ids: ids.dtype == np.int32),
        Implementation("sorting", _by_sorting),
    ],
    batch=loop_over_batch,
    should_merge=is_unsharded,
)
def first_occurrences(ids: Array) -> Any:
    """For each id, the index at which its value first occurs."""
    return jax.ShapeDtypeStruct(ids.shape, np.int32)
