"""Division whose value and gradient stay in range."""

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.dtypes import cast, is_inexact
from jaxops._core.rules import gradient_rule
from jaxops._numerics.workarounds import exact_divide, negative_quotient


def _quotient_backward(g: Array, quotient: Array, x: Array, y: Array) -> tuple[Array, Array]:
    # JAX's own rule forms 1 / y**2, which overflows long before the gradient does.
    return g / y, negative_quotient(g * quotient, y)


@gradient_rule(_quotient_backward)
def quotient(x: Array, y: Array) -> Array:
    """`x / y` for operands of one shape."""
    return exact_divide(x, y)


def truncated_or_exact_mean(total: Array, count: Array) -> Array:
    """`total / count`, truncated toward zero for integers; 0 items count as 1."""
    count = jnp.broadcast_to(cast(jnp.maximum(count, 1), total.dtype), total.shape)
    return quotient(total, count) if is_inexact(total.dtype) else lax.div(total, count)
