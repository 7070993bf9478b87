"""Reductions over rows that share an id: message passing in which a row is its own message."""

from __future__ import annotations

import numpy as np
from jax import Array

from jaxops._core.arguments import ArrayLike, IntLike, as_size, is_readable
from jaxops._core.asserts import assert_real
from jaxops._core.dtypes import inexact_dtype
from jaxops._core.errors import error, op
from jaxops._core.faults import poisoning
from jaxops._core.indices import as_integers
from jaxops._core.narrowing import refusing_overflow
from jaxops._core.sizes import MAX_AXIS, Size, check_result_size
from jaxops._ops.geometric.edges import Edges, Table
from jaxops._ops.geometric.messages import at_targets, edge_weights, in_degree
from jaxops._ops.geometric.operands import as_edges, as_features, as_ids, as_num_nodes, as_reduction


def _into_segments(ids: ArrayLike, name: str, count: Size) -> Edges:
    check_result_size((count,))
    ids = as_ids(ids, name, count)
    return Edges(ids, ids, count, count)


def as_segments(
    data: ArrayLike, segment_ids: ArrayLike, num_segments: IntLike | None
) -> tuple[Edges, Array]:
    """The checked arguments of a segment op: an edge into each row's segment, and the rows."""
    ids = as_integers(segment_ids, "segment_ids")
    if num_segments is not None:
        count = as_size(num_segments, "num_segments", minimum=0)
    elif 0 in ids.shape:
        count = 0
    elif is_readable(ids):
        count = min(max(int(np.asarray(ids).max()) + 1, 0), MAX_AXIS)
    else:
        raise error(
            ValueError,
            "segment_ids is traced, so the number of segments cannot be read from it. Pass "
            "num_segments as a static int.",
        )
    edges = _into_segments(ids, "segment_ids", count)
    return edges, as_features(data, "data", edges.targets.shape[0], "segment id")


def _reduce(
    kind: str, data: ArrayLike, segment_ids: ArrayLike, num_segments: IntLike | None
) -> Array:
    edges, data = as_segments(data, segment_ids, num_segments)
    return at_targets(edges, data, as_reduction(kind, data=data))


@op
@poisoning
@refusing_overflow
def segment_sum(
    data: ArrayLike,
    segment_ids: ArrayLike,
    name: str | None = None,
    *,
    num_segments: IntLike | None = None,
) -> Array:
    """The sum of each segment's rows; 0 for an empty segment. Half types are summed in float32.

    Args:
        data: An array of shape (E, ...). E may be 0.
        segment_ids: E integers. Unlike in Paddle they may be unsorted, and -1 marks padding.
        num_segments: Static. By default the largest id plus 1. Required if the ids are traced.

    Returns:
        An array of shape (num_segments, ...), in the dtype of `data`.

    Examples:
        >>> jaxops.geometric.segment_sum([1, 5, 2], [0, -1, 0], num_segments=2).tolist()
        [3, 0]
    """
    return _reduce("sum", data, segment_ids, num_segments)


@op
@poisoning
def segment_mean(
    data: ArrayLike,
    segment_ids: ArrayLike,
    name: str | None = None,
    *,
    num_segments: IntLike | None = None,
) -> Array:
    """The mean of each segment's rows; 0 for an empty segment. Integers truncate toward zero.

    Args:
        data: An array of shape (E, ...). E may be 0.
        segment_ids: E integers. Unlike in Paddle they may be unsorted, and -1 marks padding.
        num_segments: Static. By default the largest id plus 1. Required if the ids are traced.

    Returns:
        An array of shape (num_segments, ...), in the dtype of `data`.

    Examples:
        >>> jaxops.geometric.segment_mean([1.0, 5.0, 2.0], [1, 0, 1]).tolist()
        [5.0, 1.5]
    """
    return _reduce("mean", data, segment_ids, num_segments)


