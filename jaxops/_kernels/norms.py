"""The one norm rule, and what is built on it. Powers are scaled so that they stay in range."""

import math
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.axes import Axes, reduced_shape
from jaxops._core.broadcasting import with_rank
from jaxops._core.dtypes import DType, cast, is_complex, real_dtype, widen_to_float
from jaxops._core.rules import gradient_rule
from jaxops._core.sizes import Shape
from jaxops._core.staging import kernel
from jaxops._kernels.arithmetic import exact_divide, quotient, squared_magnitude
from jaxops._kernels.reductions import attains, reduce_by, share_among
from jaxops._kernels.replication import replicate

# reduce(term, kind) gives the "sum", "max" or "min" of term(element) over a vector's elements.
Reducer = Callable[[Callable[[Array], Array], str], Array]


def range_scale(largest: Array) -> Array:
    """A power of two that brings `largest` to where sums of squares are safe. It rounds nothing."""
    step = 2.0 ** (jnp.finfo(largest.dtype).maxexp * 5 // 16)
    ones = jnp.ones_like(largest)
    return jnp.where(largest > step, step**-2, jnp.where(largest < 1 / step, step**2, ones))


def usable_divisor(size: Array) -> Array:
    """`size`, or 1 where dividing by it would give NaN."""
    return jnp.where((size == 0) | (size == jnp.inf), 1, size)


def norm_slope(x: Array, norm: Array, p: float) -> Array:
    """The derivative of a finite-order norm by its element `x`, with 0 at corners and at inf."""
    if p == 2:
        x = jnp.where(norm == jnp.inf, 0, jnp.conj(x))
        return exact_divide(x, cast(usable_divisor(norm), x.dtype))
    if p == 1 and not is_complex(x.dtype):  # The sign, in fewer instructions than jnp.sign.
        return jnp.where(x > 0, 1, jnp.where(x < 0, -1, lax.stop_gradient(x)))
    corner = (x == 0) | (norm == 0) | (norm == jnp.inf)
    x = jnp.where(corner, 1, x)
    size = jnp.abs(x)
    ratio = exact_divide(size, jnp.where(corner, 1, norm))
    direction = jnp.conj(x) / cast(size, x.dtype) if is_complex(x.dtype) else jnp.sign(x)
    return jnp.where(corner, 0, direction * cast(ratio ** (p - 1), x.dtype))


def _norm_backward(g: Array, norm: Array, x: Array, *, p: float, axes: Axes) -> tuple[Array | None]:
    if p == 0:
        return (None,)
    if math.isinf(p):
        g, p = share_among(g, attains(jnp.abs(x), norm), axes), 1.0
    return (norm_slope(x, norm, p) * cast(g, x.dtype),)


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
    unit = usable_divisor(dominant)
    return reduce(lambda x: exact_divide(jnp.abs(x), unit) ** p, "sum") ** (1 / p) * unit


@gradient_rule(_norm_backward)
def _norm(x: Array, *, p: float, axes: Axes) -> Array:
    if math.isinf(p):
        return norm_by(lambda term, kind: reduce_by(kind, term(x), axes), p)
    # Any NaN reaches the sum of powers, so the maximum needs no pass of its own to find one.
    return norm_by(lambda term, kind: getattr(jnp, kind)(term(x), axes, keepdims=True), p)


def _norm_of_any(x: Array, p: float, axes: Axes) -> Array:
    if 0 in x.shape:
        return jnp.zeros(reduced_shape(x.shape, axes, True), real_dtype(x.dtype))
    return _norm(x, p=p, axes=axes)


def _difference(x: Array, y: Array, shape: Shape, dtype: DType) -> Array:
    x, y = (replicate(widen_to_float(a, dtype), shape=shape) for a in (x, y))
    return x - y


@kernel
def vector_norm(x: Array, *, p: float, axes: Axes, keepdim: bool, dtype: DType) -> Array:
    """The norm over `axes`, after a cast to the inexact `dtype`."""
    norm = _norm_of_any(widen_to_float(cast(x, dtype)), p, axes)
    return cast(norm, real_dtype(dtype)).reshape(reduced_shape(x.shape, axes, keepdim))


@kernel
def distance(
    x: Array,
    y: Array,
    *,
    p: float,
    epsilon: float,
    axes: Axes,
    keepdim: bool,
    shape: Shape,
    dtype: DType,
) -> Array:
    """The norm of `x - y + epsilon`."""
    norm = _norm_of_any(_difference(x, y, shape, dtype) + epsilon, p, axes)
    return cast(norm, real_dtype(dtype)).reshape(reduced_shape(shape, axes, keepdim))


def _unit_vectors(x: Array, p: float, axes: Axes, floor: float) -> Array:
    """x / max(norm, floor), with value and gradient 0 for an all-zero vector."""
    if 0 in x.shape:
        return x
    largest = reduce_by("max", jnp.abs(lax.stop_gradient(x)), axes)
    # The unit vector fits the dtype even where the norm does not. Order 0 counts, at any scale.
    scale = range_scale(largest) if p else jnp.ones_like(largest)
    x = jnp.where(largest == 0, 0, x * cast(scale, x.dtype))
    norm = _norm(x, p=p, axes=axes)
    divisor = jnp.where(largest == 0, 1, jnp.where(norm < floor * scale, floor * scale, norm))
    return quotient(x, replicate(cast(divisor, x.dtype), shape=x.shape))


@kernel
def normalize(x: Array, *, p: float, axes: Axes, floor: float, dtype: DType) -> Array:
    """Vectors scaled to norm 1."""
    return cast(_unit_vectors(widen_to_float(x), p, axes, floor), dtype)


@kernel
def cosine(x: Array, y: Array, *, axes: Axes, floor: float, shape: Shape, dtype: DType) -> Array:
    """The dot product of unit vectors."""

    def unit(a: Array) -> Array:
        a = with_rank(widen_to_float(a, dtype), len(shape))
        whole = tuple(shape[i] if i in axes else size for i, size in enumerate(a.shape))
        return _unit_vectors(replicate(a, shape=whole), 2.0, axes, floor)

    return cast((unit(x) * unit(y)).sum(axes), dtype)


@kernel
def triplet_loss(
    anchor: Array,
    positive: Array,
    negative: Array,
    *,
    margin: float,
    p: float,
    epsilon: float,
    swap: bool,
    reduction: str,
    dtype: DType,
) -> Array:
    """max(d(anchor, positive) - d(anchor, negative) + margin, 0), reduced."""
    anchor, positive, negative = (widen_to_float(a, dtype) for a in (anchor, positive, negative))

    def between(x: Array, y: Array) -> Array:
        return _norm_of_any(x - y + epsilon, p, (x.ndim - 1,))[..., 0]

    far = between(anchor, negative)
    far = jnp.minimum(far, between(positive, negative)) if swap else far
    excess = between(anchor, positive) - far + margin
    loss = jnp.where(excess <= 0, 0, excess)
    if reduction != "none":
        loss = loss.sum() if reduction == "sum" else loss.mean()
    return cast(loss, real_dtype(dtype))
