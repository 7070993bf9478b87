"""Copying along axes, whose gradient sums the copies."""

import functools
import itertools
import math
import operator

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.broadcasting import padded
from jaxops._core.dtypes import DType, cast, widen
from jaxops._core.rules import gradient_rule
from jaxops._core.sizes import Shape, is_static, with_size
from jaxops._core.staging import kernel

# Up to this many copies, adding slices in one fused loop beats XLA's reduction severalfold.
_MAX_SLICES = 64


def sum_to_shape(g: Array, shape: Shape) -> Array:
    """Sum over the axes along which `shape` was broadcast, in the accumulation dtype."""
    kept = padded(shape, g.ndim)
    axes = [i for i in range(g.ndim) if kept[i] != g.shape[i]]
    counts = [g.shape[i] for i in axes]
    is_scattered = len(axes) > 1 and axes[-1] - axes[0] >= len(axes) and axes[-1] < g.ndim - 1
    if is_scattered and is_static(*g.shape) and 0 < math.prod(counts) <= _MAX_SLICES:
        starts = itertools.product(*(range(n if i in axes else 1) for i, n in enumerate(g.shape)))
        slices = (lax.slice(g, start, tuple(map(operator.add, start, kept))) for start in starts)
        return functools.reduce(operator.add, map(widen, slices)).reshape(shape)
    return widen(g).sum(axes).reshape(shape)


def _replicate_backward(g: Array, _: Array, x: Array, *, shape: Shape) -> tuple[Array]:
    return (cast(sum_to_shape(g, x.shape), x.dtype),)


@gradient_rule(_replicate_backward)
def _replicate(x: Array, *, shape: Shape) -> Array:
    return jnp.broadcast_to(x, shape)


def replicate(x: Array, *, shape: Shape) -> Array:
    """Broadcast `x`, for use inside other kernels."""
    return x if x.shape == shape else _replicate(x, shape=shape)


@kernel
def expand(x: Array, *, shape: Shape) -> Array:
    """Broadcast `x`."""
    return replicate(x, shape=shape)


@kernel
def tile(x: Array, *, repeats: Shape) -> Array:
    """Repeat the whole of `x` along each axis; `repeats` has at least its rank."""
    pairs = list(zip(repeats, padded(x.shape, len(repeats)), strict=True))
    spaced = x.reshape([n for _, size in pairs for n in (1, size)])
    copies = replicate(spaced, shape=tuple(n for pair in pairs for n in pair))
    return copies.reshape([count * size for count, size in pairs])


@kernel
def repeat_each(x: Array, *, count: int, axis: int) -> Array:
    """Repeat each slice of `x` along `axis` in place."""
    spaced = jnp.expand_dims(x, axis + 1)
    copies = replicate(spaced, shape=with_size(spaced.shape, axis + 1, count))
    return copies.reshape(with_size(x.shape, axis, x.shape[axis] * count))


def _along(x: Array, axis: int, rank: int) -> Array:
    return x.reshape(with_size((1,) * rank, axis, x.size))


@kernel
def grids(*vectors: Array, axes: tuple[int, ...], shape: Shape) -> list[Array]:
    """Each vector laid along its axis and copied along the others."""
    return [
        replicate(_along(vector, axis, len(shape)), shape=shape)
        for vector, axis in zip(vectors, axes, strict=True)
    ]


def _product_rows_backward(g: Array, _: Array, *vectors: Array) -> list[Array]:
    # Peel off one factor at a time: only the first step reads the whole cotangent.
    rest, gradients = widen(g), []
    for column, vector in enumerate(vectors):
        own = rest.reshape(vector.size, -1, len(vectors))[..., column].sum(1)
        gradients.append(cast(own, vector.dtype))
        # As a sum over axis 0, XLA's CPU backend takes a hundred times as long for wide rows.
        ones = jnp.ones(vector.size, rest.dtype)
        rest = jnp.dot(ones, rest.reshape(vector.size, -1), precision="highest")
    return gradients


@gradient_rule(_product_rows_backward)
def _product_rows(*vectors: Array) -> Array:
    count = len(vectors)
    shape = (*(vector.size for vector in vectors), count)
    columns = [jnp.broadcast_to(_along(v, i, count + 1), shape) for i, v in enumerate(vectors)]
    rows = lax.select_n(lax.broadcasted_iota(jnp.int32, shape, count), *columns)
    return rows.reshape(-1, count)


@kernel
def product_rows(*vectors: Array, dtype: DType) -> Array:
    """One row for each way to take an element from every vector."""
    if any(vector.size == 0 for vector in vectors):
        return jnp.zeros((0, len(vectors)), dtype)
    return _product_rows(*(cast(vector, dtype) for vector in vectors))
