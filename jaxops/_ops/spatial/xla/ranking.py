"""The k nearest points: each tile of distances is ranked together with the best so far."""

import functools
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.sizes import is_static
from jaxops._numerics.loops import Window, even_limit, map_windows, scan_windows
from jaxops._ops.distances.xla.differences import distances, fold_in_steps
from jaxops._ops.spatial.clouds import Cloud

# How many queries, and how many points, a tile of distances covers.
TILE, BLOCK = (128, 2048), (1024, 16384)


def nearest(
    queries: Cloud, points: Cloud, *, k: int, p: float, skips_self: bool, in_cache: bool, **_: Any
) -> list[Array]:
    """The step `steps.nearest`."""
    queries, points = queries.cleaned(), points.cleaned()
    positions = lax.broadcasted_iota(jnp.int32, queries.ids.shape, 1)
    skipped = positions if skips_self else jnp.full_like(positions, -1)
    height, min_width = TILE if in_cache else BLOCK
    width = max(min_width, k)
    sizes = (queries.ids.shape[1], height), (points.ids.shape[1], width)
    rows, columns = (min(size, most) if is_static(size) else most for size, most in sizes)

    def of_items(*arrays: Array) -> list[Array]:
        rank = functools.partial(_rank, Cloud(*arrays[3:]), k, p, width)
        found = map_windows(rank, tuple(a.swapaxes(0, 1) for a in arrays[:3]), height)
        return [a.swapaxes(0, 1) for a in found]

    items = max(height * min_width // (rows * columns), 1)
    return map_windows(of_items, (*queries, skipped, *points), items)


def key_of(lengths: Array, is_eligible: Array) -> Array:
    """An overflowed distance must still rank above a missing point."""
    return jnp.where(is_eligible, -jnp.minimum(lengths, jnp.finfo(lengths.dtype).max), -jnp.inf)


def length_of(keys: Array) -> Array:
    """The inverse of `key_of`, with inf for a missing point."""
    return jnp.where(keys == -jnp.finfo(keys.dtype).max, jnp.inf, -keys)


def _rank(points: Cloud, k: int, p: float, width: int, *by_query: Array) -> list[Array]:
    """Search for a window of queries, whose axis comes before the batch axis.

    The keys are negated distances, so the nearest points have the largest.
    """
    queries, ids, skipped = (a.swapaxes(0, 1) for a in by_query)

    def visit(best: tuple[Array, Array], window: Window) -> tuple[Array, Array]:
        others, other_ids = (window.read(a, 1) for a in points)
        positions = window.start + lax.iota(jnp.int32, window.size)
        is_candidate = (other_ids >= 0) & window.is_new()[None]
        is_eligible = (ids[..., None] == other_ids[:, None]) & is_candidate[:, None]
        is_eligible &= skipped[..., None] != positions[None, None]
        lengths = distances(queries, others, p, fold_in_steps)
        keys = jnp.concatenate([best[0], key_of(lengths, is_eligible)], 2)
        keys, order = _top_k(keys, k)
        kept = jnp.take_along_axis(best[1], jnp.minimum(order, k - 1), 2, mode="promise_in_bounds")
        return keys, jnp.where(order < k, kept, window.start + order - k)

    shape, count = (*ids.shape, k), points.ids.shape[1]
    start = jnp.full(shape, -jnp.inf, queries.dtype), jnp.full(shape, -1, jnp.int32)
    keys, indices = scan_windows(visit, start, count, even_limit(count, width), (queries, points))
    return [a.swapaxes(0, 1) for a in (length_of(keys), indices)]


def _top_k(keys: Array, k: int) -> tuple[Array, Array]:
    """Along the last axis; ties go to the lower index. For k = 1, argmax is much faster."""
    if k > 1:
        return lax.top_k(keys, k)
    return keys.max(2, keepdims=True), lax.argmax(keys, 2, jnp.int32)[..., None]
