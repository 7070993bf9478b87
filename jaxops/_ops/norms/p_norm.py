"""The norm over axes and the difference of two arrays, with their gradient rules."""

import math
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.axes import Axes, reduced_shape
from jaxops._core.broadcasting import padded
from jaxops._core.dtypes import DType, cast, is_complex, real_dtype, widen_to_float
from jaxops._core.rules import gradient_rule
from jaxops._core.sharing import elements_of, is_much_larger
from jaxops._core.sizes import Shape
from jaxops._numerics.extremes import extreme_and_mask, pairwise_extreme, split_among_ties
from jaxops._numerics.norms import norm_by, norm_derivative, streamed_norm
from jaxops._numerics.ranges import reciprocal_scale
from jaxops._numerics.replication import replicate
from jaxops._numerics.streaming import reduce_streaming
from jaxops._numerics.sums import total
from jaxops._numerics.workarounds import FUSED_SUMS_FAIL, block_fma, unfused


def norm_over(x: Array, p: float, axes: Axes, is_pairwise: bool = False) -> Array:
    """The p-norm over axes, which stay with size 1. For `is_pairwise`, see `reduce_streaming`."""
    if 0 in x.shape:
        return jnp.zeros(reduced_shape(x.shape, axes, True), real_dtype(x.dtype))
    if math.isinf(p):
        kind = "max" if p > 0 else "min"
        return _extreme_magnitude(x, kind=kind, axes=axes, is_pairwise=is_pairwise)[0]
    return _norm(x, p=p, axes=axes, is_pairwise=is_pairwise)


def difference(x: Array, y: Array, shape: Shape, dtype: DType) -> Array:
    """`x - y` in the working float type for `dtype`, and exactly 0 where the two are equal."""
    x, y = (widen_to_float(block_fma(a), dtype) for a in (x, y))
    # Newer XLA hands a plain sum to a library, and stores its terms for that.
    is_outer = not FUSED_SUMS_FAIL and is_much_larger(
        elements_of([shape]), elements_of([x.shape, y.shape])
    )
    expand = _expand_to_pairs if is_outer else replicate
    return expand(x, shape=shape) - expand(y, shape=shape)


def _expand_backward(g: Array, _: Array, x: Array, *, shape: Shape) -> tuple[Array]:
    axes = tuple(i for i, size in enumerate(padded(x.shape, len(shape))) if size != shape[i])
    return (total(g, axes, is_pairwise=True).reshape(x.shape),)


@gradient_rule(_expand_backward)
def _expand_to_pairs(x: Array, *, shape: Shape) -> Array:
    return jnp.broadcast_to(x, shape)


def _norm_backward(
    g: Array, norm: Array, x: Array, *, p: float, axes: Axes, is_pairwise: bool
) -> tuple[Array | None]:
    if is_pairwise and p == 2 and not is_complex(x.dtype):
        return (_gradient_by_products(g, norm, x),)
    return (None if p == 0 else norm_derivative(x, norm, p) * cast(g, x.dtype),)


def _gradient_by_products(g: Array, norm: Array, x: Array) -> Array:
    """The gradient of a 2-norm in a form that XLA can fuse with a sum, and so need not store."""
    scale, is_corner = reciprocal_scale(lax.stop_gradient(norm)), (norm == 0) | (norm == jnp.inf)
    factor = jnp.where(is_corner, 0, 1 / jnp.where(is_corner, 1, norm * scale))
    largest = jnp.finfo(x.dtype).max
    # A select keeps out an infinite element too, and prevents a fusion that is faulty.
    finite = jnp.where(is_corner, 0, x) if FUSED_SUMS_FAIL else jnp.clip(x, -largest, largest)
    return finite * scale * (g * factor)


@gradient_rule(_norm_backward)
def _norm(x: Array, *, p: float, axes: Axes, is_pairwise: bool) -> Array:
    # Any NaN reaches the sum of powers, so the maximum needs no pass of its own to find one.
    def norm(x: Array, axes: Axes) -> Array:
        def reduce(x: Array) -> Array:
            return norm_by(lambda term, kind: getattr(jnp, kind)(term(x), axes, keepdims=True), p)

        return unfused(reduce, x)

    if p in (1, 2) or is_pairwise:
        return reduce_streaming(norm, lambda x: streamed_norm(x, p), x, axes, is_pairwise)
    return norm(x, axes)


def _extreme_magnitude_backward(
    cotangents: Any, results: Any, x: Array, *, axes: Axes, **_: Any
) -> tuple[Array]:
    norm, is_extreme = results
    return (
        norm_derivative(x, norm, 1.0)
        * cast(split_among_ties(cotangents[0], is_extreme, axes), x.dtype),
    )


@gradient_rule(_extreme_magnitude_backward)
def _extreme_magnitude(
    x: Array, *, kind: str, axes: Axes, is_pairwise: bool
) -> tuple[Array, Array]:
    norm, is_extreme = extreme_and_mask(kind, jnp.abs(x), axes)
    return (pairwise_extreme(kind, jnp.abs(x), axes) if is_pairwise else norm), is_extreme
