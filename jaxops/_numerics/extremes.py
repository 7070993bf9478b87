"""Maxima and minima: their NaNs, their ties, and exponentials below them."""

import jax.numpy as jnp
from jax import Array

from jaxops._core.axes import Axes
from jaxops._core.dtypes import cast, is_inexact, real_dtype
from jaxops._numerics.workarounds import restoring_nan


def reduce_by(kind: str, x: Array, axes: Axes) -> Array:
    """The "sum", "max" or "min" over axes, which stay with size 1. Any NaN gives NaN."""
    result = getattr(jnp, kind)(x, axes, keepdims=True)
    return result if kind == "sum" or not is_inexact(x.dtype) else restoring_nan(result, x, axes)


def attains(x: Array, extreme: Array) -> Array:
    """Which elements equal their group's extreme. A NaN is the extreme of its group."""
    return (x == extreme) | jnp.isnan(x)


def share_among(g: Array, winners: Array, axes: Axes) -> Array:
    """Split the cotangent equally among the winners of a maximum or minimum."""
    count = cast(winners, real_dtype(g.dtype)).sum(axes, keepdims=True)
    return jnp.where(winners, g / cast(jnp.maximum(count, 1), g.dtype), 0)


def exp_below(x: Array, peak: Array) -> Array:
    """exp(x - peak) without inf - inf: +inf gives 1 and -inf gives 0."""
    return jnp.exp(jnp.where(x == jnp.inf, 0, x - jnp.where(peak == -jnp.inf, 0, peak)))
