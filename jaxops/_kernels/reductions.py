"""Reductions over axes. `mask` is None or broadcasts to `x`; what it hides is never read."""

import math
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.axes import Axes, reduced_shape
from jaxops._core.broadcasting import with_rank
from jaxops._core.dtypes import (
    DType,
    cast,
    extreme_identity,
    inexact_dtype,
    is_complex,
    is_inexact,
    real_dtype,
    widen,
    widen_to_float,
)
from jaxops._core.rules import gradient_rule
from jaxops._core.sizes import is_static
from jaxops._core.staging import kernel
from jaxops._kernels.arithmetic import exact_divide, squared_magnitude
from jaxops._kernels.products import grouped_product
from jaxops._kernels.replication import replicate


def _masked(x: Array, mask: Array | None, fill: Any) -> Array:
    if mask is None:
        return x
    return jnp.where(with_rank(mask, x.ndim), x, jnp.asarray(fill, x.dtype))


def _count(x: Array, mask: Array | None, axes: Axes) -> Array:
    """How many elements each result covers, in the dtype of `x`."""
    if mask is None:
        size = math.prod(x.shape[axis] for axis in axes)
        return cast(jnp.asarray(float(size) if is_static(size) else size), x.dtype)
    return cast(jnp.broadcast_to(mask, x.shape).sum(axes, jnp.int32, keepdims=True), x.dtype)


def _finish(result: Array, x: Array, axes: Axes, keepdim: bool, dtype: DType) -> Array:
    return cast(result, dtype).reshape(reduced_shape(x.shape, axes, keepdim))


@kernel
def total(x: Array, mask: Array | None, *, axes: Axes, keepdim: bool, dtype: DType | None) -> Array:
    """The sum, after a cast to `dtype`."""
    x = _masked(x if dtype is None else cast(x, dtype), mask, 0)
    if dtype is None and not is_inexact(x.dtype):
        return x.sum(axes, keepdims=keepdim)
    return cast(widen(x).sum(axes, keepdims=keepdim), x.dtype)


@kernel
def product(x: Array, mask: Array | None, *, axes: Axes, keepdim: bool, dtype: DType) -> Array:
    """The product, after a cast to `dtype`."""
    factors = _masked(widen(cast(x, dtype)), mask, 1)
    if is_static(*(x.shape[axis] for axis in axes)) or not is_inexact(dtype):
        return cast(factors.prod(axes, keepdims=keepdim), dtype)
    result = grouped_product(  # JAX's own rule halves the axis, which needs its size.
        factors,
        None,
        lambda values, _: values.prod(axes, keepdims=True),
        lambda values, _: values.sum(axes, keepdims=True),
        lambda values, _: values,
    )
    return _finish(result, x, axes, keepdim, dtype)


def _average_backward(
    g: Array, _: Array, x: Array, mask: Array | None, *, axes: Axes
) -> tuple[Array, None]:
    count = _count(x, mask, axes)
    share = g / jnp.where(count == 0, 1, count)
    return _masked(jnp.broadcast_to(share, x.shape), mask, 0), None


@gradient_rule(_average_backward)
def _average(x: Array, mask: Array | None, *, axes: Axes) -> Array:
    return exact_divide(_masked(x, mask, 0).sum(axes, keepdims=True), _count(x, mask, axes))


@kernel
def mean(
    x: Array, mask: Array | None, *, axes: Axes, keepdim: bool, dtype: DType, skip_nan: bool
) -> Array:
    """The mean, after a cast to the inexact `dtype`. Over nothing it is 0 / 0."""
    values = widen(cast(x, dtype))
    if skip_nan:
        mask = _masked(~jnp.isnan(values), mask, False)
    return _finish(_average(values, mask, axes=axes), x, axes, keepdim, dtype)


def reduce_by(kind: str, x: Array, axes: Axes) -> Array:
    """The "sum", "max" or "min" over axes, which stay with size 1. Any NaN gives NaN."""
    result = getattr(jnp, kind)(x, axes, keepdims=True)
    if kind == "sum" or not is_inexact(x.dtype):
        return result
    # On large arrays, XLA's CPU backend loses NaN in a maximum, along with other elements.
    return jnp.where(jnp.isnan(abs(x).sum(axes, keepdims=True)), jnp.nan, result)


def share_among(g: Array, winners: Array, axes: Axes) -> Array:
    """Split the cotangent equally among the winners of a maximum or minimum."""
    count = cast(winners, real_dtype(g.dtype)).sum(axes, keepdims=True)
    return jnp.where(winners, g / cast(jnp.maximum(count, 1), g.dtype), 0)


