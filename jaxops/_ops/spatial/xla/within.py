"""The pairs within a radius, for a few targets at a time.

Each pair's edges are counted. A slot of the result then finds its pair among the running counts,
so the work of listing edges grows with their number, not with the pairs'.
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
from jaxops._ops.spatial.lattices import FARTHEST_CELL, survey
from jaxops._ops.spatial.xla.homes import grid_of, moved_home, on_grid, with_headroom
from jaxops._ops.spatial.xla.images import Cells, Images

# Pairs that are counted at a time, and edges that are listed at a time.
TILE, BLOCK = (2**18, 2**10), (2**23, 2**16)
# Running counts are kept for runs of this many sources, since a long cumulative sum is slow.
_RUN = 16


class _Crystal(NamedTuple):
    cells: Cells  # With the graphs last.
    homes: Array  # (2, features, points)
    origins: Array  # (vectors, points): the cell that each point was moved from


class _Search(NamedTuple):
    points: Array
    ids: Array
    radius: Array
    crystal: _Crystal | None
    loop: bool

    def counts(self, window: Window) -> Array:
        """The number of edges of each target in the window, and each source."""
        targets = window.start + lax.iota(jnp.int32, window.size)[:, None]
        sources = lax.iota(jnp.int32, self.ids.shape[0])[None]
        if self.crystal is None:
            own = window.read(self.points)[None]
            is_near = distances(own, self.points[None], 2, fold_in_steps)[0] < self.radius
            counts = (is_near & ((sources != targets) | self.loop)).astype(jnp.int32)
        else:
            counts = self.images(self.crystal, sources, targets).counts()
        own_ids = jnp.where(window.fresh(), window.read(self.ids), -1)[:, None]
        return jnp.where((own_ids >= 0) & (own_ids == self.ids[None]), counts, 0)

    def images(self, crystal: _Crystal, sources: Array, targets: Array) -> Images:
        cells = jax.tree.map(lambda a: _pick(a, _pick(self.ids, targets)), crystal.cells)
        differences = _pick(crystal.homes, sources) - _pick(crystal.homes, targets)
        return Images(differences, (sources == targets) & (not self.loop), cells, self.radius)

    def edges(self, window: Window, runs: Array, ends: Array, slots: Array) -> list[Array]:
        """The sources, targets and shifts of some of the window's edges, by their numbers."""
        run = _count_at_most(ends, slots)
        counts = runs.at[run].get(mode="clip")
        ranks = (slots - _pick(ends, run) + counts.sum(1, jnp.int32))[:, None]
        is_before = counts.cumsum(1) <= ranks
        rows, place = jnp.divmod(run, jnp.asarray(runs.shape[0] // window.size).astype(jnp.int32))
        sources, targets = place * _RUN + is_before.sum(1, jnp.int32), window.start + rows
        if self.crystal is None:
            return [sources, targets, jnp.zeros((slots.shape[0], 0), jnp.int32)]
        ranks = ranks[:, 0] - jnp.where(is_before, counts, 0).sum(1, jnp.int32)
        shifts = self.images(self.crystal, sources, targets).shifts_of(ranks)
        shifts += _pick(self.crystal.origins, targets) - _pick(self.crystal.origins, sources)
        return [sources, targets, shifts.T]


def _pick(x: Array, index: Array) -> Array:
    return jnp.take(x, index, -1, mode="clip")


def _count_at_most(ascending: Array, limits: Array) -> Array:
    """A binary search, since JAX's takes no symbolic length. Each limit is below the last value."""
    size = ascending.shape[0]
    steps = size.bit_length() if is_static(size) else 31

    def halve(step: Array, count: Array) -> Array:
        more = count + (jnp.int32(1) << (steps - 1 - step))
        return jnp.where(_pick(ascending, more - 1) <= limits, more, count)

    return lax.fori_loop(jnp.int32(0), jnp.int32(steps), halve, vary_like(0 * limits, ascending))


def pairs_within(
    cloud: Cloud, radius: Array, lattices: Array, *, capacity: Size, loop: bool, in_cache: bool
) -> list[Array]:
    """The step `steps.pairs_within`."""
    points, ids = (a[0] for a in cloud.cleaned())
    if lattices.shape[1] != 0:
        points, radius, lattices = with_headroom(points, radius, lattices)
    crystal, is_usable = _crystal_of(points, ids, radius, lattices)
    search, count = _Search(points, ids, radius, crystal, loop), ids.shape[0]
    pairs, slots = TILE if in_cache else BLOCK
    height = max(pairs // (count if is_static(count) else 2**14), 1)
    room, windows = (jnp.asarray(n).astype(jnp.int32) for n in (capacity, -(-count // height)))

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

        wanted = jnp.where(wraps, 0, jnp.minimum(ends[-1], room - total))
        if capacity != 0:
            lists = lax.fori_loop(jnp.int32(0), (wanted + slots - 1) // slots, write, lists)
        return number + 1, jnp.where(wraps, MAX_AXIS, total + ends[-1]), lists

    def goes_on(state: tuple[Array, Array, list[Array]]) -> Array:
        return (state[0] < windows) & (state[1] >= 0) & (state[1] < MAX_AXIS)

    blank = [
        jnp.zeros((capacity + slots, *rest), jnp.int32) for rest in ((), (), lattices.shape[1:2])
    ]
    start = jnp.int32(0), jnp.where(is_usable & (radius >= 0), 0, -1).astype(jnp.int32), blank
    _, total, lists = lax.while_loop(goes_on, visit, vary_like(start, cloud))
    sources, targets, shifts = (a[:capacity] for a in lists)
    is_real = (lax.iota(jnp.int32, capacity) < total) & (total < MAX_AXIS)
    ends = (jnp.where(is_real, end, -1) for end in (sources, targets))
    return [*ends, jnp.where(is_real[:, None], shifts, 0), total]


def _crystal_of(
    points: Array, ids: Array, radius: Array, lattices: Array
) -> tuple[_Crystal | None, Array]:
    """With it comes whether every point's cell can be searched."""
    if lattices.shape[1] == 0:
        return None, jnp.array(True)
    found = survey(lattices, radius, jnp)
    is_sound = found.are_independent & found.are_coarse
    extents = jnp.where(is_sound[:, None], found.extents, 0).astype(jnp.int32)
    vectors, duals, extents = (jnp.moveaxis(a, 0, -1) for a in (lattices, found.duals, extents))
    fractions = (_pick(duals, ids) * points.T[None]).sum(1)
    is_usable = _pick(is_sound, ids) & (abs(fractions) < FARTHEST_CELL).all(0)
    # Stored, since each reader might round a fraction of one half its own way.
    origins, grid = materialised(jnp.round, fractions), grid_of(vectors, extents)
    homes = moved_home(points.T, origins, _pick(vectors, ids), _pick(grid, ids))
    cells = Cells(on_grid(vectors, grid[None, None]), duals, extents)
    return _Crystal(cells, homes, origins.astype(jnp.int32)), (is_usable | (ids < 0)).all()
