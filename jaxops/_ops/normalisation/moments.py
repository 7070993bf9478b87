"""Each group's mean and variance, in a form that neither overflows nor loses digits."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxops._numerics.ranges import exponent_of, times_power_of_two, with_fallback
from jaxops._ops.normalisation.layout import Layout

# In float32, a mean of this many standard deviations is rounded by about 4e-6 standard deviations.
_LARGE_MEAN = 32


class Moments(NamedTuple):
    """The mean and the variance of `x * scale`, as arrays of shape (items, groups).

    `scale` is a power of two, and the mean is `origin + offset`. For ordinary values the scale is 1
    and the offset 0. Only the offset and the variance have derivatives.
    """

    scale: Array
    origin: Array
    offset: Array
    variance: Array

    def deviations(self, x: Array, layout: Layout) -> Array:
        """`x * scale` minus its mean, for a compact array."""
        scale, origin, offset = map(layout.per_group, self[:3])
        return x * scale - origin - offset

    def rstd(self, epsilon: float) -> Array:
        """The factor that standardises those deviations. It is 0 where it would be infinite."""
        padded = self.variance + jnp.square(math.sqrt(epsilon) * self.scale)
        return jnp.where(padded == 0, 0, lax.rsqrt(jnp.where(padded == 0, 1, padded)))

    def unscaled(self, factor: float) -> tuple[Array, Array]:
        """The mean and the variance of `x` itself, times a factor that may bring them in range."""
        exponent = 1 - exponent_of(lax.stop_gradient(self.scale))
        return (
            times_power_of_two(factor * (self.origin + self.offset), exponent),
            times_power_of_two(factor * self.variance, 2 * exponent),
        )


def moments_of(x: Array, layout: Layout, epsilon: float, centred: bool) -> Moments:
    """The moments of a compact array, about 0 unless `centred`. This has no derivative.

    Ordinary values take one pass for the mean and one for the variance.
    """
    zeros = jnp.zeros((layout.items, layout.groups), x.dtype)
    mean = layout.mean(x) if centred else zeros
    variance = layout.mean(jnp.square(x - layout.per_group(mean) if centred else x))
    # Within these bounds no square is lost, and the derivative of `rstd` fits too.
    padded, smallest = variance + epsilon, math.sqrt(jnp.finfo(x.dtype).tiny)
    is_accurate = (
        (padded > smallest)
        & (padded < 1 / smallest)
        & (jnp.abs(mean) < _LARGE_MEAN * jnp.sqrt(padded))
    )
    return with_fallback(
        is_accurate,
        lambda: Moments(zeros + 1, mean, zeros, variance),
        lambda: _guarded_moments(x, layout, epsilon, centred),
    )


def _guarded_moments(x: Array, layout: Layout, epsilon: float, centred: bool) -> Moments:
    """Rescale each group to avoid overflow and underflow, and correct the mean's rounding."""
    low, high = (layout.by_group(layout.by_channel(x, pick), pick) for pick in (jnp.min, jnp.max))
    limits = jnp.finfo(x.dtype)
    exponent = exponent_of(jnp.maximum(jnp.maximum(-low, high), math.sqrt(epsilon)))
    # The last digit of the largest value becomes about 1. Then, if the true variance fits, so does
    # the cotangent of the scaled one.
    shift = jnp.minimum(limits.nmant + 2 - exponent, limits.maxexp - 2)
    scale = times_power_of_two(jnp.ones_like(low), shift)
    if not centred:
        zeros = jnp.zeros_like(scale)
        return Moments(scale, zeros, zeros, layout.mean(jnp.square(x * layout.per_group(scale))))
    # A constant group has only epsilon to divide by, which scaling could lose. Its mean is known
    # exactly, even if its sum overflows.
    scale = jnp.where(low == high, 1, scale)
    x = x * layout.per_group(scale)
    origin = jnp.where(low == high, low, layout.mean(x))
    x = x - layout.per_group(origin)
    offset = layout.mean(x)
    return Moments(scale, origin, offset, layout.mean(jnp.square(x - layout.per_group(offset))))
