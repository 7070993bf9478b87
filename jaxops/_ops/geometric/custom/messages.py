"""Runs the user's per-edge message function over all edges, at once or in a loop over chunks."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.arguments import is_traced
from jaxops._core.chunking import chunked_under_vmap
from jaxops._core.dtypes import cast, is_half, is_inexact, widen
from jaxops._core.errors import error
from jaxops._core.faults import collect_faults, report_inputs
from jaxops._core.indices import signed, size_like
from jaxops._core.internals.avals import varying_axes
from jaxops._core.internals.jaxprs import Traced, call_with, inside_control_flow
from jaxops._core.recomputing import recomputed
from jaxops._core.sharding import explicit_mesh, vary_like
from jaxops._core.sizes import is_static, surely_less
from jaxops._core.staging import compiled
from jaxops._numerics.replication import replicating_shared_halves
from jaxops._numerics.workarounds import block_constant_folding
from jaxops._ops.geometric.custom.dense_kernels import MAX_SUM_LENGTH
from jaxops._ops.geometric.custom.empty_graphs import guard_constant, guard_rows
from jaxops._ops.geometric.custom.programs import ArraySpec, Program
from jaxops._ops.geometric.custom.reductions import reduce_in_chunks
from jaxops._ops.geometric.custom.tracing import trace_message
from jaxops._ops.geometric.edges import Edges, Role, Table, per_row
from jaxops._ops.geometric.messages import at_targets
from jaxops._ops.geometric.operands import as_reduction, assert_numbers
from jaxops._ops.geometric.sharding import compiled_by_shard, split_of
from jaxops._steps.along_axis import gather

ROLES: tuple[Role, ...] = ("source", "target", "edge")
# Elements are edges times the size of the message's widest value. Up to this many need no loop.
AT_ONCE_ELEMENTS = 2**16
# A chunk stays in cache, yet is worth sharing among threads.
CHUNK_ELEMENTS = 2**17
# A wide message still takes this many edges at a time, in a chunk of up to _MAX_CHUNK_GROWTH times
# CHUNK_ELEMENTS. With fewer, adding up the weights' gradients would dominate the time.
MIN_CHUNK_EDGES, _MAX_CHUNK_GROWTH = 256, 4
# A smaller closed-over array is not worth recomputing a message for.
_MANY_WEIGHTS = 1024


def pass_messages(
    edges: Edges, message: Callable[..., Any], features: tuple[Any, ...], reduce_op: str | None
) -> Any:
    """`send_recv` for checked edges, and a pytree of features for each role."""
    pairs = zip(ROLES, features, strict=True)
    tables = [Table(role, rows) for role, tree in pairs for rows in jax.tree.leaves(tree)]
    trace = functools.partial(trace_message, message, jax.tree.structure(features))
    compute = functools.partial(_on_local_edges, trace=trace, reduce_op=reduce_op)
    # Neither shard_map nor automatic sharding admits a closure over an Explicit mesh.
    if explicit_mesh((edges, tables)) is None:
        return compute(edges, *tables)
    constants = trace(_one_row(tables)).constants
    # Automatic sharding would also give the gradient of any other closure a type that JAX refuses.
    may_have_gradient = any(is_traced(x) and is_inexact(x.dtype) for x in constants)
    if explicit_mesh(constants) or (may_have_gradient and split_of(edges, tables) is None):
        return compute(edges, *tables)
    report_inputs(constants)
    with collect_faults(None):
        return compiled_by_shard("edge" if reduce_op is None else "target")(compute)(edges, *tables)


def _one_row(tables: Sequence[Table]) -> list[Array]:
    """Zeros like each table's rows. Squeezed, since `jnp.zeros` puts a scalar on no mesh."""
    return [jnp.zeros((1, *t.rows.shape[1:]), t.rows.dtype).squeeze(0) for t in tables]


