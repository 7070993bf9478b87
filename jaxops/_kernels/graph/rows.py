"""Edges prepared as neighbour lists, cut into rows of equal width.

A row's gathers are written out side by side, so XLA fuses them into one parallel loop with many
loads in flight, and only one row in `width` is scattered. A hub is just many rows.
"""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._core import staging
from jaxops._core.dtypes import widen
from jaxops._core.sizes import Size
from jaxops._kernels.graph.edges import (
    EdgeList,
    Ends,
    PerEdge,
    chunk_rows,
    fits_one_chunk,
    identity_of,
    merge_rows,
    per_row,
    rows_of,
)
from jaxops._kernels.loops import Window, sweep

_WIDTHS = (4, 8, 16)
_ROW_COST = 8  # Scattering a row takes about as long as this many slots.
_CHUNKS_PER_STEP = 4  # Nothing is prefetched here, so a step can be longer.
_COMBINE = {"sum": jnp.add, "max": jnp.maximum, "min": jnp.minimum}


class Rows(NamedTuple):
    """Each node's edges. A row's unused slots repeat its first, which is then in cache."""

    owners: Array  # (rows,)
    lengths: Array  # (rows,)
    neighbours: Array  # (rows, width)
    edges: Array  # (rows, width): places in the caller's order


def _stable_order(keys: np.ndarray) -> np.ndarray:
    # Sorting key and place as one integer is several times faster than a stable argsort.
    return np.sort((keys.astype(np.int64) << 32) | np.arange(keys.size)) & (2**32 - 1)


def _build_rows(owners: np.ndarray, neighbours: np.ndarray, places: np.ndarray) -> Rows:
    degrees = np.bincount(owners)
    width = min(_WIDTHS, key=lambda width: (-(-degrees // width)).sum() * (width + _ROW_COST))
    row_counts = -(-degrees // width)
    row_owners = np.repeat(np.arange(degrees.size), row_counts)
    skipped = (np.arange(row_owners.size) - (row_counts.cumsum() - row_counts)[row_owners]) * width
    lengths = np.minimum(degrees[row_owners] - skipped, width)
    firsts = (degrees.cumsum() - degrees)[row_owners] + skipped
    slots = np.arange(width)
    chosen = _stable_order(owners)[firsts[:, None] + slots * (slots < lengths[:, None])]
    parts = (row_owners, lengths, neighbours[chosen], places[chosen])
    return Rows(*(jax.device_put(part.astype(np.int32)) for part in parts))


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class PreparedEdges(EdgeList):
    """An edge list that also holds its edges grouped by either end."""

    by_source: Rows
    by_target: Rows
    degrees: Array

    def reduce(self, per_edge: PerEdge, side: str, kind: str, width: Size) -> Array:
        """Reduce each edge's row into its "source" or "target" node."""
        unsorted = functools.partial(super().reduce, per_edge, side, kind, width)
        rows = self.by_source if side == "source" else self.by_target
        if not rows.owners.size or fits_one_chunk(self.sources.size, width):
            return unsorted()
        size = self.num_sources if side == "source" else self.num_targets
        row = self._row_type(per_edge)
        identity = identity_of(kind, row.dtype)

        def step(nodes: Array, window: Window) -> Array:
            owners, lengths, neighbours, edges = map(window.read, rows)

            def slot(i: int) -> Array:
                pair = (owners, neighbours[:, i])
                indices = (*(pair if side == "source" else pair[::-1]), edges[:, i])
                values = per_edge(Ends(*(functools.partial(_pick, index) for index in indices)))
                return jnp.where(per_row(lengths > i, row.ndim), values, identity) if i else values

            merged = functools.reduce(_COMBINE[kind], map(slot, range(edges.shape[1])))
            return merge_rows(nodes, jnp.where(window.fresh(), owners, size), merged, kind)

        def by_rows() -> Array:
            start = jnp.full((size, *row.shape[1:]), identity)
            return sweep(step, start, rows.owners.size, _CHUNKS_PER_STEP * chunk_rows(width), self)

        return staging.by_platform(cpu=by_rows, accelerator=unsorted)

    def in_degree(self) -> Array:
        """How many edges reach each target."""
        return self.degrees


def _pick(index: Array, table: Array) -> Array:
    return widen(rows_of(table, index))


def prepare(
    sources: np.ndarray, targets: np.ndarray, num_sources: int, num_targets: int
) -> PreparedEdges:
    """Group checked edges by both ends, on the host."""
    sources, targets = sources.astype(np.int32), targets.astype(np.int32)
    places = np.flatnonzero((sources >= 0) & (targets >= 0))
    real_sources, real_targets = sources[places], targets[places]
    with jax.ensure_compile_time_eval():
        return PreparedEdges(
            jax.device_put(sources),
            jax.device_put(targets),
            num_sources,
            num_targets,
            by_source=_build_rows(real_sources, real_targets, places),
            by_target=_build_rows(real_targets, real_sources, places),
            degrees=jax.device_put(
                np.bincount(real_targets, minlength=num_targets).astype(np.int32)
            ),
        )
