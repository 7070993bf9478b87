"""Walking all edges at once: the plain form, for few edges and for compilers that fuse it."""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.dtypes import cast, extreme_identity, widen
from jaxops._core.indices import signed, size_like
from jaxops._core.sizes import Shape, Size
from jaxops._numerics.long_sums import lane_of, lanes_for
from jaxops._numerics.loops import Window
from jaxops._numerics.workarounds import loop_buffer, unshared_full
from jaxops._ops.geometric.edges import Edges, Role, Table, per_row
from jaxops._ops.geometric.xla.features import sum_features


class Ends(NamedTuple):
    """Some edges: how many, and how to pick their rows from a table. Padding picks any row."""

    size: Size
    pick: Callable[[Table], Array]

    def read(self, table: Table) -> Array:
        """The rows, in the accumulation dtype."""
        return widen(self.pick(table))


# Computes one row for each of some edges.
PerEdge = Callable[[Ends], Array]


class Chunk(NamedTuple):
    """A window of the edges, and which of them are not padding."""

    window: Window
    nodes: dict[Role, Array]
    real: Array

    @classmethod
    def of(cls, edges: Edges, window: Window) -> "Chunk":
        """The edges in a window."""
        sources, targets = signed(window.read(edges.sources)), signed(window.read(edges.targets))
        real = dataclasses.replace(edges, sources=sources, targets=targets).is_real()
        return cls(window, {"source": sources, "target": targets}, real)

    @property
    def ends(self) -> Ends:
        """The edges, for a `PerEdge`."""
        return Ends(self.window.size, self._pick)

    def owners(self, side: Role, size: Size) -> Array:
        """Each edge's node at `side`, or `size` for padding and for an edge seen already."""
        index = self.nodes[side]
        return jnp.where(self.real & self.window.fresh(), index, size_like(size, index))

    def _pick(self, table: Table) -> Array:
        if table.role == "edge":
            return self.window.read(table.rows)
        return rows_of(table.rows, jnp.where(self.real, self.nodes[table.role], 0))


@dataclasses.dataclass(frozen=True)
class Walk:
    """A way to visit the edges, for rows of at most `width` elements. Padding reaches no result."""

    edges: Edges
    width: Size

    def reduce(self, per_edge: PerEdge, side: Role, kind: str) -> Array:
        """The "sum", "max" or "min" of the edges' rows at their "source" or "target" nodes."""
        size, row = self.edges.count(side), self._row_type(per_edge)
        lanes = lanes_for(self.edges.count("edge"), size, row.dtype) if kind == "sum" else 1

        def visit(nodes: Array, chunk: Chunk) -> Array:
            index = chunk.owners(side, size)
            if lanes > 1:
                places = lax.iota(jnp.int32, chunk.window.size) + chunk.window.start
                index = index * lanes + cast(lane_of(places, lanes), index.dtype)
            return merge_rows(nodes, index, per_edge(chunk.ends), kind)

        nodes = self._fold(visit, self._start(row, side, kind, lanes), per_edge, side)
        return nodes if lanes == 1 else nodes.reshape(size, lanes, *row.shape[1:]).sum(1)

    def plainly(self) -> "Walk":
        """The walk that is quickest to compile, among those that need as little memory."""
        return self

    def map(self, per_edge: PerEdge) -> Array:
        """Each edge's row, in the caller's order, and zeros for padding."""
        row = self._row_type(per_edge)

        def visit(rows: Array, chunk: Chunk) -> Array:
            values = jnp.where(per_row(chunk.real, row.ndim), per_edge(chunk.ends), 0)
            return chunk.window.write(rows, values)

        start = loop_buffer((self.edges.count("edge"), *row.shape[1:]), row.dtype)
        if math.prod(row.shape[1:]) == self.width:  # No loop could hold less than the result.
            return visit(start, self._whole())
        return self._fold(visit, start, per_edge, "edge")

    def reduce_and_map(
        self, to_nodes: PerEdge, side: Role, to_edges: PerEdge, features: Shape
    ) -> tuple[Array, Array]:
        """`to_nodes` summed at `side`, and `to_edges` summed down to `features` by edge."""
        by_edge = self.map(lambda ends: sum_features(to_edges(ends), features))
        return self.reduce(to_nodes, side, "sum"), by_edge

    def _fold(
        self, visit: Callable[[Array, Chunk], Array], start: Array, per_edge: PerEdge, role: Role
    ) -> Array:
        """Fold `visit`, which computes `per_edge` into a table of `role`, over the edges."""
        return visit(start, self._whole())

    def _whole(self) -> Chunk:
        return Chunk.of(self.edges, Window(0, self.edges.count("edge"), 0))

    def _row_type(self, per_edge: PerEdge) -> jax.ShapeDtypeStruct:
        def some_row(table: Table) -> Array:
            return jnp.zeros((1, *table.rows.shape[1:]), table.rows.dtype)

        return jax.eval_shape(lambda: per_edge(Ends(1, some_row)))

    def _start(self, row: jax.ShapeDtypeStruct, side: Role, kind: str, lanes: int = 1) -> Array:
        identity = np.zeros((), row.dtype) if kind == "sum" else extreme_identity(row.dtype, kind)
        anchor = self.edges.sources if side == "source" else self.edges.targets
        return unshared_full((self.edges.count(side) * lanes, *row.shape[1:]), identity, anchor)


def rows_of(table: Array, index: Array) -> Array:
    """`table[index]` for an index known to be in range."""
    return table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def merge_rows(table: Array, index: Array, rows: Array, kind: str) -> Array:
    """Reduce `rows` into `table[index]`, dropping those whose index is too large."""
    merge = getattr(table.at[index], "add" if kind == "sum" else kind)
    return merge(rows, mode="drop", wrap_negative_indices=False)
