"""The compiled update of a `NeighborList`, which searches again only when it must."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.dtypes import DType
from jaxops._core.faults import check_indices, drops_faults, poisoned, raise_if_checking
from jaxops._core.indices import size_like
from jaxops._core.sharding import vary_like
from jaxops._core.staging import compiled
from jaxops._numerics.ranges import all_in_batch
from jaxops._numerics.workarounds import block_fma
from jaxops._ops.spatial.drift import Settings, holds_all_pairs
from jaxops._ops.spatial.radius import RadiusGraph, radius_graph

UNSEARCHABLE = (
    "r or skin is negative or NaN, or a cell could not be searched: its periodic vectors must be "
    "finite and independent, and not tiny beside r or x."
)
OVERFLOW_MESSAGE = "a search found {} edges, but max_edges is {}. Build the list with more room."


class LastSearch(NamedTuple):
    """The last search, with the points and cell that it saw, and the totals up to it."""

    edges: RadiusGraph
    x: Array
    cell: Array | None
    peak_edges: Array
    number: Array

    def has_failed(self) -> Array:
        """Whether this or an earlier search had too many edges, or a bad r, skin or cell."""
        peak = self.peak_edges
        return (peak < 0) | (peak > size_like(self.edges.src_index.shape[-1], peak))


def detached(array: Array, dtype: DType) -> Array:
    """`array` without a derivative, or a weak type that would change the type of a scan's carry."""
    return lax.convert_element_type(block_fma(lax.stop_gradient(array)), dtype)


@compiled
def search_if_due(
    last: LastSearch, settings: Settings, x: Array, cell: Array | None, *, marks_faults: bool
) -> tuple[LastSearch, Array | None]:
    """The search that is valid for `x` and `cell`, and that cell as the list stores it.

    With `marks_faults` a failed list gets indices out of range. Otherwise the caller must raise.
    """
    x = detached(x, last.x.dtype)
    cell = None if cell is None else detached(cell, x.dtype)
    is_complete = holds_all_pairs(x, cell, last.x, last.cell, settings)

    def kept() -> LastSearch:
        return vary_like(last, is_complete)

    def searched() -> LastSearch:
        # Under vmap this runs for all items, if one needs it.
        found = _search(last, x, cell, settings)
        return jax.tree.map(lambda old, new: jnp.where(is_complete, old, new), last, found)

    def updated() -> LastSearch:
        return lax.cond(all_in_batch(is_complete), kept, searched)

    if not marks_faults or drops_faults():
        return updated(), cell
    # The usual step, with no search and no fault, does not pass over the edges.
    is_usual = all_in_batch(is_complete & ~last.has_failed())
    return lax.cond(is_usual, kept, lambda: _with_faults_marked(updated())), cell


def _search(last: LastSearch, x: Array, cell: Array | None, settings: Settings) -> LastSearch:
    room, flags = last.edges.src_index.shape[0], settings.flags
    periodic = [axis in settings.axes for axis in range(x.shape[1])] if flags is None else flags
    with check_indices(False):  # Faults are marked later, from `peak_edges`.
        edges = radius_graph(
            x,
            settings.radius,
            room,
            batch=settings.ids,
            cell=cell,
            periodic=periodic,
            half=settings.half,
        )
    count, peak = edges.num_edges, last.peak_edges
    # An overflow gives NaN forces and so may spoil the cell, which must not hide the count.
    is_unsearchable = (peak < 0) | ((count < 0) & (peak <= size_like(room, peak)))
    peak = jnp.where(is_unsearchable, -1, jnp.maximum(peak, count))
    return LastSearch(edges, x, cell, peak, last.number + 1)


def _with_faults_marked(search: LastSearch) -> LastSearch:
    edges, peak = search.edges, search.peak_edges
    room = size_like(edges.src_index.shape[0], peak)
    flags = [
        raise_if_checking(peak < 0, f"NeighborList.update: {UNSEARCHABLE}", peak),
        raise_if_checking(peak > room, f"NeighborList.update: {OVERFLOW_MESSAGE}", peak, room),
    ]
    return search._replace(edges=RadiusGraph(*poisoned(edges[:2], flags), *edges[2:]))
