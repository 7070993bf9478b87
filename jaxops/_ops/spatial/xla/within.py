"""The radius search in XLA: wrap the points, build a cell list, collect the edges, sort them."""

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.errors import error
from jaxops._core.sizes import MAX_AXIS, Size, is_static, surely_less
from jaxops._numerics.loops import map_windows
from jaxops._ops.spatial.clouds import Cloud
from jaxops._ops.spatial.lattices import Lattices
from jaxops._ops.spatial.xla.candidates import RUN, Cursor
from jaxops._ops.spatial.xla.capping import nearest_edges
from jaxops._ops.spatial.xla.collecting import SPARE_EDGES, Search
from jaxops._ops.spatial.xla.grid import Spans, cell_list
from jaxops._ops.spatial.xla.indexing import take
from jaxops._ops.spatial.xla.pairs import Points
from jaxops._ops.spatial.xla.row_order import row_order
from jaxops._ops.spatial.xla.wrapping import with_headroom, wrap

# How many items of points in three dimensions are tested at a time.
TILE, BLOCK = 2**12, 2**19
_MIN_ITEMS = 512


def _block_size(spans: Spans, features: Size, capacity: Size, most: int) -> int:
    """No more items than the search is likely to have."""
    most = most * 4 // max(features if is_static(features) else 16, 4)
    if is_static(spans.begins.size, capacity):
        most = min(max(spans.begins.size, capacity // 2, _MIN_ITEMS), most)
    return max(most, 2)  # A block's last item is left empty.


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
    cells = None if wrapped is None else wrapped.cells
    order, spans = cell_list(parts.sum(0), ids, radius, cells)
    if surely_less(MAX_AXIS - BLOCK, spans.begins.size):
        raise error(ValueError, f"without the kernels, x cannot have as many as {count:,} points.")
    given = Points(parts, lax.iota(jnp.int32, count), radii)
    runs = (count + RUN - 1) // RUN
    order = jnp.pad(order, (0, runs * RUN - count)).reshape(runs, RUN)
    block = _block_size(spans, features, capacity, TILE if in_cache else BLOCK)
    search = Search(given, take(given, order), ids, spans, cells, radius, block, options)
    # With nothing to search, the cursor starts past the end.
    first = jnp.where(is_usable & (radius > 0), 0, MAX_AXIS).astype(jnp.int32)
    cursor = Cursor(first, jnp.int32(0), jnp.int32(0))
    if max_neighbors is None:
        _, total, edges = search.collect(cursor, capacity + SPARE_EDGES, MAX_AXIS)
        keys = [edges.sources]  # A source's images are found in their order.
    else:
        total, edges = nearest_edges(search, cursor, capacity, max(max_neighbors, 1), in_cache)
        total, keys = total * min(max_neighbors, 1), [edges.sources, edges.images]
    order = row_order(edges.targets, keys, on_cpu=in_cache)[:capacity]

    def listed(order: Array) -> list[Array]:
        own = take(edges, order)
        is_real = (own.targets >= 0) & (total > 0) & (total < MAX_AXIS)
        shifts = jnp.zeros((order.shape[0], 0), jnp.int32)
        if wrapped is not None:
            moves = take(wrapped.origins, own.targets) - take(wrapped.origins, own.sources)
            shifts = (jnp.stack(search.pairs(own).shifts()).astype(jnp.int32) + moves).T
        ends = (jnp.where(is_real, end, -1) for end in (own.sources, own.targets))
        return [*ends, jnp.where(is_real[:, None], shifts, 0)]

    lists = map_windows(listed, (order,), block * RUN)
    return [*lists, jnp.where(is_usable, total, -1)]
