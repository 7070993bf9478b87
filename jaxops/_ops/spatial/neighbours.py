"""The k-nearest-neighbour ops, `knn` and `knn_graph`."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, IntLike, as_count, as_flag, as_number
from jaxops._core.batches import map_over_batch
from jaxops._core.chunking import MAPPED, chunked_under_vmap
from jaxops._core.dtypes import DType, cast, common_dtype, default_int, inexact_dtype
from jaxops._core.errors import error, op
from jaxops._core.faults import poisoning
from jaxops._core.narrowing import as_centred_points
from jaxops._core.recomputing import saving_only
from jaxops._core.sizes import check_result_size
from jaxops._core.staging import compiled
from jaxops._ops.spatial.clouds import Cloud, as_ids, common_batch
from jaxops._ops.spatial.gradient import with_knn_gradient
from jaxops._ops.spatial.steps import nearest


class Neighbours(NamedTuple):
    """What `knn` gives. Where fewer than k neighbours exist, the rest are inf and -1."""

    distances: Array
    indices: Array


@op
@poisoning
def knn(
    queries: ArrayLike,
    points: ArrayLike,
    k: IntLike,
    p: float = 2.0,
    name: str | None = None,
    *,
    query_batch: ArrayLike | None = None,
    point_batch: ArrayLike | None = None,
) -> Neighbours:
    """Each query's k nearest points, nearest first, without an (N, M) array.

    The search is exact, and ties go to the lower index. A point that holds NaN or infinity is
    nobody's neighbour, and has none. Distances are differentiable, with gradient 0 at 0.

    The queries come first, unlike in PyG's `knn`. `gather` reads the last row for an index of -1,
    so mask its result, as in the example.

    Args:
        queries: Real points, of shape (..., N, D).
        points: Real points, of shape (..., M, D). The batch axes broadcast.
        k: Static. It may exceed M.
        p: Static. The order of the norm, from 0 to inf.
        query_batch: Each query's graph id, of shape (..., N), in any order; -1 marks padding.
        point_batch: Each point's graph id. Only points with a query's id are its neighbours.

    Returns:
        Distances and indices, each of shape (..., N, k); inf and -1 where fewer than k exist.

    Examples:
        >>> points = jnp.array([[0.0], [7.0]])
        >>> distances, indices = jaxops.spatial.knn([[4.0]], points, 3)
        >>> distances.tolist(), indices.tolist()
        ([[3.0, 4.0, inf]], [[1, 0, -1]])
        >>> jnp.where(indices[0, :, None] >= 0, jaxops.gather(points, indices[0]), 0).tolist()
        [[7.0], [0.0], [0.0]]
    """
    queries, points = as_centred_points(queries=queries, points=points)
    batch = common_batch(queries=queries, points=points)
    k, p = as_count(k, "k"), as_number(p, "p", minimum=0)
    check_result_size((*batch, queries.shape[-2], k))
    if (query_batch is None) != (point_batch is None):
        raise error(ValueError, "pass both query_batch and point_batch, or neither.")
    query_ids = as_ids(query_batch, "query_batch", (*batch, queries.shape[-2]))
    point_ids = as_ids(point_batch, "point_batch", (*batch, points.shape[-2]))
    dtype = inexact_dtype(common_dtype(queries, points))
    return _knn(queries, points, query_ids, point_ids, k=k, p=p, dtype=dtype)


@compiled
@saving_only(nearest.name)
def _knn(*arrays: Array | None, **options: Any) -> Neighbours:
    return map_over_batch(functools.partial(_knn_of_batch, **options), arrays, (2, 2, 1, 1))


@chunked_under_vmap(lambda x, y, _, y_ids: (x, y) if y_ids is MAPPED else x)
def _knn_of_batch(
    x: Array, y: Array, x_ids: Array | None, y_ids: Array | None, *, k: int, p: float, dtype: DType
) -> Neighbours:
    queries, points = Cloud.of(x, x_ids, dtype), Cloud.of(y, y_ids, dtype)
    distances, indices = search(queries, points, k, p, has_graphs=x_ids is not None)
    if 0 not in (*distances.shape, *y.shape):
        distances = with_knn_gradient(distances, queries.points, points.points, indices, p=p)
    return Neighbours(cast(distances, dtype), cast(indices, default_int()))


def search(
    queries: Cloud,
    points: Cloud,
    k: int,
    p: float = 2.0,
    *,
    skips_self: bool = False,
    has_graphs: bool = False,
) -> Neighbours:
    """The step `nearest`, for clouds that may be empty. The distances have no derivative."""
    shape = (*queries.ids.shape, k)
    if 0 in shape or 0 in points.ids.shape:
        return Neighbours(
            jnp.full(shape, jnp.inf, points.points.dtype), jnp.full(shape, -1, jnp.int32)
        )
    options = {"k": k, "p": p, "skips_self": skips_self, "has_graphs": has_graphs}
    return Neighbours(*nearest(queries.detached, points.detached, **options))


@op
@poisoning
def knn_graph(
    x: ArrayLike,
    k: IntLike,
    p: float = 2.0,
    name: str | None = None,
    *,
    batch: ArrayLike | None = None,
    loop: bool = False,
) -> tuple[Array, Array]:
    """Edges to each point from its k nearest others, as `knn` finds them.

    Where fewer exist, the edges are padding, with -1 at both ends. The ops of `geometric` ignore
    those; for `gather`, mask by `src_index >= 0`.

    Args:
        x: Real points, of shape (..., N, D).
        k: Static. It may exceed N.
        p: Static. The order of the norm, from 0 to inf.
        batch: Each point's graph id, of shape (..., N), in any order; -1 marks padding.
        loop: Static. Whether a point can be its own neighbour. Another point at the same place
            always can.

    Returns:
        `src_index` and `dst_index`, each of shape (..., N * k): by target, nearest source first.

    Examples:
        >>> src, dst = jaxops.spatial.knn_graph([[0.0], [1.0], [5.0]], 1, batch=[0, 0, 1])
        >>> src.tolist(), dst.tolist()
        ([1, 0, -1], [0, 1, -1])
    """
    (x,), k, p = as_centred_points(x=x), as_count(k, "k"), as_number(p, "p", minimum=0)
    check_result_size((*x.shape[:-2], x.shape[-2] * k))
    return _knn_graph(x, as_ids(batch, "batch", x.shape[:-1]), k=k, p=p, loop=as_flag(loop, "loop"))


@compiled
@chunked_under_vmap()
def _knn_graph(x: Array, ids: Array | None, *, k: int, p: float, loop: bool) -> tuple[Array, Array]:
    cloud = Cloud.of(x, ids, x.dtype)
    found = search(cloud, cloud, k, p, skips_self=not loop, has_graphs=ids is not None)
    sources = cast(found.indices, default_int())
    targets = jnp.where(sources < 0, -1, lax.broadcasted_iota(sources.dtype, sources.shape, 1))
    shape = (*x.shape[:-2], x.shape[-2] * k)
    return sources.reshape(shape), targets.reshape(shape)
