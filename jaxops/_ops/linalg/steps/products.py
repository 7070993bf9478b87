"""Products of matrices, for code that JAX differentiates."""

import jax.numpy as jnp
from jax import Array

from jaxops._steps.small_products import are_small, small_products


def dot(a: Array, b: Array) -> Array:
    """`matmul`, with derivatives that are as fast as the product itself."""
    if are_small(*a.shape[1:], b.shape[2]):
        return small_products(a, b, precision="highest")
    return jnp.matmul(a, b, precision="highest")
