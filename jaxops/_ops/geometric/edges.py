"""The operands of the graph steps: edge lists, tables of features, and expressions of tables."""

import dataclasses
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.broadcasting import padded
from jaxops._core.dtypes import DType, accumulation_dtype, cast
from jaxops._core.indices import signed, size_like
from jaxops._core.sizes import Shape, Size, is_static
from jaxops._ops.geometric.csr import Adjacency

# A table's role says whether it has a row for each source node, target node or edge.
Role = Literal["source", "target", "edge"]

# An array of edges by this many features takes no more memory than the edge list and its CSR.
MAX_NARROW_FEATURES = 8
# Edges are few if there are at least this many nodes for each of them.
_NODES_PER_FEW_EDGES = 8
_STATIC = {"static": True}


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Edges:
    """An edge list (COO) in the caller's order.

    An edge with an end out of range is padding. The others are called real.
    """

    sources: Array
    targets: Array
    num_sources: Size = dataclasses.field(metadata=_STATIC)
    num_targets: Size = dataclasses.field(metadata=_STATIC)
    # Inside shard_map: the mesh axes over which the other edges are spread.
    shard_axes: tuple[Any, ...] = dataclasses.field(default=(), metadata=_STATIC)
    adjacency: Adjacency | None = None

    @property
    def is_empty(self) -> bool:
        """Whether there are no edges, no sources or no targets, so that no edge can be real."""
        return 0 in (self.sources.shape[0], self.num_sources, self.num_targets)

    def count(self, role: Role) -> Size:
        """How many sources, targets or edges there are."""
        if role == "edge":
            return self.sources.shape[-1]
        return self.num_sources if role == "source" else self.num_targets

    def are_few_for(self, role: Role) -> bool:
        """Whether the edges touch so few rows of a table that a copy of it would dominate."""
        count, rows = self.count("edge"), self.count(role)
        return is_static(count, rows) and 0 < _NODES_PER_FEW_EDGES * count <= rows

    @property
    def degree_bound(self) -> Size:
        """An upper bound on any node's degree, or None if other shards hold more edges."""
        return None if self.shard_axes else self.count("edge")

    def is_real(self) -> Array:
        """Which edges are not padding."""
        sources, targets = signed(self.sources), signed(self.targets)
        real = (sources >= 0) & (sources < size_like(self.num_sources, sources))
        return real & (targets >= 0) & (targets < size_like(self.num_targets, targets))

    def sum_shards(self, partial: Any) -> Any:
        """Complete a sum over this shard's edges with those of the other shards."""
        return lax.psum(partial, self.shard_axes) if self.shard_axes else partial


class TableSpec(NamedTuple):
    """The type of a table that a step is to compute."""

    role: Role
    features: Shape
    dtype: DType


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Table:
    """A row of features for each source, each target or each edge.

    The tables of one step have equal rank, and their features broadcast. They share an
    accumulation dtype, to which a step widens the rows as it reads them.
    """

    role: Role = dataclasses.field(metadata=_STATIC)
    rows: Array

    @property
    def spec(self) -> TableSpec:
        """The spec of a table like this one, such as its gradient."""
        return TableSpec(self.role, self.rows.shape[1:], self.rows.dtype)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Message:
    """What an edge carries: the "copy" of a table, or the "add", "sub", "mul" or "div" of two."""

    op: str = dataclasses.field(metadata=_STATIC)
    operands: tuple[Table, ...]
    # For a mean: what each target's sum is divided by. It has no derivative.
    counts: Table | None = None


class ExtremeMask(NamedTuple):
    """Selects the elements of `message` that equal `best`, the max or min at their target."""

    message: Message
    best: Table


class Form(NamedTuple):
    """The sum, over real edges and over features, of `source * target * edge`.

    Attributes:
        factors: At most one table of each role. One that is missing counts as ones.
        divisor: Divides each term. The derivatives of "div" messages need it.
        mask: If given, only the terms that it selects count, whatever the others hold.
    """

    factors: tuple[Table, ...] = ()
    divisor: Table | None = None
    mask: ExtremeMask | None = None

    def without(self, role: Role) -> "Form":
        """The form without the factor of this role, which then counts as ones."""
        return self._replace(factors=tuple(f for f in self.factors if f.role != role))

    def with_factor(self, factor: Table) -> "Form":
        """The form with `factor` in place of any factor of the same role."""
        return self._replace(factors=(*self.without(factor.role).factors, factor))


def is_table(node: Any) -> bool:
    """An `is_leaf` predicate that makes tree functions stop at tables."""
    return isinstance(node, Table)


def tables_in(tree: Any) -> list[Table]:
    """All tables of a message or a form."""
    return jax.tree.leaves(tree, is_leaf=is_table)


def reads_few_half_rows(edges: Edges, tree: Any) -> bool:
    """Whether the edges read few rows of a table of nodes that is too narrow a type to add in."""
    dtypes = (table.rows.dtype for table in tables_in(tree) if edges.are_few_for(table.role))
    return any(dtype != accumulation_dtype(dtype) for dtype in dtypes)


def compares_messages(operands: Any, options: dict[str, Any]) -> bool:
    """Whether a step finds or differentiates a max or min, which it does by equality.

    XLA must then not recompute its operands, since it could round them differently.
    """
    return options.get("kind", "sum") != "sum" or bool(getattr(operands, "mask", None))


def features_of(tree: Any) -> Shape:
    """What the features of all tables in `tree` broadcast to."""
    return jnp.broadcast_shapes(*(table.rows.shape[1:] for table in tables_in(tree)))


def kept_features(form: Form, spec: TableSpec) -> Shape:
    """The feature shape of the form's terms, with 1 on each axis that `spec` sums over.

    Broadcasting this shape gives the features of `spec`.
    """
    own = padded(features_of(form.without(spec.role)), len(spec.features))
    return tuple(1 if wanted == 1 else n for wanted, n in zip(spec.features, own, strict=True))


def broadcast_to_spec(spec: TableSpec, rows: Array) -> Array:
    """Cast and broadcast `rows` to the dtype and features of `spec`."""
    return jnp.broadcast_to(cast(rows, spec.dtype), (rows.shape[0], *spec.features))


def result_types(edges: Edges, at: tuple[TableSpec, ...]) -> tuple[jax.ShapeDtypeStruct, ...]:
    """The types of a step's results."""
    return tuple(jax.ShapeDtypeStruct((edges.count(s.role), *s.features), s.dtype) for s in at)


def per_row(values: Array, rank: int) -> Array:
    """A vector shaped to broadcast over the rows of an array of `rank`."""
    return values.reshape(values.shape[0], *(1,) * (rank - 1))
