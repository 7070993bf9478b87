"""The row exchanges that 0-based pivots stand for."""

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.sharding import vary_like
from jaxops._kernels.along_axis import gather
from jaxops._kernels.linalg import small


def row_order(pivots: Array, size: int, undo: bool) -> Array:
    """Which row stands at each place after the pivots' exchanges, or after taking them back."""

    def exchange(order: Array, step: tuple[Array, Array]) -> tuple[Array, None]:
        k, pivot = step[0], step[1][:, None]
        return jnp.where(order == k, pivot, jnp.where(order == pivot, k, order)), None

    # Exchanging values rather than places needs no gather, but composes in the opposite order.
    start = vary_like(lax.broadcasted_iota(jnp.int32, (pivots.shape[0], size), 1), pivots)
    steps = (lax.iota(jnp.int32, pivots.shape[1]), pivots.T)
    return lax.scan(exchange, start, steps, reverse=not undo)[0]


def swap_rows(b: Array, pivots: Array, *, undo: bool) -> Array:
    """Apply the pivots' row exchanges to `b`, or take them back."""
    if small.suits(b):
        return small.swap_rows(b, pivots, undo)
    return gather(b, row_order(pivots, b.shape[1], undo)[:, :, None], 1)
