"""The matrix exponential and its derivatives of every order, as one step."""

from typing import Any

import jax
from jax import Array

from jaxops._core.steps import merge_batch_axes, step
from jaxops._ops.linalg.xla import exponentials
from jaxops._ops.linalg.xla.routines import implementations


def _backward(g: Array, _: Any, a: Array, *directions: Array, live: Any) -> list[Array | None]:
    # The sum of g * exponential(a, *directions) is symmetric in the directions and gᵀ.
    turned = [direction.mT for direction in directions]
    others = [turned, *(turned[:i] + turned[i + 1 :] for i in range(len(turned)))]
    pairs = zip(others, live, strict=True)
    return [exponential(a.mT, g, *rest) if is_live else None for rest, is_live in pairs]


@step(
    implementations(lambda run, *arrays: run(exponentials.exponential, *arrays)),
    backward=_backward,
    batch=merge_batch_axes,
)
def exponential(a: Array, *directions: Array) -> Any:
    """exp(A), differentiated once along each direction; all NaN if A is not finite."""
    return jax.ShapeDtypeStruct(a.shape, a.dtype)