def attains(x: Array, extreme: Array) -> Array:
    """Which elements equal their group's extreme. A NaN is the extreme of its group."""
    return (x == extreme) | jnp.isnan(x)


def _extreme_backward(
    g: Array, best: Array, x: Array, mask: Array | None, *, axes: Axes, kind: str
) -> tuple[Array, None]:
    return cast(share_among(widen(g), _masked(attains(x, best), mask, False), axes), x.dtype), None


@gradient_rule(_extreme_backward)
def _extreme(x: Array, mask: Array | None, *, axes: Axes, kind: str) -> Array:
    return reduce_by(kind, _masked(x, mask, extreme_identity(x.dtype, kind)), axes)


@kernel
def extreme(x: Array, mask: Array | None, *, axes: Axes, keepdim: bool, kind: str) -> Array:
    """The "max" or the "min"."""
    return _finish(_extreme(x, mask, axes=axes, kind=kind), x, axes, keepdim, x.dtype)


def exp_below(x: Array, peak: Array) -> Array:
    """exp(x - peak) without inf - inf: +inf gives 1 and -inf gives 0."""
    return jnp.exp(jnp.where(x == jnp.inf, 0, x - jnp.where(peak == -jnp.inf, 0, peak)))


@kernel
def log_sum_exp(x: Array, mask: Array | None, *, axes: Axes, keepdim: bool) -> Array:
    """log(sum(exp(x))). JAX's derivative of this form is the softmax, at any magnitude."""
    values = _masked(widen_to_float(x), mask, -jnp.inf)
    peak = lax.stop_gradient(values).max(axes, keepdims=True, initial=-jnp.inf)
    weight = exp_below(values, peak).sum(axes, keepdims=True)
    result = jnp.log(jnp.where(weight == 0, 1, weight)) + peak
    return _finish(result, x, axes, keepdim, inexact_dtype(x.dtype))


def _some_element(x: Array, mask: Array | None, axes: Axes) -> Array:
    """For each result, a value that equals its elements if they are all equal."""
    if mask is None and 0 not in x.shape:
        return x[tuple(slice(0, 1) if i in axes else slice(None) for i in range(x.ndim))]
    if is_complex(x.dtype):
        return lax.complex(_some_element(x.real, mask, axes), _some_element(x.imag, mask, axes))
    largest = _masked(x, mask, -jnp.inf).max(axes, keepdims=True, initial=-jnp.inf)
    return jnp.where(largest == -jnp.inf, 0, largest)


def _deviations(x: Array, centre: Array, mask: Array | None) -> Array:
    return _masked(_masked(x, mask, 0) - replicate(centre, shape=x.shape), mask, 0)


def _centre(x: Array, mask: Array | None, axes: Axes) -> Array:
    """The mean, taken relative to one element so that equal values give exactly themselves."""
    origin = _some_element(lax.stop_gradient(x), mask, axes)
    count = _count(x, mask, axes)
    offset = _deviations(x, origin, mask).sum(axes, keepdims=True)
    return origin + offset / jnp.where(count == 0, 1, count)


def _squared_deviations_backward(
    g: Array, _: Array, x: Array, mask: Array | None, *, axes: Axes
) -> tuple[Array, None]:
    # The deviations sum to zero, so the path through the mean adds nothing.
    return jnp.conj(_deviations(x, _centre(x, mask, axes), mask)) * cast(2 * g, x.dtype), None


@gradient_rule(_squared_deviations_backward)
def _squared_deviations(x: Array, mask: Array | None, *, axes: Axes) -> Array:
    deviations = _deviations(x, _centre(x, mask, axes), mask)
    return squared_magnitude(deviations).sum(axes, keepdims=True)


@kernel
def variance(
    x: Array, mask: Array | None, *, axes: Axes, keepdim: bool, correction: float, root: bool
) -> Array:
    """The variance, or with `root` the standard deviation."""
    values = widen_to_float(x)
    squares = _squared_deviations(values, mask, axes=axes)
    count = _count(values.real, mask, axes)
    defined = (count > correction) & (count > 0)
    result = squares / jnp.where(defined, count - correction, 1)
    if root:
        result = jnp.where(result == 0, 0, jnp.sqrt(jnp.where(result == 0, 1, result)))
    result = jnp.where(defined, result, lax.stop_gradient(squares) * jnp.inf)
    return _finish(result, x, axes, keepdim, real_dtype(inexact_dtype(x.dtype)))
