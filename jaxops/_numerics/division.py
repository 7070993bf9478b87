"""Division and means whose values and gradients avoid intermediate overflow."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.axes import Axes
from jaxops._core.broadcasting import with_rank
from jaxops._core.rules import gradient_rule
from jaxops._core.scalars import number_like
from jaxops._core.surrogates import with_derivative_of
from jaxops._numerics.ranges import HEADROOM, mean_in_range
from jaxops._numerics.replication import sum_to_shape
from jaxops._numerics.streaming import reduce_streaming, streamed_sums
from jaxops._numerics.workarounds import exact_divide, negative_quotient, stable_divide, unfused


def _quotient_backward(g: Array, quotient: Array, x: Array, y: Array) -> tuple[Array, Array]:
    # JAX's own rule forms 1 / y**2, which overflows long before the gradient does.
    x_gradient = sum_to_shape(stable_divide(g, with_rank(y, g.ndim)), x.shape)
    return x_gradient, negative_quotient(sum_to_shape(g, y.shape, times=quotient), y)


@gradient_rule(_quotient_backward)
def quotient(x: Array, y: Array) -> Array:
    """`x / y` for operands that broadcast, and have one accumulation dtype."""
    x, y = jnp.broadcast_arrays(x, y)
    lax.div(x, y)  # Dead code, which lets checkify see a zero divisor.
    return with_derivative_of(operator.truediv, exact_divide, x, y)


def masked_average(x: Array, mask: Array, count: Array, axes: Axes) -> Array:
    """The sum of `x` over `axes` where `mask` is true, divided by `count`, with keepdims."""
    return average_by(
        lambda x, mask: jnp.where(mask, x, 0).sum(axes, keepdims=True), count, x, mask
    )


def average(x: Array, axes: Axes, is_pairwise: bool = False) -> Array:
    """The mean over `axes`, with keepdims."""
    count = math.prod(x.shape[axis] for axis in axes)

    def plain(x: Array) -> Array:
        return x.sum(axes, keepdims=True) / number_like(count, x)

    def usual(x: Array, axes: Axes) -> Array:
        return average_by(lambda x: x.sum(axes, keepdims=True), number_like(count, x), x)

    def streamed(x: Array) -> Array:
        sums = streamed_sums(x, lambda x: x, lambda x: x / HEADROOM)
        mean, scaled = (exact_divide(each, number_like(count, x)) for each in sums)
        return jnp.where(jnp.isfinite(mean), mean, scaled * HEADROOM)

    return with_derivative_of(
        plain, lambda x: reduce_streaming(usual, streamed, x, axes, is_pairwise), x
    )


def average_by(total: Callable[..., Array], count: Array, x: Array, *others: Any) -> Array:
    """`total(x, *others) / count`, right even if the total overflows. It must be linear in `x`."""

    def guarded(count: Array, x: Array, *others: Any) -> Array:
        return mean_in_range(total(x, *others), count, lambda scale: total(x * scale, *others))

    def plain(count: Array, *arrays: Any) -> Array:
        return total(*arrays) / count

    return with_derivative_of(plain, functools.partial(unfused, guarded), count, x, *others)
