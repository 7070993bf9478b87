"""Programs as steps."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax import Array

from jaxops._core.dispatch import Implementation
from jaxops._core.faults import raises_faults
from jaxops._core.internals.avals import varying_axes
from jaxops._core.steps import is_unsharded, loop_over_batch, step
from jaxops._native.calls import native
from jaxops._ops.geometric.custom import chunks, winners
from jaxops._ops.geometric.custom.arithmetic import with_kernels
from jaxops._ops.geometric.custom.programs import Program
from jaxops._ops.geometric.custom.rows import IN_XLA, NATIVELY, Mover
from jaxops._ops.geometric.edges import Edges
from jaxops._ops.geometric.native import can_sort, csr_of

# An accelerator needs this many times more edges at once than a CPU's cache holds.
_BLOCK_CHUNKS = 64


def _implementations(loop: Callable[..., Any]) -> list[Implementation]:
    """Edges in the order of their targets find those rows in cache. A kernel sorts them."""

    def on(mover: Mover, in_cache: bool) -> Callable[..., Any]:
        def run(edges: Edges, arrays: Sequence[Array], *, program: Program, **options: Any) -> Any:
            can_group = mover is NATIVELY or edges.adjacency is not None
            is_faster = any(port.reach == "target" for port in (*program.inputs, *program.results))
            by_target = csr_of(edges, "target") if can_group and is_faster else None
            length = program.chunk_length * (1 if in_cache else _BLOCK_CHUNKS)
            # A check in the message asks all shards, so all must take equally many steps.
            stops_early = in_cache and not (raises_faults() and varying_axes(edges.sources))
            route = chunks.Route(edges, by_target, length, mover, stops_early)
            program = with_kernels(program) if mover is NATIVELY else program
            return loop(route, arrays, program=program, **options)

        return run

    return [
        native(on(NATIVELY, in_cache=True), lambda edges, *_, **__: can_sort(edges)),
        Implementation("chunks", on(IN_XLA, in_cache=True), ("cpu",)),
        Implementation("blocks", on(IN_XLA, in_cache=False)),
    ]


def _backward(
    cotangents: Sequence[Any],
    _: Any,
    edges: Edges,
    arrays: Sequence[Array],
    *,
    live: Any,
    program: Program,
) -> tuple[None, list[Array | None]]:
    gradient = program.gradient(live[1], [g is not None for g in cotangents])
    found = iter(run_program(edges, [*arrays, *jax.tree.leaves(cotangents)], program=gradient))
    return None, [next(found) if flag else None for flag in live[1]]


@step(
    _implementations(chunks.add_up),
    backward=_backward,
    batch=loop_over_batch,
    merges=is_unsharded,
    is_linear=lambda _, live, *, program: program.is_linear(live),
    skips_unused=True,
)
def run_program(edges: Edges, arrays: Sequence[Array], *, program: Program) -> Any:
    """The program's results, summed over the local shard's real edges."""
    return [result.type_for(edges) for result in program.results]


@step(_implementations(winners.find), batch=loop_over_batch, merges=is_unsharded)
def program_extremes(edges: Edges, arrays: Sequence[Array], *, program: Program, kind: str) -> Any:
    """The "max" or "min" of each result at the targets, and marks of who attains them."""
    return winners.types_of(edges, program)
