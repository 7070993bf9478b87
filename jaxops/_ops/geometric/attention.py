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
    (total,) = spmm_sddmm(edges, Form((table,)), at=(table.spec._replace(role="target"),))
    return edges.sum_shards(total)


def _combine_with_target(edges: Edges, op: str, rows: Array, by_target: Array) -> Array:
    """Subtract ("sub") or divide by ("div") each edge's target's row. Padding gets 0.

    This is not meant to be differentiated.
    """
    table = Table("edge", rows)
    message = Message(op, (table, Table("target", by_target)))
    return combine(edges, message, at=(table.spec,), kind="sum")[0]


def _backward(g: Array, weights: Array, edges: Edges, _: Array) -> tuple[None, Array]:
    g = jnp.where(per_row(edges.is_real(), g.ndim), g, 0)
    expected = Table("target", _total_at_targets(edges, weights * g))
    (per_edge,) = spmm_sddmm(edges, Form((expected,)), at=(Table("edge", g).spec,))
    return None, weights * (g - per_edge)


@gradient_rule(_backward)
def softmax(edges: Edges, logits: Array) -> Array:
    """The softmax over each target's edges on all shards; 0 for padding, or if all are -inf."""
    table = Table("edge", logits)
    at = (table.spec._replace(role="target"),)
    (maxima,) = combine(edges, Message("copy", (table,)), at=at, kind="max")
    maxima = extreme_across(maxima, "max", edges.shard_axes) if edges.shard_axes else maxima
    shifted = _combine_with_target(edges, "sub", logits, jnp.where(maxima == -jnp.inf, 0, maxima))
    weights = jnp.exp(jnp.where(logits == jnp.inf, 0, shifted))
    total = _total_at_targets(edges, weights)
    return _combine_with_target(edges, "div", weights, jnp.where(total == 0, 1, total))
