"""Variances and standard deviations."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, IntsLike, as_flag, as_number
from jaxops._core.axes import Axes
from jaxops._core.dtypes import cast, inexact_dtype, real_dtype, widen_to_float
from jaxops._core.errors import error, op
from jaxops._core.internals.producers import is_pairwise
from jaxops._core.rules import gradient_rule
from jaxops._numerics.norms import squared_magnitude
from jaxops._numerics.ranges import (
    exponent_of,
    reciprocal_scale,
    times_power_of_two,
    with_fallback,
)
from jaxops._numerics.replication import replicate
from jaxops._numerics.streaming import reduce_streaming, streamed_range, streamed_sums
from jaxops._numerics.workarounds import block_fma, unfused
from jaxops._ops.reductions.body import count_of, masked, reduce_over


@op
def var(
    x: ArrayLike,
    axis: IntsLike | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    correction: float = 1,
    where: ArrayLike | None = None,
) -> Array:
    """The variance: squared deviations, summed and divided by `count - correction`.

    Over no elements it is NaN. With `count <= correction` it is NaN or inf, with zero gradient.

    Args:
        x: An array of any dtype.
        axis: Static. The axes to reduce; None or [] means all.
        keepdim: Static. Whether reduced axes stay, with size 1.
        unbiased: Static. True means a correction of 1, and False 0.
        correction: Static. It must stay 1 if `unbiased` is given.
        where: A boolean mask that broadcasts to `x`. What it hides, NaN included, reaches
            neither value nor gradient.

    Returns:
        The shape of `x` without the reduced axes, as a real float.

    Examples:
        >>> float(jaxops.var([1.0, 3.0])), float(jaxops.var([1.0, 3.0], unbiased=False))
        (2.0, 1.0)
    """
    correction = as_number(correction, "correction")
    if unbiased is not None:
        if correction != 1:
            raise error(
                ValueError,
                f"pass either unbiased or correction, got {unbiased} and {correction:g}.",
            )
        correction = float(as_flag(unbiased, "unbiased"))
    return _reduce_deviations(x, axis, keepdim, where, correction=correction, root=False)


@op
def std(
    x: ArrayLike,
    axis: IntsLike | None = None,
    unbiased: bool = True,
    keepdim: bool = False,
    name: str | None = None,
    *,
    where: ArrayLike | None = None,
) -> Array:
    """The standard deviation; NaN over no elements. Equal values give 0, with zero gradient.

    Args:
        x: An array of any dtype.
        axis: Static. The axes to reduce; None or [] means all.
        keepdim: Static. Whether reduced axes stay, with size 1.
        unbiased: Static. Whether to divide by `count - 1` rather than `count`.
        where: A boolean mask that broadcasts to `x`. What it hides, NaN included, reaches
            neither value nor gradient.

    Returns:
        The shape of `x` without the reduced axes, as a real float.

    Examples:
        >>> jax.grad(jaxops.std)(jnp.full(3, 2.0)).tolist()
        [0.0, 0.0, 0.0]
    """
    correction = float(as_flag(unbiased, "unbiased"))
    return _reduce_deviations(x, axis, keepdim, where, correction=correction, root=True)


def _reduce_deviations(
    x: ArrayLike, axis: IntsLike | None, keepdim: bool, where: ArrayLike | None, **options: Any
) -> Array:
    return reduce_over(
        _variance, x, axis, keepdim, where, allows_fma=True, streams_if=is_pairwise, **options
    )


def _variance(x: Array, mask: Array | None, *, is_pairwise: bool = False, **options: Any) -> Array:
    """The variance, or with the option `root` the standard deviation."""
    values = masked(widen_to_float(block_fma(x) if is_pairwise else x), mask, 0)
    result, _ = _var_or_std(values, mask, is_pairwise=is_pairwise, **options)
    return cast(result, real_dtype(inexact_dtype(x.dtype)))


class _SplitMean(NamedTuple):
    """The mean as `(origin + offset) * 2**exponent`. Only the offset has a derivative."""

    origin: Array
    offset: Array
    exponent: Array

    def deviations(self, x: Array, mask: Array | None) -> Array:
        """`x` minus the mean, in units of `2**exponent`."""
        origin, offset = (replicate(part, shape=x.shape) for part in self[:2])
        return masked(
            times_power_of_two(x, -self.exponent) - lax.stop_gradient(origin) - offset, mask, 0
        )


def _counts(
    x: Array, mask: Array | None, axes: Axes, correction: float
) -> tuple[Array, Array, Array]:
    """The count and the degrees of freedom, made safe to divide by, and where both were valid."""
    count = count_of(x.real, mask, axes)
    is_defined = (count > correction) & (count > 0)
    return jnp.maximum(count, 1), jnp.where(is_defined, count - correction, 1), is_defined


def _var_or_std_backward(
    cotangents: Any,
    results: Any,
    x: Array,
    mask: Array | None,
    *,
    axes: Axes,
    correction: float,
    root: bool,
    **_: Any,
) -> tuple[Array, None]:
    (g, g_centre), (result, centre) = cotangents, results
    count, dof, is_defined = _counts(x, mask, axes, correction)
    # The deviations sum to zero, so the path through the mean adds nothing to the first order.
    deviations = jnp.conj(centre.deviations(x, mask))
    if root:
        is_defined &= result != 0
        scaled = times_power_of_two(
            jnp.where(is_defined, result, 1), -centre.exponent * is_defined.astype(jnp.int32)
        )
        factor = jnp.where(is_defined, 1 / (dof * scaled), 0)
    else:
        deviations = times_power_of_two(deviations, centre.exponent)
        factor = jnp.where(is_defined, 2 / dof, 0)
    d_offset = cast(times_power_of_two(jnp.ones_like(result) / count, -centre.exponent), x.dtype)
    return masked(
        deviations * cast(g * factor, x.dtype) + g_centre.offset * d_offset, mask, 0
    ), None


@gradient_rule(_var_or_std_backward)
def _var_or_std(
    x: Array, mask: Array | None, *, axes: Axes, correction: float, root: bool, is_pairwise: bool
) -> tuple[Array, _SplitMean]:
    def stored(x: Array, axes: Axes) -> tuple[Array, _SplitMean]:
        return unfused(functools.partial(_squared_deviations, axes=axes), x, mask)

    if is_pairwise:
        total, centre = reduce_streaming(stored, _streamed_squared_deviations, x, axes, is_pairwise)
    else:
        total, centre = stored(x, axes)
    _, dof, is_defined = _counts(x, mask, axes, correction)
    result = jnp.sqrt(total / dof) if root else total / dof
    result = times_power_of_two(result, centre.exponent * (1 if root else 2))
    return jnp.where(is_defined, result, jnp.where(total > 0, jnp.inf, jnp.nan)), centre


def _squared_deviations(x: Array, mask: Array | None, axes: Axes) -> tuple[Array, _SplitMean]:
    """The sum of the squares of the mean's `deviations`, and that mean."""
    count = jnp.maximum(count_of(x.real, mask, axes), 1)

    def mean(values: Array) -> Array:
        return masked(values, mask, 0).sum(axes, keepdims=True) / cast(count, x.dtype)

    def squares(deviations: Array) -> Array:
        return squared_magnitude(masked(deviations, mask, 0)).sum(axes, keepdims=True)

    def guarded() -> tuple[Array, _SplitMean]:
        """Scale `x` into range, and refine the mean so that equal values have no deviation."""
        exponent = exponent_of(jnp.abs(x).max(axes, keepdims=True, initial=0))
        scaled = times_power_of_two(x, -exponent)
        origin = mean(scaled)
        origin += mean(scaled - origin)
        centre = _SplitMean(origin, mean(scaled - origin), exponent)
        return squares(centre.deviations(x, mask)), centre

    origin = mean(x)
    fast = (
        squares(x - origin),
        _SplitMean(origin, jnp.zeros_like(origin), jnp.zeros(origin.shape, jnp.int32)),
    )
    # The fast result is accurate if no square overflowed or underflowed, and the mean's rounding
    # error is small compared with the standard deviation.
    size, limits = jnp.sqrt(fast[0] / count), jnp.finfo(x.dtype)
    floor = jnp.maximum(jnp.abs(origin) / 128, math.sqrt(limits.tiny) / float(limits.eps))
    return with_fallback((size > floor) & (size < jnp.inf), lambda: fast, guarded)


def _streamed_squared_deviations(x: Array) -> tuple[Array, _SplitMean]:
    """The same over the last axis, in two passes and without a branch, which would store `x`."""
    low, high, rough_mean = streamed_range(x)
    scale = reciprocal_scale(jnp.maximum(-low, high))
    origin = rough_mean * scale

    def deviations(x: Array) -> Array:
        return x * scale[..., None] - origin[..., None]

    excess, squares = streamed_sums(x, deviations, lambda x: jnp.square(deviations(x)))
    offset = excess / x.shape[-1]
    # The origin is only near the mean, which adds `excess * offset` to the squares.
    squares = jnp.maximum(squares - excess * offset, 0)
    squares = jnp.where((low == high) & jnp.isfinite(low), 0, squares)
    return squares, _SplitMean(origin, offset, 1 - exponent_of(scale))
