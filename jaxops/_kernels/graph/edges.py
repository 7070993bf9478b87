"""Walking an unsorted edge list without an edges-by-features array."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core import staging
from jaxops._core.dtypes import DType, extreme_identity, widen
from jaxops._core.indices import signed, size_like
from jaxops._core.sharding import vary_like
from jaxops._core.sizes import Shape, Size, is_static
from jaxops._kernels.loops import Window, sweep

# Messages per step of a CPU loop: a megabyte of float32, which stays in cache.
CHUNK_ELEMENTS = 2**18

_ACROSS_SHARDS: dict[str, Callable[..., Array]] = {
    "sum": lax.psum,
    "max": lax.pmax,
    "min": lax.pmin,
}


def rows_of(table: Array, index: Array) -> Array:
    """`table[index]` for an index known to be in range."""
    return table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def merge_rows(table: Array, index: Array, rows: Array, kind: str) -> Array:
    """Reduce `rows` into `table[index]`, dropping those whose index is too large."""
    merge = getattr(table.at[index], "add" if kind == "sum" else kind)
    return merge(rows, mode="drop", wrap_negative_indices=False)


def identity_of(kind: str, dtype: DType) -> Array:
    """What a reduction starts from."""
    return jnp.zeros((), dtype) if kind == "sum" else jnp.asarray(extreme_identity(dtype, kind))


def per_row(values: Array, rank: int) -> Array:
    """A vector shaped to broadcast over the rows of an array of `rank`."""
    return values.reshape(values.shape[0], *(1,) * (rank - 1))


def chunk_rows(width: Size) -> int:
    """How many rows of `width` elements make one step of a CPU loop."""
    return max(CHUNK_ELEMENTS // max(width if is_static(width) else 64, 16), 1)


class Ends(NamedTuple):
    """Some edges. Each field picks, from an array, the rows that belong to these edges."""

    source: Callable[[Array], Array]
    target: Callable[[Array], Array]
    edge: Callable[[Array], Array]


# Computes one row for each of some edges.
PerEdge = Callable[[Ends], Array]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class EdgeList:
    """Edges in the caller's order. One with an end out of range is padding."""

    sources: Array
    targets: Array
    num_sources: Size = dataclasses.field(metadata={"static": True})
    num_targets: Size = dataclasses.field(metadata={"static": True})
    # Inside shard_map: the mesh axes over which the other edges are spread.
    shard_axes: tuple[Any, ...] = dataclasses.field(default=(), metadata={"static": True})

    @property
    def is_void(self) -> bool:
        """Whether no edge can be real."""
        return 0 in (self.sources.shape[0], self.num_sources, self.num_targets)

    def reduce(self, per_edge: PerEdge, side: str, kind: str, width: Size) -> Array:
        """Reduce each edge's row into its "source" or "target" node.

        `width` is the size of the widest row that `per_edge` handles on the way.
        """
        size = self.num_sources if side == "source" else self.num_targets
        row = self._row_type(per_edge)

        def step(nodes: Array, window: Window) -> Array:
            ends, sources, targets, real = self._open(window)
            index = sources if side == "source" else targets
            index = jnp.where(real & window.fresh(), index, size_like(size, index))
            return merge_rows(nodes, index, per_edge(ends), kind)

        start = jnp.full((size, *row.shape[1:]), identity_of(kind, row.dtype))
        return self._walk(step, start, width)

    def map(self, per_edge: PerEdge, width: Size) -> Array:
        """Each edge's row, in the caller's order, and zeros for padding."""
        row = self._row_type(per_edge)

        def step(rows: Array, window: Window) -> Array:
            ends, _, _, real = self._open(window)
            return window.write(rows, jnp.where(per_row(real, row.ndim), per_edge(ends), 0))

        start = jnp.zeros((self.sources.shape[0], *row.shape[1:]), row.dtype)
        # Rows as wide as the result need no loop to stay small.
        return self._walk(step, start, None if math.prod(row.shape[1:]) == width else width)

    def in_degree(self) -> Array:
        """How many edges reach each target, over all shards."""
        ones = self.reduce(
            lambda ends: jnp.ones_like(ends.edge(self.targets), jnp.int32), "target", "sum", 1
        )
        return self.across_shards(ones, "sum")

    def across_shards(self, partial: Array, kind: str) -> Array:
        """Complete a reduction over this shard's edges with those of the other shards."""
        return _ACROSS_SHARDS[kind](partial, self.shard_axes) if self.shard_axes else partial

    def _open(self, window: Window) -> tuple[Ends, Array, Array, Array]:
        sources, targets = signed(window.read(self.sources)), signed(window.read(self.targets))
        real = (sources >= 0) & (sources < size_like(self.num_sources, sources))
        real &= (targets >= 0) & (targets < size_like(self.num_targets, targets))
        sources, targets = jnp.where(real, sources, 0), jnp.where(real, targets, 0)

        def guarded(rows: Array) -> Array:
            # Padding reads ones, so that no NaN or zero it holds can meet a derivative.
            return jnp.where(per_row(real, rows.ndim), widen(rows), 1)

        ends = Ends(
            lambda table: guarded(rows_of(table, sources)),
            lambda table: guarded(rows_of(table, targets)),
            lambda rows: guarded(window.read(rows)),
        )
        return ends, sources, targets, real

    def _row_type(self, per_edge: PerEdge) -> jax.ShapeDtypeStruct:
        return jax.eval_shape(lambda: per_edge(self._open(Window(0, 1, 0))[0]))

    def _walk(self, step: Callable[[Array, Window], Array], start: Array, width: Size) -> Array:
        count = self.sources.shape[0]
        start = vary_like(start, self)

        def at_once() -> Array:
            return step(start, Window(0, count, 0))

        if width is None or fits_one_chunk(count, width):
            return at_once()
        return staging.by_platform(
            cpu=lambda: sweep(step, start, count, chunk_rows(width), self), accelerator=at_once
        )


def fits_one_chunk(count: Size, width: Size) -> bool:
    """Whether `count` edges are so few that a CPU loop would take a single step."""
    return is_static(count) and count <= chunk_rows(width)


def feature_shape(*arrays: Array | None) -> Shape:
    """The broadcast of the arrays' shapes after their first axes."""
    return jnp.broadcast_shapes(*(a.shape[1:] for a in arrays if a is not None))
