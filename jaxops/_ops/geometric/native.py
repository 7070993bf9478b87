"""The graph steps as calls of the kernels in `_native/src/graphs`.

A kernel works from one side: the nodes that it sums at are the owners, and the other ends their
neighbours.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._core.broadcasting import padded
from jaxops._core.dtypes import accumulation_dtype, widen
from jaxops._core.sizes import MAX_AXIS, Shape, is_static
from jaxops._native.calls import call, is_native_float, native
from jaxops._numerics.replication import sum_to_shape
from jaxops._ops.geometric.csr import Csr
from jaxops._ops.geometric.edges import (
    FEW_FEATURES,
    Edges,
    Form,
    Message,
    Role,
    Slot,
    Table,
    features_of,
    filling,
    kept_features,
    tables_in,
)

_OTHER_END: dict[Role, Role] = {"source": "target", "target": "source"}
_TOTALS_IN_CACHE = 2**18


class _Term(NamedTuple):
    """The tables of a kernel, in the order and with the meaning that `tables.h` gives them."""

    first: Table | None = None
    second: Table | None = None
    divisor: Table | None = None
    x: Table | None = None
    y: Table | None = None
    best: Table | None = None
    partner: Table | None = None
    counts: Table | None = None

    @classmethod
    def of(cls, form: Form, role: Role) -> "_Term":
        """The term of a partial derivative. A table of the nodes comes first."""
        factors = sorted(form.without(role).factors, key=lambda factor: factor.role == "edge")
        term = cls(*factors)._replace(divisor=form.divisor)
        if form.winners is None:
            return term
        message, best = form.winners
        return term._replace(**dict(zip("xy", message.operands, strict=False)), best=best)

    def run(self, kernel: str, results: Any, index: Any, side: Role, **options: Any) -> Any:
        """Call a kernel for which the nodes at `side` are the owners."""
        names = {side: "owner", _OTHER_END[side]: "neighbour", "edge": "edge"}
        roles: dict[str, Any] = {
            key: names[t.role] if t else "none" for key, t in self._asdict().items()
        }
        rows = (widen(table.rows) for table in self if table)
        return call(kernel, results, *index, *rows, **roles, **options)


def _ops(op: str, contest: str = "copy") -> dict[str, str]:
    """A copy has no second operand, so any op will do; the tuned loops expect "mul"."""
    return {"op": op.replace("copy", "mul"), "contest": contest.replace("copy", "mul")}


def _type(rows: int, features: Shape, slot: Slot) -> jax.ShapeDtypeStruct:
    shape = (rows, *padded(features, len(slot.features)))
    return jax.ShapeDtypeStruct(shape, accumulation_dtype(slot.dtype))


def _ends(edges: Edges, side: Role) -> list[Array]:
    """Each edge's node at `side`, and at the other end."""
    ends = [edges.sources, edges.targets]
    if any(end.dtype != np.int32 for end in ends):
        ends = [jnp.where(edges.is_real(), end.astype(np.int32), -1) for end in ends]
    return ends if side == "source" else ends[::-1]


def csr_of(edges: Edges, side: Role) -> Csr:
    """XLA merges equal calls, so a program sorts its edges once for each side."""
    if edges.adjacency is not None:
        return edges.adjacency.by(side)
    shapes = (edges.count(side) + 1,), (edges.count("edge"), 2)
    types = [jax.ShapeDtypeStruct(shape, np.int32) for shape in shapes]
    neighbours = edges.count(_OTHER_END[side])
    return Csr(*call("build_csr", types, *_ends(edges, side), neighbours=neighbours))


def _count(edges: Edges, side: Role) -> Array:
    counts = jax.ShapeDtypeStruct((edges.count(side),), np.int32)
    return call(
        "count_edges", counts, *_ends(edges, side), neighbours=edges.count(_OTHER_END[side])
    )


def _is_narrow(tables: Any) -> bool:
    return math.prod(features_of(tables)) <= FEW_FEATURES


def _scatters(edges: Edges, term: _Term, side: Role) -> bool:
    """Narrow rows need no neighbour lists, unless their totals would outweigh those lists."""
    totals = edges.count(side) * math.prod(features_of(term))
    return _is_narrow(term) and totals <= max(edges.count("edge"), _TOTALS_IN_CACHE)


def _reduce(edges: Edges, term: _Term, slot: Slot, dots: Any = None, **options: str) -> list[Array]:
    """The totals at the slot's nodes and, given the type of `dots`, the products with a partner."""
    totals = _type(edges.count(slot.role), features_of(term), slot)
    types = [totals] if dots is None else [totals, dots]
    if _scatters(edges, term, slot.role):
        index, neighbours = _ends(edges, slot.role), edges.count(_OTHER_END[slot.role])
        return term.run("spmm_coo", types, index, slot.role, neighbours=neighbours, **options)
    return term.run("spmm_csr", types, csr_of(edges, slot.role), slot.role, **options)


