"""The k nearest points, by visiting only the leaves that can hold them.

Queries and points are both cut into leaves. A leaf of queries visits a few leaves of points at a
time, nearest box first, until no box that is left is nearer than a neighbour that it has.

The keys are negated distances, so the nearest points have the largest.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.dispatch import Implementation
from jaxops._core.sharding import vary_like
from jaxops._core.sizes import is_static
from jaxops._numerics.loops import map_windows
from jaxops._numerics.norms import norm_by
from jaxops._numerics.workarounds import materialised
from jaxops._ops.distances.xla.differences import distances, fold_in_steps
from jaxops._ops.spatial.clouds import Cloud
from jaxops._ops.spatial.xla.leaves import Leaves, leaves_of
from jaxops._ops.spatial.xla.ranking import key_of, length_of

# Each holds: the fewest points in a leaf, the leaves per visit, and the pairs per step.
TILE, BLOCK = (16, 16, 2**12), (64, 16, 2**26)
# One neighbour needs no ranking, so it costs less to compare some pairs in vain.
TILE_FOR_ONE = (32, 8, 2**15)
# With more features, boxes rule out too little. Only the graph ids then do, in larger leaves.
_FEW_FEATURES, _WIDE_LEAVES = 8, 4
# With fewer queries or points, sorting the others takes longer than comparing all pairs.
_MIN_POINTS = 2048
# A box's distance is rounded differently from that of a point on its face.
_SAFETY = 1 - 2**-12
_NO_INDEX = np.iinfo(np.int32).max


class _Best(NamedTuple):
    """Each query's k best so far, in no order. A missing one has the key -inf."""

    keys: Array
    indices: Array


