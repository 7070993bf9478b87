"""The norms and their gradients in XLA."""

import functools
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxops._core.dtypes import cast, widen
from jaxops._core.internals.cotangents import guard_cotangent
from jaxops._core.sizes import Size
from jaxops._numerics.workarounds import block_fma, force_rounding, materialised
from jaxops._ops.normalisation.layout import Layout
from jaxops._ops.normalisation.moments import Moments, moments_of


def _standardised(x: Array, moments: Moments, layout: Layout, epsilon: float) -> Array:
    return moments.deviations(widen(x), layout) * layout.per_group(moments.rstd(epsilon))


def normalise(
    x: Array,
    weight: Array | None,
    bias: Array | None,
    *,
    groups: Size,
    epsilon: float,
    centred: bool,
) -> tuple[Array, Moments]:
    """The step of that name."""
    layout = Layout.of(x, groups)
    values = layout.compact(x)
    # Storing the operand keeps the sums clear of XLA's fusion bugs. It also gives them the bits
    # that `block_fma` gives, without the copy that its select would cost before a sum.
    moments = materialised(
        lambda x: moments_of(widen(x), layout, epsilon, centred), force_rounding(values)
    )
    return apply_moments(moments, x, weight, bias, layout, epsilon), moments


def apply_moments(
    moments: Moments,
    x: Array,
    weight: Array | None,
    bias: Array | None,
    layout: Layout,
    epsilon: float,
) -> Array:
    """The result of `normalise`, from its moments."""
    y = _standardised(block_fma(layout.compact(x)), moments, layout, epsilon)
    return cast(layout.affine(y, weight, bias), x.dtype).reshape(x.shape)


def _backward_sums(
    g: Array,
    x: Array,
    weight: Array | None,
    moments: Moments,
    *,
    layout: Layout,
    epsilon: float,
    centred: bool,
) -> tuple[Array, Array, Array, Array]:
    """Each channel's sums of `g * z` and of `g`, and each group's means of those times the weight.

    z is the standardised `x`. The sums are the gradients of the weight and the bias.
    """
    g, z = widen(g), _standardised(x, moments, layout, epsilon)
    d_weight, d_bias = sums = layout.by_channel(g * z), layout.by_channel(g)
    weighted = sums if weight is None else (d_weight * weight[None], d_bias * weight[None])
    along_z, along_ones = (layout.averaged(layout.by_group(each)) for each in weighted)
    if centred and layout.groups == layout.channels:
        # A channel's z adds up to 0, so any mean of g cancels, but for the rounding of the mean of
        # x. That error would grow with the number of elements. Halving is exact, and keeps XLA
        # from storing the deviations to share them with z.
        halves = Moments(*(each / 2 for each in moments)).deviations(widen(x), layout)
        drift = 2 * layout.mean(halves) * moments.rstd(epsilon)
        d_weight -= drift * d_bias
    return d_weight.sum(0), d_bias.sum(0), along_z, along_ones


def normalise_vjp(
    x: Array, g: Array, weight: Array | None, moments: Moments, *, groups: Size, **options: Any
) -> tuple[Array, Array, Array]:
    """The step of that name."""
    layout, epsilon = Layout.of(x, groups), options["epsilon"]
    g, values, spread = layout.compact(g), layout.compact(x), layout.per_group
    sums = functools.partial(_backward_sums, layout=layout, **options)
    d_weight, d_bias, along_z, along_ones = materialised(
        sums, g, force_rounding(values), weight, moments
    )
    dx = widen(g) if weight is None else widen(g) * layout.per_channel(weight)
    dx = dx - spread(along_ones) if options["centred"] else dx
    dx = dx - _standardised(block_fma(values), moments, layout, epsilon) * spread(along_z)
    dx = dx * spread(moments.rstd(epsilon) * moments.scale)
    # Forward mode transposes the broadcasts above into sums of the tangent.
    return guard_cotangent(dx).reshape(x.shape), d_weight, d_bias


def parameter_gradients(
    x: Array, g: Array, weight: Array | None, moments: Moments, *, groups: Size, **options: Any
) -> tuple[Array, Array]:
    """The last two results of `normalise_vjp`."""
    layout = Layout.of(x, groups)
    return materialised(
        lambda *arrays: _backward_sums(*arrays, layout=layout, **options)[:2],
        layout.compact(g),
        force_rounding(layout.compact(x)),
        weight,
        moments,
    )


def through_moments(d_moments: Moments, x: Array, moments: Moments, **options: Any) -> Array:
    """The gradient of `x` that the moments' cotangents give. Some may be None."""
    layout = Layout.of(x, options["groups"])
    values = block_fma(layout.compact(x))
    dx = jnp.zeros_like(widen(values))
    if d_moments.offset is not None and options["centred"]:
        dx += layout.per_group(layout.averaged(d_moments.offset) * moments.scale)
    if d_moments.variance is not None:
        slope = 2 * layout.averaged(d_moments.variance) * moments.scale
        dx += moments.deviations(widen(values), layout) * layout.per_group(slope)
    return guard_cotangent(dx).reshape(x.shape)
