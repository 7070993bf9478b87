"""Batch axes that broadcast, run as vmaps so that no operand is copied along them."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._core.broadcasting import padded
from jaxops._core.sizes import Shape


def map_over_batch(
    function: Callable[..., Any], arrays: Sequence[Array | None], core_ranks: Sequence[int]
) -> Any:
    """Apply a function of arrays with one batch axis to arrays whose batch axes broadcast.

    The first two arrays are the operands; any others are small, such as masks, or None. The axes
    along which both operands vary become the function's batch axis. The others become vmaps.
    """
    given = {i: x for i, x in enumerate(arrays) if x is not None}
    own = {i: x.shape[: x.ndim - core_ranks[i]] for i, x in given.items()}
    batch = jnp.broadcast_shapes(*own.values())
    own = {i: padded(shape, len(batch)) for i, shape in own.items()}

    # The axes of each vmap, by the arrays that vary along them.
    vmaps: dict[frozenset[int], list[int]] = defaultdict(list)
    common: list[int] = []
    for axis, size in enumerate(batch):
        varying = frozenset(i for i in own if own[i][axis] == size)
        (common if {0, 1} <= varying else vmaps[varying]).append(axis)
    order = [axis for axes in (*vmaps.values(), common) for axis in axes]

    def grouped(i: int, x: Array) -> Array:
        core = x.shape[x.ndim - core_ranks[i] :]
        whole = [batch[axis] if axis in common else n for axis, n in enumerate(own[i])]
        x = _reordered(jnp.broadcast_to(x, (*whole, *core)), order)
        groups = [axes for varying, axes in vmaps.items() if i in varying] + [common]
        return x.reshape(*(math.prod(batch[axis] for axis in axes) for axes in groups), *core)

    def ungrouped(x: Array) -> Array:
        shape: Shape = (*(batch[axis] for axis in order), *x.shape[len(vmaps) + 1 :])
        return _reordered(x.reshape(shape), np.argsort(order).tolist())

    for varying in reversed(vmaps):
        function = jax.vmap(function, [0 if i in varying else None for i in range(len(arrays))])
    results = function(*(x if x is None else grouped(i, x) for i, x in enumerate(arrays)))
    return jax.tree.map(ungrouped, results)


def _reordered(x: Array, leading: Sequence[int]) -> Array:
    return x.transpose(*leading, *range(len(leading), x.ndim))
