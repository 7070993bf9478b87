"""Walking edges as neighbour lists, cut into rows of equal width.

A row's gathers are written out side by side, so XLA fuses them into one parallel loop with many
loads in flight, and only one row in `width` is scattered. A hub is just many rows.

An unused slot could carry a NaN into a derivative, so derivatives of the gradient rules walk the
edges unsorted.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.dtypes import widen
from jaxops._core.sizes import Size
from jaxops._kernels.graph import prefetch
from jaxops._kernels.graph.edges import Ends, PerEdge, chunk_rows, merge_rows, rows_of
from jaxops._kernels.graph.features import sum_features_together
from jaxops._kernels.graph.grouping import Grouping, Rows
from jaxops._kernels.loops import Window, sweep

_Carry = TypeVar("_Carry")

_COMBINE = {"sum": jnp.add, "max": jnp.maximum, "min": jnp.minimum}
_CHUNKS_PER_STEP = 16
_CHUNKS_KEPT_IN_CACHE = 8  # For a step that reads its neighbours twice.


class RowWalk(NamedTuple):
    """The rows of one side, for messages of `width` elements."""

    grouping: Grouping
    side: str
    width: Size

    def reduce(self, per_edge: PerEdge, kind: str, nodes: Array) -> Array:
        """Reduce each edge's row into its owner's row of `nodes`."""
        step = functools.partial(self._merge, per_edge, kind)
        return self._fold(step, nodes, _CHUNKS_PER_STEP)

    def reduce_and_map(
        self, to_nodes: PerEdge, to_edges: PerEdge, nodes: Array, sums: Array
    ) -> tuple[Array, Array]:
        """Add `to_nodes` into `nodes`, and write `to_edges`, summed to fit, into `sums`."""

        def step(state: tuple[Array, Array], rows: Rows) -> tuple[Array, Array]:
            nodes = self._merge(to_nodes, "sum", state[0], rows)
            # This orders the two parts, and keeps XLA from storing gathers for both to share.
            is_done = prefetch.after(nodes.reshape(-1).real)
            rows = rows._replace(neighbours=jnp.where(is_done, rows.neighbours, 0))
            return nodes, self._write(to_edges, state[1], rows)

        return self._fold(step, (nodes, sums), _CHUNKS_KEPT_IN_CACHE)

    def _fold(self, step: Callable[[_Carry, Rows], _Carry], start: _Carry, chunks: int) -> _Carry:
        read, count, used, slots = self.grouping
        limit = max(chunks * chunk_rows(self.width) // slots, 1)

        def visit(carry: _Carry, window: Window) -> _Carry:
            rows = read(window)
            return step(carry, rows._replace(lengths=jnp.where(window.fresh(), rows.lengths, 0)))

        def visit_if_used(carry: _Carry, window: Window) -> _Carry:
            if used is None:
                return visit(carry, window)
            return lax.cond(window.start < used, lambda: visit(carry, window), lambda: carry)

        return sweep(visit_if_used, start, count, limit, like=read(Window(0, 1, 0)))

    def _merge(self, per_edge: PerEdge, kind: str, nodes: Array, rows: Rows) -> Array:
        slots = self._slots(per_edge, rows)
        if kind == "sum":  # A repeated slot would change no extreme.
            slots[1:] = [_if_used(slot, rows.lengths, i) for i, slot in enumerate(slots[1:], 1)]
        owners = jnp.where(rows.lengths > 0, rows.owners, len(nodes))
        return merge_rows(nodes, owners, functools.reduce(_COMBINE[kind], slots), kind)

    def _write(self, per_edge: PerEdge, sums: Array, rows: Rows) -> Array:
        parts = sum_features_together(self._slots(per_edge, rows), sums.shape[1:])
        # Unused slots write their row's first result again, which is faster than skipping them.
        places = jnp.where(rows.lengths[None] > 0, rows.edges.T, len(sums)).ravel()
        return sums.at[places].set(jnp.concatenate(parts), mode="drop", wrap_negative_indices=False)

    def _slots(self, per_edge: PerEdge, rows: Rows) -> list[Array]:
        """`per_edge` for each column of `rows`."""

        @jax.jit  # Traced once for all columns.
        def slot(number: Array) -> Array:
            def column(table: Array) -> Array:
                return Window(number, 1, 0).read(table, axis=1)[:, 0]

            def owner(table: Array) -> Array:
                return widen(rows_of(table, rows.owners))

            def neighbour(table: Array) -> Array:
                return widen(rows_of(table, column(rows.neighbours)))

            def edge(table: Array) -> Array:
                if math.prod(table.shape[1:]) == self.width:
                    return widen(rows_of(table, column(rows.edges)))
                return widen(column(rows_of(table, rows.edges)))  # One gather serves all columns.

            ends = (owner, neighbour) if self.side == "source" else (neighbour, owner)
            return per_edge(Ends(*ends, edge))

        return [slot(number) for number in np.arange(self.grouping.width, dtype=np.int32)]


@jax.jit
def _if_used(slot: Array, lengths: Array, number: int) -> Array:
    return jnp.where(lax.broadcast_in_dim(lengths > number, slot.shape, (0,)), slot, 0)
