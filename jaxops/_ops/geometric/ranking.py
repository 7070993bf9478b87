"""The argmax, argmin and top k of each segment."""

from __future__ import annotations

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, IntLike, as_count
from jaxops._core.asserts import assert_rank, assert_real
from jaxops._core.chunking import chunked_under_vmap
from jaxops._core.dtypes import cast, default_int, is_inexact, widen
from jaxops._core.errors import op
from jaxops._core.faults import poisoning
from jaxops._core.indices import signed, size_like
from jaxops._core.sizes import check_result_size
from jaxops._core.staging import compiled
from jaxops._numerics.extremes import equals_extreme
from jaxops._numerics.workarounds import force_rounding, materialised, ordered_bits
from jaxops._ops.geometric.edges import Edges, per_row
from jaxops._ops.geometric.messages import at_edges, at_targets, in_degree
from jaxops._ops.geometric.segments import as_segments
from jaxops._steps.along_axis import gather, read


@op
@poisoning
def segment_argmax(
    data: ArrayLike,
    segment_ids: ArrayLike,
    name: str | None = None,
    *,
    num_segments: IntLike | None = None,
) -> Array:
    """The index of each segment's first maximum, or of its first NaN; -1 for an empty segment.

    `gather` reads the last row for an index of -1, so mask its result, as in the example.

    Args:
        data: A real array of shape (E, ...). E may be 0.
        segment_ids: E integers, in any order; -1 marks padding.
        num_segments: Static. By default the largest id plus 1. Required if the ids are traced.

    Returns:
        Row indices of shape (num_segments, ...).

    Examples:
        >>> rows = jaxops.geometric.segment_argmax([1.0, 5.0, 5.0], [1, 1, 1])
        >>> rows.tolist(), jnp.where(rows >= 0, jaxops.gather([10, 20, 30], rows), 0).tolist()
        ([-1, 1], [0, 20])
    """
    return _arg_extreme(*_ordered_segments(data, segment_ids, num_segments), kind="max")


@op
@poisoning
def segment_argmin(
    data: ArrayLike,
    segment_ids: ArrayLike,
    name: str | None = None,
    *,
    num_segments: IntLike | None = None,
) -> Array:
    """The index of each segment's first minimum, or of its first NaN; -1 for an empty segment.

    `gather` reads the last row for an index of -1, so mask its result by `rows >= 0`.

    Args:
        data: A real array of shape (E, ...). E may be 0.
        segment_ids: E integers, in any order; -1 marks padding.
        num_segments: Static. By default the largest id plus 1. Required if the ids are traced.

    Returns:
        Row indices of shape (num_segments, ...).

    Examples:
        >>> jaxops.geometric.segment_argmin([4, 3, 5], [0, 0, 2]).tolist()
        [1, -1, 2]
    """
    return _arg_extreme(*_ordered_segments(data, segment_ids, num_segments), kind="min")


@op
@poisoning
def segment_topk(
    data: ArrayLike,
    segment_ids: ArrayLike,
    k: IntLike,
    name: str | None = None,
    *,
    num_segments: IntLike | None = None,
) -> tuple[Array, Array]:
    """Each segment's k largest values, largest first, and their rows.

    NaN counts as the largest value. Among ties the first rows are chosen, and they alone get
    gradient. `gather` reads the last row for an index of -1, so mask its result by `rows >= 0`.

    Args:
        data: A real vector of length E, which may be 0.
        segment_ids: E integers, in any order; -1 marks padding.
        k: Static. How many values to keep for each segment.
        num_segments: Static. By default the largest id plus 1. Required if the ids are traced.

    Returns:
        Values and row indices, each (num_segments, k); 0 and -1 where a segment has fewer rows.

    Examples:
        >>> values, rows = jaxops.geometric.segment_topk([1, 9, 4], [0, 1, 0], 2)
        >>> values.tolist(), rows.tolist()
        ([[4, 1], [9, 0]], [[2, 0], [1, -1]])
    """
    (edges, data), k = _ordered_segments(data, segment_ids, num_segments), as_count(k, "k")
    assert_rank(data, "data", 1)
    check_result_size((edges.num_targets, k))
    return _top_k(edges, data, k=k)


def _ordered_segments(
    data: ArrayLike, segment_ids: ArrayLike, num_segments: IntLike | None
) -> tuple[Edges, Array]:
    edges, data = as_segments(data, segment_ids, num_segments)
    assert_real(data, "data")
    return edges, data


@compiled
@chunked_under_vmap()
def _arg_extreme(edges: Edges, data: Array, *, kind: str) -> Array:
    if edges.is_empty or 0 in data.shape:
        return jnp.full((edges.num_targets, *data.shape[1:]), -1, default_int())

    def find(edges: Edges, x: Array) -> Array:
        is_extreme = equals_extreme(x, at_edges(edges, at_targets(edges, x, kind)))
        rows = lax.broadcasted_iota(jnp.int32, x.shape, 0)
        return at_targets(edges, jnp.where(is_extreme, rows, size_like(x.shape[0], rows)), "min")

    firsts = materialised(find, edges, widen(force_rounding(lax.stop_gradient(data))))
    return cast(jnp.where(per_row(in_degree(edges), data.ndim) > 0, firsts, -1), default_int())


@compiled
@chunked_under_vmap()
def _top_k(edges: Edges, data: Array, *, k: int) -> tuple[Array, Array]:
    shape = (edges.num_targets, k)
    if edges.is_empty or k == 0:
        return jnp.zeros(shape, data.dtype), jnp.full(shape, -1, default_int())
    keys, ids = widen(force_rounding(lax.stop_gradient(data))), signed(edges.targets)
    keys = ordered_bits(jnp.where(keys == 0, 0, keys), "max") if is_inexact(keys.dtype) else keys
    ids = jnp.where(edges.is_real(), ids, size_like(edges.num_targets, ids))
    *_, order = lax.sort((ids, ~keys, lax.iota(jnp.int32, ids.shape[0])), num_keys=2)
    counts, ranks = in_degree(edges)[:, None], lax.broadcasted_iota(default_int(), shape, 1)
    positions = counts.cumsum(0) - counts + ranks
    rows = gather(
        order,
        jnp.where(ranks < counts, positions, size_like(ids.shape[0], positions)).ravel(),
        0,
        -1,
    )
    values = jnp.where(rows < 0, 0, read(data, jnp.maximum(rows, 0), axis=0))
    return values.reshape(shape), cast(rows, default_int()).reshape(shape)
