"""The jitted bodies of the graph ops, which turn checked operands into calls of the steps."""

import dataclasses
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._core.broadcasting import padded
from jaxops._core.dtypes import DType, accumulation_dtype, cast, default_int, is_inexact, widen
from jaxops._numerics.integer_means import integer_mean
from jaxops._numerics.workarounds import block_fma, force_rounding
from jaxops._ops.geometric.attention import softmax
from jaxops._ops.geometric.combining import combine, mask_and_ties
from jaxops._ops.geometric.edges import Edges, Form, Message, Table, TableSpec, features_of, per_row
from jaxops._ops.geometric.sharding import best_of_shards, compiled_by_shard
from jaxops._ops.geometric.trilinear import spmm_sddmm


@compiled_by_shard(result_role="target")
def aggregate(edges: Edges, *tables: Table, message_op: str, reduce_op: str, dtype: DType) -> Array:
    """Reduce the messages at their targets. A target that receives none is 0."""
    # Round half types, so that equal values tie. A step stores, and so rounds, those it widens.
    if reduce_op in ("max", "min"):
        tables = tuple(
            t
            if t.role == "edge" or _is_widened_late(edges, t, dtype)
            else Table(t.role, force_rounding(t.rows))
            for t in tables
        )
    message = _as_message(edges, message_op, tables, dtype)
    spec = TableSpec("target", features_of(message), accumulation_dtype(dtype))
    if edges.is_empty or 0 in spec.features:
        return jnp.zeros((edges.num_targets, *spec.features), dtype)
    if reduce_op == "sum":
        return cast(edges.sum_shards(_sum(edges, message, spec)), dtype)
    degrees = per_row(_in_degree(edges), 1 + len(spec.features))
    if reduce_op == "mean":
        mean = _mean if is_inexact(dtype) else _integer_mean
        return cast(mean(edges, message, spec, jnp.maximum(degrees, 1)), dtype)
    return cast(jnp.where(degrees > 0, _extreme(edges, message, spec, reduce_op), 0), dtype)


def at_targets(edges: Edges, rows: Array, reduce_op: str) -> Array:
    """Reduce `rows`, which has one row for each edge, at the edges' targets."""
    return aggregate(
        edges, Table("edge", rows), message_op="copy", reduce_op=reduce_op, dtype=rows.dtype
    )


@compiled_by_shard(result_role="edge")
def pair_messages(
    edges: Edges, *tables: Table, message_op: str, dtype: DType, fill_value: float = 0
) -> Array:
    """One message for each edge, from the features of its ends. "dot" sums "mul" over a row."""
    message = _as_message(edges, "mul" if message_op == "dot" else message_op, tables, dtype)
    features = features_of(message)
    spec = TableSpec("edge", (*features[:-1], 1) if message_op == "dot" else features, dtype)
    if edges.is_empty or 0 in features:
        rows = jnp.zeros((edges.count("edge"), *spec.features), dtype)
    else:
        rows = _sum(edges, message, spec)
    if fill_value == 0:
        return rows
    with np.errstate(over="ignore"):  # -1e9 is -inf in float16.
        return jnp.where(per_row(edges.is_real(), rows.ndim), rows, np.asarray(fill_value, dtype))


def at_edges(edges: Edges, rows: Array) -> Array:
    """Gather each edge's target's row. Padding gets 0."""
    return pair_messages(edges, Table("target", rows), message_op="copy", dtype=rows.dtype)


@compiled_by_shard(result_role="edge")
def edge_weights(edges: Edges, logits: Table, *, dtype: DType) -> Array:
    """The softmax over each target's edges."""
    if edges.is_empty or 0 in logits.rows.shape:
        return jnp.zeros(logits.rows.shape, dtype)
    return cast(softmax(edges, widen(block_fma(cast(logits.rows, dtype)))), dtype)


@compiled_by_shard(result_role="target")
def in_degree(edges: Edges) -> Array:
    """How many edges reach each target."""
    counts = jnp.zeros(edges.num_targets, int) if edges.is_empty else _in_degree(edges)
    return cast(counts, default_int())


def _is_widened_late(edges: Edges, table: Table, dtype: DType) -> bool:
    """Whether the step is to widen only the rows that it reads, which spares a large copy."""
    if accumulation_dtype(table.rows.dtype) != accumulation_dtype(dtype):
        return False
    # Shards would add up the gradient of a table of nodes in its own dtype.
    is_local_float = is_inexact(dtype) and not edges.shard_axes
    return table.role == "edge" or (is_local_float and edges.are_few_for(table.role))


def _as_message(edges: Edges, op: str, tables: tuple[Table, ...], dtype: DType) -> Message:
    """Give the tables one rank, at least 2 for a pair, aligning their features from the right."""
    rank = max(*(table.rows.ndim for table in tables), len(tables))
    wide = accumulation_dtype(dtype)

    def aligned(table: Table) -> Table:
        rows = table.rows.reshape(table.rows.shape[0], *padded(table.rows.shape[1:], rank - 1))
        return Table(
            table.role, rows if _is_widened_late(edges, table, dtype) else cast(rows, wide)
        )

    return Message(op, tuple(map(aligned, tables)))


def _sum(edges: Edges, message: Message, spec: TableSpec) -> Array:
    if message.op in ("copy", "mul"):
        return spmm_sddmm(edges, Form(message.operands), at=(spec,))[0]
    return combine(edges, message, at=(spec,), kind="sum")[0]


def _mean(edges: Edges, message: Message, spec: TableSpec, counts: Array) -> Array:
    message = dataclasses.replace(message, counts=Table("target", cast(counts, spec.dtype)))
    return edges.sum_shards(combine(edges, message, at=(spec,), kind="sum")[0])


def _integer_mean(edges: Edges, message: Message, spec: TableSpec, counts: Array) -> Array:
    table = message.operands[0]
    # `integer_mean` splits each message into digits, so compute the messages first.
    if message.op != "copy":
        table = Table(
            "edge", *combine(edges, message, at=(spec._replace(role="edge"),), kind="sum")
        )

    def total(digit: Callable[[Array], Array]) -> Array:
        digits = Table(table.role, digit(widen(table.rows)))
        return edges.sum_shards(_sum(edges, Message("copy", (digits,)), spec))

    return integer_mean(total, counts, edges.degree_bound, spec.dtype)


def _extreme(edges: Edges, message: Message, spec: TableSpec, kind: str) -> Array:
    (best,) = combine(edges, message, at=(spec,), kind=kind)
    if not edges.shard_axes:
        return best
    ties = mask_and_ties(edges, message, spec, kind)[1]
    return best_of_shards(best, ties, kind=kind, axes=edges.shard_axes)


def _in_degree(edges: Edges) -> Array:
    if edges.adjacency is not None:
        return jnp.diff(edges.adjacency.by_target.offsets)
    (counts,) = spmm_sddmm(edges, Form(), at=(TableSpec("target", (), np.dtype(np.int32)),))
    return edges.sum_shards(counts)
