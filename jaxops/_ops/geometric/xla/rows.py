"""Walking edges as neighbour lists, cut into rows of equal width.

A row's gathers are written out side by side, so XLA fuses them into one parallel loop with many
loads in flight, and only one row in `width` is scattered. A hub is just many rows.
"""

import functools
import math
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.dtypes import is_inexact
from jaxops._core.sizes import Shape
from jaxops._numerics.long_sums import SHORT_SUM
from jaxops._numerics.loops import Window, sweep, true_after
from jaxops._numerics.ranges import everywhere
from jaxops._numerics.workarounds import loop_buffer
from jaxops._ops.geometric.edges import Role, Table, per_row
from jaxops._ops.geometric.neighbour_lists import Rows
from jaxops._ops.geometric.xla.chunks import ChunkWalk, chunk_rows
from jaxops._ops.geometric.xla.features import sum_features_together
from jaxops._ops.geometric.xla.sorting import Grouping, sort_edges
from jaxops._ops.geometric.xla.walk import Ends, PerEdge, Walk, merge_rows, rows_of

_Carry = TypeVar("_Carry")

_COMBINE = {"sum": jnp.add, "max": jnp.maximum, "min": jnp.minimum}
_HUB_ROWS = 256
_CHUNKS_PER_STEP = 16
_CHUNKS_KEPT_IN_CACHE = 8  # For a step that reads its neighbours twice.


class RowWalk(ChunkWalk):
    """Takes the rows of a prepared graph, or sorts the edges. Per-edge results go by chunks."""

    def reduce(self, per_edge: PerEdge, side: Role, kind: str) -> Array:
        """The "sum", "max" or "min" of the edges' rows at their "source" or "target" nodes."""
        visit = functools.partial(self._merge, per_edge, side, kind)
        return self._fold_rows(
            visit, self._start(self._row_type(per_edge), side, kind), side, _CHUNKS_PER_STEP
        )

    def reduce_and_map(
        self, to_nodes: PerEdge, side: Role, to_edges: PerEdge, features: Shape
    ) -> tuple[Array, Array]:
        """Both results in one pass, while the neighbours' rows are in cache."""
        if math.prod(features) == self.width:
            return super().reduce_and_map(to_nodes, side, to_edges, features)

        @jax.named_scope("jaxops.one_pass")
        def visit(state: tuple[Array, Array], rows: Rows) -> tuple[Array, Array]:
            nodes = self._merge(to_nodes, side, "sum", state[0], rows)
            # This orders the two parts, and keeps XLA from storing gathers for both to share.
            is_done = true_after(nodes.reshape(-1).real)
            rows = rows._replace(neighbours=jnp.where(is_done, rows.neighbours, 0))
            return nodes, self._write(to_edges, side, state[1], rows)

        nodes = self._start(self._row_type(to_nodes), side, "sum")
        sums = loop_buffer((self.edges.count("edge"), *features), nodes.dtype)
        return self._fold_rows(visit, (nodes, sums), side, _CHUNKS_KEPT_IN_CACHE)

    def plainly(self) -> Walk:
        """The walk that is quickest to compile, among those that need as little memory."""
        return ChunkWalk(self.edges, self.width)

    def _grouping(self, side: Role) -> Grouping:
        if self.edges.lists is None:
            return sort_edges(self.edges, side)
        rows = self.edges.lists.by_source if side == "source" else self.edges.lists.by_target
        count, width = rows.edges.shape
        return Grouping(lambda window: Rows(*map(window.read, rows)), count, None, width)

    def _fold_rows(
        self, visit: Callable[[_Carry, Rows], _Carry], start: _Carry, side: Role, chunks: int
    ) -> _Carry:
        read, count, used, slots = self._grouping(side)
        limit = min(max(chunks * chunk_rows(self.width) // slots, 1), 2 * SHORT_SUM)

        def step(carry: _Carry, window: Window) -> _Carry:
            rows = read(window)
            return visit(carry, rows._replace(lengths=jnp.where(window.fresh(), rows.lengths, 0)))

        def step_if_used(carry: _Carry, window: Window) -> _Carry:
            if used is None:
                return step(carry, window)
            return lax.cond(
                everywhere(window.start >= used), lambda: carry, lambda: step(carry, window)
            )

        return sweep(step_if_used, start, count, limit, self.edges)

    def _merge(self, per_edge: PerEdge, side: Role, kind: str, nodes: Array, rows: Rows) -> Array:
        slots = self._slots(per_edge, side, rows)
        owners = jnp.where(rows.lengths > 0, rows.owners, len(nodes))
        if kind != "sum":  # A repeated slot changes no extreme.
            return merge_rows(nodes, owners, functools.reduce(_COMBINE[kind], slots), kind)
        slots[1:] = [_if_used(slot, rows.lengths, i) for i, slot in enumerate(slots[1:], 1)]
        return _add_rows(nodes, owners, rows.owners[:1], functools.reduce(jnp.add, slots))

    def _write(self, per_edge: PerEdge, side: Role, sums: Array, rows: Rows) -> Array:
        parts = sum_features_together(self._slots(per_edge, side, rows), sums.shape[1:])
        # Unused slots write their row's first result again, which is faster than skipping them.
        places = jnp.where(rows.lengths[None] > 0, rows.edges.T, len(sums)).ravel()
        return sums.at[places].set(jnp.concatenate(parts), mode="drop", wrap_negative_indices=False)

    def _slots(self, per_edge: PerEdge, side: Role, rows: Rows) -> list[Array]:
        """`per_edge` for each column of `rows`."""

        @jax.jit  # Traced once for all columns.
        def slot(number: Array) -> Array:
            def column(array: Array) -> Array:
                return Window(number, 1, 0).read(array, axis=1)[:, 0]

            def pick(table: Table) -> Array:
                if table.role != "edge":
                    index = rows.owners if table.role == side else column(rows.neighbours)
                    return rows_of(table.rows, index)
                if math.prod(table.rows.shape[1:]) == self.width:
                    return rows_of(table.rows, column(rows.edges))
                return column(rows_of(table.rows, rows.edges))  # One gather serves all columns.

            return per_edge(Ends(len(rows.owners), pick))

        return [slot(number) for number in np.arange(rows.edges.shape[1], dtype=np.int32)]


def _add_rows(nodes: Array, owners: Array, first: Array, sums: Array) -> Array:
    """Only a window's first node has a total from earlier windows.

    If it is a hub, that total would round each further row away, so its rows are summed first.
    """

    def with_a_hub(nodes: Array) -> Array:
        is_hub = owners == first
        total = jnp.where(per_row(is_hub, sums.ndim), sums, 0).sum(0, keepdims=True)
        nodes = merge_rows(nodes, jnp.where(is_hub, len(nodes), owners), sums, "sum")
        return merge_rows(nodes, first, total, "sum")

    if len(owners) <= _HUB_ROWS or not is_inexact(sums.dtype):
        return merge_rows(nodes, owners, sums, "sum")
    is_plain = everywhere((owners == first).sum() <= _HUB_ROWS)
    return lax.cond(
        is_plain, lambda nodes: merge_rows(nodes, owners, sums, "sum"), with_a_hub, nodes
    )


@jax.jit
def _if_used(slot: Array, lengths: Array, number: int) -> Array:
    return jnp.where(lax.broadcast_in_dim(lengths > number, slot.shape, (0,)), slot, 0)
