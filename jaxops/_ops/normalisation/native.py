"""Calls of the norms' kernels, which compute in float32."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._core.dtypes import accumulation_dtype, cast, widen
from jaxops._native.calls import call
from jaxops._ops.normalisation.moments import Moments

# For fewer elements, calling the kernel costs more than it saves.
_MIN_ELEMENTS = 4096
# Shorter runs do not fill a vector.
_MIN_RUN = 4


def can_run(x: Array, *_: Any, **__: Any) -> bool:
    """The kernels need a wider type than that of `x` for their sums, which float64 lacks."""
    return accumulation_dtype(x.dtype) == np.float32


def is_faster(x: Array, *_: Any, groups: int, **__: Any) -> bool:
    """Whether `x` is large, and has runs of elements that a kernel can take together."""
    _, before, channels, after = x.shape
    run = after if after > 1 else channels if before > 1 else channels // groups
    return x.size >= _MIN_ELEMENTS and run >= _MIN_RUN


def _or_full(values: Array | None, fill: int, x: Array) -> Array:
    return jnp.full(x.shape[2], fill, np.float32) if values is None else values


def normalise(
    x: Array, weight: Array | None, bias: Array | None, *, groups: int, **options: Any
) -> tuple[Array, Moments]:
    """The step of that name."""
    types = [jax.ShapeDtypeStruct(s, np.float32) for s in (x.shape, *[(len(x), groups)] * 4)]
    parameters = _or_full(weight, 1, x), _or_full(bias, 0, x)
    y, *moments = call("normalise", types, widen(x), *parameters, groups=int(groups), **options)
    return cast(y, x.dtype), Moments(*moments)


def normalise_vjp(
    x: Array, g: Array, weight: Array | None, moments: Moments, *, groups: int, **options: Any
) -> tuple[Array, Array, Array]:
    """The step of that name."""
    types = [jax.ShapeDtypeStruct(s, np.float32) for s in (x.shape, *[x.shape[2:3]] * 2)]
    arrays = widen(g), widen(x), _or_full(weight, 1, x), *moments
    dx, d_weight, d_bias = call("normalise_vjp", types, *arrays, groups=int(groups), **options)
    return dx, d_weight, d_bias
