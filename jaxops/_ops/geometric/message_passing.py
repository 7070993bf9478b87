"""Message passing over edge lists that may be traced."""

from __future__ import annotations

from jax import Array

from jaxops._core.arguments import ArrayLike, IntLike, as_option
from jaxops._core.errors import op
from jaxops._core.faults import poisoning
from jaxops._core.narrowing import refusing_overflow
from jaxops._ops.geometric.edges import Edges, Table
from jaxops._ops.geometric.messages import aggregate, pair_messages
from jaxops._ops.geometric.operands import (
    ARITHMETIC,
    as_edges,
    as_features,
    as_fill_value,
    as_message_op,
    as_out_size,
    as_reduction,
)


@op
@poisoning
@refusing_overflow
def send_ue_recv(
    x: ArrayLike,
    y: ArrayLike,
    src_index: ArrayLike,
    dst_index: ArrayLike,
    message_op: str = "add",
    reduce_op: str = "sum",
    out_size: IntLike | None = None,
    name: str | None = None,
) -> Array:
    """Combine each edge's source features with its own, and reduce the messages at its target.

    A node that receives nothing is 0, so no edges give zeros. On CPU no edges-by-features array
    is built, forward or backward. Unlike in Paddle, an edge with -1 at either end is padding,
    which affects nothing, and ties in "max" and "min" share the gradient.

    Args:
        x: Node features, of shape (N, ...).
        y: Edge features, of shape (E, ...). The axes after the first broadcast with those of `x`
            from the right, and a 1-D operand has one feature.
        src_index: Each edge's source: E integers, in any order.
        dst_index: Each edge's target.
        message_op: Static. "add", "sub", "mul" or "div"; "div" needs floats.
        reduce_op: Static. "sum", "mean", "max" or "min". An integer mean truncates toward zero.
        out_size: Static. The number of targets; None, 0 or less means N.

    Returns:
        An array of shape (out_size, ...), with the broadcast feature axes.

    Examples:
        >>> x, weights = [[1.0], [2.0], [3.0]], [10.0, 20.0, jnp.nan]
        >>> jaxops.geometric.send_ue_recv(x, weights, [0, 1, -1], [2, 2, -1], "mul").tolist()
        [[0.0], [0.0], [50.0]]
    """
    x = as_features(x, "x")
    edges = as_edges(src_index, dst_index, x.shape[0], as_out_size(out_size, x.shape[0]))
    return reduce_messages(edges, x, y, message_op, reduce_op)


def reduce_messages(edges: Edges, x: Array, y: ArrayLike, message_op: str, reduce_op: str) -> Array:
    """`send_ue_recv` over checked edges."""
    y = as_features(y, "y", edges.count("edge"), "edge")
    message_op, dtype = as_message_op(message_op, x, y)
    reduce_op = as_reduction(reduce_op, x=x, y=y)
    tables = Table("source", x), Table("edge", y)
    return aggregate(edges, *tables, message_op=message_op, reduce_op=reduce_op, dtype=dtype)


@op
@poisoning
@refusing_overflow
def send_u_recv(
    x: ArrayLike,
    src_index: ArrayLike,
    dst_index: ArrayLike,
    reduce_op: str = "sum",
    out_size: IntLike | None = None,
    name: str | None = None,
) -> Array:
    """Reduce, at each node, the features of the nodes that have an edge to it.

    A node that receives nothing is 0, so no edges give zeros. Unlike in Paddle, an edge with -1
    at either end is padding, and ties in "max" and "min" share the gradient.

    Args:
        x: Node features, of shape (N, ...).
        src_index: Each edge's source: E integers, in any order.
        dst_index: Each edge's target.
        reduce_op: Static. "sum", "mean", "max" or "min". An integer mean truncates toward zero.
        out_size: Static. The number of targets; None, 0 or less means N.

    Returns:
        An array of shape (out_size, ...).

    Examples:
        >>> jaxops.geometric.send_u_recv([1.0, 2.0, 3.0], [0, 1, 2], [1, 1, 0], "mean").tolist()
        [3.0, 1.5, 0.0]
    """
    x = as_features(x, "x")
    edges = as_edges(src_index, dst_index, x.shape[0], as_out_size(out_size, x.shape[0]))
    return reduce_nodes(edges, x, reduce_op)


def reduce_nodes(edges: Edges, x: Array, reduce_op: str) -> Array:
    """`send_u_recv` over checked edges."""
    reduce_op = as_reduction(reduce_op, x=x)
    return aggregate(
        edges, Table("source", x), message_op="copy", reduce_op=reduce_op, dtype=x.dtype
    )


@op
@poisoning
@refusing_overflow
def send_uv(
    x: ArrayLike,
    y: ArrayLike,
    src_index: ArrayLike,
    dst_index: ArrayLike,
    message_op: str = "add",
    name: str | None = None,
    *,
    fill_value: float = 0,
) -> Array:
    """Combine, for each edge, the features of its two ends.

    No edges give an empty result. Unlike in Paddle, an edge with -1 at either end is padding.

    Args:
        x: Source features, of shape (N, ...).
        y: Target features, of shape (M, ...). The axes after the first broadcast with those of
            `x` from the right, and a 1-D operand has one feature.
        src_index: Each edge's source: E integers, in any order.
        dst_index: Each edge's target.
        message_op: Static. "add", "sub", "mul" or "div"; "div" needs floats. Beyond Paddle's:
            "dot", which sums "mul" over the last axis and keeps it with size 1, and "copy_src"
            and "copy_dst", which give the rows of `x` or of `y`.
        fill_value: Static. The result for padding.

    Returns:
        An array of shape (E, ...), with the broadcast feature axes, or those that it copies.

    Examples:
        >>> jaxops.geometric.send_uv([1, 2], [10, 20], [0, 1, -1], [1, 1, -1]).tolist()
        [[21], [22], [0]]
    """
    x, y = as_features(x, "x"), as_features(y, "y")
    edges = as_edges(src_index, dst_index, x.shape[0], y.shape[0])
    return pair_nodes(edges, x, y, message_op, fill_value)


def pair_nodes(edges: Edges, x: Array, y: Array, message_op: str, fill_value: float) -> Array:
    """`send_uv` over checked edges."""
    ends = {"copy_src": Table("source", x), "copy_dst": Table("target", y)}
    choices = (*ARITHMETIC, "dot", *ends)
    if table := ends.get(as_option(message_op, "message_op", choices)):
        rows = table.rows[:, None] if table.rows.ndim == 1 else table.rows
        tables, message_op, dtype = [Table(table.role, rows)], "copy", rows.dtype
    else:
        tables, (message_op, dtype) = list(ends.values()), as_message_op(message_op, x, y, choices)
    fill_value = as_fill_value(fill_value, dtype)
    return pair_messages(edges, *tables, message_op=message_op, dtype=dtype, fill_value=fill_value)
