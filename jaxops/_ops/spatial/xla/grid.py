"""The cell list: points sorted by cell, and for each point the spans that can hold its neighbours.

Up to three coordinates of a point become integer ticks on a circle. Along a lattice vector the
circle is the cell. Open space is wound around it, so the grid needs no bounds, and points that are
a whole turn apart only cost a test each. All but the last coordinate pick a column, which is at
least as wide as the radius. A point's neighbours then lie in at most nine columns, and in each in
one arc of the last coordinate, which is two spans if it passes tick 0.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.indices import size_like
from jaxops._core.sharding import vary_like
from jaxops._core.sizes import is_static
from jaxops._numerics.ranges import exponent_of, times_power_of_two
from jaxops._ops.spatial.xla.wrapping import Cells, of_graphs

_MAX_AXES = 3
# The bits of a tick, across the columns and along them.
_ACROSS_BITS, _ALONG_BITS = 22, 30
# In open space, the radius has this many bits in ticks. No column is narrower, so that a column's
# number has 15 bits for each axis.
_REACH_BITS = 8
_COLUMN_BITS = _ACROSS_BITS - _REACH_BITS + 1


class Spans(NamedTuple):
    """Ranges of the sorted points, of shape (points, spans), in which no point occurs twice."""

    begins: Array
    ends: Array


class _Axis(NamedTuple):
    ticks: Array
    reach: Array  # For each point, by how many ticks a neighbour's can differ at most.


def cell_list(points: Array, ids: Array, radius: Array, cells: Cells | None) -> tuple[Array, Spans]:
    """The order that sorts points of shape (features, count) by cell, and their spans."""
    count = min(points.shape[0], _MAX_AXES) if is_static(points.shape[0]) else 1
    if cells is None:
        measures = [(points[i], radius, jnp.array(False)) for i in range(count)]
    else:
        measures = _measures_in_cells(points, ids, radius, cells, count)
    across = [_ticks(*each, _ACROSS_BITS) for each in measures[:-1]]
    along = _ticks(*measures[-1], _ALONG_BITS)
    columns, are_distinct = _near_columns(across, ids)
    own = columns[:, columns.shape[1] // 2]
    *keys, order = lax.sort((ids, own, along.ticks, lax.iota(jnp.int32, ids.shape[0])), num_keys=3)
    whole = _spans_of_columns(keys[0], keys[1], ids[:, None], columns)
    ends = jnp.where(are_distinct & (ids >= 0)[:, None], whole.ends, whole.begins)
    return order, _spans_of_arcs(keys[2], Spans(whole.begins, ends), along)


def _measures_in_cells(
    points: Array, ids: Array, radius: Array, cells: Cells, count: int
) -> list[tuple[Array, ...]]:
    """For each axis: a coordinate, how much a neighbour's can differ, and whether it is periodic.

    A periodic coordinate is fractional. An open one is along a direction that no shift changes.
    """
    vectors, rounding = cells.vectors.sum(0), 8 * jnp.finfo(points.dtype).eps
    identity = jnp.eye(points.shape[0], dtype=points.dtype)[..., None]
    unused = identity - (cells.duals[:, :, None] * vectors[:, None]).sum(0)
    largest, measures = abs(points).max(1, keepdims=True), []
    for axis in range(count):
        dual = cells.duals[axis] if axis < len(vectors) else jnp.zeros_like(cells.duals[0])
        is_periodic = (dual != 0).any(0)
        # The longest row of the projector on what the lattice and earlier axes leave out.
        squares = (unused * unused).sum(1)
        row = jnp.take_along_axis(unused, squares.argmax(0)[None, None], 0, mode="clip")[0]
        row *= jnp.where(is_periodic, 0, lax.rsqrt(jnp.maximum(squares.max(0), rounding)))[None]
        unused, direction = unused - row[:, None] * row[None], dual + row
        # Rounding moves a coordinate, and keeps a shift from adding a whole number to it.
        terms = vectors * direction[None]
        wanted = is_periodic[None] & (np.arange(len(vectors)) == axis)[:, None]
        errors = abs(terms.sum(1) - wanted.astype(terms.dtype)) + rounding * abs(terms).sum(1)
        slack = (errors * (cells.extents + 2).astype(errors.dtype)).sum(0)
        slack += rounding * (abs(direction) * largest).sum(0)
        reach = radius * functools.reduce(jnp.hypot, direction, 0.0) + slack
        coordinate = (of_graphs(direction, ids) * points).sum(0)
        measures.append((coordinate, *of_graphs((reach, is_periodic), ids)))
    return measures


def _ticks(coordinate: Array, reach: Array, is_periodic: Array, bits: int) -> _Axis:
    """A tick's length is a power of two, so even the ticks of distant points are exact."""
    exponent, turn = jnp.where(is_periodic, bits, _REACH_BITS - exponent_of(reach)), 2.0**bits
    ticks = jnp.floor(times_power_of_two(coordinate, exponent))
    ticks -= jnp.trunc(ticks / turn) * turn
    ticks = jnp.where(jnp.isfinite(ticks), ticks, 0).astype(jnp.int32) & (2**bits - 1)
    reach = times_power_of_two(reach, exponent) * (1 + 2**-16) + 2
    reach = jnp.where(reach < turn / 2, reach, turn / 2).astype(jnp.int32)
    return _Axis(ticks, jnp.broadcast_to(reach, ticks.shape))


