"""Truncated power series."""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array


def polynomial(x: Array, coefficients: Sequence[float]) -> Array:
    """The sum of `coefficients[k] * x**k`. Unlike `jnp.polyval` it has no loop, and so fuses."""
    result = jnp.full_like(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = result * x + coefficient if coefficient else result * x
    return result


def power_series(x: Array, coefficients: Sequence[float], reach: float) -> Array:
    """`polynomial`, without the last terms if they are below rounding for |x| up to `reach`."""
    sizes = [abs(coefficient) * reach**k for k, coefficient in enumerate(coefficients)]
    negligible = sum(sizes) * float(jnp.finfo(x.dtype).eps) / 8
    last = max(k for k, size in enumerate(sizes) if size > negligible)
    return polynomial(x, coefficients[: last + 1])
