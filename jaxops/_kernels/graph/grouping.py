"""Sorting edges into rows of equal width, each of which holds edges of one node."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jaxlib
import numpy as np
from jax import Array, lax
from jax.custom_batching import custom_vmap, sequential_vmap

from jaxops._core.sharding import vary_like
from jaxops._core.staging import jit_with_options
from jaxops._kernels.graph.edges import EdgeList, chunk_rows
from jaxops._kernels.loops import Window, sweep

# This release copies a whole array to update one element, which makes a counting sort quadratic.
CAN_GROUP_ON_DEVICE = jaxlib.__version__ != "0.11.1"
_WIDTHS = (4, 8)  # Wider rows are no faster, and take longer to compile.
_ROW_COST = 4  # Scattering a row takes about as long as this many slots.


class Rows(NamedTuple):
    """Each node's edges. A row's unused slots repeat its first, which is then in cache."""

    owners: Array  # (rows,)
    lengths: Array  # (rows,): the other fields mean nothing where this is 0
    neighbours: Array  # (rows, width)
    edges: Array  # (rows, width): places in the caller's order


class Grouping(NamedTuple):
    """Rows that are read a window at a time. If `used` is given, those beyond it are empty."""

    read: Callable[[Window], Rows]
    total: int
    used: Array | None
    width: int


def _best_width(row_count: Callable[[int], Any]) -> int:
    return min(_WIDTHS, key=lambda width: row_count(width) * (width + _ROW_COST))


def _stable_order(keys: np.ndarray) -> np.ndarray:
    # Sorting key and place as one integer is several times faster than a stable argsort.
    return np.sort((keys.astype(np.int64) << 32) | np.arange(keys.size)) & (2**32 - 1)


def group_on_host(owners: np.ndarray, neighbours: np.ndarray, places: np.ndarray) -> Rows:
    """The rows of edges among which is no padding."""
    degrees = np.bincount(owners)
    width = _best_width(lambda width: (-(-degrees // width)).sum())
    row_counts = -(-degrees // width)
    row_owners = np.repeat(np.arange(degrees.size), row_counts)
    skipped = (np.arange(row_owners.size) - (row_counts.cumsum() - row_counts)[row_owners]) * width
    lengths = np.minimum(degrees[row_owners] - skipped, width)
    firsts = (degrees.cumsum() - degrees)[row_owners] + skipped
    slots = np.arange(width)
    chosen = _stable_order(owners)[firsts[:, None] + slots * (slots < lengths[:, None])]
    parts = (row_owners, lengths, neighbours[chosen], places[chosen])
    return Rows(*(jax.device_put(part.astype(np.int32)) for part in parts))


# XLA compiles a loop whose body touches under a kilobyte to one machine loop, at some nanoseconds
# a step. The three scans below rely on that, so under vmap they go item by item.


def _element(array: Array, index: Array) -> Array:
    return Window(index, 1, 0).read(array)[0]


@sequential_vmap
def _running_totals(counts: Array) -> Array:
    """`cumsum`, which would take several times as long to compile."""
    start = vary_like(jnp.int32(0), counts)
    return lax.scan(lambda total, count: (total + count,) * 2, start, counts)[1]


@sequential_vmap
def _take_places(cursors: Array, owners: Array) -> tuple[Array, Array]:
    """Advance each edge's owner's cursor in turn, and note where that leaves it."""

    def step(cursors: Array, owner: Array) -> tuple[Array, Array]:
        cursors = Window(owner, 1, 0).write(cursors, _element(cursors, owner)[None] + 1)
        # Reading the cursor from before its update would make XLA copy them all at each step.
        return cursors, _element(cursors, owner)

    return lax.scan(step, cursors, owners)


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


def _counting_sort(edges: EdgeList, side: str, starts: Array, spare: int) -> list[Array]:
    """The real edges' other ends and their places, in the order of their ends at `side`."""
    count, size = len(edges.sources), len(starts)

    def step(state: list[Array], window: Window) -> list[Array]:
        chunk = edges.open(window)
        owners, others = chunk.ends_from(side)
        owners = jnp.where(chunk.real & window.fresh(), owners, size).astype(jnp.int32)
        cursors, places = _take_places(state[0], owners)
        values = others.astype(jnp.int32), window.start + lax.iota(jnp.int32, window.size)
        return [cursors] + [
            column.at[places].set(value, mode="drop", wrap_negative_indices=False)
            for column, value in zip(state[1:], values, strict=True)
        ]

    # One more cursor sends padding beyond the end.
    cursors = jnp.append(starts - 1, np.int32(count + spare))
    # Were their lengths equal, XLA would fill one column and copy it twice.
    columns = [edges.filled((count + spare + i,), jnp.int32(0), side) for i in (0, 1)]
    return sweep(step, [cursors, *columns], count, 4 * chunk_rows(1), edges)[1:]


@custom_vmap
def _shared_by_batch(used: Array) -> Array:
    """Under vmap, the largest: a batched condition would copy a loop's carry at each step."""
    return used


_shared_by_batch.def_vmap(lambda _, __, used: (_shared_by_batch(used.max(initial=0)), False))


@jit_with_options  # An op groups by one side several times; this traces that once.
def _sort_into_rows(edges: EdgeList, *, side: str, row_count: int, width: int) -> tuple[Any, ...]:
    """The sorted columns, the outline of the rows that cut them, and how many of those are used."""
    degrees = edges.count_at(side)
    ends = _running_totals(degrees)
    columns = _counting_sort(edges, side, ends - degrees, spare=width)
    cut = functools.partial(_cut_rows, count=row_count, width=width)
    outline, used = sequential_vmap(cut)(ends)
    return columns, outline, _shared_by_batch(used)


def group_on_device(edges: EdgeList, side: str) -> Grouping:
    """The rows of traced edges, by a counting sort that is several times faster than `lax.sort`."""
    count, size = len(edges.sources), edges.size_of(side)
    width = _best_width(lambda width: count // width + size)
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