@op
@poisoning
def segment_max(
    data: ArrayLike,
    segment_ids: ArrayLike,
    name: str | None = None,
    *,
    num_segments: IntLike | None = None,
) -> Array:
    """The maximum of each segment's rows; 0 for an empty segment. Ties share the gradient.

    Args:
        data: An array of shape (E, ...). E may be 0.
        segment_ids: E integers. Unlike in Paddle they may be unsorted, and -1 marks padding.
        num_segments: Static. By default the largest id plus 1. Required if the ids are traced.

    Returns:
        An array of shape (num_segments, ...), in the dtype of `data`.

    Examples:
        >>> jaxops.geometric.segment_max([-1, -2], [0, 2]).tolist()
        [-1, 0, -2]
    """
    return _reduce("max", data, segment_ids, num_segments)


@op
@poisoning
def segment_min(
    data: ArrayLike,
    segment_ids: ArrayLike,
    name: str | None = None,
    *,
    num_segments: IntLike | None = None,
) -> Array:
    """The minimum of each segment's rows; 0 for an empty segment. Ties share the gradient.

    Args:
        data: An array of shape (E, ...). E may be 0.
        segment_ids: E integers. Unlike in Paddle they may be unsorted, and -1 marks padding.
        num_segments: Static. By default the largest id plus 1. Required if the ids are traced.

    Returns:
        An array of shape (num_segments, ...), in the dtype of `data`.

    Examples:
        >>> jaxops.geometric.segment_min([4, 3, 5], [0, 0, 2]).tolist()
        [3, 0, 5]
    """
    return _reduce("min", data, segment_ids, num_segments)


@op
@poisoning
def segment_softmax(
    data: ArrayLike,
    segment_ids: ArrayLike,
    name: str | None = None,
    *,
    num_segments: IntLike | None = None,
) -> Array:
    """The softmax over each segment's rows.

    Padding, and a segment that is all -inf, give 0 with zero gradient.

    Args:
        data: An array of shape (E, ...). E may be 0.
        segment_ids: E integers. Unlike in Paddle they may be unsorted, and -1 marks padding.
        num_segments: Static. By default the largest id plus 1. Required if the ids are traced.

    Returns:
        A float array with the shape of `data`.

    Examples:
        >>> jaxops.geometric.segment_softmax([-jnp.inf, 3.0, 3.0], [0, 1, 1]).tolist()
        [0.0, 0.5, 0.5]
    """
    return softmax_by_target(*as_segments(data, segment_ids, num_segments), "data")


@op
@poisoning
def edge_softmax(
    logits: ArrayLike,
    src_index: ArrayLike,
    dst_index: ArrayLike,
    num_nodes: IntLike,
    name: str | None = None,
) -> Array:
    """The softmax over each node's incoming edges.

    Padding, and a node whose logits are all -inf, give 0 with zero gradient.

    Args:
        logits: An array of shape (E, ...). E may be 0.
        src_index: Each edge's source: E integers, in any order. -1 at either end marks padding.
        dst_index: Each edge's target.
        num_nodes: Static. The number of nodes, which bounds the indices of both ends.

    Returns:
        A float array with the shape of `logits`.

    Examples:
        >>> jaxops.geometric.edge_softmax([3.0, 3.0, 9.0], [0, 1, -1], [1, 1, 1], 2).tolist()
        [0.5, 0.5, 0.0]
    """
    count = as_num_nodes(num_nodes)
    edges = as_edges(src_index, dst_index, count, count)
    return softmax_by_target(
        edges, as_features(logits, "logits", edges.count("edge"), "edge"), "logits"
    )


def softmax_by_target(edges: Edges, logits: Array, name: str) -> Array:
    """The softmax over checked edges."""
    assert_real(logits, name)
    return edge_weights(edges, Table("edge", logits), dtype=inexact_dtype(logits.dtype))


@op
@poisoning
def degree(index: ArrayLike, num_nodes: IntLike, name: str | None = None) -> Array:
    """How often each node occurs in `index`; all zeros if that is empty.

    Args:
        index: One end of each edge: E integers, where -1 marks padding.
        num_nodes: Static. The number of nodes.

    Returns:
        An array of shape (num_nodes,), in JAX's default integer dtype.

    Examples:
        >>> jaxops.geometric.degree([2, 0, 2, -1], 3).tolist()
        [1, 0, 2]
    """
    return in_degree(_into_segments(index, "index", as_num_nodes(num_nodes)))
