"""Calls of the norms' kernels, which compute in float32."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._core.dtypes import accumulation_dtype, cast, widen
from jaxops._core.sizes import MAX_AXIS, Shape
from jaxops._native.calls import call
from jaxops._ops.normalisation import xla
from jaxops._ops.normalisation.layout import Layout
from jaxops._ops.normalisation.moments import Moments

# For fewer elements, calling the kernel costs more than it saves.
_MIN_ELEMENTS = 4096
# Shorter runs do not fill a vector.
_MIN_RUN = 8


def can_run(x: Array, *_: Any, **__: Any) -> bool:
    """The kernels need a wider type than that of `x` for their sums, which float64 lacks."""
    return accumulation_dtype(x.dtype) == np.float32 and max(x.shape) <= MAX_AXIS


def is_faster(x: Array, *_: Any, groups: int, **__: Any) -> bool:
    """Whether `x` is large, and has runs of elements that a kernel can take together."""
    before, channels, after = x.shape[1:]
    run = after if after > 1 else channels if before > 1 else channels // groups
    return x.size >= _MIN_ELEMENTS and run >= _MIN_RUN


def _or_full(values: Array | None, fill: int, x: Array) -> Array:
    return jnp.full(x.shape[2], fill, np.float32) if values is None else values


def _call(
    kernel: str, shapes: list[Shape], x: Array, *others: Array, **options: Any
) -> list[Array]:
    """Arrays like `x` travel flat: XLA would copy them, to move their axes of size 1."""
    types = [jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes]
    options |= dict(zip(("items", "before", "channels", "after"), x.shape, strict=True))
    return call(kernel, types, widen(x).ravel(), *others, **options)


def normalise(
    x: Array, weight: Array | None, bias: Array | None, **options: Any
) -> tuple[Array, Moments]:
    """The step of that name."""
    shapes = [(len(x), options["groups"])] * 4
    if x.shape[1] > 1 and x.shape[3] == 1:
        # With channels last `x` leaves the cache between the two passes anyway. So XLA makes the
        # second, which it fuses with a residual and an activation that follow.
        found = Moments(*_call("column_moments", shapes, x, **options))
        layout = Layout.of(x, options["groups"])
        return xla.apply_moments(found, x, weight, bias, layout, options["epsilon"]), found
    parameters = _or_full(weight, 1, x), _or_full(bias, 0, x)
    y, *moments = _call("normalise", [(x.size,), *shapes], x, *parameters, **options)
    return cast(y.reshape(x.shape), x.dtype), Moments(*moments)


def normalise_vjp(
    x: Array, g: Array, weight: Array | None, moments: Moments, **options: Any
) -> list[Array]:
    """The step of that name."""
    others = widen(g).ravel(), _or_full(weight, 1, x), *moments
    dx, *rest = _call("normalise_vjp", [(x.size,), *[x.shape[2:3]] * 2], x, *others, **options)
    return [dx.reshape(x.shape), *rest]
