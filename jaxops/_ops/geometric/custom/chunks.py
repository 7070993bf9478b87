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
from jaxops._numerics.loops import nth_window
from jaxops._numerics.workarounds import loop_buffer
from jaxops._ops.geometric.csr import Csr
from jaxops._ops.geometric.custom.programs import Port, Program, Reach
from jaxops._ops.geometric.custom.rows import DROPPING, NATIVELY, Mover
from jaxops._ops.geometric.edges import Edges, Role
from jaxops._ops.geometric.xla.walk import Walk


class Chunk(NamedTuple):
    """Some edges. Padding, and an edge that was seen already, reads the rows of a real one."""

    edges: Edges
    indices: dict[Role, Array]
    is_real: Array
    mover: Mover

    def read(self, reach: Reach, array: Array) -> Array:
        """The edges' rows of an array."""
        return array if reach == "shared" else self.mover.read(array, self.indices[reach])

    def inputs(self, program: Program, arrays: Sequence[Array]) -> list[Array]:
        """The arguments of the program's `compute`."""
        return [self.is_real, *map(self.read, (port.reach for port in program.inputs), arrays)]

    def owners(self, role: Role) -> Array:
        """Where to write each edge's row; out of range for padding."""
        index = self.indices[role]
        return jnp.where(self.is_real, index, size_like(self.edges.count(role), index))


class Route(NamedTuple):
    """The order in which to visit the edges: by target if they are grouped so, else as given.

    Only on a CPU it `stops_early`, at the last real edge. An accelerator would have to ask the host
    after every chunk whether to go on.
    """

    edges: Edges
    by_target: Csr | None
    chunk_length: int
    mover: Mover
    stops_early: bool

    def fold(self, visit: Callable[[Any, Chunk], Any], start: Any, passes: int = 1) -> Any:
        """Every pass runs the same compiled code."""
        total, (indices, is_real) = self.edges.count("edge"), self._in_order()
        first = lax.argmax(is_real, 0, jnp.int32)
        stand_ins = {role: index[first] for role, index in indices.items()}
        end: Any = total
        if self.stops_early or not is_static(total):
            end = jnp.where(is_real, lax.iota(jnp.int32, total) + 1, 0).max()
        chunks = (end + self.chunk_length - 1) // self.chunk_length

        def step(number: Array, carry: Any) -> Any:
            window = nth_window(number % chunks, total, self.chunk_length)
            counts = window.read(is_real) & window.fresh()
            own = {r: jnp.where(counts, window.read(indices[r]), stand_ins[r]) for r in indices}
            return visit(carry, Chunk(self.edges, own, counts, self.mover))

        return lax.fori_loop(
            np.int32(0), np.int32(passes) * chunks, step, vary_like(start, self.edges)
        )

    def _in_order(self) -> tuple[dict[Role, Array], Array]:
        edges, places = self.edges, lax.iota(jnp.int32, self.edges.count("edge"))
        if self.by_target is None:
            sources, targets = signed(edges.sources), signed(edges.targets)
            return {"source": sources, "target": targets, "edge": places}, edges.is_real()
        offsets, entries = self.by_target
        targets = signed(self.mover.read(edges.targets, entries[:, 1]))
        return {
            "source": entries[:, 0],
            "target": targets,
            "edge": entries[:, 1],
        }, places < offsets[-1]


class _Total(NamedTuple):
    """How one result is added up."""

    start: Any
    add: Callable[[Any, Chunk, Array], Any]
    finish: Callable[[Any], Array]


def _total_of(route: Route, result: Port) -> _Total:
    edges, reach = route.edges, result.reach
    zeros = loop_buffer(result.type_for(edges).shape, result.dtype)
    if reach == "shared":
        start = running_sum(zeros, edges.count("edge") // route.chunk_length)

        def add_term(total: Any, chunk: Chunk, term: Array) -> Any:
            # If no edge at all is real, padding has read rows that may hold anything.
            return add_to(total, jnp.where(chunk.is_real.any(), term, 0))

        return _Total(start, add_term, lambda total: total[0])
    if reach == "edge":

        def write(total: Array, chunk: Chunk, rows: Array) -> Array:
            return total.at[chunk.owners("edge")].set(rows, **DROPPING)

        return _Total(zeros, write, lambda total: total)
    # The kernel rounds a row's total once for each chunk, not for each edge.
    roundings = edges.count("edge") // (route.chunk_length if route.mover is NATIVELY else 1)
    is_short = not is_long(roundings, zeros.dtype)
    walk = Walk(edges, 16 * route.chunk_length)  # Counting takes little room for each edge.
    sums = PartialSums() if is_short else walk.partial_sums(reach, zeros.dtype)

    def add(parts: Any, chunk: Chunk, rows: Array) -> Any:
        index = sums.row_of(chunk.owners(reach), chunk.indices["edge"])
        return sums.add(parts, index, rows, route.mover.add)

    return _Total(sums.with_spare_rows(zeros), add, sums.total)


def add_up(route: Route, arrays: Sequence[Array], *, program: Program) -> list[Array]:
    """The step `steps.run_program`."""
    totals = [_total_of(route, result) for result in program.results]

    def visit(carries: list[Any], chunk: Chunk) -> list[Any]:
        parts = zip(totals, carries, program.compute(*chunk.inputs(program, arrays)), strict=True)
        return [total.add(carry, chunk, widen(rows)) for total, carry, rows in parts]

    carries = route.fold(visit, [total.start for total in totals])
    parts = zip(totals, carries, program.results, strict=True)
    return [cast(total.finish(carry), result.dtype) for total, carry, result in parts]
