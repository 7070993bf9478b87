"""Broadcasting whose gradient is summed in at least 32 bits."""

import functools
import math
import typing
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxops._core.broadcasting import padded, with_rank
from jaxops._core.dtypes import cast, is_half, widen
from jaxops._core.internals.primitives import define_primitive
from jaxops._core.rules import gradient_rule
from jaxops._core.sizes import Shape, is_static
from jaxops._numerics.sums import total, total_of_products
from jaxops._numerics.workarounds import sum_of_slices

_Function = TypeVar("_Function", bound=Callable[..., Any])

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


def replicating_shared_halves(function: _Function) -> _Function:
    """Decorate a function in which `vmap` would broadcast an operand that its items share.

    JAX sums the gradient of that broadcast in the operand's dtype. So a half-precision operand goes
    through `replicate` first. No operand should be much larger than the result.
    """

    @functools.wraps(function)
    def call(*arrays: Any, **options: Any) -> Any:
        leaves = jax.tree.leaves(arrays)

        def guarded(x: Array) -> Array:
            return _mapped_like(x, *leaves)[0] if is_half(x.dtype) else x

        return function(*jax.tree.map(guarded, arrays), **options)

    return typing.cast(_Function, call)


def _batch(arrays: Sequence[Array], dims: Sequence[int | None], vmap: Any) -> list[Array]:
    x, others = arrays[0], arrays[1:]
    if dims[0] is not None:
        return _mapped_like(jnp.moveaxis(x, dims[0], 0), *others)
    size = next(a.shape[dim] for a, dim in zip(arrays, dims, strict=True) if dim is not None)
    return _mapped_like(replicate(x, shape=(size, *x.shape)), *others)


# Returns its first operand, which is mapped if any of the others is.
_mapped_like: Callable[..., list[Array]] = define_primitive(
    "jaxops_mapped_like",
    result_types=lambda x, *_: [x],
    compute=lambda x, *_: [x],
    jvp=lambda arrays, tangents: (_mapped_like(*arrays), tangents[:1]),
    transpose=lambda cotangents, arrays, _: [cotangents[0], *[None] * len(arrays[1:])],
    batch=_batch,
)


def _product_backward(g: Array, _: Array, x: Array, y: Array) -> tuple[Array, Array]:
    return sum_to_shape(g, x.shape, times=y), sum_to_shape(g, y.shape, times=x)


@gradient_rule(_product_backward)
def _broadcast_product(x: Array, y: Array) -> Array:
    return jnp.multiply(*jnp.broadcast_arrays(x, y))


def broadcast_product(x: Array, y: Array) -> Array:
    """`x * y` for operands that broadcast, and have one accumulation dtype."""
    return x * y if x.shape == y.shape else _broadcast_product(x, y)
