"""Spreading a node's long sum over several rows, so that a scatter keeps it accurate."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxops._core.dtypes import DType, cast, is_inexact
from jaxops._core.sizes import Size, is_static
from jaxops._numerics.long_sums import SHORT_SUM, hash_of, lane_of, lanes_for
from jaxops._ops.geometric.edges import Edges, Role


class PartialSums(NamedTuple):
    """A table to scatter into.

    Attributes:
        rows: How many it has.
        row_of: `(owners, places)` gives the row for each edge. An owner beyond the last is dropped.
        finish: Gives the table with one row for each owner.
    """

    rows: Size
    row_of: Callable[[Array, Array], Array]
    finish: Callable[[Array], Array]


def partial_sums(edges: Edges, side: Role, dtype: DType) -> PartialSums:
    """By each node's degree if the graph is prepared, and else by the mean degree."""
    size, count = edges.count(side), edges.count("edge")
    if edges.lists is not None and is_inexact(dtype) and is_static(count) and count > SHORT_SUM:
        return _for_hubs(edges.lists.by(side).offsets, size, count)
    lanes = lanes_for(count, size, dtype)
    if lanes == 1:
        return PartialSums(size, lambda owners, _: owners, lambda table: table)
    return PartialSums(
        size * lanes,
        lambda owners, places: owners * lanes + cast(lane_of(places, lanes), owners.dtype),
        lambda table: table.reshape(size, lanes, *table.shape[1:]).sum(1),
    )


def _for_hubs(offsets: Array, size: int, count: int) -> PartialSums:
    """After the nodes' rows comes one for every `run` sorted edges. A hub takes those it covers."""
    run = max(SHORT_SUM, math.isqrt(count))
    spare = count // run
    firsts = jnp.where(
        jnp.diff(offsets) < run, jnp.arange(size, dtype=offsets.dtype), size + offsets[:-1] // run
    )
    lanes = jnp.maximum(jnp.diff(offsets) // run, 1).astype(jnp.uint32)

    def row_of(owners: Array, places: Array) -> Array:
        lane = hash_of(places) % lanes.at[owners].get(mode="clip")
        return firsts.at[owners].get(mode="fill", fill_value=size + spare) + cast(
            lane, firsts.dtype
        )

    def finish(table: Array) -> Array:
        last_edges = jnp.arange(1, spare + 1, dtype=offsets.dtype) * run - 1
        hubs = jnp.searchsorted(offsets, last_edges, "right") - 1
        return table[:size].at[hubs].add(table[size:], mode="drop")

    return PartialSums(size + spare, row_of, finish)