def _on_local_edges(
    edges: Edges, *tables: Table, trace: Callable[..., Traced], reduce_op: str | None
) -> Any:
    edges, tables = vary_like((edges, tables), (edges, tables))
    axes = varying_axes(edges.sources)
    with jax.disable_jit(bool(axes)):  # An inner jit would hide where a constant starts to vary.
        traced = trace(vary_like(_one_row(tables), edges))
    report_inputs(traced.constants)
    results, structure = jax.tree.flatten(traced.result)
    if not results:
        raise error(ValueError, "message must return an array or a pytree of arrays, got none.")
    if reduce_op is not None:
        for result in results:
            assert_numbers(result, "the result of message")
            as_reduction(reduce_op, **{"the result of message": result})
    width, count = _width(traced, tables), edges.count("edge")
    if edges.is_empty:
        size = count if reduce_op is None else edges.num_targets
        found = [jnp.zeros((size, *result.shape), result.dtype) for result in results]
    elif surely_less(count * width, AT_ONCE_ELEMENTS + 1) or not _can_loop(traced, edges, tables):
        found = _at_once(
            edges, tables, traced.constants, _program(traced, tables, width), reduce_op
        )
    else:
        tables = tuple(_by_edge_if_smaller(edges, table) for table in tables)
        program = _program(traced, tables, width)
        reduce = functools.partial(reduce_in_chunks, message=program, reduce_op=reduce_op)
        found = jax.jit(reduce)(
            block_constant_folding(edges), [*(t.rows for t in tables), *traced.constants]
        )
    return jax.tree.unflatten(structure, found)


def _by_edge_if_smaller(edges: Edges, table: Table) -> Table:
    """Gather the rows of a table that has far more nodes than there are edges.

    Under vmap, the loop over the edges would make a gradient of the whole table for each graph.
    """
    if not (edges.are_few_for(table.role) and is_inexact(table.rows.dtype)):
        return table
    ends = signed(edges.sources if table.role == "source" else edges.targets)
    index = jnp.where(edges.is_real(), ends, size_like(edges.count(table.role), ends))
    return Table("edge", gather(table.rows, per_row(index, table.rows.ndim), 0, is_stored=False))


def _can_loop(traced: Traced, edges: Edges, tables: Sequence[Table]) -> bool:
    """Whether the message's closed-over arrays are sharded in a way that the loop allows.

    One that varies over other mesh axes than the edges needs a collective for its gradient.
    """
    constants, axes = traced.constants, varying_axes(edges.sources)
    is_explicit = explicit_mesh((edges, tables, constants)) is not None
    return not is_explicit and all(varying_axes(c) == axes for c in constants)


def _width(traced: Traced, tables: Sequence[Table]) -> int:
    """The size of the widest value that one edge reads or computes; a guess if that is symbolic."""
    rows = (table.rows.shape[1:] for table in tables)
    results = (result.shape for result in jax.tree.leaves(traced.result))
    sizes = map(math.prod, (*rows, *traced.shapes, *results))
    return max(4, *(size if is_static(size) else 64 for size in sizes))


_where = replicating_shared_halves(jnp.where)


def _wide_gather(x: Array, indices: Array, **options: Any) -> Array | None:
    """Widen `table[index]` in a message, or JAX would sum its gradient in half precision."""
    return cast(lax.gather(widen(x), indices, **options), x.dtype) if is_half(x.dtype) else None


def _wide_arithmetic(function: Callable[..., Array], x: Array, y: Array, **_: Any) -> Array | None:
    """Widen arithmetic for the same reason: it may broadcast an operand, if only under `vmap`."""
    is_wide = is_half(x.dtype) and x.dtype == y.dtype
    return cast(function(widen(x), widen(y)), x.dtype) if is_wide else None


_WIDENED = {"gather": _wide_gather} | {
    f.__name__: functools.partial(_wide_arithmetic, f) for f in (lax.add, lax.sub, lax.mul, lax.div)
}


