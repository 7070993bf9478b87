"""Sorting traced edges into rows, by a counting sort that is several times faster than `lax.sort`.

XLA compiles a loop whose body touches under a kilobyte to one machine loop, at some nanoseconds a
step. The three scans here rely on that, so under vmap they go item by item.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import sequential_vmap

from jaxops._core.sharding import vary_like
from jaxops._core.sizes import is_static
from jaxops._core.staging import jit_with_options
from jaxops._numerics.loops import Window, sweep
from jaxops._numerics.workarounds import unshared_full, updates_in_place
from jaxops._ops.geometric.edges import Edges, Role
from jaxops._ops.geometric.neighbour_lists import Rows, best_width
from jaxops._ops.geometric.xla.chunks import ChunkWalk, chunk_rows
from jaxops._ops.geometric.xla.walk import Chunk

_MAX_EDGES = 2**29  # Keeps every place, and those beyond the end, within int32.


class Grouping(NamedTuple):
    """Rows that are read a window at a time. If `used` is given, those beyond it are empty."""

    read: Callable[[Window], Rows]
    total: int
    used: Array | None
    width: int


def can_sort(edges: Edges) -> bool:
    """Whether `sort_edges` handles these."""
    count = edges.count("edge")
    return (
        updates_in_place()
        and is_static(count, edges.num_sources, edges.num_targets)
        and count <= _MAX_EDGES
    )


def sort_edges(edges: Edges, side: Role) -> Grouping:
    """The rows of the edges, by their ends at `side`."""
    count, size = len(edges.sources), edges.count(side)
    width = best_width(lambda width: count // width + size)
    row_count = count // width + size  # Enough for any degrees.
    columns, outline, used = _sort_into_rows(edges, side=side, row_count=row_count, width=width)

    def read(window: Window) -> Rows:
        owners, firsts, lengths = map(window.read, outline)
        firsts = jnp.where(lengths > 0, firsts, 0)  # Empty rows read a real edge, not padding.
        is_used = lax.iota(jnp.int32, width)[None] < lengths[:, None]

        def slots(column: Array) -> Array:
            runs = jax.vmap(lambda first: Window(first, width, 0).read(column))(firsts)
            return jnp.where(is_used, runs, runs[:, :1])

        return Rows(jnp.minimum(owners, size - 1), lengths, *map(slots, columns))

    return Grouping(read, row_count, used, width)


@jit_with_options  # An op groups by one side several times; this traces that once.
def _sort_into_rows(edges: Edges, *, side: Role, row_count: int, width: int) -> tuple[Any, ...]:
    """The sorted columns, the outline of the rows that cut them, and how many of those are used."""
    degrees = ChunkWalk(edges, 1).reduce(lambda ends: jnp.ones(ends.size, jnp.int32), side, "sum")
    ends = _running_totals(degrees)
    columns = _counting_sort(edges, side, ends - degrees, spare=width)
    return columns, *sequential_vmap(functools.partial(_cut_rows, count=row_count, width=width))(
        ends
    )


def _counting_sort(edges: Edges, side: Role, starts: Array, spare: int) -> list[Array]:
    """The real edges' other ends and their places, in the order of their ends at `side`."""
    count, size = len(edges.sources), len(starts)

    def step(state: list[Array], window: Window) -> list[Array]:
        chunk = Chunk.of(edges, window)
        owners = chunk.owners(side, size).astype(jnp.int32)
        others = chunk.nodes["target" if side == "source" else "source"]
        cursors, places = _take_places(state[0], owners)
        values = others.astype(jnp.int32), window.start + lax.iota(jnp.int32, window.size)
        return [cursors] + [
            column.at[places].set(value, mode="drop", wrap_negative_indices=False)
            for column, value in zip(state[1:], values, strict=True)
        ]

    # One more cursor sends padding beyond the end.
    cursors = jnp.append(starts - 1, np.int32(count + spare))
    # Were their lengths equal, XLA would fill one column and copy it twice.
    anchor = edges.sources if side == "source" else edges.targets
    columns = [unshared_full((count + spare + i,), np.zeros((), np.int32), anchor) for i in (0, 1)]
    return sweep(step, [cursors, *columns], count, 4 * chunk_rows(1), edges)[1:]


@sequential_vmap
def _take_places(cursors: Array, owners: Array) -> tuple[Array, Array]:
    """Advance each edge's owner's cursor in turn, and note where that leaves it."""

    def step(cursors: Array, owner: Array) -> tuple[Array, Array]:
        cursors = Window(owner, 1, 0).write(cursors, _element(cursors, owner)[None] + 1)
        # Reading the cursor from before its update would make XLA copy them all at each step.
        return cursors, _element(cursors, owner)

    return lax.scan(step, cursors, owners)


@sequential_vmap
def _running_totals(counts: Array) -> Array:
    """`cumsum`, which would take several times as long to compile."""
    start = vary_like(jnp.int32(0), counts)
    return lax.scan(lambda total, count: (total + count,) * 2, start, counts)[1]


def _cut_rows(ends: Array, count: int, width: int) -> tuple[tuple[Array, ...], Array]:
    """Each row's owner, first place and length, and how many rows reach the last edge.

    A node without edges gets one empty row.
    """

    def step(state: tuple[Array, ...], _: None) -> Any:
        owner, first, used = state
        left = _element(ends, owner) - first
        length = jnp.minimum(left, width)
        used += (first < ends[-1]).astype(jnp.int32)
        following = jnp.where(left > width, owner, owner + 1)
        return (following, first + length, used), (owner, first, length)

    (*_, used), outline = lax.scan(step, vary_like((jnp.int32(0),) * 3, ends), length=count)
    return outline, used


def _element(array: Array, index: Array) -> Array:
    return Window(index, 1, 0).read(array)[0]
