"""The neighbour searches, as steps. They take `Cloud.detached` clouds and have no derivative."""

import functools
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxops._core.dispatch import Implementation, tiles_and_blocks
from jaxops._core.sizes import Size
from jaxops._core.steps import (
    Step,
    fold_batch,
    is_unsharded,
    loop_over_batch,
    merge_batch_axes,
    step,
    unfold_batch,
)
from jaxops._ops.spatial import native
from jaxops._ops.spatial.clouds import Cloud
from jaxops._ops.spatial.lattices import Lattices
from jaxops._ops.spatial.results import edge_types, neighbour_types
from jaxops._ops.spatial.xla import pruning, ranking, sampling, within


def _batch_queries(
    step: Step, size: Size, mapped: Any, queries: Cloud, points: Cloud, **options: Any
) -> Any:
    """The vmap rule. Unmapped points are not copied: the items' queries are concatenated."""
    if any(mapped[1]) or options["skips_self"]:
        return merge_batch_axes(step, size, mapped, queries, points, **options)
    queries = jax.tree.map(functools.partial(fold_batch, size=size, axis=1), queries, mapped[0])
    return [unfold_batch(x, size, 1) for x in step(queries, points, **options)]


@step(
    [native.NEAREST, *pruning.IMPLEMENTATIONS, *tiles_and_blocks(ranking.nearest)],
    batch=_batch_queries,
    should_merge=is_unsharded,
)
def nearest(
    queries: Cloud, points: Cloud, *, k: int, p: float, skips_self: bool, has_graphs: bool
) -> Any:
    """Each query's k smallest distances and those points' indices, padded with inf and -1.

    `has_graphs` says whether the ids may keep points apart. It only guides speed.
    """
    return neighbour_types(queries, k)


@step(
    [native.WITHIN, *tiles_and_blocks(within.pairs_within)],
    batch=loop_over_batch,
    should_merge=is_unsharded,
)
def pairs_within(
    cloud: Cloud,
    radius: Array,
    radii: Array | None,
    lattices: Lattices,
    *,
    capacity: Size,
    loop: bool,
    half: bool,
    max_neighbors: int | None,
) -> Any:
    """The results of `radius_graph` for a batch of one, with shifts for the given vectors alone.

    If the points have their own `radii`, `radius` is twice the largest.
    """
    return edge_types(capacity, lattices)


@step(
    [native.FARTHEST, Implementation("rounds", sampling.farthest)],
    batch=merge_batch_axes,
    should_merge=is_unsharded,
)
def farthest(cloud: Cloud, starts: Array, *, k: int) -> Any:
    """For each item, the samples of `farthest_point_sample`."""
    return jax.ShapeDtypeStruct((starts.shape[0], k), np.int32)
