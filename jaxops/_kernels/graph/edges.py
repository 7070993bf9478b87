"""Walking an unsorted edge list without an edges-by-features array."""

import dataclasses
import functools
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
from jaxops._kernels.graph import prefetch
from jaxops._kernels.graph.features import sum_features
from jaxops._kernels.loops import Window, sweep

# Messages per step of a CPU loop: a quarter megabyte of float32, which stays in cache.
CHUNK_ELEMENTS = 2**16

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


class _Chunk(NamedTuple):
    """A window of an edge list, and which of its edges are not padding."""

    window: Window
    sources: Array
    targets: Array
    real: Array

    @property
    def ends(self) -> Ends:
        return Ends(
            functools.partial(self._pick, self.sources),
            functools.partial(self._pick, self.targets),
            lambda rows: self._guarded(self.window.read(rows)),
        )

    def ends_from(self, side: str) -> tuple[Array, Array]:
        """The nodes at `side`, and those at the other end."""
        return (self.sources, self.targets) if side == "source" else (self.targets, self.sources)

    def reads_of(self, per_edge: PerEdge) -> prefetch.Reads:
        """The node tables that `per_edge` reads, each with its index."""
        reads = {}

        def noting(index: Array, table: Array) -> Array:
            reads[id(table), id(index)] = table, index
            return self._pick(index, table)

        source, target = (functools.partial(noting, i) for i in (self.sources, self.targets))
        jax.eval_shape(lambda: per_edge(self.ends._replace(source=source, target=target)))
        return list(reads.values())

    def _pick(self, index: Array, table: Array) -> Array:
        return self._guarded(rows_of(table, jnp.where(self.real, index, 0)))

    def _guarded(self, rows: Array) -> Array:
        # Padding reads ones, so that no NaN or zero it holds can meet a derivative.
        return jnp.where(per_row(self.real, rows.ndim), widen(rows), 1)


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

        `width` is the size of the widest row that `per_edge` handles on the way, or None to take
        all edges at once.
        """
        size = self.size_of(side)

        def step(nodes: Array, chunk: _Chunk) -> Array:
            index = chunk.ends_from(side)[0]
            index = jnp.where(chunk.real & chunk.window.fresh(), index, size_like(size, index))
            return merge_rows(nodes, index, per_edge(chunk.ends), kind)

        return self._walk(
            step,
            self._start(per_edge, side, kind),
            width,
            lambda nodes, chunk: [(nodes, chunk.ends_from(side)[0]), *chunk.reads_of(per_edge)],
        )

    def map(self, per_edge: PerEdge, width: Size) -> Array:
        """Each edge's row, in the caller's order, and zeros for padding.

        Narrow the result afterwards: to update part of a bfloat16 array, XLA converts all of it.
        """
        row = self._row_type(per_edge)

        def step(rows: Array, chunk: _Chunk) -> Array:
            values = jnp.where(per_row(chunk.real, row.ndim), per_edge(chunk.ends), 0)
            return chunk.window.write(rows, values)

        start = jnp.zeros((self.sources.shape[0], *row.shape[1:]), row.dtype)
        # Rows as wide as the result need no loop to stay small.
        is_narrow = math.prod(row.shape[1:]) != width
        return self._walk(
            step, start, width if is_narrow else None, lambda _, chunk: chunk.reads_of(per_edge)
        )

    def reduce_and_map(
        self, to_sources: PerEdge, to_edges: PerEdge, features: Shape, width: Size
    ) -> tuple[Array, Array]:
        """`to_sources` summed at the sources, and `to_edges` summed down to `features` by edge."""
        return (
            self.reduce(to_sources, "source", "sum", width),
            self.map(lambda ends: sum_features(to_edges(ends), features), width),
        )

    def count_at(self, side: str) -> Array:
        """How many of this shard's edges each "source" or "target" node has."""
        return self.reduce(
            lambda ends: jnp.ones_like(ends.edge(self.targets), jnp.int32), side, "sum", 1
        )

    def in_degree(self) -> Array:
        """How many edges reach each target, over all shards."""
        return self.across_shards(self.count_at("target"), "sum")

    def suits_rows(self, side: str, width: Size) -> bool:
        """Whether a reduction at `side` goes by neighbour lists on CPU."""
        return False

    def unsorted(self) -> "EdgeList":
        """The same edges, walked in the caller's order whatever their size."""
        sizes = self.num_sources, self.num_targets
        return EdgeList(self.sources, self.targets, *sizes, self.shard_axes)

    def across_shards(self, partial: Array, kind: str) -> Array:
        """Complete a reduction over this shard's edges with those of the other shards."""
        return _ACROSS_SHARDS[kind](partial, self.shard_axes) if self.shard_axes else partial

    def size_of(self, side: str) -> Size:
        """How many "source" or "target" nodes there are."""
        return self.num_sources if side == "source" else self.num_targets

    def filled(self, shape: Shape, value: Array, side: str) -> Array:
        """An array to start a loop over `side` with.

        XLA would build equal constants once and then copy them for each loop, so the value is
        made to depend on an index.
        """
        anchor = (self.sources if side == "source" else self.targets)[:1]
        return jnp.full(shape, jnp.where(prefetch.after(anchor), value, 1))

    def _start(self, per_edge: PerEdge, side: str, kind: str) -> Array:
        row = self._row_type(per_edge)
        return self.filled((self.size_of(side), *row.shape[1:]), identity_of(kind, row.dtype), side)

    def open(self, window: Window) -> _Chunk:
        """The edges in a window."""
        sources, targets = signed(window.read(self.sources)), signed(window.read(self.targets))
        real = (sources >= 0) & (sources < size_like(self.num_sources, sources))
        real &= (targets >= 0) & (targets < size_like(self.num_targets, targets))
        return _Chunk(window, sources, targets, real)

    def _row_type(self, per_edge: PerEdge) -> jax.ShapeDtypeStruct:
        return jax.eval_shape(lambda: per_edge(self.open(Window(0, 1, 0)).ends))

    def _walk(
        self,
        step: Callable[[Array, _Chunk], Array],
        start: Array,
        width: Size,
        reads: Callable[[Array, _Chunk], prefetch.Reads],
    ) -> Array:
        """Fold `step` over the edges; `reads` lists the rows that it takes from node tables."""
        count, limit = self.sources.shape[0], chunk_rows(width)
        start = vary_like(start, self)

        def at_once() -> Array:
            return step(start, self.open(Window(0, count, 0)))

        def prefetching(carry: tuple[Array, Array], window: Window) -> tuple[Array, Array]:
            (result, checksum), chunk = carry, self.open(window)
            if worthwhile := prefetch.worthwhile(reads(result, chunk)):
                checksum = prefetch.touch(worthwhile, checksum)
                chunk = chunk._replace(real=chunk.real & prefetch.after(checksum))
            return step(result, chunk), checksum

        def in_chunks() -> Array:
            checksum = jnp.zeros(jax.core.min_dim(count, limit), jnp.float32)
            return sweep(prefetching, (start, checksum), count, limit, self)[0]

        if width is None or fits_one_chunk(count, width):
            return at_once()
        return staging.by_platform(cpu=in_chunks, accelerator=at_once)


def fits_one_chunk(count: Size, width: Size) -> bool:
    """Whether `count` edges are so few that a CPU loop would take a single step."""
    return is_static(count) and count <= chunk_rows(width)
