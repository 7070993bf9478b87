"""The distance matrix and its gradient, as steps.

Points are (batch, count, features), of one real dtype that is at least 32 bits wide. For p=2,
`mode` is "accurate", "product" or "differences". With `upper`, x is y, and only what lies above
the diagonal counts.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxops._core.internals import Site
from jaxops._core.sizes import Size
from jaxops._core.steps import Step, lengthen_batch, step
from jaxops._ops.distances import xla


def _merging_pays(site: Site, *_: Any, **__: Any) -> bool:
    """Not if the batch may be sharded."""
    return not site.is_partitioned


@step(xla.implementations(xla.gradients), backward=None, batch=lengthen_batch, merges=_merging_pays)
def distance_gradients(
    x: Array, y: Array, norms: Array, g: Array, *, p: float, mode: str, upper: bool
) -> tuple[Any, Any]:
    """The gradients of `norms = distances(x, y)` for the cotangent `g`; 0 at zero distance."""
    return jax.ShapeDtypeStruct(x.shape, x.dtype), jax.ShapeDtypeStruct(y.shape, y.dtype)


def _backward(
    g: Array, norms: Array, x: Array, y: Array, *, live: Any, p: float, **options: Any
) -> Any:
    return (None, None) if p == 0 else distance_gradients(x, y, norms, g, p=p, **options)


def _batch(step: Step, size: Size, mapped: Any, x: Array, y: Array, **options: Any) -> Array:
    """Shared points are not copied: the others' items become one longer list of points."""
    if all(mapped):
        return lengthen_batch(step, size, mapped, x, y, **options)
    x, y = (
        a.swapaxes(0, 1).reshape(a.shape[1], -1, a.shape[3]) if is_mapped else a
        for a, is_mapped in zip((x, y), mapped, strict=True)
    )
    norms, axis = step(x, y, **options), 1 if mapped[0] else 2
    return jnp.moveaxis(
        norms.reshape(*norms.shape[:axis], size, -1, *norms.shape[axis + 1 :]), axis, 0
    )


@step(
    xla.implementations(xla.distances),
    backward=_backward,
    batch=_batch,
    merges=_merging_pays,
)
def distances(x: Array, y: Array, *, p: float, mode: str, upper: bool) -> Any:
    """The p-norm of each `x[b, i] - y[b, j]`."""
    return jax.ShapeDtypeStruct((*x.shape[:2], y.shape[1]), x.dtype)
