"""Keeping a transform's batch split over the devices of an Explicit mesh.

XLA's partitioner gathers the whole operand of an FFT onto every device, even if only a batch axis
is split: https://github.com/jax-ml/jax/issues/15680
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
from jax import Array

from jaxops._core.sharding import explicit_mesh, spec_of
from jaxops._core.staging import jit_with_options


def over_batch_shards(
    function: Callable[..., Array],
    batch: tuple[int, ...],
    *arrays: Array,
    **options: Any,
) -> Array:
    """`function(*arrays, **options)`, with each device working on its own items.

    `batch` lists the batch axes of the first array, which are also those of the result.
    """
    x = arrays[0]
    if explicit_mesh(x) is None or all(spec_of(x)[axis] is None for axis in batch):
        return function(*arrays, **options)
    spec = tuple(spec_of(x)[axis] if axis in batch else None for axis in range(max(batch) + 1))
    return _on_shards(*arrays, function=function, spec=spec, **options)


@jit_with_options
def _on_shards(
    *arrays: Array, function: Callable[..., Array], spec: tuple[Any, ...], **options: Any
) -> Array:
    specs = (jax.P(*spec), *[jax.P()] * (len(arrays) - 1))
    with jax.sharding.use_abstract_mesh(jax.typeof(arrays[0]).sharding.mesh):
        placed = map(jax.sharding.reshard, arrays, specs)
        # Unlike `map_shards` this names no mesh axes, since a `vmap` may have taken some of them.
        run = functools.partial(function, **options)
        return jax.shard_map(run, in_specs=specs, out_specs=jax.P(*spec))(*placed)