def _nearest(
    queries: Cloud, points: Cloud, *, k: int, p: float, skips_self: bool, in_cache: bool, **_: Any
) -> list[Array]:
    size, visits, pairs = (TILE if k > 1 else TILE_FOR_ONE) if in_cache else BLOCK
    (items, count), splits = queries.ids.shape, points.points.shape[2] <= _FEW_FEATURES
    size *= 1 if splits else _WIDE_LEAVES
    while 5 * size**3 < points.ids.shape[1]:  # Else comparing all pairs of boxes would dominate.
        size *= 2
    cut = jax.vmap(functools.partial(leaves_of, size=size, splits=splits))
    others = cut(*points.cleaned())
    own = others if skips_self else cut(*queries.cleaned())
    visits = min(max(visits, 2 * k // size), others.ids.shape[1])
    search = functools.partial(
        _search, others, others.boxes(), others.id_ranges(), k, p, visits, skips_self
    )
    item_of_leaf = lax.broadcasted_iota(jnp.int32, own.ids.shape[:2], 0)
    by_leaf = tuple(lax.collapse(x, 0, 2) for x in (item_of_leaf, *own))
    best = _in_order(map_windows(search, by_leaf, max(pairs // (visits * size**2), 1)))

    def unsorted(x: Array) -> Array:
        x, order = x.reshape(items, -1, k), own.indices.reshape(items, -1)
        put = jax.vmap(lambda x, order: jnp.zeros_like(x[:count]).at[order].set(x, mode="drop"))
        return put(x, order)

    lengths = length_of(best.keys)
    return [unsorted(lengths), unsorted(jnp.where(best.keys > -jnp.inf, best.indices, -1))]


def _search(
    others: Leaves,
    boxes: tuple[Array, Array],
    id_ranges: tuple[Array, Array],
    k: int,
    p: float,
    visits: int,
    skips_self: bool,
    items: Array,
    *arrays: Array,
) -> _Best:
    """Search for a window of the queries' leaves, each in its batch item."""
    own = Leaves(*arrays)
    boxes, id_ranges = jax.tree.map(lambda x: x if len(x) == 1 else x[items], (boxes, id_ranges))

    def visit(state: tuple[Array, _Best]) -> tuple[Array, _Best]:
        bounds, best = state
        found, numbers = lax.top_k(bounds, visits)
        points, ids, indices = (lax.collapse(x[items[:, None], numbers], 1, 3) for x in others)
        ids = jnp.where(jnp.repeat(found > -jnp.inf, others.ids.shape[2], 1) & (ids >= 0), ids, -2)
        is_eligible = own.ids[..., None] == ids[:, None]
        if skips_self:
            is_eligible &= own.indices[..., None] != indices[:, None]
        keys = key_of(distances(own.points, points, p, fold_in_steps), is_eligible)
        rows = lax.broadcasted_iota(jnp.int32, numbers.shape, 0)
        best = materialised(_merged, best, keys, indices[:, None])
        return bounds.at[rows, numbers].set(-jnp.inf), best

    def is_unfinished(state: tuple[Array, _Best]) -> Array:
        nearest_box = state[0].max(1)
        worst = jnp.where(own.ids >= 0, state[1].keys.min(2), jnp.inf).min(1)
        return ((nearest_box > -jnp.inf) & (nearest_box >= worst)).any()

    shape = (*own.ids.shape, k)
    best = _Best(jnp.full(shape, -jnp.inf, own.points.dtype), jnp.full(shape, _NO_INDEX, jnp.int32))
    start = vary_like((_bounds(own, boxes, id_ranges, p), best), (own, others))
    return lax.while_loop(is_unfinished, visit, start)[1]


def _bounds(own: Leaves, boxes: tuple[Array, Array], ids: tuple[Array, Array], p: float) -> Array:
    """For each pair of leaves, a key that no pair of their points exceeds."""
    low, high = (x[:, None] for x in own.boxes())
    gaps = jnp.moveaxis(jnp.maximum(jnp.maximum(boxes[0] - high, low - boxes[1]), 0), 2, 0)
    lengths = norm_by(lambda term, kind: fold_in_steps(term, (gaps,), kind), p) * _SAFETY
    first, last = (x[:, None] for x in own.id_ranges())
    return key_of(lengths, (first <= ids[1]) & (ids[0] <= last))


def _merged(best: _Best, keys: Array, indices: Array) -> _Best:
    """The k best of both. Of equal keys, the lower index wins."""
    k = best.keys.shape[2]
    if k == 1:
        top = jnp.maximum(keys.max(2, keepdims=True), best.keys)
        first = jnp.where(keys == top, indices, _NO_INDEX).min(2, keepdims=True)
        return _Best(top, jnp.where(best.keys == top, jnp.minimum(best.indices, first), first))
    worst = best.keys.min(2, keepdims=True)
    last = jnp.where(best.keys == worst, best.indices, -1).max(2, keepdims=True)
    enters = (keys > worst) | ((keys == worst) & (indices < last) & (keys > -jnp.inf))
    # On a CPU, XLA reduces bytes several times faster than bools.
    has_better = enters.astype(jnp.int8).max() > 0
    return lax.cond(has_better, _top_of_both, lambda best, *_: best, best, keys, indices)


def _top_of_both(best: _Best, keys: Array, indices: Array) -> _Best:
    k, both = best.keys.shape[2], _Best(keys, jnp.broadcast_to(indices, keys.shape))
    both = jax.tree.map(lambda *parts: jnp.concatenate(parts, 2), best, both)
    # On a CPU, XLA sorts whole rows if a result of `top_k` is sliced.
    top, places = lax.top_k(both.keys, k)
    limit = top.min(2, keepdims=True)

    def by_index() -> Array:
        # XLA ranks only floats quickly. Counting down from the largest float's bits, these rise
        # as the index falls.
        ranks = lax.bitcast_convert_type(np.int32(0x7F7FFFFF) - both.indices, jnp.float32)
        ranks = jnp.where(both.keys == limit, ranks, -jnp.inf)
        return lax.top_k(jnp.where(both.keys > limit, jnp.inf, ranks), k)[1]

    contenders = ((both.keys >= limit) & (limit > -jnp.inf)).astype(jnp.float32).sum(2)
    places = lax.cond(contenders.max() > k, by_index, lambda: places)
    return jax.tree.map(lambda x: jnp.take_along_axis(x, places, 2, mode="clip"), both)


def _in_order(best: _Best) -> _Best:
    """Nearest first, and equal ones by index. Without ties they are so already."""

    def by_sorting() -> _Best:
        lengths, indices = lax.sort((-best.keys, best.indices), num_keys=2)
        return _Best(-lengths, indices)

    later = best.keys[..., 1:]
    is_sorted = ((best.keys[..., :-1] > later) | (later == -jnp.inf)).all()
    return lax.cond(is_sorted, lambda: best, by_sorting)


def _can_run(queries: Cloud, points: Cloud, *, p: float, **_: Any) -> bool:
    """Below p = 1 a root amplifies rounding beyond `_SAFETY`. Ties need 30-bit indices."""
    is_known = is_static(*queries.points.shape, *points.points.shape)
    return is_known and p >= 1 and points.ids.shape[1] < 2**30


def _is_faster(queries: Cloud, points: Cloud, *, has_graphs: bool, **_: Any) -> bool:
    can_prune = has_graphs or points.points.shape[2] <= _FEW_FEATURES
    return can_prune and min(queries.ids.shape[1], points.ids.shape[1]) >= _MIN_POINTS


IMPLEMENTATIONS = [
    Implementation(
        name, functools.partial(_nearest, in_cache=in_cache), where, _can_run, _is_faster
    )
    for name, in_cache, where in (("pruned_tiles", True, ("cpu",)), ("pruned_blocks", False, None))
]
