"""The XLA loop that maps or scatter-reduces over the edges, in chunks or all at once."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.dtypes import DType, extreme_identity, widen
from jaxops._core.indices import signed, size_like
from jaxops._core.sizes import Size
from jaxops._numerics.long_sums import PartialSums, is_long, partial_sums
from jaxops._numerics.loops import Window, scan_windows
from jaxops._numerics.workarounds import from_ordered_bits, loop_buffer, ordered_bits
from jaxops._ops.geometric.edges import Edges, Role, Table, per_row

_Carry = TypeVar("_Carry")
DROP_OUT_OF_RANGE: dict[str, Any] = {"mode": "drop", "wrap_negative_indices": False}


class RowReader(NamedTuple):
    """Reads the rows of `size` edges from any table. Padding reads an arbitrary row."""

    size: Size
    pick: Callable[[Table], Array]

    def read(self, table: Table) -> Array:
        """The rows, in the accumulation dtype."""
        return widen(self.pick(table))


# Computes one row for each edge of a chunk.
PerEdge = Callable[[RowReader], Array]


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
    def reader(self) -> RowReader:
        """The reader to pass to a `PerEdge` function."""
        return RowReader(self.window.size, self._pick)

    def owners(self, side: Role, size: Size) -> Array:
        """Each edge's node at `side`, or `size` for padding and edges of an earlier window."""
        index = self.nodes[side]
        return jnp.where(self.real & self.window.is_new(), index, size_like(size, index))

    def _pick(self, table: Table) -> Array:
        if table.role == "edge":
            return self.window.read(table.rows)
        index = jnp.where(self.real, self.nodes[table.role], 0)
        return table.rows.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


class EdgeLoop(NamedTuple):
    """Visits `chunk_length` edges at a time, or all if it is None. Padding affects no result."""

    edges: Edges
    chunk_length: int | None

    def reduce(self, per_edge: PerEdge, side: Role, kind: str) -> Array:
        """The "sum", "max" or "min" of the edges' rows at their "source" or "target" nodes."""
        if kind == "sum":
            return self._sum(per_edge, side)
        size, row = self.edges.count(side), _row_type(per_edge)

        def visit(keys: Array, chunk: Chunk) -> Array:
            merge = getattr(keys.at[chunk.owners(side, size)], kind)
            return merge(ordered_bits(per_edge(chunk.reader), kind), **DROP_OUT_OF_RANGE)

        start = jnp.full((size, *row.shape[1:]), extreme_identity(row.dtype, kind))
        return from_ordered_bits(self._fold(visit, ordered_bits(start, kind)), row.dtype)

    def map(self, per_edge: PerEdge, shrinks: bool = False) -> Array:
        """Each edge's row, in the caller's order. `shrinks` says that a wider row is summed."""

        def rows_in(chunk: Chunk) -> Array:
            rows = per_edge(chunk.reader)
            return jnp.where(per_row(chunk.real, rows.ndim), rows, 0)

        if not shrinks:  # No intermediate is larger than the result, so a loop saves nothing.
            return rows_in(self._whole())
        row = _row_type(per_edge)
        start = loop_buffer((self.edges.count("edge"), *row.shape[1:]), row.dtype)
        return self._fold(lambda rows, chunk: chunk.window.write(rows, rows_in(chunk)), start)

    def partial_sums(self, side: Role, dtype: DType) -> PartialSums:
        """Split the sums of high-degree nodes over several rows, to keep a scatter accurate."""
        if not is_long(self.edges.count("edge"), dtype):
            return PartialSums()
        if self.edges.adjacency is not None:
            degrees = jnp.diff(self.edges.adjacency.by(side).offsets)
        else:
            degrees = self._sum(lambda reader: jnp.ones(reader.size, jnp.int32), side)
        return partial_sums(degrees, self.edges.count("edge"))

    def _sum(self, per_edge: PerEdge, side: Role) -> Array:
        row = _row_type(per_edge)
        sums = self.partial_sums(side, row.dtype)

        def visit(totals: tuple[Array, Array], chunk: Chunk) -> tuple[Array, Array]:
            positions = lax.iota(jnp.int32, chunk.window.size) + chunk.window.start
            index = sums.row_of(chunk.owners(side, self.edges.count(side)), positions)
            return sums.add(totals, index, per_edge(chunk.reader))

        zeros = jnp.zeros((self.edges.count(side), *row.shape[1:]), row.dtype)
        return sums.total(self._fold(visit, sums.with_spare_rows(zeros)))

    def _fold(self, visit: Callable[[_Carry, Chunk], _Carry], start: _Carry) -> _Carry:
        if self.chunk_length is None:
            return visit(start, self._whole())

        def step(carry: _Carry, window: Window) -> _Carry:
            return visit(carry, Chunk.of(self.edges, window))

        return scan_windows(step, start, self.edges.count("edge"), self.chunk_length, self.edges)

    def _whole(self) -> Chunk:
        return Chunk.of(self.edges, Window(0, self.edges.count("edge"), 0))


def _row_type(per_edge: PerEdge) -> jax.ShapeDtypeStruct:
    def some_row(table: Table) -> Array:
        return jnp.zeros((1, *table.rows.shape[1:]), table.rows.dtype)

    return jax.eval_shape(lambda: per_edge(RowReader(1, some_row)))
