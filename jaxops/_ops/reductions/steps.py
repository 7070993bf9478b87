"""The step that finds maxima or minima, and a mask of the elements that attain them."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxops._core.axes import Axes, reduced_shape
from jaxops._core.dispatch import Implementation
from jaxops._core.sizes import Size
from jaxops._core.steps import Step, step
from jaxops._native.calls import call, is_native_float, native
from jaxops._numerics.extremes import extreme_and_mask
from jaxops._numerics.sums import total

# The kernel's threads split the work by rows and by blocks of 512 columns. It is only faster than
# XLA if that gives a few tasks.
_MIN_TASKS = 4


def _in_xla(x: Array, *, axes: Axes, kind: str) -> tuple[Array, Array, Array]:
    best, is_extreme = extreme_and_mask(kind, x, axes)
    return best, total(is_extreme.astype(x.dtype), axes, keepdims=True), is_extreme


def _as_three_axes(x: Array, axes: Axes) -> tuple[int, ...]:
    parts = x.shape[: min(axes)], x.shape[min(axes) : max(axes) + 1], x.shape[max(axes) + 1 :]
    return tuple(map(math.prod, parts))


def _by_kernel(x: Array, *, axes: Axes, kind: str) -> tuple[Array, Array, Array]:
    """Call the kernel twice, so that XLA can drop the tie mask if no gradient is taken."""
    flat, kept = x.reshape(_as_three_axes(x, axes)), reduced_shape(x.shape, axes, True)
    reduced = jax.ShapeDtypeStruct((flat.shape[0], 1, flat.shape[2]), x.dtype)
    best = call("extremes", reduced, flat, kind=kind)
    ties, is_extreme = call(
        "extremes", [reduced, jax.ShapeDtypeStruct(flat.shape, bool)], flat, kind=kind
    )
    return best.reshape(kept), ties.reshape(kept), is_extreme.reshape(x.shape)


def _has_adjacent_axes(x: Array, *, axes: Axes, **_: Any) -> bool:
    return is_native_float(x.dtype) and bool(axes) and max(axes) - min(axes) < len(axes)


def _has_enough_tasks(x: Array, *, axes: Axes, **_: Any) -> bool:
    outer, _length, inner = _as_three_axes(x, axes)
    return outer * -(-inner // 512) >= _MIN_TASKS and (inner == 1 or inner >= 8)


def _batch(step: Step, size: Size, mapped: Any, x: Array, *, axes: Axes, kind: str) -> Any:
    return step(x, axes=tuple(axis + 1 for axis in axes), kind=kind)


@step(
    [
        native(_by_kernel, _has_adjacent_axes, is_faster=_has_enough_tasks),
        Implementation("plain", _in_xla),
    ],
    backward=None,
    batch=_batch,
)
def extremes(x: Array, *, axes: Axes, kind: str) -> tuple[Any, Any, Any]:
    """The "max" or "min" of floats over axes, how many elements attain it, and which."""
    reduced = jax.ShapeDtypeStruct(reduced_shape(x.shape, axes, True), x.dtype)
    return reduced, reduced, jax.ShapeDtypeStruct(x.shape, jnp.bool)
