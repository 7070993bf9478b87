"""Broadcasting, whose gradient sums the copies in the accumulation dtype."""

import math

import jax.numpy as jnp
from jax import Array

from jaxops._core.broadcasting import padded
from jaxops._core.dtypes import cast, widen
from jaxops._core.rules import gradient_rule
from jaxops._core.sizes import Shape, is_static
from jaxops._numerics.sums import total
from jaxops._numerics.workarounds import sum_of_slices

# Up to this many copies, adding slices in one fused loop beats XLA's reduction severalfold.
_MAX_SLICES = 64


def sum_to_shape(g: Array, shape: Shape) -> Array:
    """Sum over the axes along which `shape` was broadcast, in the accumulation dtype."""
    kept = padded(shape, g.ndim)
    axes = [i for i in range(g.ndim) if kept[i] != g.shape[i]]
    counts = [g.shape[i] for i in axes]
    is_scattered = len(axes) > 1 and axes[-1] - axes[0] >= len(axes) and axes[-1] < g.ndim - 1
    if is_scattered and is_static(*g.shape) and 0 < math.prod(counts) <= _MAX_SLICES:
        return sum_of_slices(g, kept).reshape(shape)
    return total(widen(g), tuple(axes)).reshape(shape)


def _replicate_backward(g: Array, _: Array, x: Array, *, shape: Shape) -> tuple[Array]:
    return (cast(sum_to_shape(g, x.shape), x.dtype),)


@gradient_rule(_replicate_backward)
def _replicate(x: Array, *, shape: Shape) -> Array:
    return jnp.broadcast_to(x, shape)


def replicate(x: Array, *, shape: Shape) -> Array:
    """`x` broadcast to `shape`."""
    return x if x.shape == shape else _replicate(x, shape=shape)
