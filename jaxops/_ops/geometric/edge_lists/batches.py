"""Batching graphs into one disjoint union."""

from __future__ import annotations

from collections.abc import Sequence
from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._core.arguments import (
    ArrayLike,
    IntLike,
    are_readable,
    as_array,
    as_host_array,
    as_size,
    describe,
)
from jaxops._core.dtypes import common_dtype, default_int
from jaxops._core.errors import error, op
from jaxops._core.faults import poisoning
from jaxops._core.sizes import Size, surely_less
from jaxops._core.staging import compiled
from jaxops._numerics.replication import replicating_shared_halves
from jaxops._ops.geometric.operands import as_ends, as_rows


class GraphBatch(NamedTuple):
    """What `batch_graphs` gives. Padding has -1 for its ends or its id, and features of 0."""

    src_index: Array
    dst_index: Array
    graph_ids: Array
    nodes: Any
    edges: Any


@op
@poisoning
def batch_graphs(
    src_index: Sequence[ArrayLike],
    dst_index: Sequence[ArrayLike],
    nodes: Sequence[Any],
    num_nodes: IntLike | None = None,
    num_edges: IntLike | None = None,
    name: str | None = None,
    *,
    edges: Sequence[Any] | None = None,
) -> GraphBatch:
    """Join graphs side by side, and pad them to fixed sizes, so that all batches share one program.

    Concrete graphs are joined on the host, so a new mix of sizes compiles nothing. To pool each
    graph's nodes, pass `graph_ids` to a segment op.

    Args:
        src_index: For each graph, its edges' sources. -1 at either end marks padding.
        dst_index: For each graph, its edges' targets.
        nodes: For each graph, its node features: an array with a row per node, or a pytree of them.
        num_nodes: Static. The number of nodes to pad to; None means no padding.
        num_edges: Static. The number of edges to pad to.
        edges: For each graph, its edge features.

    Returns:
        `src_index` and `dst_index` (num_edges,), `graph_ids` (num_nodes,), and the joined `nodes`
        and `edges`.

    Examples:
        >>> batch = jaxops.geometric.batch_graphs([[0], [0]], [[1], [0]], [[1, 2], [3]], 4, 3)
        >>> [part.tolist() for part in batch[:4]]
        [[0, 2, -1], [1, 2, -1], [0, 0, 1, -1], [1, 2, 3, 0]]
    """
    lists = {"src_index": src_index, "dst_index": dst_index, "nodes": nodes}
    for label, given in (lists if edges is None else {**lists, "edges": edges}).items():
        if not isinstance(given, (list, tuple)):
            raise error(
                TypeError, f"{label} must be a list with an entry per graph, got {describe(given)}."
            )
        if not given or len(given) != len(src_index):
            expected = f"{len(src_index)} like src_index" if src_index else "at least one"
            raise error(ValueError, f"{label} holds {len(given)} graphs, but needs {expected}.")
    is_concrete = are_readable(*jax.tree.leaves((lists, edges)))
    xp = np if is_concrete else jnp
    graphs, first = [], 0
    for i, ends in enumerate(zip(src_index, dst_index, strict=True)):
        graphs.append(_shifted(i, first, ends, nodes[i], edges and edges[i], xp))
        first += graphs[-1].graph_ids.shape[0]
    src, dst, ids, node_rows, edge_rows = zip(*graphs, strict=True)
    node_count = _padded_size(num_nodes, "num_nodes", first)
    edge_count = _padded_size(num_edges, "num_edges", sum(part.shape[0] for part in src))
    batch = GraphBatch(
        _joined(src, "src_index", edge_count, -1, xp),
        _joined(dst, "dst_index", edge_count, -1, xp),
        _joined(ids, "graph_ids", node_count, -1, xp),
        _joined(node_rows, "nodes", node_count, 0, xp),
        _joined(edge_rows, "edges", edge_count, 0, xp),
    )
    return jax.device_put(batch) if is_concrete else batch


def _shifted(
    number: int, first: Size, ends: tuple[Any, Any], nodes: Any, edges: Any, xp: ModuleType
) -> GraphBatch:
    convert = as_host_array if xp is np else as_array
    nodes, count = as_rows(nodes, f"nodes[{number}]", convert=convert)
    if count is None:
        raise error(ValueError, f"nodes[{number}] must hold an array, which gives the node count.")
    src, dst = as_ends(*ends, count, count, f"[{number}]")
    edges, _ = as_rows(edges, f"edges[{number}]", src.shape[0], "edge", convert)
    src, dst = (xp.asarray(end).astype(default_int()) for end in (src, dst))
    is_real = (xp.minimum(src, dst) >= 0) & (xp.maximum(src, dst) < count)
    src, dst = (xp.where(is_real, end + first, -1) for end in (src, dst))
    return GraphBatch(src, dst, xp.full(count, number, default_int()), nodes, edges)


def _padded_size(size: IntLike | None, name: str, needed: Size) -> Size:
    padded_size = needed if size is None else as_size(size, name)
    if surely_less(padded_size, needed):
        raise error(ValueError, f"{name} is {padded_size}, but the graphs have {needed}. Raise it.")
    return padded_size


def _joined(trees: Sequence[Any], name: str, size: Size, fill: int, xp: ModuleType) -> Any:
    """Concatenate and pad. A part with no rows, such as `[]`, affects neither dtype nor shape."""
    filled = {i: t for i, t in enumerate(trees) if any(x.shape[0] != 0 for x in jax.tree.leaves(t))}
    filled = filled or {0: trees[0]}
    layouts = {i: jax.tree.map(lambda x: str(x.shape[1:]), tree) for i, tree in filled.items()}
    first = min(layouts)
    for i, layout in layouts.items():
        if layout != layouts[first]:
            raise error(
                ValueError,
                f"{name}[{i}] has rows of shape {layout}, but {name}[{first}] has "
                f"{layouts[first]}.",
            )

    def join(*parts: Array) -> Array:
        dtype, count = common_dtype(*parts), sum(part.shape[0] for part in parts)
        padding = xp.full((size - count, *parts[0].shape[1:]), fill, dtype)
        concatenate: Any = np.concatenate if xp is np else _concatenate
        return concatenate([*(part.astype(dtype) for part in parts), padding])

    return jax.tree.map(join, *filled.values())


@compiled
@replicating_shared_halves
def _concatenate(parts: list[Array]) -> Array:
    return jnp.concatenate(parts)
