"""The compiled graph ops: operands aligned, and sharded edges kept on their devices."""

import functools
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.broadcasting import padded
from jaxops._core.dtypes import DType, cast, default_int
from jaxops._core.sharding import call_on_any_mesh, map_shards, mesh_axes, spec_of
from jaxops._core.staging import jit_with_options
from jaxops._kernels.graph import messages
from jaxops._kernels.graph.edges import EdgeList
from jaxops._kernels.graph.sorted_edges import SortingEdges


def _aligned(x: Array, y: Array) -> list[Array]:
    """Both at one rank of at least 2, with their features aligned from the right."""
    rank = max(x.ndim, y.ndim, 2) - 1
    return [a.reshape(a.shape[0], *padded(a.shape[1:], rank)) for a in (x, y)]


def _run(
    function: Callable[..., Array],
    edges: EdgeList,
    of_nodes: tuple[Array | None, ...],
    of_edges: tuple[Array | None, ...],
    gives_edges: bool,
) -> Array:
    """`function(edges, *of_nodes, *of_edges)`, shard by shard if the edges are split."""
    # XLA would spend seconds folding scatters of indices that the caller closed over.
    edges = lax.optimization_barrier(edges)
    per_edge = (edges.targets, edges.sources, *of_edges)
    split = next((spec_of(a)[0] for a in per_edge if a is not None and spec_of(a)[0]), None)
    if split is None or edges.is_void:
        return call_on_any_mesh(function, edges, *of_nodes, *of_edges)

    def on_shard(sources: Array, targets: Array, *operands: Array | None) -> Array:
        sizes = (edges.num_sources, edges.num_targets)
        kind = SortingEdges if isinstance(edges, SortingEdges) else EdgeList
        return function(kind(sources, targets, *sizes, mesh_axes(split)), *operands)

    return map_shards(
        on_shard,
        (edges.sources, edges.targets, *of_nodes, *of_edges),
        [(split,)] * 2 + [()] * len(of_nodes) + [(split,)] * len(of_edges),
        (split,) if gives_edges else (),
    )


@jit_with_options
def aggregate(
    edges: EdgeList, x: Array | None, y: Array | None, *, message: str, reduce: str, dtype: DType
) -> Array:
    """Messages from node features `x`, edge features `y` or both, reduced at their targets."""

    def compute(edges: EdgeList, x: Array | None, y: Array | None) -> Array:
        if x is not None and y is not None:
            x, y = _aligned(x, y)
        return messages.aggregate(edges, x, y, message=message, reduce=reduce, dtype=dtype)

    return _run(compute, edges, (x,), (y,), gives_edges=False)


@jit_with_options
def pair_messages(edges: EdgeList, x: Array, y: Array, *, message: str, dtype: DType) -> Array:
    """One message for each edge, from the features of both its ends."""

    def compute(edges: EdgeList, x: Array, y: Array) -> Array:
        return messages.pair_messages(edges, *_aligned(x, y), message=message, dtype=dtype)

    return _run(compute, edges, (x, y), (), gives_edges=True)


@jit_with_options
def softmax(edges: EdgeList, logits: Array, *, dtype: DType) -> Array:
    """The softmax over each target's edges."""
    compute = functools.partial(messages.softmax, dtype=dtype)
    return _run(compute, edges, (), (logits,), gives_edges=True)


@jit_with_options
def in_degree(edges: EdgeList) -> Array:
    """How many edges reach each target."""

    def compute(edges: EdgeList) -> Array:
        counts = jnp.zeros(edges.num_targets, int) if edges.is_void else edges.in_degree()
        return cast(counts, default_int())

    return _run(compute, edges, (), (), gives_edges=False)
