"""The radius search in XLA, for a window of targets at a time.

First each pair's edges are counted. Then each slot of the result finds its pair by binary search in
the running counts, so the work of listing edges grows with their number, not with that of pairs.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.sharding import vary_like
from jaxops._core.sizes import MAX_AXIS, Size, is_static
from jaxops._numerics.loops import Window, nth_window
from jaxops._numerics.workarounds import materialised
from jaxops._ops.distances.xla.differences import distances, fold_in_steps
from jaxops._ops.spatial.clouds import Cloud
from jaxops._ops.spatial.lattices import MAX_CELL_INDEX, lattice_geometry
from jaxops._ops.spatial.xla.images import Cells, Images
from jaxops._ops.spatial.xla.wrapping import (
    grid_exponents,
    split_on_grid,
    with_headroom,
    wrap_points,
)

# How many pairs are counted at a time, and how many edges are listed at a time.
TILE, BLOCK = (2**18, 2**10), (2**23, 2**16)
# Running counts are kept for runs of this many sources, since a long cumulative sum is slow.
_RUN = 16


class _PeriodicPoints(NamedTuple):
    cells: Cells  # The graphs' axis is last.
    wrapped: Array  # (2, features, points): the wrapped points, in coarse and fine parts
    origins: Array  # (vectors, points): the cell that each point was moved from


class _Search(NamedTuple):
    points: Array
    ids: Array
    radius: Array
    periodic: _PeriodicPoints | None
    loop: bool

    def counts(self, window: Window) -> Array:
        """The number of edges for each pair of a target in the window and a source."""
        targets = window.start + lax.iota(jnp.int32, window.size)[:, None]
        sources = lax.iota(jnp.int32, self.ids.shape[0])[None]
        if self.periodic is None:
            own = window.read(self.points)[None]
            is_near = distances(own, self.points[None], 2, fold_in_steps)[0] < self.radius
            counts = (is_near & ((sources != targets) | self.loop)).astype(jnp.int32)
        else:
            counts = self.images(self.periodic, sources, targets).counts()
        own_ids = jnp.where(window.is_new(), window.read(self.ids), -1)[:, None]
        return jnp.where((own_ids >= 0) & (own_ids == self.ids[None]), counts, 0)

    def images(self, periodic: _PeriodicPoints, sources: Array, targets: Array) -> Images:
        cells = jax.tree.map(lambda a: _take(a, _take(self.ids, targets)), periodic.cells)
        differences = _take(periodic.wrapped, sources) - _take(periodic.wrapped, targets)
        return Images(differences, (sources == targets) & (not self.loop), cells, self.radius)

    def edges(self, window: Window, runs: Array, ends: Array, slots: Array) -> list[Array]:
        """The sources, targets and shifts of the window's edges with the indices `slots`."""
        run = _count_at_most(ends, slots)
        counts = runs.at[run].get(mode="clip")
        ranks = (slots - _take(ends, run) + counts.sum(1, jnp.int32))[:, None]
        is_before = counts.cumsum(1) <= ranks
        rows, run_in_row = jnp.divmod(
            run, jnp.asarray(runs.shape[0] // window.size).astype(jnp.int32)
        )
        sources, targets = run_in_row * _RUN + is_before.sum(1, jnp.int32), window.start + rows
        if self.periodic is None:
            return [sources, targets, jnp.zeros((slots.shape[0], 0), jnp.int32)]
        ranks = ranks[:, 0] - jnp.where(is_before, counts, 0).sum(1, jnp.int32)
        shifts = self.images(self.periodic, sources, targets).shifts_of(ranks)
        shifts += _take(self.periodic.origins, targets) - _take(self.periodic.origins, sources)
        return [sources, targets, shifts.T]


def _take(x: Array, index: Array) -> Array:
    return jnp.take(x, index, -1, mode="clip")


def _count_at_most(ascending: Array, limits: Array) -> Array:
    """Count the values that are at most each limit, which must be below the last value.

    This is `searchsorted`, but JAX's does not take a symbolic length.
    """
    size = ascending.shape[0]
    steps = size.bit_length() if is_static(size) else 31

    def halve(step: Array, count: Array) -> Array:
        more = count + (jnp.int32(1) << (steps - 1 - step))
        return jnp.where(_take(ascending, more - 1) <= limits, more, count)

    return lax.fori_loop(jnp.int32(0), jnp.int32(steps), halve, vary_like(0 * limits, ascending))


def pairs_within(
    cloud: Cloud, radius: Array, lattices: Array, *, capacity: Size, loop: bool, in_cache: bool
) -> list[Array]:
    """The step `steps.pairs_within`."""
    points, ids = (a[0] for a in cloud.cleaned())
    if lattices.shape[1] != 0:
        points, radius, lattices = with_headroom(points, radius, lattices)
    periodic, is_usable = _periodic_points(points, ids, radius, lattices)
    search, count = _Search(points, ids, radius, periodic, loop), ids.shape[0]
    pairs, slots = TILE if in_cache else BLOCK
    height = max(pairs // (count if is_static(count) else 2**14), 1)
    limit, windows = (jnp.asarray(n).astype(jnp.int32) for n in (capacity, -(-count // height)))

    def visit(state: tuple[Array, Array, list[Array]]) -> tuple[Array, Array, list[Array]]:
        number, total, lists = state
        window = nth_window(number, count, height)
        padding = (count + _RUN - 1) // _RUN * _RUN - count
        runs = lax.pad(search.counts(window), jnp.int32(0), [(0, 0, 0), (0, padding, 0)])
        runs = runs.reshape(window.size * ((count + _RUN - 1) // _RUN), _RUN)
        sums = runs.sum(1, jnp.int32)
        ends = sums.cumsum()
        wraps = (total + ends[-1] < 0) | (sums.sum(dtype=jnp.float32) > 2.0**31)

        def write(part: Array, lists: list[Array]) -> list[Array]:
            edges = search.edges(window, runs, ends, part * slots + lax.iota(jnp.int32, slots))
            return list(map(Window(total + part * slots, slots, 0).write, lists, edges))

        wanted = jnp.where(wraps, 0, jnp.minimum(ends[-1], limit - total))
        if capacity != 0:
            lists = lax.fori_loop(jnp.int32(0), (wanted + slots - 1) // slots, write, lists)
        return number + 1, jnp.where(wraps, MAX_AXIS, total + ends[-1]), lists

    def should_continue(state: tuple[Array, Array, list[Array]]) -> Array:
        return (state[0] < windows) & (state[1] >= 0) & (state[1] < MAX_AXIS)

    blank = [
        jnp.zeros((capacity + slots, *rest), jnp.int32) for rest in ((), (), lattices.shape[1:2])
    ]
    start = jnp.int32(0), jnp.where(is_usable & (radius >= 0), 0, -1).astype(jnp.int32), blank
    _, total, lists = lax.while_loop(should_continue, visit, vary_like(start, cloud))
    sources, targets, shifts = (a[:capacity] for a in lists)
    is_real = (lax.iota(jnp.int32, capacity) < total) & (total < MAX_AXIS)
    ends = (jnp.where(is_real, end, -1) for end in (sources, targets))
    return [*ends, jnp.where(is_real[:, None], shifts, 0), total]


def _periodic_points(
    points: Array, ids: Array, radius: Array, lattices: Array
) -> tuple[_PeriodicPoints | None, Array]:
    """The wrapped points, or None with no lattice, and whether all their cells can be searched."""
    if lattices.shape[1] == 0:
        return None, jnp.array(True)
    found = lattice_geometry(lattices, radius, jnp)
    is_valid = found.are_independent & found.have_few_images
    extents = jnp.where(is_valid[:, None], found.extents, 0).astype(jnp.int32)
    vectors, duals, extents = (jnp.moveaxis(a, 0, -1) for a in (lattices, found.duals, extents))
    fractions = (_take(duals, ids) * points.T[None]).sum(1)
    is_usable = _take(is_valid, ids) & (abs(fractions) < MAX_CELL_INDEX).all(0)
    # Materialised, since each fused reader might round a fraction of one half differently.
    origins, grid = materialised(jnp.round, fractions), grid_exponents(vectors, extents)
    wrapped = wrap_points(points.T, origins, _take(vectors, ids), _take(grid, ids))
    cells = Cells(split_on_grid(vectors, grid[None, None]), duals, extents)
    return _PeriodicPoints(cells, wrapped, origins.astype(jnp.int32)), (is_usable | (ids < 0)).all()
