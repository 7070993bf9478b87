"""The distance matrix and its gradient, as steps.

Points are (batch, count, features), of one real dtype that is at least 32 bits wide. For p=2,
`mode` is "accurate", "product" or "differences". With `upper`, x is y, and only what lies above
the diagonal counts.
"""

from typing import Any

import jax
from jax import Array

from jaxops._core.steps import lengthen_batch, step
from jaxops._ops.distances import xla


@step(xla.implementations(xla.gradients), backward=None, batch=lengthen_batch)
def distance_gradients(
    x: Array, y: Array, norms: Array, g: Array, *, p: float, mode: str, upper: bool
) -> tuple[Any, Any]:
    """The gradients of `norms = distances(x, y)` for the cotangent `g`; 0 at zero distance."""
    return jax.ShapeDtypeStruct(x.shape, x.dtype), jax.ShapeDtypeStruct(y.shape, y.dtype)


def _backward(
    g: Array, norms: Array, x: Array, y: Array, *, live: Any, p: float, **options: Any
) -> Any:
    return (None, None) if p == 0 else distance_gradients(x, y, norms, g, p=p, **options)


@step(xla.implementations(xla.distances), backward=_backward, batch=lengthen_batch)
def distances(x: Array, y: Array, *, p: float, mode: str, upper: bool) -> Any:
    """The p-norm of each `x[b, i] - y[b, j]`."""
    return jax.ShapeDtypeStruct((*x.shape[:2], y.shape[1]), x.dtype)
