"""The `reduction` of a loss."""

import jax.numpy as jnp
from jax import Array

from jaxops._core.arguments import as_option
from jaxops._core.scalars import number_like
from jaxops._numerics.division import average_by
from jaxops._numerics.sums import total

REDUCTIONS = ("mean", "sum", "none")


def as_reduction(value: str) -> str:
    """A `reduction` argument."""
    return as_option(value, "reduction", REDUCTIONS)


def reduced(losses: Array, reduction: str, weights: Array | None = None) -> Array:
    """The losses, their sum, or their sum divided by the sum of `weights` (by default ones).

    If the weights add up to 0, as when all labels are ignored, the divisor is 1.
    """
    if reduction != "mean":
        return total(losses) if reduction == "sum" else losses
    if 0 in losses.shape:
        return jnp.full((), jnp.nan, losses.dtype)
    if weights is None:
        return average_by(jnp.sum, number_like(losses.size, losses), losses)
    count = total(weights)
    return average_by(jnp.sum, jnp.where(count == 0, 1, count), losses)
