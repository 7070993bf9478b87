"""The batching rule of the graph steps: under vmap, a batch becomes one graph."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, get_args

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.dtypes import accumulation_dtype, cast, is_inexact
from jaxops._core.indices import signed, size_like
from jaxops._core.internals.primitives import Target
from jaxops._core.sizes import Size, check_result_size, surely_less, with_size
from jaxops._core.steps import Step
from jaxops._numerics.workarounds import materialised
from jaxops._ops.geometric.edges import (
    MAX_NARROW_FEATURES,
    Edges,
    Form,
    Role,
    Table,
    TableSpec,
    compares_messages,
    is_table,
    tables_in,
)
from jaxops._steps.along_axis import gather, scatter


def merging_is_faster(
    target: Target, mapped: Any, edges: Edges, operands: Any, *, at: tuple[TableSpec, ...], **_: Any
) -> bool:
    """Whether to run the batch as one call.

    That is faster unless the batch may be sharded, or an edges-by-features array would be copied.
    """
    edges_are_mapped = mapped[0].sources or mapped[0].targets
    pairs = zip(tables_in(operands), tables_in(mapped[1]), strict=True)
    # Many graphs would copy a shared table, and one graph would transpose a mapped one.
    copied = [
        t.rows.shape[1 + flag.rows :]
        for t, flag in pairs
        if t.role == "edge" and flag.rows != edges_are_mapped
    ]
    copied += [spec.features for spec in at if spec.role == "edge" and not edges_are_mapped]
    return not target.is_partitioned and all(
        surely_less(math.prod(f), MAX_NARROW_FEATURES + 1) for f in copied
    )


def shares_tables(mapped: Any, edges: Edges, operands: Any, **_: Any) -> bool:
    """Whether a merged call can use the unmapped tables without a wide copy for each item.

    A batch of graphs can share a table of nodes, but each graph needs its own table of edges.
    """
    pairs = zip(tables_in(operands), tables_in(mapped[1]), strict=True)
    widths = (
        math.prod(t.rows.shape[1:]) for t, flag in pairs if t.role == "edge" and not flag.rows
    )
    edges_are_mapped = mapped[0].sources or mapped[0].targets
    return not edges_are_mapped or all(
        surely_less(width, MAX_NARROW_FEATURES + 1) for width in widths
    )


def batch_over_edges(
    step: Step,
    size: Size,
    mapped: Any,
    edges: Edges,
    operands: Any,
    *,
    at: tuple[TableSpec, ...],
    **options: Any,
) -> list[Array]:
    """With shared edges the batch becomes a feature axis; with mapped edges, a disjoint union."""
    step_at = functools.partial(step, **options)
    if mapped[0].sources or mapped[0].targets:
        return _as_one_graph(step_at, size, mapped, edges, operands, at)
    if role := _sparsely_used_role(mapped, edges, operands, at):
        batched = functools.partial(batch_over_edges, step, size, **options)
        run = functools.partial(_with_a_node_per_edge, batched, role, mapped, at=at)
        compares = compares_messages(operands, options)
        return materialised(run, edges, operands) if compares else run(edges, operands)

    def with_feature_axis(rows: Array, is_mapped: bool) -> Array:
        return jnp.moveaxis(rows, 0, 1) if is_mapped else rows[:, None]

    operands = jax.tree.map(with_feature_axis, operands, mapped[1])
    at = tuple(spec._replace(features=(size, *spec.features)) for spec in at)
    return [jnp.moveaxis(result, 1, 0) for result in step_at(edges, operands, at=at)]


def _sparsely_used_role(
    mapped: Any, edges: Edges, operands: Any, at: tuple[TableSpec, ...]
) -> Role | None:
    """The role, if any, of a mapped table or a result of whose rows the edges use few."""
    if not all(is_inexact(spec.dtype) for spec in at):
        return None
    results = [spec.role for spec in at]
    tables = [flag.role for flag in tables_in(mapped[1]) if flag.rows]
    # Only a form's results are plain sums, to which each edge can add its own part.
    roles = (
        tables + results if isinstance(operands, Form) else [r for r in tables if r not in results]
    )
    return next(filter(edges.are_few_for, roles), None)


def _with_a_node_per_edge(
    batched: Callable[..., list[Array]],
    role: Role,
    mapped: Any,
    edges: Edges,
    operands: Any,
    at: tuple[TableSpec, ...],
) -> list[Array]:
    """Give each edge its own node of `role`, so that only the rows it uses are transposed."""
    count, nodes, real = edges.count("edge"), edges.count(role), edges.is_real()
    ends = signed(edges.sources if role == "source" else edges.targets)
    ends = jnp.where(real, ends, size_like(nodes, ends))

    def index_along(axis: int, rank: int) -> Array:
        return ends.reshape(with_size((1,) * rank, axis, count))

    def used_rows(table: Table, flag: Table) -> Table:
        if table.role != role:
            return table
        axis = 1 if flag.rows else 0
        index = index_along(axis, table.rows.ndim)
        return Table(role, gather(table.rows, index, axis, is_stored=False))

    def at_nodes(parts: Array, spec: TableSpec) -> Array:
        zeros = jnp.zeros_like(parts, shape=with_size(parts.shape, 1, nodes))
        return cast(scatter(zeros, index_along(1, parts.ndim), parts, 1, "add"), spec.dtype)

    own = jnp.where(real, lax.iota(jnp.int32, count), -1)
    if role == "source":
        fewer = Edges(own, edges.targets, count, edges.num_targets, edges.shard_axes)
    else:
        fewer = Edges(edges.sources, own, edges.num_sources, count, edges.shard_axes)
    operands = jax.tree.map(used_rows, operands, mapped[1], is_leaf=is_table)
    wide = tuple(s._replace(dtype=accumulation_dtype(s.dtype)) if s.role == role else s for s in at)
    pairs = zip(batched(mapped, fewer, operands, at=wide), at, strict=True)
    return [at_nodes(result, spec) if spec.role == role else result for result, spec in pairs]


def _as_one_graph(
    step_at: Callable[..., Any],
    size: Size,
    mapped: Any,
    edges: Edges,
    operands: Any,
    at: tuple[TableSpec, ...],
) -> list[Array]:
    flags = tables_in(mapped[1])
    # A role's nodes need no copy for each graph if no result or mapped table has that role.
    shared = {"source", "target"} - {flag.role for flag in flags if flag.rows}
    shared -= {spec.role for spec in at}
    counts = {role: edges.count(role) * (1 if role in shared else size) for role in get_args(Role)}
    check_result_size((counts["source"],))
    check_result_size((counts["target"],))
    shape = (size, edges.count("edge"))
    sources, targets = (jnp.broadcast_to(ends, shape) for ends in (edges.sources, edges.targets))
    real = dataclasses.replace(edges, sources=sources, targets=targets).is_real()

    def renumbered(ends: Array, role: Role) -> Array:
        ends = ends.astype(jnp.int32)
        if role not in shared:
            ends += lax.broadcasted_iota(jnp.int32, shape, 0) * size_like(edges.count(role), ends)
        return jnp.where(real, ends, -1).reshape(counts["edge"])

    def joined(table: Table, flag: Table) -> Table:
        if table.role in shared:
            return table
        rows = table.rows if flag.rows else jnp.broadcast_to(table.rows, (size, *table.rows.shape))
        return Table(table.role, rows.reshape(counts[table.role], *rows.shape[2:]))

    union = Edges(
        renumbered(sources, "source"),
        renumbered(targets, "target"),
        counts["source"],
        counts["target"],
        edges.shard_axes,
    )
    results = step_at(union, jax.tree.map(joined, operands, mapped[1], is_leaf=is_table), at=at)
    pairs = zip(results, at, strict=True)
    return [result.reshape(size, edges.count(spec.role), *spec.features) for result, spec in pairs]
