"""The radius search in XLA, by a cell list.

A loop tests the candidates of `candidates.py` a block at a time. For each item that has edges it
keeps a bit mask of them, in the slot of the first. The masks are then unpacked all at once, and
each target's edges are sorted.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.errors import error
from jaxops._core.indices import size_like
from jaxops._core.sharding import vary_like
from jaxops._core.sizes import MAX_AXIS, Size, is_static, surely_less
from jaxops._numerics.loops import map_windows
from jaxops._ops.spatial.clouds import Cloud
from jaxops._ops.spatial.lattices import Lattices
from jaxops._ops.spatial.xla.candidates import RUN, RUN_BITS, Cursor, Items, next_items
from jaxops._ops.spatial.xla.grid import Spans, cell_list
from jaxops._ops.spatial.xla.pairs import Pairs, Points
from jaxops._ops.spatial.xla.row_order import row_order
from jaxops._ops.spatial.xla.wrapping import Cells, of_graphs, with_headroom, wrap

# How many items of points in three dimensions are tested at a time.
TILE, BLOCK = 2**12, 2**19
_MIN_ITEMS = 512
# Room past the capacity, so that a list that overflows has its last target's first edges.
_SPARE_EDGES = 4096


class _Edges(NamedTuple):
    """Edges by target, and then padding, whose target is -1."""

    targets: Array
    sources: Array
    images: Array


class _Search(NamedTuple):
    points: Points
    runs: Points  # The same in the order of the cell list, with the last axes (runs, RUN).
    ids: Array
    spans: Spans
    cells: Cells | None
    radius: Array
    block: int
    options: dict[str, bool]

    def has_more(self, cursor: Cursor) -> Array:
        return cursor.span < size_like(self.spans.begins.size, cursor.span)

    def pairs(self, edges: _Edges) -> Pairs:
        sources, targets = (_take(self.points, end) for end in (edges.sources, edges.targets))
        return Pairs(sources, targets, _take(self.ids, edges.targets), edges.images, self.cells)

    def masks_of(self, items: Items) -> Array:
        """For each item, a bit for each point of its run that gives an edge."""
        targets, runs, images, (begins, ends) = jax.tree.map(lambda x: x[:, None], items)
        sources = _take(self.runs, items.runs, -2)
        pairs = Pairs(
            sources, _take(self.points, targets), _take(self.ids, targets), images, self.cells
        )
        lanes = lax.iota(jnp.int32, RUN)[None]
        places = (runs << RUN_BITS) + lanes
        are_edges = (
            pairs.are_edges(self.radius, **self.options) & (begins <= places) & (places < ends)
        )
        return jnp.where(are_edges, 1 << lanes, 0).sum(1, jnp.int32)

    def collect(self, cursor: Cursor, room: Size, limit: Any) -> tuple[Cursor, Array, _Edges]:
        """Test blocks until `limit` edges are found. Gives their number, and those that fit."""
        images = jnp.ones(1, jnp.int32)
        if self.cells is not None:
            images = of_graphs(self.cells.strides[0], self.ids)

        def visit(state: tuple[Cursor, Array, Array]) -> tuple[Cursor, Array, Array]:
            cursor, total, found = state
            items, cursor = next_items(self.spans, images, cursor, self.block)
            masks = self.masks_of(items)
            counts = lax.population_count(masks)
            ends = total + counts.cumsum()
            slots = jnp.where(counts > 0, ends - counts + RUN, -1)
            found = _put(found, slots, jnp.stack([masks, *items[:3]], 1))
            return cursor, jnp.where(ends[-1] < 0, MAX_AXIS, ends[-1]), found

        start = cursor, jnp.int32(0), jnp.zeros((RUN + room, 4), jnp.int32)
        cursor, total, found = lax.while_loop(
            lambda state: self.has_more(state[0]) & (state[1] < limit),
            visit,
            vary_like(start, self.spans),
        )
        return cursor, total, self._unpacked(found, total)

    def _unpacked(self, found: Array, total: Array) -> _Edges:
        """`found` has `RUN` empty rows, and then each item's mask, target, run and image."""
        slots = lax.iota(jnp.int32, found.shape[0] - RUN)
        rank = jnp.zeros_like(slots)
        for back in reversed(range(RUN)):
            masks = lax.slice_in_dim(found[:, 0], RUN - back, found.shape[0] - back)
            rank = jnp.where(masks != 0, back, rank)
        masks, targets, runs, images = (
            found.at[slots - rank + RUN, i].get(mode="clip") for i in range(4)
        )
        sources = _take(self.runs.indices.ravel(), (runs << RUN_BITS) + _nth_bit(masks, rank))
        return _Edges(jnp.where(slots < total, targets, -1), sources, images)


def _take(arrays: Any, index: Array, axis: int = -1) -> Any:
    return jax.tree.map(lambda x: jnp.take(x, index, axis, mode="clip"), arrays)


def _put(x: Array, slots: Array, values: Array) -> Array:
    return x.at[slots].set(values, mode="drop", wrap_negative_indices=False)


def _nth_bit(masks: Array, ranks: Array) -> Array:
    """The place of the set bit that has so many set bits below it."""
    place = jnp.zeros_like(masks)
    for stride in (2**i for i in reversed(range(RUN_BITS))):
        below = lax.population_count(masks & ((1 << (place + stride)) - 1))
        place = jnp.where(below <= ranks, place + stride, place)
    return place


