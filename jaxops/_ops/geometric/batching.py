"""The batching rule of the graph steps: under vmap, a batch becomes one graph."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, get_args

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.indices import size_like
from jaxops._core.internals.primitives import Target
from jaxops._core.sizes import Size, check_result_size, surely_less
from jaxops._core.steps import Step
from jaxops._ops.geometric.edges import (
    MAX_NARROW_FEATURES,
    Edges,
    Role,
    Table,
    TableSpec,
    is_table,
    tables_in,
)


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

    def with_feature_axis(rows: Array, is_mapped: bool) -> Array:
        return jnp.moveaxis(rows, 0, 1) if is_mapped else rows[:, None]

    operands = jax.tree.map(with_feature_axis, operands, mapped[1])
    at = tuple(spec._replace(features=(size, *spec.features)) for spec in at)
    return [jnp.moveaxis(result, 1, 0) for result in step_at(edges, operands, at=at)]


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
