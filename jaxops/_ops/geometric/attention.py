"""The softmax over each target's edges, from the steps of message passing."""

import jax.numpy as jnp
from jax import Array

from jaxops._core.rules import gradient_rule
from jaxops._numerics.workarounds import extreme_across
from jaxops._ops.geometric.combining import combine
from jaxops._ops.geometric.edges import Edges, Form, Message, Table, per_row
from jaxops._ops.geometric.trilinear import spmm_sddmm


def _total_at_targets(edges: Edges, rows: Array) -> Array:
    table = Table("edge", rows)
    (total,) = spmm_sddmm(edges, Form((table,)), at=(table.slot._replace(role="target"),))
    return edges.sum_shards(total)


def _against_target(edges: Edges, op: str, rows: Array, by_target: Array) -> Array:
    """Each edge's row "sub" or "div" its target's, and 0 for padding. It has no derivative."""
    table = Table("edge", rows)
    message = Message(op, (table, Table("target", by_target)))
    return combine(edges, message, at=(table.slot,), kind="sum")[0]


def _backward(g: Array, weights: Array, edges: Edges, _: Array) -> tuple[None, Array]:
    g = jnp.where(per_row(edges.is_real(), g.ndim), g, 0)
    expected = Table("target", _total_at_targets(edges, weights * g))
    (spread,) = spmm_sddmm(edges, Form((expected,)), at=(Table("edge", g).slot,))
    return None, weights * (g - spread)


@gradient_rule(_backward)
def softmax(edges: Edges, logits: Array) -> Array:
    """Each edge's weight among the edges of all shards; 0 for padding, and where all are -inf."""
    table = Table("edge", logits)
    at = (table.slot._replace(role="target"),)
    (peak,) = combine(edges, Message("copy", (table,)), at=at, kind="max")
    peak = extreme_across(peak, "max", edges.shard_axes) if edges.shard_axes else peak
    below = _against_target(edges, "sub", logits, jnp.where(peak == -jnp.inf, 0, peak))
    weights = jnp.exp(jnp.where(logits == jnp.inf, 0, below))
    total = _total_at_targets(edges, weights)
    return _against_target(edges, "div", weights, jnp.where(total == 0, 1, total))
