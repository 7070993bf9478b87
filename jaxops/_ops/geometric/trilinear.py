"""Weighted message passing, as the partial derivatives of one trilinear form.

    T(source, target, edge) = sum over edges e and features f of
                              source[src[e], f] * target[dst[e], f] * edge[e, f]

Its derivative by `target` is the weighted sum at the targets, that by `source` the weighted sum at
the sources, and that by `edge` the dot product of each edge's ends. Pairing any of them with a
cotangent gives T again, with the cotangent as the missing factor. So the gradient of one is the
other two, and every order and mix of modes is this one step.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxops._core.dtypes import accumulation_dtype, cast, widen
from jaxops._core.steps import step
from jaxops._numerics.replication import sum_to_shape
from jaxops._numerics.workarounds import negative_quotient
from jaxops._ops.geometric import native, xla
from jaxops._ops.geometric.batching import batch_over_edges, merging_pays, shares_tables
from jaxops._ops.geometric.edges import Edges, Form, Slot, Table, features_of, types_of


def _backward(
    cotangents: Sequence[Array],
    _: Any,
    edges: Edges,
    form: Form,
    *,
    live: Any,
    at: tuple[Slot, ...],
) -> tuple[None, Any]:
    """The gradients, in the form's shape: an array or None stands for each table."""
    _, live_form = live
    live_roles = {flag.role for flag in live_form.factors if flag.rows}
    by_divisor = any(jax.tree.leaves(live_form.divisor))
    totals: dict[str, Array] = {}
    for slot, g in zip(at, cotangents, strict=True):
        wanted = [f for f in form.without(slot.role).factors if f.role in live_roles]
        paired = form.having(Table(slot.role, g))
        for key, gradient in form_gradients(edges, paired, wanted, by_divisor).items():
            totals[key] = totals[key] + gradient if key in totals else gradient
    factors: Any = tuple(totals.get(factor.role) for factor in form.factors)
    return None, Form(factors, totals.get("divisor"))  # type: ignore[arg-type]


def _is_linear(_: Any, live: Form, *, at: tuple[Slot, ...]) -> bool:
    counts = [sum(jax.tree.leaves(live.without(slot.role).factors)) for slot in at]
    return max(counts) == 1 and not any(jax.tree.leaves((live.divisor, live.winners)))


@step(
    [native.SPMM_SDDMM, *xla.implementations(xla.spmm_sddmm)],
    backward=_backward,
    batch=batch_over_edges,
    merges=merging_pays,
    shares=shares_tables,
    is_linear=_is_linear,
)
def spmm_sddmm(edges: Edges, form: Form, *, at: tuple[Slot, ...]) -> tuple[Any, ...]:
    """For each slot, the derivative of the form by a factor of that role and those features.

    It is a sum over the local shard's edges, and 0 for a padded edge.
    """
    return types_of(edges, at)


def form_gradients(
    edges: Edges, form: Form, wanted: Sequence[Table], by_divisor: bool = False
) -> dict[str, Array]:
    """The gradients of the `wanted` factors, by role, and of the "divisor", from one step."""
    slots = {factor.role: factor.slot for factor in wanted}
    divisor = form.divisor if by_divisor else None
    if divisor is not None:
        beside = [factor for factor in form.factors if factor.role == divisor.role]
        wide = accumulation_dtype(divisor.rows.dtype)
        slots[divisor.role] = Slot(divisor.role, features_of([divisor, beside]), wide)
    if not slots:
        return {}
    found = dict(zip(slots, spmm_sddmm(edges, form, at=tuple(slots.values())), strict=True))
    gradients: dict[str, Array] = {f.role: _fitted(found[f.role], f.rows) for f in wanted}
    if divisor is not None:
        gradients["divisor"] = _divisor_gradient(edges, form, divisor, found[divisor.role])
    return gradients


def _divisor_gradient(edges: Edges, form: Form, divisor: Table, partial: Array) -> Array:
    """-factor * partial / divisor, where `partial` is that by the factor of the divisor's role."""
    for factor in form.factors:
        if factor.role == divisor.role:  # Where no term counts it may hold NaN, as padding may.
            slot = Table(factor.role, partial).slot
            (terms,) = spmm_sddmm(edges, Form(winners=form.winners), at=(slot,))
            partial = partial * jnp.where(terms == 0, 0, widen(factor.rows))
    # Where a zero or NaN counts, the partial is not finite already. Elsewhere it must stay 0.
    usable = jnp.where((divisor.rows == 0) | jnp.isnan(divisor.rows), 1, widen(divisor.rows))
    return _fitted(negative_quotient(partial, usable), divisor.rows)


def _fitted(gradient: Array, x: Array) -> Array:
    return cast(sum_to_shape(gradient, x.shape), x.dtype)
