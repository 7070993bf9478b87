"""The gradient of `knn`'s distances, computed for a window of queries at a time."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.dispatch import Implementation, tiles_and_blocks
from jaxops._core.indices import size_like
from jaxops._core.sizes import Size, is_static
from jaxops._core.steps import Step, fold_batch, is_unsharded, merge_batch_axes, step, unfold_batch
from jaxops._numerics.long_sums import PartialSums, add_rows, is_long, partial_sums
from jaxops._numerics.loops import Window, scan_windows
from jaxops._numerics.norms import norm_derivative
from jaxops._steps import along_axis

# How many coordinates of neighbours are held at a time.
TILE_ELEMENTS, BLOCK_ELEMENTS = 2**17, 2**24


def _norm_gradients(differences: Array, distances: Array, p: float) -> Array:
    if not math.isinf(p):
        return norm_derivative(differences, distances, p)
    differences = lax.stop_gradient(differences)
    is_largest = abs(differences) == abs(differences).max(-1, keepdims=True)
    ties = is_largest.sum(-1, keepdims=True, dtype=differences.dtype)
    return jnp.where(is_largest, jnp.sign(differences), 0) / ties


def _in_windows(
    g: Array,
    distances: Array,
    queries: Array,
    points: Array,
    indices: Array,
    *,
    p: float,
    by_points: bool,
    in_cache: bool,
) -> tuple[Array, ...]:
    (items, count, features), k = points.shape, indices.shape[2]
    g, distances, indices = (a.reshape(-1, k) for a in (g, distances, indices))
    own, others = queries.reshape(-1, features), points.reshape(-1, features)
    elements = TILE_ELEMENTS if in_cache else BLOCK_ELEMENTS
    limit = max(elements // (k * (features if is_static(features) else 64)), 1)

    def rows_in(window: Window) -> Array:
        """The neighbours' rows in `others`."""
        query = window.start + lax.iota(jnp.int32, window.size)[:, None]
        item = query // size_like(queries.shape[1], query)
        return (window.read(indices) + item * size_like(count, item)).ravel()

    def count_in(counts: Array, window: Window) -> Array:
        return add_rows(counts, rows_in(window), jnp.repeat(window.is_new().astype(jnp.int32), k))

    sums = PartialSums()
    if by_points and is_long(queries.shape[1] * k, points.dtype):
        counts = scan_windows(
            count_in, jnp.zeros(items * count, jnp.int32), own.shape[0], limit, indices
        )
        sums = partial_sums(counts, indices.size)

    def visit(totals: Any, window: Window) -> Any:
        found, index = window.read(distances)[..., None], rows_in(window)
        is_differentiable = (found > 0) & (found < jnp.inf)
        neighbours = along_axis.gather(others, index[:, None], 0).reshape(-1, k, features)
        differences = jnp.where(is_differentiable, window.read(own)[:, None] - neighbours, 0)
        derivatives = _norm_gradients(differences, jnp.where(is_differentiable, found, 1), p)
        terms = jnp.where(is_differentiable, window.read(g)[..., None], 0) * derivatives
        by_queries = window.write(totals[0], terms.sum(1))
        if not by_points:
            return (by_queries,)
        index = sums.row_of(index, window.start * k + lax.iota(jnp.int32, index.size))
        fresh = jnp.where(window.is_new()[:, None, None], -terms, 0).reshape(-1, features)
        return by_queries, sums.add(totals[1], index, fresh)

    zeros = jnp.zeros_like(own), sums.with_spare_rows(jnp.zeros_like(others))
    totals: Any = scan_windows(visit, zeros[: 1 + by_points], own.shape[0], limit, (g, queries))
    for_points = (sums.total(x).reshape(points.shape) for x in totals[1:])
    return totals[0].reshape(queries.shape), *for_points


def _batch_vjp(step: Step, size: Size, mapped: Any, *args: Array, by_points: bool, p: float) -> Any:
    """Unmapped points that need no gradient are not copied: the items' queries are concatenated."""
    if by_points or mapped[3]:
        return merge_batch_axes(step, size, mapped, *args, by_points=by_points, p=p)
    g, found, queries, indices = (fold_batch(args[i], mapped[i], size, 1) for i in (0, 1, 2, 4))
    (by_queries,) = step(g, found, queries, args[3], indices, by_points=False, p=p)
    return (unfold_batch(by_queries, size, 1),)


@step(
    tiles_and_blocks(_in_windows),
    batch=_batch_vjp,
    should_merge=is_unsharded,
    merge_avoids_copies=lambda mapped, *_, by_points, **__: not (by_points or mapped[3]),
)
def knn_vjp(
    g: Array,
    distances: Array,
    queries: Array,
    points: Array,
    indices: Array,
    *,
    p: float,
    by_points: bool,
) -> Any:
    """The gradient for the queries and, with `by_points`, that for the points."""
    return tuple(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in (queries, points)[: 1 + by_points])


def _backward(g: Array, found: Array, _: Array, *arrays: Array, live: Any, p: float) -> Any:
    by_sets = () if p == 0 else knn_vjp(g, found, *arrays, p=p, by_points=live[2])
    return None, *by_sets, *[None] * (3 - len(by_sets))


def _batch(step: Step, size: Size, mapped: Any, *args: Array, p: float) -> Array:
    """The vmap rule. Unmapped points are not copied: the items' queries are concatenated."""
    if mapped[2]:
        return merge_batch_axes(step, size, mapped, *args, p=p)
    found, queries, indices = (fold_batch(args[i], mapped[i], size, 1) for i in (0, 1, 3))
    return unfold_batch(step(found, queries, args[2], indices, p=p), size, 1)


@step(
    [Implementation("plain", lambda found, *_, **__: found)],
    backward=_backward,
    batch=_batch,
    should_merge=is_unsharded,
    merge_avoids_copies=lambda mapped, *_, **__: not mapped[2],
    shows_nan=False,
)
def with_knn_gradient(
    found: Array, queries: Array, points: Array, indices: Array, *, p: float
) -> Any:
    """Return `found`, differentiable as the p-norms of `queries - points[indices]`."""
    return jax.ShapeDtypeStruct(found.shape, found.dtype)
