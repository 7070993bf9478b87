"""How a batch of matrices reaches the platform's library, under vmap too."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxops._core import staging
from jaxops._core.dtypes import is_complex
from jaxops._core.sizes import is_static
from jaxops._kernels.loops import map_windows

# From 200,000 steps on, counting complex ones thrice, jaxlib spreads a batch over XLA's thread pool
# and blocks until that is done. Two such calls at once can hold every thread, and wait for good.
INLINE_LAPACK_WORK = 2**17


def call_library(routine: Callable[..., Any], *arrays: Array, cost: int = 1) -> Any:
    """Run a batched routine that takes about `cost` n³ steps a matrix, without risk of a hang."""
    sizes = (*arrays[0].shape[1:], *arrays[-1].shape[1:])
    limit = 1
    if is_static(*sizes):
        work = cost * sizes[0] * sizes[1] * max(sizes) * (3 if is_complex(arrays[0].dtype) else 1)
        limit = max(INLINE_LAPACK_WORK // work, 1)
    batch = arrays[0].shape[0]
    if is_static(batch) and batch <= limit:
        return routine(*arrays)
    return staging.by_platform(
        cpu=lambda: map_windows(routine, arrays, limit), accelerator=lambda: routine(*arrays)
    )


def merging_vmap(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make vmap lengthen the batch axis, so that `function` sees the true batch when it chooses."""
    merged = jax.custom_batching.custom_vmap(function)

    @merged.def_vmap
    def rule(size: int, is_mapped: list[bool], *arrays: Array) -> tuple[Any, Any]:
        full = [
            a if m else jnp.broadcast_to(a, (size, *a.shape))
            for a, m in zip(arrays, is_mapped, strict=True)
        ]
        batch = full[0].shape[1]
        if size == 0:
            outputs = jax.vmap(function)(*full)
        else:
            outputs = merged(*(a.reshape(size * batch, *a.shape[2:]) for a in full))
            outputs = jax.tree.map(lambda a: a.reshape(size, batch, *a.shape[1:]), outputs)
        return outputs, jax.tree.map(lambda _: True, outputs)

    return merged
