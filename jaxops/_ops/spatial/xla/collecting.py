"""The loop of the radius search, which tests candidates a block at a time.

For each item that has edges it keeps a bit mask of them, in the slot of the first. The masks are
then unpacked all at once.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.indices import size_like
from jaxops._core.sharding import vary_like
from jaxops._core.sizes import MAX_AXIS, Size
from jaxops._ops.spatial.xla.candidates import RUN, RUN_BITS, Cursor, Items, next_items
from jaxops._ops.spatial.xla.grid import Spans
from jaxops._ops.spatial.xla.indexing import put, take
from jaxops._ops.spatial.xla.pairs import Pairs, Points
from jaxops._ops.spatial.xla.wrapping import Cells, of_graphs

# Slots past the capacity. With them a list that overflows can still sort its last target's edges
# before it is cut.
SPARE_EDGES = 4096


class Edges(NamedTuple):
    """Edges by target, and then padding, whose target is -1."""

    targets: Array
    sources: Array
    images: Array


class Search(NamedTuple):
    """All that stays the same from block to block."""

    points: Points
    runs: Points  # The same in the order of the cell list, with the last axes (runs, RUN).
    ids: Array
    spans: Spans
    cells: Cells | None
    radius: Array
    block: int  # How many items are tested at a time.
    options: dict[str, bool]

    def has_more(self, cursor: Cursor) -> Array:
        return cursor.span < size_like(self.spans.begins.size, cursor.span)

    def pairs(self, edges: Edges) -> Pairs:
        sources, targets = (take(self.points, end) for end in (edges.sources, edges.targets))
        return Pairs(sources, targets, take(self.ids, edges.targets), edges.images, self.cells)

    def masks_of(self, items: Items) -> Array:
        """For each item, a bit for each point of its run that gives an edge."""
        targets, runs, images, (begins, ends) = jax.tree.map(lambda x: x[:, None], items)
        sources = take(self.runs, items.runs, -2)
        pairs = Pairs(
            sources, take(self.points, targets), take(self.ids, targets), images, self.cells
        )
        lanes = lax.iota(jnp.int32, RUN)[None]
        places = (runs << RUN_BITS) + lanes
        are_edges = (
            pairs.are_edges(self.radius, **self.options) & (begins <= places) & (places < ends)
        )
        return jnp.where(are_edges, 1 << lanes, 0).sum(1, jnp.int32)

    def collect(self, cursor: Cursor, room: Size, limit: Any) -> tuple[Cursor, Array, Edges]:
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
            found = put(found, slots, jnp.stack([masks, *items[:3]], 1))
            return cursor, jnp.where(ends[-1] < 0, MAX_AXIS, ends[-1]), found

        start = cursor, jnp.int32(0), jnp.zeros((RUN + room, 4), jnp.int32)
        cursor, total, found = lax.while_loop(
            lambda state: self.has_more(state[0]) & (state[1] < limit),
            visit,
            vary_like(start, self.spans),
        )
        return cursor, total, self._unpacked(found, total)

    def _unpacked(self, found: Array, total: Array) -> Edges:
        """`found` has `RUN` empty rows, and then each item's mask, target, run and image."""
        slots = lax.iota(jnp.int32, found.shape[0] - RUN)
        # An edge's rank in its item is the distance back to the last mask.
        rank = jnp.zeros_like(slots)
        for back in reversed(range(RUN)):
            masks = lax.slice_in_dim(found[:, 0], RUN - back, found.shape[0] - back)
            rank = jnp.where(masks != 0, back, rank)
        masks, targets, runs, images = (
            found.at[slots - rank + RUN, i].get(mode="clip") for i in range(4)
        )
        sources = take(self.runs.indices.ravel(), (runs << RUN_BITS) + _nth_bit(masks, rank))
        return Edges(jnp.where(slots < total, targets, -1), sources, images)


def _nth_bit(masks: Array, ranks: Array) -> Array:
    """In each mask, the position of the set bit that has `ranks` set bits below it."""
    place = jnp.zeros_like(masks)
    for stride in (2**i for i in reversed(range(RUN_BITS))):
        below = lax.population_count(masks & ((1 << (place + stride)) - 1))
        place = jnp.where(below <= ranks, place + stride, place)
    return place
