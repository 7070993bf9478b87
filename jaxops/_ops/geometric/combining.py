"""The step for what is not a sum of products: "add", "sub" and "div", and any mean, max or min.

Their derivatives are sums of products, so they use `trilinear.spmm_sddmm`.
"""

import itertools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.steps import step
from jaxops._numerics.replication import sum_to_shape
from jaxops._ops.geometric import native, xla
from jaxops._ops.geometric.batching import batch_over_edges, merging_is_faster, shares_tables
from jaxops._ops.geometric.edges import (
    Edges,
    ExtremeMask,
    Form,
    Message,
    Table,
    TableSpec,
    result_types,
)
from jaxops._ops.geometric.trilinear import form_gradients, spmm_sddmm


def mask_and_ties(
    edges: Edges, message: Message, spec: TableSpec, kind: str
) -> tuple[ExtremeMask, Array]:
    """The mask of the elements that attain each extreme, and how many tie on the local shard.

    The extremes are recomputed, since saved ones may come from another rounding of the tables.
    Where the rounding is the same, XLA computes them only once.
    """
    message = lax.stop_gradient(message)
    mask = ExtremeMask(message, Table("target", combine(edges, message, at=(spec,), kind=kind)[0]))
    return mask, spmm_sddmm(edges, Form(mask=mask), at=(spec,))[0]


def _backward(
    cotangents: tuple[Array],
    _: Any,
    edges: Edges,
    message: Message,
    *,
    live: Any,
    at: tuple[TableSpec],
    kind: str,
) -> tuple[None, Message]:
    """The gradients as a `Message`, with an array or None in place of each table."""
    g, mask = cotangents[0], None
    if kind != "sum":  # Tied elements share the gradient of a max or min equally.
        mask, ties = mask_and_ties(edges, message, at[0], kind)
        g = g / jnp.maximum(ties, 1)
    if message.counts is not None:
        g = g / message.counts.rows
    _, live_message = live
    cotangent, flags = Table(at[0].role, g), jax.tree.leaves(live_message.operands)
    x, y = message.operands[0], message.operands[-1]
    wanted = list(itertools.compress(message.operands, flags))
    if message.op == "div":
        form = Form((x, cotangent), y, mask)
        found = form_gradients(edges, form, [x] if flags[0] else [], wrt_divisor=flags[1])
        return None, Message("div", (found.get(x.role), found.get("divisor")))  # type: ignore[arg-type]
    if message.op == "mul" or mask is not None:
        factors = (x, y, cotangent) if message.op == "mul" else (cotangent,)
        found = form_gradients(edges, Form(factors, None, mask), wanted)
    else:
        found = {table.role: _summand_gradient(edges, table, cotangent) for table in wanted}
    if message.op == "sub" and y.role in found:
        found[y.role] = -found[y.role]
    gradients: Any = tuple(found.get(table.role) for table in message.operands)
    return None, Message(message.op, gradients)


def _summand_gradient(edges: Edges, summand: Table, cotangent: Table) -> Array:
    """No other table takes part, so broadcast features are summed before the loop over edges."""
    g, shape = cotangent.rows, (cotangent.rows.shape[0], *summand.rows.shape[1:])
    summed = Table(cotangent.role, g if g.shape == shape else sum_to_shape(g, shape))
    return spmm_sddmm(edges, Form((summed,)), at=(summand.spec,))[0]


def _is_linear(_: Any, live: Message, *, at: tuple[TableSpec], kind: str) -> bool:
    return kind == "sum" and not (live.op == "div" and live.operands[1].rows)


@step(
    [native.COMBINE, *xla.implementations(xla.combine)],
    backward=_backward,
    batch=batch_over_edges,
    should_merge=merging_is_faster,
    merge_avoids_copies=shares_tables,
    is_linear=_is_linear,
)
def combine(edges: Edges, message: Message, *, at: tuple[TableSpec], kind: str) -> tuple[Any, ...]:
    """The "sum", "max" or "min" of the local shard's messages at each target.

    If `at` has the role "edge", the result is each edge's own message. A target that receives
    nothing holds the reduction's identity, and a padded edge holds 0.
    """
    return result_types(edges, at)