def _nearest_edges(
    search: _Search, cursor: Cursor, capacity: Size, most: int, on_cpu: bool
) -> tuple[Array, _Edges]:
    """Each target's `most` nearest sources. Whenever the room is full, the others are dropped."""
    size, count = capacity + min(most, _SPARE_EDGES), search.ids.shape[0]
    batch = size + count
    room = batch + search.block * RUN

    def visit(state: tuple[Cursor, Array, _Edges]) -> tuple[Cursor, Array, _Edges]:
        cursor, degrees, kept = state
        cursor, _, new = search.collect(cursor, room, size_like(batch, degrees))
        gained = (
            jnp.zeros_like(degrees).at[new.targets].add(1, mode="drop", wrap_negative_indices=False)
        )
        degrees += jnp.minimum(gained, most - degrees)
        end = (kept.targets >= 0).sum(dtype=jnp.int32)
        edges = jax.tree.map(
            lambda old, part: lax.dynamic_update_slice(
                jnp.pad(old, (0, room), constant_values=-1), part, [end]
            ),
            kept,
            new,
        )
        keys = [search.pairs(edges).squares(search.radius), edges.sources]
        order = row_order(edges.targets, keys, on_cpu=on_cpu)
        earlier = lax.iota(jnp.int32, size + room) - most
        stays = (earlier < 0) | (_take(edges.targets, earlier) != edges.targets)
        stays &= edges.targets >= 0
        slots = jnp.where(stays, stays.cumsum(dtype=jnp.int32) - 1, -1)
        return cursor, degrees, jax.tree.map(lambda x: _put(blank, slots, x), _take(edges, order))

    blank = jnp.full(size, -1, jnp.int32)
    start = vary_like((cursor, jnp.zeros(count, jnp.int32), _Edges(*[blank] * 3)), search.spans)
    _, degrees, edges = lax.while_loop(lambda state: search.has_more(state[0]), visit, start)
    total = degrees.sum(dtype=jnp.int32)
    wraps = (total < 0) | (degrees.sum(dtype=jnp.float32) > 1.5 * MAX_AXIS)
    return jnp.where(wraps, MAX_AXIS, total), edges


def _block_size(spans: Spans, features: Size, capacity: Size, most: int) -> int:
    """No more items than the search is likely to have."""
    most = most * 4 // max(features if is_static(features) else 16, 4)
    likely = (
        max(spans.begins.size, capacity // 2) if is_static(spans.begins.size, capacity) else most
    )
    return max(min(max(likely, _MIN_ITEMS), most), 2)


def pairs_within(
    cloud: Cloud,
    radius: Array,
    radii: Array | None,
    lattices: Lattices,
    *,
    capacity: Size,
    max_neighbors: int | None,
    in_cache: bool,
    **options: bool,
) -> list[Array]:
    """The step `steps.pairs_within`."""
    points, ids = (a[0] for a in cloud.cleaned())
    parts, wrapped, (count, features) = points.T[None], None, points.shape
    is_usable = radius >= 0
    if lattices.vectors.shape[1] != 0:
        points, radius, radii, vectors = with_headroom((points, radius, radii, lattices.vectors))
        wrapped = wrap(points.T, ids, radius, lattices._replace(vectors=vectors))
        parts, is_usable = wrapped.parts, is_usable & wrapped.is_usable
    cells = wrapped and wrapped.cells
    order, spans = cell_list(parts.sum(0), ids, radius, cells)
    if surely_less(MAX_AXIS - BLOCK, spans.begins.size):
        raise error(ValueError, f"without the kernels, x cannot have as many as {count:,} points.")
    given = Points(parts, lax.iota(jnp.int32, count), radii)
    runs = (count + RUN - 1) // RUN
    order = jnp.pad(order, (0, runs * RUN - count)).reshape(runs, RUN)
    block = _block_size(spans, features, capacity, TILE if in_cache else BLOCK)
    search = _Search(given, _take(given, order), ids, spans, cells, radius, block, options)
    first = jnp.where(is_usable & (radius > 0), 0, MAX_AXIS).astype(jnp.int32)
    cursor = Cursor(first, jnp.int32(0), jnp.int32(0))
    if max_neighbors is None:
        _, total, edges = search.collect(cursor, capacity + _SPARE_EDGES, MAX_AXIS)
        keys = [edges.sources]  # A source's images are found in their order.
    else:
        total, edges = _nearest_edges(search, cursor, capacity, max(max_neighbors, 1), in_cache)
        total, keys = total * min(max_neighbors, 1), [edges.sources, edges.images]
    order = row_order(edges.targets, keys, on_cpu=in_cache)[:capacity]

    def listed(order: Array) -> list[Array]:
        own = _take(edges, order)
        is_real = (own.targets >= 0) & (total > 0) & (total < MAX_AXIS)
        shifts = jnp.zeros((order.shape[0], 0), jnp.int32)
        if wrapped is not None:
            moves = _take(wrapped.origins, own.targets) - _take(wrapped.origins, own.sources)
            shifts = (jnp.stack(search.pairs(own).shifts()).astype(jnp.int32) + moves).T
        ends = (jnp.where(is_real, end, -1) for end in (own.sources, own.targets))
        return [*ends, jnp.where(is_real[:, None], shifts, 0)]

    lists = map_windows(listed, (order,), block * RUN)
    return [*lists, jnp.where(is_usable, total, -1)]