def _program(traced: Traced, tables: Sequence[Table], width: int) -> Program:
    def compute(is_real: Array, *arrays: Array) -> list[Array]:
        def for_edge(is_real: Array, *rows: Array) -> list[Array]:
            messages = traced.pure(arrays[len(tables) :], *rows)
            return [jnp.where(is_real, x, jnp.zeros((), jax.typeof(x).dtype)) for x in messages]

        return jax.vmap(for_edge)(is_real, *arrays[: len(tables)])

    if any(is_half(x.dtype) for x in (*traced.constants, *(table.rows for table in tables))):
        compute = functools.partial(call_with, inside_control_flow(_WIDENED), compute)

    inputs = [ArraySpec.of(table.role, table.rows) for table in tables]
    results = [ArraySpec("edge", x.shape, x.dtype) for x in jax.tree.leaves(traced.result)]
    inputs += [ArraySpec.of("shared", constant) for constant in traced.constants]
    min_length = min(MIN_CHUNK_EDGES, _MAX_CHUNK_GROWTH * CHUNK_ELEMENTS // width)
    length = max(CHUNK_ELEMENTS // width, min_length, 1)
    if any(constant.size != 1 for constant in traced.constants):
        length = min(length, MAX_SUM_LENGTH)  # A weight's gradient is a product over the chunk.
    return Program(compute, tuple(inputs), tuple(results), length)


def _at_once(
    edges: Edges,
    tables: Sequence[Table],
    constants: Sequence[Array],
    program: Program,
    reduce_op: str | None,
) -> list[Array]:
    """Run the message on all edges in plain JAX, so that a new function needs no compiling."""

    def run(edges: Edges, tables: Sequence[Table], constants: Sequence[Array]) -> list[Array]:
        messages = program.compute(*_inputs(edges, tables, constants))
        return [x if reduce_op is None else at_targets(edges, x, reduce_op) for x in messages]

    def edge_features(_: Any, tables: Sequence[Table], __: Any) -> list[Array]:
        return [table.rows for table in tables if table.role == "edge"]

    # A scan would save the guarded weights from `_inputs` for each step.
    if any(is_traced(x) and not surely_less(x.size, _MANY_WEIGHTS) for x in constants):
        run = recomputed(run, policy=jax.checkpoint_policies.dots_saveable)
    # `_inputs` replaces the features of padding, so mapped edges would each copy shared features.
    if is_traced(edges.sources) and edge_features(edges, tables, constants):
        return chunked_under_vmap(edge_features)(run)(edges, tables, constants)
    return run(edges, tables, constants)


@compiled
def _inputs(edges: Edges, tables: Sequence[Table], constants: Sequence[Array]) -> list[Array]:
    """The arguments of `Program.compute` for all edges. Padding reads the last real edge's rows.

    If no edge is real, every index is out of range, so that no gradient is written.
    """
    is_real = edges.is_real()
    last = jnp.where(is_real, lax.iota(jnp.int32, is_real.shape[0]), 0).max(keepdims=True)
    has_real = is_real.any()
    ends = {"source": edges.sources, "target": edges.targets}

    def read(array: Array, index: Array) -> Array:
        if not is_inexact(array.dtype):
            return jnp.take(array, index, 0, mode="clip")
        index = jnp.where(has_real, index, size_like(array.shape[0], index))
        return gather(array, per_row(index, array.ndim), 0, is_stored=False)

    def padded_with_last(array: Array) -> Array:
        return _where(per_row(is_real, array.ndim), array, read(array, last))

    def rows_of(table: Table) -> Array:
        if table.role == "edge":
            rows = padded_with_last(table.rows)
        else:
            rows = read(table.rows, padded_with_last(signed(ends[table.role])))
        if not is_inexact(rows.dtype):
            return rows
        return jnp.where(per_row(is_real, rows.ndim), rows, lax.stop_gradient(rows))

    found = guard_rows(has_real, list(map(rows_of, tables)))
    return [is_real, *found, *(guard_constant(has_real, x) for x in constants)]
