"""The compiled graph ops: checked operands brought into the form that the steps take."""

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
from jaxops._ops.geometric.combining import combine, count_winners
from jaxops._ops.geometric.edges import Edges, Form, Message, Slot, Table, features_of, per_row
from jaxops._ops.geometric.sharding import best_of_shards, compiled_by_shard
from jaxops._ops.geometric.trilinear import spmm_sddmm


@compiled_by_shard(gives="target")
def aggregate(edges: Edges, *tables: Table, message_op: str, reduce_op: str, dtype: DType) -> Array:
    """The messages reduced at their targets; 0 where none arrives."""
    if reduce_op in ("max", "min"):  # Half-precision rows of edges are stored, and so rounded.
        tables = tuple(
            t if t.role == "edge" else Table(t.role, force_rounding(t.rows)) for t in tables
        )
    message = _as_message(message_op, tables, dtype)
    slot = Slot("target", features_of(message), accumulation_dtype(dtype))
    if edges.is_void or 0 in slot.features:
        return jnp.zeros((edges.num_targets, *slot.features), dtype)
    if reduce_op == "sum":
        return cast(edges.sum_shards(_sum(edges, message, slot)), dtype)
    degrees = per_row(_in_degree(edges), 1 + len(slot.features))
    if reduce_op == "mean":
        mean = _mean if is_inexact(dtype) else _integer_mean
        return cast(mean(edges, message, slot, jnp.maximum(degrees, 1)), dtype)
    return cast(jnp.where(degrees > 0, _extreme(edges, message, slot, reduce_op), 0), dtype)


def at_targets(edges: Edges, rows: Array, reduce_op: str) -> Array:
    """A row for each edge, reduced at the targets."""
    return aggregate(
        edges, Table("edge", rows), message_op="copy", reduce_op=reduce_op, dtype=rows.dtype
    )


@compiled_by_shard(gives="edge")
def pair_messages(
    edges: Edges, *tables: Table, message_op: str, dtype: DType, fill_value: float = 0
) -> Array:
    """One message for each edge, from the features of its ends. "dot" sums "mul" over a row."""
    message = _as_message("mul" if message_op == "dot" else message_op, tables, dtype)
    features = features_of(message)
    slot = Slot("edge", (*features[:-1], 1) if message_op == "dot" else features, dtype)
    if edges.is_void or 0 in features:
        rows = jnp.zeros((edges.count("edge"), *slot.features), dtype)
    else:
        rows = _sum(edges, message, slot)
    if fill_value == 0:
        return rows
    with np.errstate(over="ignore"):  # -1e9 is -inf in float16.
        return jnp.where(per_row(edges.is_real(), rows.ndim), rows, np.asarray(fill_value, dtype))


def at_edges(edges: Edges, rows: Array) -> Array:
    """For each edge, its target's row; 0 for padding."""
    return pair_messages(edges, Table("target", rows), message_op="copy", dtype=rows.dtype)


@compiled_by_shard(gives="edge")
def edge_weights(edges: Edges, logits: Table, *, dtype: DType) -> Array:
    """The softmax over each target's edges."""
    if edges.is_void or 0 in logits.rows.shape:
        return jnp.zeros(logits.rows.shape, dtype)
    return cast(softmax(edges, widen(block_fma(cast(logits.rows, dtype)))), dtype)


@compiled_by_shard(gives="target")
def in_degree(edges: Edges) -> Array:
    """How many edges reach each target."""
    counts = jnp.zeros(edges.num_targets, int) if edges.is_void else _in_degree(edges)
    return cast(counts, default_int())


def _as_message(op: str, tables: tuple[Table, ...], dtype: DType) -> Message:
    """Two tables get one rank of at least 2, with their features aligned from the right."""
    rank = max(*(table.rows.ndim for table in tables), len(tables))
    wide = accumulation_dtype(dtype)

    def aligned(table: Table) -> Table:
        rows = table.rows.reshape(table.rows.shape[0], *padded(table.rows.shape[1:], rank - 1))
        # Half-precision edge rows are widened as they are read, which spares a copy of them.
        stays = table.role == "edge" and accumulation_dtype(rows.dtype) == wide
        return Table(table.role, rows if stays else cast(rows, wide))

    return Message(op, tuple(map(aligned, tables)))


def _sum(edges: Edges, message: Message, slot: Slot) -> Array:
    if message.op in ("copy", "mul"):
        return spmm_sddmm(edges, Form(message.operands), at=(slot,))[0]
    return combine(edges, message, at=(slot,), kind="sum")[0]


def _mean(edges: Edges, message: Message, slot: Slot, counts: Array) -> Array:
    message = dataclasses.replace(message, counts=Table("target", cast(counts, slot.dtype)))
    return edges.sum_shards(combine(edges, message, at=(slot,), kind="sum")[0])


def _integer_mean(edges: Edges, message: Message, slot: Slot, counts: Array) -> Array:
    table = message.operands[0]
    if message.op != "copy":  # Only whole messages split into digits.
        table = Table(
            "edge", *combine(edges, message, at=(slot._replace(role="edge"),), kind="sum")
        )

    def total(digit: Callable[[Array], Array]) -> Array:
        digits = Table(table.role, digit(widen(table.rows)))
        return edges.sum_shards(_sum(edges, Message("copy", (digits,)), slot))

    return integer_mean(total, counts, edges.most_per_node, slot.dtype)


def _extreme(edges: Edges, message: Message, slot: Slot, kind: str) -> Array:
    (best,) = combine(edges, message, at=(slot,), kind=kind)
    if not edges.shard_axes:
        return best
    ties = count_winners(edges, message, slot, kind)[1]
    return best_of_shards(best, ties, kind=kind, axes=edges.shard_axes)


def _in_degree(edges: Edges) -> Array:
    if edges.adjacency is not None:
        return jnp.diff(edges.adjacency.by_target.offsets)
    (counts,) = spmm_sddmm(edges, Form(), at=(Slot("target", (), np.dtype(np.int32)),))
    return edges.sum_shards(counts)
