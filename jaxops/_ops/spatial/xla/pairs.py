"""The exact test of a radius search: whether one periodic image of a source is near a target.

A pair's images are numbered in the order of their shifts, around the image that is nearest in
fractional coordinates. No product may fuse with a sum, so that the nearest image is the same each
time that it is computed, and so that the reverse pair gives the same answer.
"""

import functools
import operator
from collections.abc import Iterable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.sizes import is_static, surely_less
from jaxops._numerics.ranges import exponent_of, times_power_of_two
from jaxops._numerics.workarounds import block_fma
from jaxops._ops.spatial.xla.wrapping import Cells, of_graphs

_UNROLLED_FEATURES = 16


class Points(NamedTuple):
    """What the test reads of some points. Their own axes come last."""

    parts: Array  # (1, features, ...); or if wrapped into a cell, coarse and fine: (2, ...)
    indices: Array
    radii: Array | None


class Pairs(NamedTuple):
    """One image of each of some sources, as seen from targets. All of these broadcast."""

    sources: Points
    targets: Points
    graphs: Array
    images: Array
    cells: Cells | None

    def shifts(self) -> list[Array]:
        """For each lattice vector, how often it is added to the wrapped source, as floats."""
        if self.cells is None:
            return []
        coarse, fine = self.sources.parts - self.targets.parts
        duals, extents, strides = of_graphs(self.cells[1:4], self.graphs)
        digits = lax.div(*jnp.broadcast_arrays(self.images[None], strides))
        steps = (digits[1:] - digits[:-1] * (2 * extents + 1) - extents).astype(duals.dtype)
        return [
            step - jnp.round(_dot(coarse + fine, dual))
            for step, dual in zip(steps, duals, strict=True)
        ]

    def lengths(self) -> Array:
        """The distances. Each is scaled on its own, since it may be tiny beside the radius.

        They are summed as in `are_edges`, without fused multiply-adds, so that equal ones tie.
        """
        sides = jnp.asarray(self._sides())
        unit = _unit(abs(sides).max(0))
        return jnp.sqrt(_sum_of_squares(sides, unit)) / unit

    def _sides(self) -> Array | list[Array]:
        """The vectors from the targets to the images, by feature."""
        differences = self.sources.parts - self.targets.parts
        if self.cells is None:
            return differences[0]
        shifts, vectors = self.shifts(), of_graphs(self.cells.vectors, self.graphs)
        coarse, fine = (
            [side + _dot(shifts, column) for side, column in zip(*part, strict=True)]
            for part in zip(differences, vectors.swapaxes(1, 2), strict=True)
        )
        return [a + b for a, b in zip(coarse, fine, strict=True)]

    def are_edges(self, radius: Array, *, loop: bool, half: bool) -> Array:
        """Whether each is an edge. `radius` counts only if the points have no radii."""
        radii = self.sources.radii, self.targets.radii
        cutoff = radius if radii[0] is None or radii[1] is None else radii[0] + radii[1]
        unit = _unit(cutoff)  # It keeps the squares near the cutoff in range.
        is_near = _sum_of_squares(self._sides(), unit) < jnp.square(cutoff * unit)
        is_near |= cutoff == jnp.inf
        # Negative for the half of the edges that `half` keeps, and 0 for a loop.
        side = self.sources.indices - self.targets.indices
        for shift in self.shifts():
            side = jnp.where(side == 0, -shift.astype(jnp.int32), side)
        return is_near & ((side < 0) | ((side == 0) & loop) | ((side > 0) & (not half)))


def _unit(length: Array) -> Array:
    """The power of two that brings a length near 1. It is never so small as to be subnormal."""
    exponent = jnp.minimum(exponent_of(length), jnp.finfo(length.dtype).maxexp - 8)
    return times_power_of_two(jnp.ones_like(length), -exponent)


def _sum_of_squares(sides: Array | list[Array], unit: Array) -> Array:
    if isinstance(sides, list):
        scaled = [side * unit for side in sides]
        return _dot(scaled, scaled)
    sides = sides * (unit[None] if unit.ndim else unit)
    is_short = surely_less(sides.shape[0], _UNROLLED_FEATURES) and is_static(sides.shape[0])
    return _dot(sides, sides) if is_short else (sides * sides).sum(0)


def _dot(a: Iterable[Array], b: Iterable[Array]) -> Array:
    return functools.reduce(operator.add, (block_fma(u * v) for u, v in zip(a, b, strict=True)))
