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
from jaxops._ops.geometric.edges import FEW_FEATURES, Edges, Role, Slot, Table, is_table, tables_in


def merging_pays(
    target: Target, mapped: Any, edges: Edges, operands: Any, *, at: tuple[Slot, ...], **_: Any
) -> bool:
    """Not if the batch may be sharded, nor if an array of edges by features would be copied."""
    are_many = mapped[0].sources or mapped[0].targets
    pairs = zip(tables_in(operands), tables_in(mapped[1]), strict=True)
    # Many graphs would copy a shared table, and one graph would transpose a mapped one.
    copied = [
        t.rows.shape[1 + flag.rows :]
        for t, flag in pairs
        if t.role == "edge" and flag.rows != are_many
    ]
    copied += [slot.features for slot in at if slot.role == "edge" and not are_many]
    return not target.is_partitioned and all(
        surely_less(math.prod(f), FEW_FEATURES + 1) for f in copied
    )


def shares_tables(mapped: Any, edges: Edges, operands: Any, **_: Any) -> bool:
    """Many graphs can read one table of nodes, but each would need its own of edges."""
    pairs = zip(tables_in(operands), tables_in(mapped[1]), strict=True)
    widths = (
        math.prod(t.rows.shape[1:]) for t, flag in pairs if t.role == "edge" and not flag.rows
    )
    are_many = mapped[0].sources or mapped[0].targets
    return not are_many or all(surely_less(width, FEW_FEATURES + 1) for width in widths)


def batch_over_edges(
    step: Step,
    size: Size,
    mapped: Any,
    edges: Edges,
    operands: Any,
    *,
    at: tuple[Slot, ...],
    **options: Any,
) -> list[Array]:
    """One graph gains a feature axis. Several graphs become one, side by side."""
    step_at = functools.partial(step, **options)
    if mapped[0].sources or mapped[0].targets:
        return _as_one_graph(step_at, size, mapped, edges, operands, at)

    def with_feature_axis(rows: Array, is_mapped: bool) -> Array:
        return jnp.moveaxis(rows, 0, 1) if is_mapped else rows[:, None]

    operands = jax.tree.map(with_feature_axis, operands, mapped[1])
    at = tuple(slot._replace(features=(size, *slot.features)) for slot in at)
    return [jnp.moveaxis(result, 1, 0) for result in step_at(edges, operands, at=at)]


def _as_one_graph(
    step_at: Callable[..., Any],
    size: Size,
    mapped: Any,
    edges: Edges,
    operands: Any,
    at: tuple[Slot, ...],
) -> list[Array]:
    flags = tables_in(mapped[1])
    # Nodes that no graph writes to, or has its own table for, need no copies.
    shared = {"source", "target"} - {flag.role for flag in flags if flag.rows}
    shared -= {slot.role for slot in at}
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
    return [result.reshape(size, edges.count(slot.role), *slot.features) for result, slot in pairs]
