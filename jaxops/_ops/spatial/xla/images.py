"""The periodic images of pairs of points that lie within a radius.

A pair's images are tested twice, to count them and to list them. No product may fuse with a sum,
so that both tests round alike, and so that the reverse pair gives the same answer.
"""

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.sharding import vary_like
from jaxops._numerics.ranges import exponent_of, times_power_of_two
from jaxops._numerics.workarounds import block_fma


class Cells(NamedTuple):
    """The lattice of each target. The targets' axes come last, and broadcast with the pairs'."""

    vectors: Array  # (2, vectors, features, ...): coarse and fine parts, as in `wrapping.py`
    duals: Array  # (vectors, features, ...)
    extents: Array  # (vectors, ...), in int32


def _dot(a: Iterable[Array], b: Iterable[Array]) -> Array:
    return functools.reduce(operator.add, (block_fma(u * v) for u, v in zip(a, b, strict=True)))


class Images(NamedTuple):
    """The periodic images of pairs of points that were wrapped into the cell."""

    differences: Array  # (2, features, ...): source minus target, in coarse and fine parts
    is_self: Array  # True for a point paired with itself, if its image of shift 0 is left out.
    cells: Cells
    radius: Array

    def counts(self) -> Array:
        """How many of each pair's images lie within the radius."""
        zeros = jnp.zeros(self.is_self.shape, jnp.int32)
        return self._fold(lambda count, is_near, _: count + is_near.astype(jnp.int32), zeros)

    def shifts_of(self, ranks: Array) -> Array:
        """The shifts (vectors, ...) of each pair's `ranks`-th image within the radius."""

        def visit(state: tuple[Array, Array], is_near: Array, shifts: Array) -> tuple[Array, Array]:
            ranks, found = state
            is_wanted = (is_near & (ranks == 0))[None]
            return ranks - is_near.astype(jnp.int32), jnp.where(is_wanted, shifts, found)

        zeros = jnp.zeros((len(self.cells.extents), *ranks.shape), jnp.int32)
        return self._fold(visit, (ranks, zeros))[1]

    def _fold(self, visit: Callable[[Any, Array, Array], Any], start: Any) -> Any:
        """Visit the images around the nearest one, in the order of their shifts."""
        vectors, duals, extents = self.cells
        totals = (2 * extents + 1).prod(0, dtype=jnp.int32)
        unit = times_power_of_two(
            jnp.ones_like(self.radius), -jnp.minimum(exponent_of(self.radius), 120)
        )
        whole = self.differences[0] + self.differences[1]
        nearest = [-jnp.round(_dot(whole, dual)) for dual in duals]

        def step(number: Array, state: Any) -> Any:
            shifts: list[Array] = []
            rest = number
            for own, extent in zip(nearest[::-1], extents[::-1], strict=True):
                rest, digit = jnp.divmod(rest, 2 * extent + 1)
                shifts.insert(0, own + (digit - extent).astype(own.dtype))
            coarse, fine = (
                [side + _dot(shifts, column) for side, column in zip(*part, strict=True)]
                for part in zip(self.differences, vectors.swapaxes(1, 2), strict=True)
            )
            sides = [(a + b) * unit for a, b in zip(coarse, fine, strict=True)]
            is_zero_shift = functools.reduce(operator.and_, (shift == 0 for shift in shifts))
            is_near = (_dot(sides, sides) < jnp.square(self.radius * unit)) & (number < totals)
            return visit(
                state,
                is_near & ~(self.is_self & is_zero_shift),
                jnp.stack(shifts).astype(jnp.int32),
            )

        return lax.fori_loop(jnp.int32(0), totals.max(), step, vary_like(start, self))
