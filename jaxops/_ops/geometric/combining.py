"""The step for messages that are no product: sums and quotients, and any mean or extreme.

Their derivatives are products again, and so lead to the trilinear form.
"""

import itertools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.steps import step
from jaxops._numerics.replication import sum_to_shape
from jaxops._ops.geometric import native, xla
from jaxops._ops.geometric.batching import batch_over_edges, merging_pays, shares_tables
from jaxops._ops.geometric.edges import Edges, Form, Message, Slot, Table, Winners, types_of
from jaxops._ops.geometric.trilinear import form_gradients, spmm_sddmm


def count_winners(edges: Edges, message: Message, slot: Slot, kind: str) -> tuple[Winners, Array]:
    """The winners, and how many of the local shard's edges tie for each extreme.

    The extremes are found anew, since saved ones may come from another rounding of the tables.
    Where they come from the same, XLA computes them once.
    """
    message = lax.stop_gradient(message)
    winners = Winners(message, Table("target", combine(edges, message, at=(slot,), kind=kind)[0]))
    return winners, spmm_sddmm(edges, Form(winners=winners), at=(slot,))[0]


def _backward(
    cotangents: tuple[Array],
    _: Any,
    edges: Edges,
    message: Message,
    *,
    live: Any,
    at: tuple[Slot],
    kind: str,
) -> tuple[None, Message]:
    """The gradients, in the message's shape: an array or None stands for each table."""
    g, winners = cotangents[0], None
    if kind != "sum":  # An extreme varies as the mean of its winners does.
        winners, ties = count_winners(edges, message, at[0], kind)
        g = g / jnp.maximum(ties, 1)
    if message.counts is not None:
        g = g / message.counts.rows
    _, live_message = live
    cotangent, flags = Table(at[0].role, g), jax.tree.leaves(live_message.operands)
    x, y = message.operands[0], message.operands[-1]
    wanted = list(itertools.compress(message.operands, flags))
    if message.op == "div":
        form = Form((x, cotangent), y, winners)
        found = form_gradients(edges, form, [x] if flags[0] else [], by_divisor=flags[1])
        return None, Message("div", (found.get(x.role), found.get("divisor")))  # type: ignore[arg-type]
    if message.op == "mul" or winners is not None:
        factors = (x, y, cotangent) if message.op == "mul" else (cotangent,)
        found = form_gradients(edges, Form(factors, None, winners), wanted)
    else:
        found = {table.role: _summand_gradient(edges, table, cotangent) for table in wanted}
    if message.op == "sub" and y.role in found:
        found[y.role] = -found[y.role]
    gradients: Any = tuple(found.get(table.role) for table in message.operands)
    return None, Message(message.op, gradients)


def _summand_gradient(edges: Edges, summand: Table, cotangent: Table) -> Array:
    """No other table takes part, so the features are summed before the edges are walked."""
    g, shape = cotangent.rows, (cotangent.rows.shape[0], *summand.rows.shape[1:])
    summed = Table(cotangent.role, g if g.shape == shape else sum_to_shape(g, shape))
    return spmm_sddmm(edges, Form((summed,)), at=(summand.slot,))[0]


def _is_linear(_: Any, live: Message, *, at: tuple[Slot], kind: str) -> bool:
    return kind == "sum" and not (live.op == "div" and live.operands[1].rows)


@step(
    [native.COMBINE, *xla.implementations(xla.combine)],
    backward=_backward,
    batch=batch_over_edges,
    merges=merging_pays,
    shares=shares_tables,
    is_linear=_is_linear,
)
def combine(edges: Edges, message: Message, *, at: tuple[Slot], kind: str) -> tuple[Any, ...]:
    """The "sum", "max" or "min" of the local shard's messages at each target, or each edge's own.

    A target that receives nothing holds the reduction's identity, and a padded edge 0.
    """
    return types_of(edges, at)
