"""The radius search with `max_neighbors`, in memory that grows only with the edges kept."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.indices import size_like
from jaxops._core.sharding import vary_like
from jaxops._core.sizes import Size
from jaxops._ops.shape.runs import saturating_sum
from jaxops._ops.spatial.xla.candidates import RUN, Cursor
from jaxops._ops.spatial.xla.collecting import SPARE_EDGES, Edges, Search
from jaxops._ops.spatial.xla.indexing import put, take
from jaxops._ops.spatial.xla.row_order import row_order


def nearest_edges(
    search: Search, cursor: Cursor, capacity: Size, most: int, on_cpu: bool
) -> tuple[Array, Edges]:
    """Each target's `most` nearest sources. The others are dropped whenever the buffer fills."""
    size, count = capacity + min(most, SPARE_EDGES), search.ids.shape[0]
    batch = size + count
    room = batch + search.block * RUN

    def visit(state: tuple[Cursor, Array, Edges]) -> tuple[Cursor, Array, Edges]:
        cursor, degrees, kept = state
        cursor, _, new = search.collect(cursor, room, size_like(batch, degrees))
        gained = jnp.zeros_like(degrees)
        gained = gained.at[new.targets].add(1, mode="drop", wrap_negative_indices=False)
        degrees += jnp.minimum(gained, most - degrees)
        end = (kept.targets >= 0).sum(dtype=jnp.int32)
        edges = jax.tree.map(
            lambda old, part: lax.dynamic_update_slice(
                jnp.pad(old, (0, room), constant_values=-1), part, [end]
            ),
            kept,
            new,
        )
        keys = [search.pairs(edges).lengths(), edges.sources]
        order = row_order(edges.targets, keys, on_cpu=on_cpu)
        # An edge stays unless the one `most` places before it has the same target.
        earlier = lax.iota(jnp.int32, size + room) - most
        stays = (earlier < 0) | (take(edges.targets, earlier) != edges.targets)
        stays &= edges.targets >= 0
        slots = jnp.where(stays, stays.cumsum(dtype=jnp.int32) - 1, -1)
        return cursor, degrees, jax.tree.map(lambda x: put(blank, slots, x), take(edges, order))

    blank = jnp.full(size, -1, jnp.int32)
    start = vary_like((cursor, jnp.zeros(count, jnp.int32), Edges(*[blank] * 3)), search.spans)
    _, degrees, edges = lax.while_loop(lambda state: search.has_more(state[0]), visit, start)
    return saturating_sum(degrees), edges
