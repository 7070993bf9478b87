"""Running a program over the edges, a chunk at a time."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.dtypes import cast, widen
from jaxops._core.indices import signed, size_like
from jaxops._core.sharding import vary_like
from jaxops._core.sizes import is_static
from jaxops._numerics.long_sums import PartialSums, add_to, is_long, running_sum
from jaxops._numerics.loops import Window, nth_window
from jaxops._numerics.workarounds import loop_buffer
from jaxops._ops.geometric.csr import Csr
from jaxops._ops.geometric.custom.programs import ArrayRole, ArraySpec, Program
from jaxops._ops.geometric.custom.row_ops import NATIVE_ROW_OPS, RowOps
from jaxops._ops.geometric.edges import Edges, Role, per_row
from jaxops._ops.geometric.xla.edge_loop import DROP_OUT_OF_RANGE, EdgeLoop


class Chunk(NamedTuple):
    """A chunk of edges. Padding, and edges of an earlier chunk, read the rows of a real edge."""

    edges: Edges
    indices: dict[Role, Array]
    is_real: Array
    row_ops: RowOps
    # If the edges come in their given order, their window and the real edge that padding reads.
    in_place: tuple[Window, Array] | None

    def read(self, role: ArrayRole, array: Array) -> Array:
        """The edges' rows of an array."""
        if role == "edge" and self.in_place and jnp.issubdtype(array.dtype, jnp.number):
            window, placeholder = self.in_place  # XLA fuses a slice with its readers.
            other = lax.dynamic_index_in_dim(array, placeholder)
            return jnp.where(per_row(self.is_real, array.ndim), window.read(array), other)
        return array if role == "shared" else self.row_ops.read(array, self.indices[role])

    def inputs(self, program: Program, arrays: Sequence[Array]) -> list[Array]:
        """The arguments of the program's `compute`."""
        return [self.is_real, *map(self.read, (spec.role for spec in program.inputs), arrays)]

    def owners(self, role: Role) -> Array:
        """Where to write each edge's row; out of range for padding."""
        index = self.indices[role]
        return jnp.where(self.is_real, index, size_like(self.edges.count(role), index))


class Schedule(NamedTuple):
    """How to visit the edges: in the order of the CSR `by_target`, or as given if that is None.

    With `stops_early` the loop ends at the last real edge. That is only for CPUs, since an
    accelerator would have to ask the host after every chunk whether to go on.
    """

    edges: Edges
    by_target: Csr | None
    chunk_length: int
    row_ops: RowOps
    stops_early: bool

    def fold(self, visit: Callable[[Any, Chunk], Any], start: Any, passes: int = 1) -> Any:
        """Fold `visit` over the chunks `passes` times. All passes run the same compiled code."""
        total, (indices, is_real) = self.edges.count("edge"), self._in_order()
        first = lax.argmax(is_real, 0, jnp.int32)
        placeholders = {role: index[first] for role, index in indices.items()}
        end: Any = total
        if self.stops_early or not is_static(total):
            end = jnp.where(is_real, lax.iota(jnp.int32, total) + 1, 0).max()
        chunks = (end + self.chunk_length - 1) // self.chunk_length

        def step(number: Array, carry: Any) -> Any:
            window = nth_window(number % chunks, total, self.chunk_length)
            is_active = window.read(is_real) & window.is_new()
            chunk_indices = {
                r: jnp.where(is_active, window.read(indices[r]), placeholders[r]) for r in indices
            }
            in_place = (window, first) if self.by_target is None else None
            return visit(carry, Chunk(self.edges, chunk_indices, is_active, self.row_ops, in_place))

        start = vary_like(start, self.edges)
        if isinstance(chunks, int) and passes * chunks == 1:
            return step(jnp.int32(0), start)
        return lax.fori_loop(np.int32(0), np.int32(passes) * chunks, step, start)

    def _in_order(self) -> tuple[dict[Role, Array], Array]:
        """In the order of the visits: each edge's row for every role, and whether it is real."""
        edges, positions = self.edges, lax.iota(jnp.int32, self.edges.count("edge"))
        if self.by_target is None:
            sources, targets = signed(edges.sources), signed(edges.targets)
            return {"source": sources, "target": targets, "edge": positions}, edges.is_real()
        offsets, entries = self.by_target
        targets = signed(self.row_ops.read(edges.targets, entries[:, 1]))
        indices: dict[Role, Array] = {
            "source": entries[:, 0],
            "target": targets,
            "edge": entries[:, 1],
        }
        return indices, positions < offsets[-1]


class _Accumulator(NamedTuple):
    """Accumulates one result over the chunks."""

    start: Any
    add: Callable[[Any, Chunk, Array], Any]
    finish: Callable[[Any], Array]


def _accumulator_for(schedule: Schedule, result: ArraySpec) -> _Accumulator:
    edges, role = schedule.edges, result.role
    zeros = loop_buffer(result.type_for(edges).shape, result.dtype)
    if role == "shared":
        start = running_sum(zeros, edges.count("edge") // schedule.chunk_length)

        def add_term(total: Any, chunk: Chunk, term: Array) -> Any:
            # If no edge at all is real, padding has read rows that may hold anything.
            return add_to(total, jnp.where(chunk.is_real.any(), term, 0))

        return _Accumulator(start, add_term, lambda total: total[0])
    if role == "edge":

        def write(total: Array, chunk: Chunk, rows: Array) -> Array:
            return total.at[chunk.owners("edge")].set(rows, **DROP_OUT_OF_RANGE)

        return _Accumulator(zeros, write, lambda total: total)
    # The kernel rounds a row's total once for each chunk, not for each edge.
    roundings = edges.count("edge") // (
        schedule.chunk_length if schedule.row_ops is NATIVE_ROW_OPS else 1
    )
    is_short = not is_long(roundings, zeros.dtype)
    # Counting degrees needs little memory per edge.
    loop = EdgeLoop(edges, 16 * schedule.chunk_length)
    sums = PartialSums() if is_short else loop.partial_sums(role, zeros.dtype)

    def add(parts: Any, chunk: Chunk, rows: Array) -> Any:
        index = sums.row_of(chunk.owners(role), chunk.indices["edge"])
        return sums.add(parts, index, rows, schedule.row_ops.add)

    return _Accumulator(sums.with_spare_rows(zeros), add, sums.total)


def accumulate(schedule: Schedule, arrays: Sequence[Array], *, program: Program) -> list[Array]:
    """The step `steps.run_program`."""
    totals = [_accumulator_for(schedule, result) for result in program.results]

    def visit(carries: list[Any], chunk: Chunk) -> list[Any]:
        parts = zip(totals, carries, program.compute(*chunk.inputs(program, arrays)), strict=True)
        return [total.add(carry, chunk, widen(rows)) for total, carry, rows in parts]

    carries = schedule.fold(visit, [total.start for total in totals])
    parts = zip(totals, carries, program.results, strict=True)
    return [cast(total.finish(carry), result.dtype) for total, carry, result in parts]
