"""Maxima and minima with defined rules for NaN and ties, and exponentials shifted by a maximum.

The winners of a maximum or minimum are the elements that equal it. They share its gradient equally.
"""

import jax.numpy as jnp
from jax import Array

from jaxops._core.axes import Axes
from jaxops._core.dtypes import cast, is_inexact, real_dtype
from jaxops._core.rules import gradient_rule
from jaxops._numerics.streaming import reduce_streaming, streamed_reductions
from jaxops._numerics.sums import total
from jaxops._numerics.workarounds import keeping_nan, materialised, restoring_nan, unfused


def reduce_by(kind: str, x: Array, axes: Axes) -> Array:
    """The "sum", "max" or "min" over `axes`, with keepdims. Any NaN gives NaN."""
    result = getattr(jnp, kind)(x, axes, keepdims=True)
    return result if kind == "sum" or not is_inexact(x.dtype) else restoring_nan(result, x, axes)


def pairwise_extreme(kind: str, x: Array, axes: Axes) -> Array:
    """The "max" or "min" of floats by `reduce_by`, without storing `x`. It has no derivative."""

    def streamed(x: Array) -> Array:
        return streamed_reductions(x, (lambda x: x, kind))[0]

    def usual(x: Array, axes: Axes) -> Array:
        return unfused(lambda x: reduce_by(kind, x, axes), x)

    return reduce_streaming(usual, streamed, x, axes, is_pairwise=True)


def equals_extreme(x: Array, extreme: Array) -> Array:
    """A mask of the elements that equal their maximum or minimum, `extreme`. A NaN always does."""
    return (x == extreme) | jnp.isnan(x)


def split_among_ties(g: Array, winners: Array, axes: Axes) -> Array:
    """Split the cotangent `g` equally among the elements that the mask `winners` marks."""
    count = total(cast(winners, real_dtype(g.dtype)), axes, keepdims=True)
    return jnp.where(winners, g / cast(jnp.maximum(count, 1), g.dtype), 0)


def subtract_max(x: Array, peak: Array) -> Array:
    """`x - peak` for a maximum `peak`, avoiding inf - inf: +inf gives 0, and -inf stays -inf."""
    return jnp.where(x == jnp.inf, 0, x - jnp.where(peak == -jnp.inf, 0, peak))


def exp_minus_max(x: Array, peak: Array) -> Array:
    """exp(x - peak), which is 1 for +inf and 0 for -inf."""
    return jnp.exp(subtract_max(x, peak))


def extreme_and_mask(kind: str, x: Array, axes: Axes) -> tuple[Array, Array]:
    """The "max" or "min" of floats over `axes`, and a mask of the elements that equal it.

    A gradient rule must save the mask. If XLA recomputes `x`, it may round differently, and then no
    element equals the saved maximum.
    """

    def find(x: Array) -> tuple[Array, Array]:
        best = reduce_by(kind, x, axes)
        return best, equals_extreme(x, best)

    return materialised(find, x)


def _pick_backward(g: Array, _: Array, x: Array, y: Array, *, kind: str) -> tuple[Array, Array]:
    # Compare the operands with each other. A recomputed operand may not equal the saved result.
    x_wins, y_wins = (
        (a >= b if kind == "max" else a <= b) | jnp.isnan(a) for a, b in ((x, y), (y, x))
    )
    share = jnp.where(x_wins & y_wins, g / 2, g)
    return jnp.where(x_wins, share, 0), jnp.where(y_wins, share, 0)


@gradient_rule(_pick_backward)
def elementwise_extreme(x: Array, y: Array, *, kind: str) -> Array:
    """The elementwise "max" or "min". Ties split the gradient equally.

    The operands must have one shape, and have passed through `block_fma`.
    """
    return keeping_nan((jnp.maximum if kind == "max" else jnp.minimum)(x, y), x)
