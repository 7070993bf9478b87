"""What the graph steps take: edges, tables of features, and the expressions built from them."""

import dataclasses
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.broadcasting import padded
from jaxops._core.dtypes import DType, cast
from jaxops._core.indices import signed, size_like
from jaxops._core.sizes import Shape, Size
from jaxops._ops.geometric.csr import Adjacency

# What a table has one row for.
Role = Literal["source", "target", "edge"]

# Per-edge rows this narrow take no more room than the edges' ends and their sort.
FEW_FEATURES = 8
_STATIC = {"static": True}


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Edges:
    """Edges in the caller's order. One with an end out of range is padding."""

    sources: Array
    targets: Array
    num_sources: Size = dataclasses.field(metadata=_STATIC)
    num_targets: Size = dataclasses.field(metadata=_STATIC)
    # Inside shard_map: the mesh axes over which the other edges are spread.
    shard_axes: tuple[Any, ...] = dataclasses.field(default=(), metadata=_STATIC)
    adjacency: Adjacency | None = None

    @property
    def is_void(self) -> bool:
        """Whether no edge can be real."""
        return 0 in (self.sources.shape[0], self.num_sources, self.num_targets)

    def count(self, role: Role) -> Size:
        """How many sources, targets or edges there are."""
        if role == "edge":
            return self.sources.shape[-1]
        return self.num_sources if role == "source" else self.num_targets

    @property
    def most_per_node(self) -> Size:
        """A bound on a node's edges, or None if other shards have more."""
        return None if self.shard_axes else self.count("edge")

    def is_real(self) -> Array:
        """Which edges are not padding."""
        sources, targets = signed(self.sources), signed(self.targets)
        real = (sources >= 0) & (sources < size_like(self.num_sources, sources))
        return real & (targets >= 0) & (targets < size_like(self.num_targets, targets))

    def sum_shards(self, partial: Any) -> Any:
        """Complete a sum over this shard's edges with those of the other shards."""
        return lax.psum(partial, self.shard_axes) if self.shard_axes else partial


class Slot(NamedTuple):
    """A table that a step is to compute."""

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
    def slot(self) -> Slot:
        """The place of a table like this one, such as its gradient."""
        return Slot(self.role, self.rows.shape[1:], self.rows.dtype)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Message:
    """What an edge carries: the "copy" of a table, or the "add", "sub", "mul" or "div" of two."""

    op: str = dataclasses.field(metadata=_STATIC)
    operands: tuple[Table, ...]
    # For a mean: what each target's sum is divided by. It has no derivative.
    counts: Table | None = None


class Winners(NamedTuple):
    """The elements of a message that attain the maximum or minimum at their target."""

    message: Message
    best: Table


class Form(NamedTuple):
    """The sum, over real edges and over features, of `source * target * edge`.

    Attributes:
        factors: At most one table of each role. One that is missing counts as ones.
        divisor: Divides each term. Quotients have their derivatives by it.
        winners: If given, only their terms count, whatever the others hold.
    """

    factors: tuple[Table, ...] = ()
    divisor: Table | None = None
    winners: Winners | None = None

    def without(self, role: Role) -> "Form":
        """The form with ones for the factor of a role."""
        return self._replace(factors=tuple(f for f in self.factors if f.role != role))

    def having(self, factor: Table) -> "Form":
        """The form with `factor` in its role."""
        return self._replace(factors=(*self.without(factor.role).factors, factor))


def is_table(node: Any) -> bool:
    """For `is_leaf`."""
    return isinstance(node, Table)


def tables_in(tree: Any) -> list[Table]:
    """All tables of a message or a form."""
    return jax.tree.leaves(tree, is_leaf=is_table)


def features_of(tree: Any) -> Shape:
    """What the features of all tables in `tree` broadcast to."""
    return jnp.broadcast_shapes(*(table.rows.shape[1:] for table in tables_in(tree)))


def kept_features(form: Form, slot: Slot) -> Shape:
    """The features of the form's terms that a slot has too. It sums the rest, and spreads these."""
    own = padded(features_of(form.without(slot.role)), len(slot.features))
    return tuple(1 if wanted == 1 else n for wanted, n in zip(slot.features, own, strict=True))


def filling(slot: Slot, rows: Array) -> Array:
    """A step's result, from rows that broadcast to it."""
    return jnp.broadcast_to(cast(rows, slot.dtype), (rows.shape[0], *slot.features))


def types_of(edges: Edges, at: tuple[Slot, ...]) -> tuple[jax.ShapeDtypeStruct, ...]:
    """The types of a step's results."""
    return tuple(jax.ShapeDtypeStruct((edges.count(s.role), *s.features), s.dtype) for s in at)


def per_row(values: Array, rank: int) -> Array:
    """A vector shaped to broadcast over the rows of an array of `rank`."""
    return values.reshape(values.shape[0], *(1,) * (rank - 1))
