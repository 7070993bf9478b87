"""The cell list: points sorted by cell, and for each point the spans that can hold its neighbours.

Up to three coordinates of a point become integer ticks on a circle. Along a lattice vector the
circle is the cell. Open space is wound around it, so the grid needs no bounds, and points that are
a whole turn apart only cost a test each. All but the last coordinate pick a column, which is at
least as wide as the radius. A point's neighbours then lie in at most nine columns, and in each in
one arc of the last coordinate, which is two spans if it passes tick 0.
"""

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
from jaxops._numerics.workarounds import materialised
from jaxops._ops.spatial.xla.indexing import take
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


class _Axes(NamedTuple):
    """Coordinates of shape (axes, points), and by how much a neighbour's can differ at most."""

    coordinates: Array
    reaches: Array


def cell_list(points: Array, ids: Array, radius: Array, cells: Cells | None) -> tuple[Array, Spans]:
    """The order that sorts points of shape (features, count) by cell, and their spans."""
    count = min(points.shape[0], _MAX_AXES) if is_static(points.shape[0]) else 1
    measured, are_periodic = _Axes(points[:count], radius.reshape(1, 1)), jnp.zeros((1, 1), bool)
    if cells is not None:
        measured, are_periodic = _measure_in_cells(points, ids, radius, cells, count)
    # Stored, since XLA would compile all of this again for each of its readers.
    ticks, reaches = materialised(_in_ticks, measured, are_periodic)
    columns, are_distinct = materialised(_near_columns, _Axes(ticks[:-1], reaches[:-1]))
    own = columns[:, columns.shape[1] // 2]
    *keys, order = lax.sort((ids, own, ticks[-1], lax.iota(jnp.int32, ids.shape[0])), num_keys=3)
    whole = _spans_of_columns(keys[0], keys[1], ids, columns)
    ends = jnp.where(are_distinct & (ids >= 0)[:, None], whole.ends, whole.begins)
    return order, _spans_of_arcs(keys[2], Spans(whole.begins, ends), ticks[-1], reaches[-1])


def _measure_in_cells(
    points: Array, ids: Array, radius: Array, cells: Cells, count: int
) -> tuple[_Axes, Array]:
    """The axes, and which are periodic. Along those a coordinate is fractional."""
    vectors, rounding = cells.vectors.sum(0), 8 * jnp.finfo(points.dtype).eps
    directions = jnp.pad(cells.duals[:count], [(0, max(count - len(vectors), 0)), (0, 0), (0, 0)])
    are_periodic = (directions != 0).any(1)
    if cells.has_zeros or count > len(vectors):
        directions += _open_directions(vectors, cells.duals, are_periodic)
    # Rounding moves a coordinate, and keeps a shift from adding a whole number to it.
    terms = directions[:, None] * vectors[None]
    wanted = are_periodic[:, None] & np.eye(count, len(vectors), dtype=bool)[..., None]
    errors = abs(terms.sum(2) - wanted.astype(terms.dtype)) + rounding * abs(terms).sum(2)
    slack = (errors * (cells.extents[None] + 2).astype(errors.dtype)).sum(1)
    sizes = abs(directions).max(1)
    # An open axis along a feature is exact, so that one runaway point does not widen every search.
    is_exact = (slack == 0) & (sizes == 1) & ((directions != 0).sum(1) == 1)
    largest = (abs(directions) * abs(points).max(1)[None, :, None]).sum(1)
    slack += jnp.where(is_exact, 0, rounding * largest)
    lengths = jnp.sqrt(jnp.square(directions / sizes[:, None]).sum(1))
    reaches, are_periodic = of_graphs((radius * sizes * lengths + slack, are_periodic), ids)
    return _Axes((of_graphs(directions, ids) * points[None]).sum(1), reaches), are_periodic


def _open_directions(vectors: Array, duals: Array, are_periodic: Array) -> Array:
    """For each axis that is not periodic, a unit vector along which no shift moves a point."""

    def take_longest_row(projector: Array, is_periodic: Array) -> tuple[Array, Array]:
        squares = (projector * projector).sum(1)
        row = jnp.take_along_axis(projector, squares.argmax(0)[None, None], 0, mode="clip")[0]
        row = jnp.where(is_periodic[None], 0, row / jnp.sqrt(squares.max(0))[None])
        return projector - row[:, None] * row[None], row

    identity = jnp.eye(vectors.shape[1], dtype=vectors.dtype)[..., None]
    projector = identity - (duals[:, :, None] * vectors[:, None]).sum(0)
    return lax.scan(take_longest_row, projector, are_periodic)[1]


def _in_ticks(axes: _Axes, are_periodic: Array) -> _Axes:
    """A tick's length is a power of two, so even the ticks of distant points are exact."""
    bits = np.array([*[_ACROSS_BITS] * (len(axes.coordinates) - 1), _ALONG_BITS], np.int32)[:, None]
    exponent = jnp.where(are_periodic, bits, _REACH_BITS - exponent_of(axes.reaches))
    turn = (2**bits).astype(axes.coordinates.dtype)
    ticks = jnp.floor(times_power_of_two(axes.coordinates, exponent))
    ticks -= jnp.trunc(ticks * (1 / turn)) * turn
    ticks = jnp.where(jnp.isfinite(ticks), ticks, 0).astype(jnp.int32) & (2**bits - 1)
    # The margins cover the rounding of the exact test, and that of both points down to a tick.
    reaches = times_power_of_two(axes.reaches, exponent) * (1 + 2**-16) + 2
    reaches = jnp.where(reaches < turn / 2, reaches, turn / 2).astype(jnp.int32)
    return _Axes(ticks, jnp.broadcast_to(reaches, ticks.shape))


def _near_columns(across: _Axes) -> tuple[Array, Array]:
    """The columns around each point, its own in the middle, and which of them are no repeats."""
    ticks, reaches = across
    turn = jnp.full_like(reaches, 2**_ACROSS_BITS)
    counts = lax.div(turn, jnp.maximum(reaches, 2 ** (_REACH_BITS - 1)))
    places = jnp.minimum(lax.div(ticks, lax.div(turn, counts)), counts - 1)
    steps = np.array([*itertools.product((-1, 0, 1), repeat=len(ticks))], np.int32)
    columns = jnp.zeros((ticks.shape[1], len(steps)), jnp.int32)
    are_distinct = jnp.ones(columns.shape, bool)
    for own, count, step in zip(
        places[..., None], counts[..., None], steps.T[:, None], strict=True
    ):
        column = jnp.where(own + step < 0, count - 1, jnp.where(own + step == count, 0, own + step))
        columns = (columns << _COLUMN_BITS) + column
        # There are at least two columns. With just two, the steps -1 and 1 lead to the same.
        are_distinct &= (count > 2) | (step >= 0)
    return columns, are_distinct


def _bisect(is_below: Callable[[Array], Array], begins: Array, ends: Any, steps: Any) -> Array:
    """The first place in each span that is not below what is sought, or else its end."""

    def halve(step: Array, place: Array) -> Array:
        stride = jnp.int32(1) << (steps - 1 - step)
        can_move = (stride <= ends - place) & is_below(place + stride - 1)
        return jnp.where(can_move, place + stride, place)

    start = vary_like(begins, is_below(begins))
    return lax.fori_loop(jnp.int32(0), steps, halve, start)


def _spans_of_columns(graphs: Array, columns: Array, ids: Array, wanted: Array) -> Spans:
    """Where the wanted columns of each point's graph lie, in the sorted `graphs` and `columns`."""
    count = graphs.shape[0]
    steps = np.int32(count.bit_length() if is_static(count) else 31)
    # One more search finds where the column of each sorted point ends.
    graph = jnp.concatenate([jnp.broadcast_to(ids[:, None], wanted.shape), graphs[:, None]], 1)
    column = jnp.concatenate([wanted, columns[:, None] + 1], 1)

    def is_below(place: Array) -> Array:
        own = take(graphs, place)
        return (own < graph) | ((own == graph) & (take(columns, place) < column))

    found = _bisect(is_below, jnp.zeros_like(column), size_like(count, graphs), steps)
    begins, ends = found[:, :-1], found[:, -1]
    exists = (take(graphs, begins) == ids[:, None]) & (take(columns, begins) == wanted)
    return Spans(begins, jnp.where(exists, take(ends, begins), begins))


def _spans_of_arcs(ticks: Array, columns: Spans, own: Array, reach: Array) -> Spans:
    """The parts of the columns within reach of the points' `own` ticks. `ticks` are sorted."""
    turn, is_whole = 2**_ALONG_BITS, reach >= 2 ** (_ALONG_BITS - 1)
    low = jnp.where(is_whole, 0, (own - reach) & (turn - 1))
    high = jnp.where(is_whole, turn, ((own + reach) & (turn - 1)) + 1)
    limits = jnp.stack([low, high])[..., None]
    steps = 32 - lax.clz((columns.ends - columns.begins).max())
    first, last = _bisect(
        lambda place: take(ticks, place) < limits,
        jnp.stack([columns.begins] * 2),
        columns.ends[None],
        steps,
    )
    passes_zero = (low >= high)[:, None]
    ends = jnp.where(passes_zero, columns.ends, last), jnp.where(passes_zero, last, columns.begins)
    return Spans(jnp.concatenate([first, columns.begins], 1), jnp.concatenate(ends, 1))
