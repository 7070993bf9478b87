"""The steps that run a `Program` over the edges, and their implementations."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax import Array

from jaxops._core.dispatch import Implementation
from jaxops._core.faults import raises_faults
from jaxops._core.internals.avals import varying_axes
from jaxops._core.sizes import surely_less
from jaxops._core.steps import is_unsharded, loop_over_batch, step
from jaxops._native.calls import native
from jaxops._ops.geometric.custom import chunks, extremes
from jaxops._ops.geometric.custom.dense_kernels import with_kernels
from jaxops._ops.geometric.custom.programs import Program
from jaxops._ops.geometric.custom.row_ops import NATIVE_ROW_OPS, XLA_ROW_OPS, RowOps
from jaxops._ops.geometric.edges import Edges
from jaxops._ops.geometric.native import can_sort, csr_of

# An accelerator needs this many times more edges at once than a CPU's cache holds.
_BLOCK_CHUNKS = 64
# A program with chunks this long has very few features, like a pair potential. It is too cheap to
# repay a sort.
_NARROW_CHUNK = 2**15
# Up to this many edges, such a program runs without a loop, so that XLA can share the messages
# between the result and the gradient.
_MAX_WHOLE = 2**18


def _implementations(loop: Callable[..., Any]) -> list[Implementation]:
    """Edges are visited by target where that helps, since the targets' rows then stay in cache.

    The native implementation sorts them with a kernel. The others need a prepared graph.
    """

    def running_with(row_ops: RowOps, in_cache: bool) -> Callable[..., Any]:
        def run(edges: Edges, arrays: Sequence[Array], *, program: Program, **options: Any) -> Any:
            has_csr = row_ops is NATIVE_ROW_OPS or edges.adjacency is not None
            touches_targets = any(
                spec.role == "target" for spec in (*program.inputs, *program.results)
            )
            is_narrow = program.chunk_length >= _NARROW_CHUNK
            sorts = has_csr and touches_targets and not is_narrow
            by_target = csr_of(edges, "target") if sorts else None
            is_whole = is_narrow and surely_less(edges.count("edge"), _MAX_WHOLE + 1)
            length = program.chunk_length * (1 if in_cache and not is_whole else _BLOCK_CHUNKS)
            # An index check in the message is a collective, so all shards must take equally many
            # steps.
            is_collective = raises_faults() and varying_axes(edges.sources)
            stops_early = in_cache and not is_whole and not is_collective
            schedule = chunks.Schedule(edges, by_target, length, row_ops, stops_early)
            program = with_kernels(program) if row_ops is NATIVE_ROW_OPS else program
            return loop(schedule, arrays, program=program, **options)

        return run

    return [
        native(
            running_with(NATIVE_ROW_OPS, in_cache=True), lambda edges, *_, **__: can_sort(edges)
        ),
        Implementation("chunks", running_with(XLA_ROW_OPS, in_cache=True), ("cpu",)),
        Implementation("blocks", running_with(XLA_ROW_OPS, in_cache=False)),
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
    _implementations(chunks.accumulate),
    backward=_backward,
    batch=loop_over_batch,
    should_merge=is_unsharded,
    is_linear=lambda _, live, *, program: program.is_linear(live),
    skips_unused=True,
)
def run_program(edges: Edges, arrays: Sequence[Array], *, program: Program) -> Any:
    """The program's results, summed over the local shard's real edges."""
    return [result.type_for(edges) for result in program.results]


@step(_implementations(extremes.find_extremes), batch=loop_over_batch, should_merge=is_unsharded)
def program_extremes(edges: Edges, arrays: Sequence[Array], *, program: Program, kind: str) -> Any:
    """The "max" or "min" of each result at the targets, and bitmasks of what attains them."""
    return extremes.result_types(edges, program)
