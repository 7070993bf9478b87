"""The graph steps as calls of the SpMM and SDDMM kernels in `_native/src/graphs`.

A kernel sums at one end of the edges, its `side`. It calls the nodes at that end owners (the rows
of the sparse matrix), and those at the other end neighbours (the columns).
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._core.broadcasting import padded
from jaxops._core.dtypes import accumulation_dtype, widen
from jaxops._core.sharing import elements_of, is_much_larger
from jaxops._core.sizes import MAX_AXIS, Shape, is_static
from jaxops._native.calls import call, is_native_float, native
from jaxops._numerics.replication import sum_to_shape
from jaxops._numerics.workarounds import force_rounding
from jaxops._ops.geometric.csr import Csr
from jaxops._ops.geometric.edges import (
    MAX_NARROW_FEATURES,
    Edges,
    Form,
    Message,
    Role,
    Table,
    TableSpec,
    broadcast_to_spec,
    features_of,
    kept_features,
    reads_few_half_rows,
    tables_in,
)

_OTHER_END: dict[Role, Role] = {"source": "target", "target": "source"}
# This many totals stay in a CPU's cache, so scattering into them is cheap.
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
        """The term of the form's derivative for `role`. A node table precedes an edge table."""
        factors = sorted(form.without(role).factors, key=lambda factor: factor.role == "edge")
        term = cls(*factors)._replace(divisor=form.divisor)
        if form.mask is None:
            return term
        message, best = form.mask
        return term._replace(**dict(zip("xy", message.operands, strict=False)), best=best)

    def run(self, kernel: str, results: Any, index: Any, side: Role, **options: Any) -> Any:
        """Call a kernel for which the nodes at `side` are the owners."""
        names = {side: "owner", _OTHER_END[side]: "neighbour", "edge": "edge"}
        roles: dict[str, Any] = {
            key: names[t.role] if t else "none" for key, t in self._asdict().items()
        }
        # Half-precision nodes are rounded first, so that equal values tie in a max or min.
        rows = (widen(t.rows if t.role == "edge" else force_rounding(t.rows)) for t in self if t)
        return call(kernel, results, *index, *rows, **roles, **options)


def _op_options(op: str, compared_op: str = "copy") -> dict[str, str]:
    """The kernel's op options. `compared_op` is the op of the message that is compared with `best`.

    A copy has no second operand, so any op will do; the tuned loops expect "mul".
    """
    return {"op": op.replace("copy", "mul"), "compared_op": compared_op.replace("copy", "mul")}


def _result_type(rows: int, features: Shape, spec: TableSpec) -> jax.ShapeDtypeStruct:
    shape = (rows, *padded(features, len(spec.features)))
    return jax.ShapeDtypeStruct(shape, accumulation_dtype(spec.dtype))


def _ends(edges: Edges, side: Role) -> list[Array]:
    """Each edge's node at `side`, and at the other end."""
    ends = [edges.sources, edges.targets]
    if any(end.dtype != np.int32 for end in ends):
        ends = [jnp.where(edges.is_real(), end.astype(np.int32), -1) for end in ends]
    return ends if side == "source" else ends[::-1]


def csr_of(edges: Edges, side: Role) -> Csr:
    """The CSR whose rows are the nodes at `side`.

    XLA merges equal calls, so a program sorts its edges only once for each side.
    """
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
    return math.prod(features_of(tables)) <= MAX_NARROW_FEATURES


def _uses_coo(edges: Edges, term: _Term, side: Role) -> bool:
    """Whether to scatter straight from the edge list, with no sort into a CSR.

    That suits narrow rows, unless their totals outgrow both the edge list and the cache.
    """
    totals = edges.count(side) * math.prod(features_of(term))
    return _is_narrow(term) and totals <= max(edges.count("edge"), _TOTALS_IN_CACHE)


def _spmm(
    edges: Edges, term: _Term, spec: TableSpec, dots: Any = None, **options: str
) -> list[Array]:
    """The totals at the spec's nodes and, if `dots` gives their type, the per-edge dot products.

    The dot products are with the term's `partner`.
    """
    totals = _result_type(edges.count(spec.role), features_of(term), spec)
    types = [totals] if dots is None else [totals, dots]
    if _uses_coo(edges, term, spec.role):
        index, neighbours = _ends(edges, spec.role), edges.count(_OTHER_END[spec.role])
        return term.run("spmm_coo", types, index, spec.role, neighbours=neighbours, **options)
    return term.run("spmm_csr", types, csr_of(edges, spec.role), spec.role, **options)


def _sddmm(edges: Edges, term: _Term, result: jax.ShapeDtypeStruct, **options: str) -> Array:
    counts = {"owners": edges.num_targets, "neighbours": edges.num_sources}
    return term.run("sddmm", result, _ends(edges, "target"), "target", **counts, **options)