def _map(edges: Edges, term: _Term, result: jax.ShapeDtypeStruct, **options: str) -> Array:
    counts = {"owners": edges.num_targets, "neighbours": edges.num_sources}
    return term.run("sddmm", result, _ends(edges, "target"), "target", **counts, **options)


def _shares_a_pass(form: Form, node: Slot, edge: Slot) -> bool:
    """Whether a node's term and the edge's both start from one wide row, and the edge sums it."""
    full, roles = features_of(form), {factor.role for factor in form.factors}
    kept = [k for k, n in zip(kept_features(form, edge), full, strict=False) if n != 1]
    return (
        {"source", "target"} <= roles
        and not _is_narrow(form)
        and features_of(form.without(node.role)) == features_of(form.without("edge")) == full
        and kept[-1] == 1
    )


def _spmm_sddmm(edges: Edges, form: Form, *, at: tuple[Slot, ...]) -> list[Array]:
    if _is_count(form, at):
        return [_count(edges, at[0].role)]
    ops = _ops("mul", form.winners.message.op if form.winners else "copy")
    edge = next((slot for slot in at if slot.role == "edge"), None)
    found: dict[Role, Array] = {}

    def dots_type(edge: Slot) -> jax.ShapeDtypeStruct:
        return _type(edges.count("edge"), kept_features(form, edge), edge)

    for slot in (slot for slot in at if slot.role != "edge"):
        term = _Term.of(form, slot.role)
        if edge is not None and "edge" not in found and _shares_a_pass(form, slot, edge):
            term = term._replace(partner=next(f for f in form.factors if f.role == slot.role))
            total, found["edge"] = _reduce(edges, term, slot, dots_type(edge), kind="sum", **ops)
        else:
            (total,) = _reduce(edges, term, slot, kind="sum", **ops)
        found[slot.role] = sum_to_shape(total, (len(total), *kept_features(form, slot)))
    if edge is not None and "edge" not in found:
        found["edge"] = _map(edges, _Term.of(form, "edge"), dots_type(edge), **ops)
    return [filling(slot, found[slot.role]) for slot in at]


def _combine(edges: Edges, message: Message, *, at: tuple[Slot], kind: str) -> list[Array]:
    (slot,), term, ops = at, _Term(*message.operands), _ops(message.op)
    if slot.role == "edge":
        rows = _map(edges, term, _type(edges.count("edge"), features_of(term), slot), **ops)
    else:
        (rows,) = _reduce(edges, term._replace(counts=message.counts), slot, kind=kind, **ops)
    return [filling(slot, rows)]


def _is_count(operands: Any, at: tuple[Slot, ...]) -> bool:
    return not tables_in(operands) and at == (Slot(at[0].role, (), np.dtype(np.int32)),)


def can_sort(edges: Edges) -> bool:
    """Whether the kernels can index these edges."""
    counts = [edges.count(role) for role in ("source", "target", "edge")]
    return is_static(*counts) and max(counts) < MAX_AXIS


def _can_run(edges: Edges, operands: Any, *, at: tuple[Slot, ...], **_: Any) -> bool:
    is_float = is_native_float(accumulation_dtype(at[0].dtype))
    return can_sort(edges) and (is_float or _is_count(operands, at))


def _pays(edges: Edges, operands: Any, *, at: tuple[Slot, ...], **_: Any) -> bool:
    """Not if widening half types would copy an array of edges by features."""
    slots = (*at, *(table.slot for table in tables_in(operands)))
    halves = [s for s in slots if s.role == "edge" and not is_native_float(s.dtype)]
    return all(math.prod(slot.features) <= FEW_FEATURES for slot in halves)


def _spmm_sddmm_pays(edges: Edges, form: Form, *, at: tuple[Slot, ...]) -> bool:
    """Nor if more nodes than edges would hold wide totals, only for those to be summed."""

    def is_wasteful(slot: Slot) -> bool:
        width = math.prod(features_of(form.without(slot.role)))
        is_summed = width > FEW_FEATURES * math.prod(slot.features)
        return is_summed and edges.count(slot.role) > edges.count("edge")

    return _pays(edges, form, at=at) and not any(map(is_wasteful, at))


SPMM_SDDMM = native(_spmm_sddmm, _can_run, is_faster=_spmm_sddmm_pays)
COMBINE = native(_combine, _can_run, is_faster=_pays)
