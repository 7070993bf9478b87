"""Wraps points into the periodic cell around the origin, with nothing lost to rounding.

A length is held in two parts, stacked along a first axis. The coarse part lies on a grid so wide
that the sums needed for a pair of points are exact. The fine part is the remainder.
"""

from collections.abc import Iterator

import jax.numpy as jnp
from jax import Array, lax

from jaxops._numerics.ranges import exponent_of, times_power_of_two

_HEADROOM_BITS = 32


def with_headroom(*lengths: Array) -> list[Array]:
    """Scale all lengths by one power of two, so that sums over many cells cannot overflow."""
    largest = jnp.stack([exponent_of(x).max() for x in lengths]).max()
    excess = jnp.maximum(largest + _HEADROOM_BITS - jnp.finfo(lengths[0].dtype).maxexp, 0)
    return [times_power_of_two(x, -excess) for x in lengths]


def grid_exponents(vectors: Array, extents: Array) -> Array:
    """The log2 of each graph's grid spacing, for `vectors` (vectors, features, graphs)."""
    longest_sum = (abs(vectors).max(1) * (extents + 2).astype(vectors.dtype)).sum(0)
    return exponent_of(longest_sum) + 1 - jnp.finfo(vectors.dtype).nmant


def split_on_grid(x: Array, grid: Array, rest: Array | float = 0.0) -> Array:
    """Split `x + rest` into its coarse and fine parts.

    A value so large that its count of grid steps overflows is on the grid already.
    """
    steps = times_power_of_two(x, -grid)
    coarse = jnp.where(jnp.isfinite(steps), times_power_of_two(jnp.round(steps), grid), x)
    return jnp.stack([coarse, x - coarse + rest])


def wrap_points(points: Array, cells: Array, vectors: Array, grid: Array) -> Array:
    """`points - cells @ vectors` as coarse and fine parts. The points' axis is last throughout."""
    total, lost = points, jnp.zeros_like(points)
    for cell, vector in zip(cells, vectors, strict=True):
        for term in _exact_products(-cell[None], vector):
            before, total = total, total + term
            taken = total - before  # Knuth's two-sum.
            lost += (before - (total - taken)) + (term - taken)
    return split_on_grid(total, grid[None], lost)


def _exact_products(a: Array, b: Array) -> Iterator[Array]:
    """Four products of the high and low halves of `a` and `b`, whose sum is `a * b`."""
    limits = jnp.finfo(a.dtype)
    a_high, b_high = (lax.reduce_precision(x, limits.nexp, (limits.nmant - 1) // 2) for x in (a, b))
    return (u * v for u in (a_high, a - a_high) for v in (b_high, b - b_high))
