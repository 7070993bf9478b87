"""Finding the edges that lead into each edge, and its reverses among them.

Once the edges are sorted by target, source and shift, those into a node form one run. The reverses
of an edge form a shorter run within that of its source, so one binary search finds both. There can
be several reverses, since edges may repeat.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.indices import size_like
from jaxops._core.sharding import vary_like
from jaxops._core.sizes import MAX_AXIS, is_static
from jaxops._numerics.ranges import all_in_batch
from jaxops._ops.geometric.edge_lists.ragged import compact
from jaxops._ops.search.order import stable_order
from jaxops._steps.along_axis import gather

# The columns by which edges are compared, the most significant first.
Keys = Sequence[Array]


class Incoming(NamedTuple):
    """For each edge j→i, where the edges into j lie in `order`. Padding has empty runs."""

    order: Array  # The real edges by target, source and shift; then -1
    start: Array
    degree: Array
    reverse_start: Array
    reverse_count: Array


def find_incoming(src: Array, dst: Array, shifts: Array, is_real: Array) -> Incoming:
    """The runs of every edge. There must be an edge, and real ends must be below `MAX_AXIS`."""
    order, keys = _sorted([dst, src, *shifts.T], is_real)
    reverse = [src, dst, *-shifts.T]
    place = _lower_bound(keys, reverse)
    is_found = is_real & _equal(_take(keys, place), reverse)
    reverse_count = jnp.where(is_found, gather(_run_ends(_run_heads(keys)), place, 0) - place, 0)

    # A missing reverse may belong just after the run of its target.
    inside = jnp.where(_take(keys[:1], place)[0] == src, place, jnp.maximum(place - 1, 0))
    has_run = is_real & (gather(keys[0], inside, 0) == src)
    heads = _run_heads(keys[:1])
    start, end = _take([_run_starts(heads), _run_ends(heads)], inside)
    return Incoming(order, start, jnp.where(has_run, end - start, 0), place, reverse_count)


def _sorted(keys: Keys, is_real: Array) -> tuple[Array, Keys]:
    """The stable order of the real edges, and their keys in it. Padding comes last."""
    # Padding is moved to the end first, so that a sorted list with masked edges needs no sort.
    count = is_real.shape[0]
    order = compact(_positions(is_real), is_real, count)
    keys = _take(keys, jnp.where(order < 0, size_like(count, order), order))

    def sort(order: Array, keys: Keys) -> tuple[Array, Keys]:
        start = vary_like(_positions(order), keys)
        columns = jnp.stack(keys, dtype=np.result_type(*(key.dtype for key in keys)))
        places, _ = lax.scan(_sort_by_column, start, columns, reverse=True)
        return gather(order, places, 0), _take(keys, places)

    return lax.cond(_needs_sort(keys), sort, lambda *same: same, *vary_like((order, keys), keys))


def _sort_by_column(places: Array, column: Array) -> tuple[Array, None]:
    column = gather(column, places, 0)

    def sort() -> Array:
        return gather(places, stable_order(column, None, axis=0, descending=False)[1], 0)

    return lax.cond(_needs_sort([column]), sort, lambda: places), None


def _needs_sort(keys: Keys) -> Array:
    falls = _less(keys, [jnp.roll(key, 1) for key in keys]) & (_positions(keys[0]) > 0)
    return ~all_in_batch(~falls)


def _lower_bound(keys: Keys, wanted: Keys) -> Array:
    """For each row of `wanted`, how many rows of the sorted `keys` are less."""
    count = keys[0].shape[0]
    bits = (count if is_static(count) else MAX_AXIS).bit_length()

    def advance(place: Array, stride: Array) -> tuple[Array, None]:
        is_less = _less(_take(keys, place + (stride - 1)), wanted)
        return jnp.where(is_less, place + stride, place), None

    start = vary_like(jnp.zeros(count, jnp.int32), (keys, wanted))
    return lax.scan(advance, start, 1 << lax.iota(jnp.int32, bits), reverse=True)[0]


def _take(keys: Keys, places: Array) -> Keys:
    """Rows of `keys`. A place beyond the end reads a row that sorts after every real edge."""
    return [gather(key, places, 0, MAX_AXIS) for key in keys]


def _less(a: Keys, b: Keys) -> Array:
    is_less = a[-1] < b[-1]
    for x, y in zip(a[-2::-1], b[-2::-1], strict=True):
        is_less = (x < y) | ((x == y) & is_less)
    return is_less


def _equal(a: Keys, b: Keys) -> Array:
    return functools.reduce(jnp.logical_and, map(jnp.equal, a, b))


def _positions(x: Array) -> Array:
    return lax.iota(jnp.int32, x.shape[0])


def _run_heads(keys: Keys) -> Array:
    """Whether each row is the first of a run of equal ones."""
    return ~_equal(keys, [jnp.roll(key, 1) for key in keys]) | (_positions(keys[0]) == 0)


def _run_starts(heads: Array) -> Array:
    return lax.cummax(jnp.where(heads, _positions(heads), 0))


def _run_ends(heads: Array) -> Array:
    return lax.cummin(jnp.where(jnp.roll(heads, -1), _positions(heads) + 1, MAX_AXIS), reverse=True)
