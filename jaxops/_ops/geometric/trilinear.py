"""Weighted message passing, as the partial derivatives of one trilinear form.

    T(source, target, edge) = sum over edges e and features f of
                              source[src[e], f] * target[dst[e], f] * edge[e, f]

Its derivative with respect to `target` is the weighted sum at the targets (an SpMM), with respect
to `source` the weighted sum at the sources (the transposed SpMM), and with respect to `edge` the
dot product of each edge's ends (an SDDMM). Pairing any of them with a cotangent gives T again, with
the cotangent as the missing factor. So the gradient of one is the other two, and this one step
serves every order and mix of forward and reverse mode.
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
from jaxops._ops.geometric.batching import batch_over_edges, merging_is_faster, shares_tables
from jaxops._ops.geometric.edges import Edges, Form, Table, TableSpec, features_of, result_types


def _backward(
    cotangents: Sequence[Array],
    _: Any,
    edges: Edges,
    form: Form,
    *,
    live: Any,
    at: tuple[TableSpec, ...],
) -> tuple[None, Any]:
    """The gradients as a `Form`, with an array or None in place of each table."""
    _, live_form = live
    live_roles = {flag.role for flag in live_form.factors if flag.rows}
    wrt_divisor = any(jax.tree.leaves(live_form.divisor))
    totals: dict[str, Array] = {}
    for spec, g in zip(at, cotangents, strict=True):
        wanted = [f for f in form.without(spec.role).factors if f.role in live_roles]
        paired = form.with_factor(Table(spec.role, g))
        for key, gradient in form_gradients(edges, paired, wanted, wrt_divisor).items():
            totals[key] = totals[key] + gradient if key in totals else gradient
    factors: Any = tuple(totals.get(factor.role) for factor in form.factors)
    return None, Form(factors, totals.get("divisor"))  # type: ignore[arg-type]


def _is_linear(_: Any, live: Form, *, at: tuple[TableSpec, ...]) -> bool:
    counts = [sum(jax.tree.leaves(live.without(spec.role).factors)) for spec in at]
    return max(counts) == 1 and not any(jax.tree.leaves((live.divisor, live.mask)))


@step(
    [native.SPMM_SDDMM, *xla.implementations(xla.spmm_sddmm)],
    backward=_backward,
    batch=batch_over_edges,
    should_merge=merging_is_faster,
    merge_avoids_copies=shares_tables,
    is_linear=_is_linear,
)
def spmm_sddmm(edges: Edges, form: Form, *, at: tuple[TableSpec, ...]) -> tuple[Any, ...]:
    """For each spec in `at`, the form's derivative with respect to a factor of that spec.

    For a node role this is an SpMM, and for "edge" an SDDMM. It sums over the local shard's edges
    only, and is 0 for a padded edge.
    """
    return result_types(edges, at)


def form_gradients(
    edges: Edges, form: Form, wanted: Sequence[Table], wrt_divisor: bool = False
) -> dict[str, Array]:
    """The gradients of the `wanted` factors, by role, and of the "divisor", from one step."""
    specs = {factor.role: factor.spec for factor in wanted}
    divisor = form.divisor if wrt_divisor else None
    if divisor is not None:
        same_role = [factor for factor in form.factors if factor.role == divisor.role]
        wide = accumulation_dtype(divisor.rows.dtype)
        specs[divisor.role] = TableSpec(divisor.role, features_of([divisor, same_role]), wide)
    if not specs:
        return {}
    found = dict(zip(specs, spmm_sddmm(edges, form, at=tuple(specs.values())), strict=True))
    gradients: dict[str, Array] = {f.role: _unbroadcast(found[f.role], f.rows) for f in wanted}
    if divisor is not None:
        gradients["divisor"] = _divisor_gradient(edges, form, divisor, found[divisor.role])
    return gradients


def _divisor_gradient(edges: Edges, form: Form, divisor: Table, partial: Array) -> Array:
    """`-factor * partial / divisor`, for the factor that has the divisor's role.

    `partial` is the form's derivative with respect to that factor.
    """
    for factor in form.factors:
        # Zero the factor where no term uses it, since it may hold NaN there, as padding may.
        if factor.role == divisor.role:
            spec = Table(factor.role, partial).spec
            (terms,) = spmm_sddmm(edges, Form(mask=form.mask), at=(spec,))
            partial = partial * jnp.where(terms == 0, 0, widen(factor.rows))
    # If a term uses a zero or NaN divisor, `partial` is already non-finite there. If no term does,
    # the gradient must stay 0.
    usable = jnp.where((divisor.rows == 0) | jnp.isnan(divisor.rows), 1, widen(divisor.rows))
    return _unbroadcast(negative_quotient(partial, usable), divisor.rows)


def _unbroadcast(gradient: Array, x: Array) -> Array:
    return cast(sum_to_shape(gradient, x.shape), x.dtype)