def _can_fuse_sddmm(form: Form, node: TableSpec, edge: TableSpec) -> bool:
    """Whether the SpMM for `node` can compute the SDDMM for `edge` in the same pass.

    It can if both terms start from the same wide row, and the edge's result sums over it.
    """
    full, roles = features_of(form), {factor.role for factor in form.factors}
    kept = [k for k, n in zip(kept_features(form, edge), full, strict=False) if n != 1]
    return (
        {"source", "target"} <= roles
        and not _is_narrow(form)
        and features_of(form.without(node.role)) == features_of(form.without("edge")) == full
        and kept[-1] == 1
    )


def _spmm_sddmm(edges: Edges, form: Form, *, at: tuple[TableSpec, ...]) -> list[Array]:
    if _is_count(form, at):
        return [_count(edges, at[0].role)]
    ops = _op_options("mul", form.mask.message.op if form.mask else "copy")
    edge = next((spec for spec in at if spec.role == "edge"), None)
    found: dict[Role, Array] = {}

    def dots_type(edge: TableSpec) -> jax.ShapeDtypeStruct:
        return _result_type(edges.count("edge"), kept_features(form, edge), edge)

    for spec in (spec for spec in at if spec.role != "edge"):
        term = _Term.of(form, spec.role)
        if edge is not None and "edge" not in found and _can_fuse_sddmm(form, spec, edge):
            term = term._replace(partner=next(f for f in form.factors if f.role == spec.role))
            total, found["edge"] = _spmm(edges, term, spec, dots_type(edge), kind="sum", **ops)
        else:
            (total,) = _spmm(edges, term, spec, kind="sum", **ops)
        found[spec.role] = sum_to_shape(total, (len(total), *kept_features(form, spec)))
    if edge is not None and "edge" not in found:
        found["edge"] = _sddmm(edges, _Term.of(form, "edge"), dots_type(edge), **ops)
    return [broadcast_to_spec(spec, found[spec.role]) for spec in at]


def _combine(edges: Edges, message: Message, *, at: tuple[TableSpec], kind: str) -> list[Array]:
    (spec,), term, ops = at, _Term(*message.operands), _op_options(message.op)
    if spec.role == "edge":
        rows = _sddmm(
            edges, term, _result_type(edges.count("edge"), features_of(term), spec), **ops
        )
    else:
        (rows,) = _spmm(edges, term._replace(counts=message.counts), spec, kind=kind, **ops)
    return [broadcast_to_spec(spec, rows)]


def _is_count(operands: Any, at: tuple[TableSpec, ...]) -> bool:
    return not tables_in(operands) and at == (TableSpec(at[0].role, (), np.dtype(np.int32)),)


def can_sort(edges: Edges) -> bool:
    """Whether the kernels can index these edges."""
    counts = [edges.count(role) for role in ("source", "target", "edge")]
    return is_static(*counts) and max(counts) < MAX_AXIS


def _can_run(edges: Edges, operands: Any, *, at: tuple[TableSpec, ...], **_: Any) -> bool:
    is_float = is_native_float(accumulation_dtype(at[0].dtype))
    return can_sort(edges) and (is_float or _is_count(operands, at))


def _is_faster(edges: Edges, operands: Any, *, at: tuple[TableSpec, ...], **_: Any) -> bool:
    """The kernels are faster unless widening half types would make a large copy.

    That is one of an edges-by-features array, or of a table of nodes of which few rows are read.
    """
    if reads_few_half_rows(edges, operands):
        return False
    specs = (*at, *(table.spec for table in tables_in(operands)))
    halves = [s for s in specs if s.role == "edge" and not is_native_float(s.dtype)]
    return all(math.prod(spec.features) <= MAX_NARROW_FEATURES for spec in halves)


def _spmm_sddmm_is_faster(edges: Edges, form: Form, *, at: tuple[TableSpec, ...]) -> bool:
    """Like `_is_faster`, but also false for wide totals that would only be summed afterwards.

    Such totals are wasteful where there are more nodes than edges, or if they dwarf all the tables.
    """
    shapes = [(edges.count(spec.role), *spec.features) for spec in at]
    own = elements_of([*shapes, *(table.rows.shape for table in tables_in(form))])

    def is_wasteful(spec: TableSpec) -> bool:
        rows, width = edges.count(spec.role), math.prod(features_of(form.without(spec.role)))
        is_summed = width > MAX_NARROW_FEATURES * math.prod(spec.features)
        is_large = spec.role != "edge" and is_much_larger(rows * width, own)
        return is_summed and (is_large or rows > edges.count("edge"))

    return _is_faster(edges, form, at=at) and not any(map(is_wasteful, at))


SPMM_SDDMM = native(_spmm_sddmm, _can_run, is_faster=_spmm_sddmm_is_faster)
COMBINE = native(_combine, _can_run, is_faster=_is_faster)