def _near_columns(across: list[_Axis], ids: Array) -> tuple[Array, Array]:
    """The columns around each point, its own in the middle, and which of them are no repeats."""
    steps = np.array([*itertools.product((-1, 0, 1), repeat=len(across))], np.int32)
    columns = jnp.zeros((ids.shape[0], len(steps)), jnp.int32)
    are_distinct = jnp.ones(columns.shape, bool)
    for (ticks, reach), step in zip(across, steps.T[:, None], strict=True):
        turn = jnp.full_like(reach, 2**_ACROSS_BITS)
        count = lax.div(turn, jnp.maximum(reach, 2 ** (_REACH_BITS - 1)))
        own = jnp.minimum(lax.div(ticks, lax.div(turn, count)), count - 1)
        column, count = own[:, None] + step, count[:, None]
        column = jnp.where(column < 0, count - 1, jnp.where(column == count, 0, column))
        columns = (columns << _COLUMN_BITS) + column
        are_distinct &= (count > 2) | (step >= 0)  # There are at least two.
    return columns, are_distinct


def _take(x: Array, index: Array) -> Array:
    return x.at[index].get(mode="clip", wrap_negative_indices=False)


def _bisect(is_below: Callable[[Array], Array], begins: Array, ends: Any, steps: Any) -> Array:
    """The first place in each span that is not below what is sought, or else its end."""

    def halve(step: Array, place: Array) -> Array:
        stride = jnp.int32(1) << (steps - 1 - step)
        can_move = (stride <= ends - place) & is_below(place + stride - 1)
        return jnp.where(can_move, place + stride, place)

    start = vary_like(begins, is_below(begins))
    return lax.fori_loop(jnp.int32(0), steps, halve, start)


def _spans_of_columns(graphs: Array, columns: Array, graph: Array, column: Array) -> Spans:
    """Where the points of each given graph and column lie, among the sorted ones."""
    count = graphs.shape[0]
    steps, end = np.int32(count.bit_length() if is_static(count) else 31), size_like(count, graphs)

    def first_from(graph: Array, column: Array) -> Array:
        def is_below(place: Array) -> Array:
            own = _take(graphs, place)
            return (own < graph) | ((own == graph) & (_take(columns, place) < column))

        return _bisect(is_below, 0 * column, end, steps)

    begins = first_from(graph, column)
    exists = (_take(graphs, begins) == graph) & (_take(columns, begins) == column)
    return Spans(begins, jnp.where(exists, _take(first_from(graphs, columns + 1), begins), begins))


def _spans_of_arcs(ticks: Array, columns: Spans, along: _Axis) -> Spans:
    """The parts of the columns that are within reach. `ticks` are those of the sorted points."""
    own, reach = (each[:, None] for each in along)
    turn, is_whole = 2**_ALONG_BITS, reach >= 2 ** (_ALONG_BITS - 1)
    low = jnp.where(is_whole, 0, (own - reach) & (turn - 1))
    high = jnp.where(is_whole, turn, ((own + reach) & (turn - 1)) + 1)
    steps = 32 - lax.clz((columns.ends - columns.begins).max())
    first, last = (
        _bisect(lambda place, limit=limit: _take(ticks, place) < limit, *columns, steps)
        for limit in (low, high)
    )
    passes_zero = low >= high
    ends = jnp.where(passes_zero, columns.ends, last), jnp.where(passes_zero, last, columns.begins)
    return Spans(jnp.concatenate([first, columns.begins], 1), jnp.concatenate(ends, 1))
