"""Wraps points into the periodic cell around the origin, with nothing lost to rounding.

A length is held in two parts, stacked along a first axis. The coarse part lies on a grid so wide
that the sums needed for a pair of points are exact. The fine part is the remainder.
"""

import itertools
import operator
from collections.abc import Iterator
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._numerics.ranges import exponent_of, times_power_of_two
from jaxops._numerics.workarounds import materialised
from jaxops._ops.spatial.lattices import MAX_CELL_INDEX, Lattices, lattice_geometry
from jaxops._ops.spatial.xla.indexing import take

# Lengths are kept this many powers of two below the largest float.
_HEADROOM_BITS = 32

_Tree = TypeVar("_Tree")


class Cells(NamedTuple):
    """Each graph's lattice, with zeros for a vector that is not periodic. Graphs come last."""

    vectors: Array  # (2, vectors, features, graphs): coarse and fine parts
    duals: Array  # (vectors, features, graphs)
    extents: Array  # (vectors, graphs): how many images to test on either side of the nearest
    strides: Array  # (vectors + 1, graphs): the count of all images, then each vector's stride
    has_zeros: bool  # Whether a vector may be zero.


class Wrapped(NamedTuple):
    """Points in their cells. The points' axis is last."""

    cells: Cells
    parts: Array  # (2, features, points)
    origins: Array  # (vectors, points): the cell that each point was moved from
    is_usable: Array  # Whether the cells of all the points can be searched.


def of_graphs(arrays: _Tree, ids: Array) -> _Tree:
    """Each array's entries along its last axis at these graph ids, or its only one."""

    def select(x: Array) -> Array:
        if x.shape[-1] == 1:
            return x.reshape(*x.shape[:-1], *(1,) * ids.ndim)
        return take(x, ids)

    return jax.tree.map(select, arrays)


def wrap(points: Array, ids: Array, radius: Array, lattices: Lattices) -> Wrapped:
    """Move points of shape (features, count) into the cells of their graphs."""
    found = lattice_geometry(lattices, radius, jnp)
    is_valid = found.are_independent & found.have_few_images
    extents = jnp.where(is_valid[:, None], found.extents, 0).astype(jnp.int32)
    arrays = lattices.vectors, found.duals, extents
    vectors, duals, extents = (jnp.moveaxis(a, 0, -1) for a in arrays)
    fractions = (of_graphs(duals, ids) * points[None]).sum(1)
    is_usable = of_graphs(is_valid, ids) & (abs(fractions) < MAX_CELL_INDEX).all(0)
    # Materialised, since each fused reader might round a fraction of one half differently.
    origins, grid = materialised(jnp.round, fractions), _grid_exponents(vectors, extents)
    parts = materialised(_subtract_cells, points, origins, *of_graphs((vectors, grid), ids))
    products = itertools.accumulate(2 * extents[::-1] + 1, operator.mul)
    strides = jnp.stack([jnp.ones_like(extents[0]), *products][::-1])
    has_zeros = lattices.are_periodic is not None
    cells = Cells(_split_on_grid(vectors, grid[None, None]), duals, extents, strides, has_zeros)
    return Wrapped(cells, parts, origins.astype(jnp.int32), (is_usable | (ids < 0)).all())


def with_headroom(lengths: _Tree) -> _Tree:
    """Scale all lengths by one power of two, so that sums over many cells cannot overflow."""
    arrays = jax.tree.leaves(lengths)
    largest = exponent_of(jnp.concatenate([x.ravel() for x in arrays])).max()
    excess = jnp.maximum(largest + _HEADROOM_BITS - jnp.finfo(arrays[0].dtype).maxexp, 0)
    return jax.tree.map(lambda x: times_power_of_two(x, -excess), lengths)


def _grid_exponents(vectors: Array, extents: Array) -> Array:
    """The log2 of each graph's grid spacing, for `vectors` (vectors, features, graphs)."""
    longest_sum = (abs(vectors).max(1) * (extents + 2).astype(vectors.dtype)).sum(0)
    return exponent_of(longest_sum) + 1 - jnp.finfo(vectors.dtype).nmant


def _split_on_grid(x: Array, grid: Array, rest: Array | float = 0.0) -> Array:
    """Split `x + rest` into its coarse and fine parts.

    A value so large that its count of grid steps overflows is on the grid already.
    """
    steps = times_power_of_two(x, -grid)
    coarse = jnp.where(jnp.isfinite(steps), times_power_of_two(jnp.round(steps), grid), x)
    return jnp.stack([coarse, x - coarse + rest])


def _subtract_cells(points: Array, cells: Array, vectors: Array, grid: Array) -> Array:
    """`points - cells @ vectors` as coarse and fine parts. The points' axis is last throughout."""
    total, lost = points, jnp.zeros_like(points)
    for cell, vector in zip(cells, vectors, strict=True):
        for term in _exact_products(-cell[None], vector):
            before, total = total, total + term
            taken = total - before  # Knuth's two-sum.
            lost += (before - (total - taken)) + (term - taken)
    return _split_on_grid(total, grid[None], lost)


def _exact_products(a: Array, b: Array) -> Iterator[Array]:
    """Four products of the high and low halves of `a` and `b`, whose sum is `a * b`."""
    limits = jnp.finfo(a.dtype)
    a_high, b_high = (lax.reduce_precision(x, limits.nexp, (limits.nmant - 1) // 2) for x in (a, b))
    return (u * v for u in (a_high, a - a_high) for v in (b_high, b - b_high))
