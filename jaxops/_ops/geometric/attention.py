"""The step for the softmax over each target's edges."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxops._core.steps import step
from jaxops._ops.geometric import xla
from jaxops._ops.geometric.batching import batch_over_edges, merging_pays
from jaxops._ops.geometric.edges import Edges, Form, Slot, Table, per_row, types_of
from jaxops._ops.geometric.trilinear import partials


def _backward(
    cotangents: tuple[Array],
    results: tuple[Array],
    edges: Edges,
    _: Table,
    *,
    live: Any,
    at: tuple[Slot],
) -> tuple[None, Array]:
    (g,), (weights,), (slot,) = cotangents, results, at
    g = jnp.where(per_row(edges.is_real(), g.ndim), g, 0)
    weighted = Form((Table("edge", weights * g),))
    (expected,) = partials(edges, weighted, at=(slot._replace(role="target"),))
    (spread,) = partials(edges, Form((Table("target", edges.sum_shards(expected)),)), at=at)
    return None, weights * (g - spread)


@step(
    xla.implementations(xla.softmax),
    backward=_backward,
    batch=batch_over_edges,
    merges=merging_pays,
)
def softmax(edges: Edges, logits: Table, *, at: tuple[Slot]) -> tuple[Any, ...]:
    """Each edge's weight among the edges of all shards; 0 for padding, and where all are -inf."""
    return types_of(edges, at)
