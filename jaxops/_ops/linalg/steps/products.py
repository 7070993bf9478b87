"""Products of tiny matrices as a step, for code that JAX differentiates.

XLA's batched product is very slow on 4 x 4 matrices, and so is JAX's transpose of an unrolled one.
"""

import functools
import operator
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxops._core.dispatch import Implementation
from jaxops._core.steps import merge_batch_axes, step
from jaxops._ops.linalg.matrices import is_tiny, matmul


def _backward(g: Array, _: Any, a: Array, b: Array, *, live: Any) -> tuple[Any, Any]:
    return tiny_product(g, b.mT) if live[0] else None, tiny_product(a.mT, g) if live[1] else None


def _tangent(da: Array | None, db: Array | None, *, args: tuple[Array, Array]) -> Array:
    pairs = (da, args[1]), (args[0], db)
    terms = (tiny_product(a, b) for a, b in pairs if a is not None and b is not None)
    return functools.reduce(operator.add, terms)


@step(
    [Implementation("plain", matmul)],
    backward=_backward,
    tangent=_tangent,
    is_linear=lambda a, b: not (a and b),
    batch=merge_batch_axes,
)
def tiny_product(a: Array, b: Array) -> Any:
    """`matmul`, whose derivatives are products of the same kind."""
    return jax.ShapeDtypeStruct((*a.shape[:2], b.shape[2]), a.dtype)


def dot(a: Array, b: Array) -> Array:
    """`matmul`, with derivatives that are as fast as the product itself."""
    if all(map(is_tiny, (*a.shape[1:], b.shape[2]))):
        return tiny_product(a, b)
    return jnp.matmul(a, b, precision="highest")
