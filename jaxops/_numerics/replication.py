"""Broadcasting whose gradient is summed in at least 32 bits."""

import math

import jax
import jax.numpy as jnp
from jax import Array

from jaxops._core.broadcasting import padded, with_rank
from jaxops._core.dtypes import cast, widen
from jaxops._core.rules import gradient_rule
from jaxops._core.sizes import Shape, is_static
from jaxops._numerics.sums import total, total_of_products
from jaxops._numerics.workarounds import sum_of_slices

# Up to this many copies, adding slices in one fused loop is several times as fast as a reduction.
_MAX_SLICES = 64


def sum_to_shape(g: Array, shape: Shape, times: Array | None = None) -> Array:
    """Sum `g * times` over the axes along which `shape` was broadcast, in at least 32 bits."""
    kept = padded(shape, g.ndim)
    if g.ndim > 1 and g.shape[-1] == 1 and (times is None or times.shape == g.shape):
        # On CPU, a last axis of size 1 makes XLA's sums some fifty times slower.
        g, times = jax.tree.map(lambda x: x.squeeze(-1), (g, times))
        return sum_to_shape(g, kept[:-1], times).reshape(shape)
    axes = [i for i in range(g.ndim) if kept[i] != g.shape[i]]
    counts = [g.shape[i] for i in axes]
    is_scattered = len(axes) > 1 and axes[-1] - axes[0] >= len(axes) and axes[-1] < g.ndim - 1
    is_sliced = is_scattered and is_static(*g.shape) and 0 < math.prod(counts) <= _MAX_SLICES
    if times is not None and axes and times.shape == g.shape and not is_sliced:
        return total_of_products(widen(g), widen(times), tuple(axes)).reshape(shape)
    g = g if times is None else g * with_rank(times, g.ndim)
    if is_sliced:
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


def _product_backward(g: Array, _: Array, x: Array, y: Array) -> tuple[Array, Array]:
    return sum_to_shape(g, x.shape, times=y), sum_to_shape(g, y.shape, times=x)


@gradient_rule(_product_backward)
def _broadcast_product(x: Array, y: Array) -> Array:
    return jnp.multiply(*jnp.broadcast_arrays(x, y))


def broadcast_product(x: Array, y: Array) -> Array:
    """`x * y` for operands that broadcast, and have one accumulation dtype."""
    return x * y if x.shape == y.shape else _broadcast_product(x, y)
