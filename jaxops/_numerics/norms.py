"""The p-norm and its derivative, scaled so that powers neither overflow nor underflow."""

import math
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.dtypes import cast, is_complex
from jaxops._numerics.ranges import reciprocal_scale
from jaxops._numerics.streaming import Term, streamed_reductions, streamed_sums
from jaxops._numerics.workarounds import direct_divide

# reduce(term, kind) gives the "sum", "max" or "min" of term(element) over a vector's elements.
Reducer = Callable[[Term, str], Array]


def squared_magnitude(x: Array) -> Array:
    """|x|**2, smooth at 0."""
    return x.real * x.real + x.imag * x.imag if is_complex(x.dtype) else x * x


def _safe_magnitude(x: Array) -> float:
    """Squares of magnitudes between this and its reciprocal can be summed in the dtype of `x`."""
    return 2.0 ** (jnp.finfo(x.dtype).maxexp * 5 // 16)


def range_scale(largest: Array) -> Array:
    """A power of two that scales `largest` so that sums of squares are safe. Scaling is exact."""
    step, ones = _safe_magnitude(largest), jnp.ones_like(largest)
    return jnp.where(largest > step, step**-2, jnp.where(largest < 1 / step, step**2, ones))


def _usable_divisor(size: Array) -> Array:
    """`size`, or 1 where dividing by it would give NaN."""
    return jnp.where((size == 0) | (size == jnp.inf), 1, size)


def norm_by(reduce: Reducer, p: float) -> Array:
    """The p-norm of whatever elements `reduce` ranges over."""
    if p == 0:
        return reduce(lambda x: jnp.sign(jnp.abs(x)), "sum")
    if p == 1:
        return reduce(jnp.abs, "sum")
    if 0 < p < 1:  # Such powers only narrow the range.
        return reduce(lambda x: jnp.abs(x) ** p, "sum") ** (1 / p)
    dominant = reduce(jnp.abs, "max" if p > 0 else "min")
    if math.isinf(p):
        return dominant
    if p == 2:
        scale = range_scale(dominant)
        return (
            jnp.sqrt(reduce(lambda x: squared_magnitude(x * cast(scale, x.dtype)), "sum")) / scale
        )
    unit = _usable_divisor(dominant)
    return reduce(lambda x: direct_divide(jnp.abs(x), unit) ** p, "sum") ** (1 / p) * unit


def streamed_norm(x: Array, p: float) -> Array:
    """The p-norm over the last axis of a real array. For p = 2 it takes one pass, not two."""

    def reduce(term: Term, kind: str) -> Array:
        return streamed_reductions(x, (term, kind))[0][..., None]

    if p == 3:  # XLA would store the quotients that `norm_by` cubes, so multiply instead.
        scale = reciprocal_scale(reduce(jnp.abs, "max"))
        return (jnp.cbrt(reduce(lambda x: jnp.abs(x * scale) ** 3, "sum")) / scale)[..., 0]
    if p != 2:
        return norm_by(reduce, p)[..., 0]
    step = _safe_magnitude(x)
    scales = (1, step**-2, step**2)
    sums = streamed_sums(x, *(lambda x, scale=scale: jnp.square(x * scale) for scale in scales))
    norm, large, small = (jnp.sqrt(each) / scale for each, scale in zip(sums, scales, strict=True))
    return jnp.where(norm > step, large, jnp.where(norm < 1 / step, small, norm))


def norm_derivative(x: Array, norm: Array, p: float) -> Array:
    """The derivative of a p-norm, for finite p, by its element `x`. It is 0 at kinks and at inf."""
    if p == 2:
        x = jnp.where(norm == jnp.inf, 0, jnp.conj(x))
        return direct_divide(x, cast(_usable_divisor(norm), x.dtype))
    if p == 1 and not is_complex(x.dtype):  # The sign, in fewer instructions than jnp.sign.
        return jnp.where(x > 0, 1, jnp.where(x < 0, -1, lax.stop_gradient(x)))
    corner = (x == 0) | (norm == 0) | (norm == jnp.inf)
    x = jnp.where(corner, 1, x)
    size = jnp.abs(x)
    ratio = direct_divide(size, jnp.where(corner, 1, norm))
    direction = jnp.conj(x) / cast(size, x.dtype) if is_complex(x.dtype) else jnp.sign(x)
    return jnp.where(corner, 0, direction * cast(ratio ** (p - 1), x.dtype))
