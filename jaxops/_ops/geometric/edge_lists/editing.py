"""Adding and removing edges, at shapes that do not depend on values."""

from __future__ import annotations

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, IntLike, as_array, as_flag
from jaxops._core.asserts import assert_axis_size, assert_bool, assert_rank
from jaxops._core.dtypes import cast, default_int
from jaxops._core.errors import op
from jaxops._core.faults import poisoning
from jaxops._core.sizes import check_result_size
from jaxops._core.staging import compiled
from jaxops._ops.geometric.edge_lists.ragged import compact, take_padded
from jaxops._ops.geometric.edges import Edges
from jaxops._ops.geometric.operands import as_edges, as_num_nodes


@op
@poisoning
def add_self_loops(
    src_index: ArrayLike,
    dst_index: ArrayLike,
    num_nodes: IntLike,
    name: str | None = None,
    *,
    mask: ArrayLike | None = None,
    replace: bool = False,
) -> tuple[Array, Array]:
    """The edges, followed by one from each node to itself.

    Edges keep their order, so the loops' features can be appended with `concat`. Padding gets -1
    at both ends.

    Args:
        src_index: Each edge's source: E integers. -1 at either end marks padding.
        dst_index: Each edge's target.
        num_nodes: Static. The number of nodes.
        mask: Which nodes get a loop, of shape (num_nodes,). The others' loops are padding.
        replace: Static. Whether the self-loops among the given edges become padding, so that no
            node has two.

    Returns:
        `src_index` and `dst_index`, each of length E + num_nodes.

    Examples:
        >>> src, dst = jaxops.geometric.add_self_loops([0, 1], [1, 1], 2, replace=True)
        >>> src.tolist(), dst.tolist()
        ([0, -1, 0, 1], [1, -1, 0, 1])
    """
    count = as_num_nodes(num_nodes)
    edges = as_edges(src_index, dst_index, count, count)
    check_result_size((edges.count("edge") + count,))
    if mask is not None:
        mask = _as_mask(mask)
        assert_axis_size(mask, "mask", 0, count, "to hold one flag per node")
    return _with_loops(edges, mask, replace=as_flag(replace, "replace"))


@compiled
def _with_loops(edges: Edges, mask: Array | None, *, replace: bool) -> tuple[Array, Array]:
    src, dst = _ends(edges)
    loops = lax.iota(default_int(), edges.num_targets)
    loops = loops if mask is None else jnp.where(mask, loops, -1)
    if replace:
        src, dst = jnp.where(src == dst, -1, src), jnp.where(src == dst, -1, dst)
    return jnp.concatenate([src, loops]), jnp.concatenate([dst, loops])


class Subgraph(NamedTuple):
    """What `subgraph` gives. `node_index` holds each node's old number, or -1 if it is unused."""

    src_index: Array
    dst_index: Array
    node_index: Array


@op
@poisoning
def subgraph(
    src_index: ArrayLike,
    dst_index: ArrayLike,
    mask: ArrayLike,
    name: str | None = None,
    *,
    relabel: bool = False,
) -> Subgraph:
    """The edges between the nodes that a mask keeps.

    The other edges become padding and nothing moves, so edge features need no change. `gather`
    reads the last row for an index of -1, so mask its result, as in the example.

    Args:
        src_index: Each edge's source: E integers. -1 at either end marks padding.
        dst_index: Each edge's target.
        mask: N flags, which are true for the nodes to keep.
        relabel: Static. Whether the kept nodes are renumbered from 0, in their order.

    Returns:
        `src_index` and `dst_index` (E,), and `node_index` (N,).

    Examples:
        >>> kept = jaxops.geometric.subgraph([0, 1], [2, 2], [False, True, True], relabel=True)
        >>> [part.tolist() for part in kept]
        [[-1, 0], [-1, 1], [1, 2, -1]]
        >>> jnp.where(kept.node_index >= 0, jaxops.gather([7, 8, 9], kept.node_index), 0).tolist()
        [8, 9, 0]
    """
    mask = _as_mask(mask)
    edges = as_edges(src_index, dst_index, mask.shape[0], mask.shape[0])
    return _subgraph(edges, mask, relabel=as_flag(relabel, "relabel"))


@compiled
def _subgraph(edges: Edges, mask: Array, *, relabel: bool) -> Subgraph:
    nodes = lax.iota(default_int(), mask.shape[0])
    numbers = jnp.where(mask, mask.cumsum(dtype=nodes.dtype) - 1 if relabel else nodes, -1)
    src, dst = (take_padded(numbers, end) for end in _ends(edges))
    stays = (src >= 0) & (dst >= 0)
    old = compact(nodes, mask, mask.shape[0]) if relabel else numbers
    return Subgraph(jnp.where(stays, src, -1), jnp.where(stays, dst, -1), old)


def _as_mask(value: ArrayLike) -> Array:
    mask = as_array(value, "mask")
    assert_bool(mask, "mask")
    assert_rank(mask, "mask", 1)
    return mask


def _ends(edges: Edges) -> list[Array]:
    ends = edges.sources, edges.targets
    return [jnp.where(edges.is_real(), cast(end, default_int()), -1) for end in ends]
