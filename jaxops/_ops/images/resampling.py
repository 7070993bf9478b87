"""Separable resampling, from a table of taps (input indices and weights) for each axis.

The gradient is also a resampling, with the transposed table, so it needs no scatter.
"""

import functools
import math
import operator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._core.axes import Axes
from jaxops._core.dispatch import Implementation
from jaxops._core.sizes import Size, is_static
from jaxops._core.steps import Step, step
from jaxops._native.calls import call, is_native_float, native
from jaxops._numerics.long_sums import SHORT_SUM
from jaxops._ops.images.operands import resized
from jaxops._ops.images.taps import Resize, taps_of, transposed

# Up to this many taps are unrolled, and XLA fuses them into one loop.
_UNROLLED_TAPS = 12
_ONE_TAP = (np.zeros((1, 1)), None)


def resize_axes(x: Array, axes: Axes, resizes: tuple[Resize, ...]) -> Array:
    """`x` resized along adjacent axes."""
    if all(resize.is_static for resize in resizes):
        return resample(x, axes=axes, resizes=resizes, backward=False)
    for axis, resize in zip(axes, resizes, strict=True):
        x = _apply(x, axis, *taps_of(resize))
    return x


def _apply(x: Array, axis: int, indices: Any, weights: Any) -> Array:
    def term(indices: Any, weights: Any) -> Array:
        picked = jnp.take(x, indices.astype(np.int32), axis, mode="clip")
        if weights is None:
            return picked
        weights = weights.reshape(*(1,) * axis, *weights.shape, *(1,) * (x.ndim - axis - 1))
        # A tap of weight 0 must not spread a NaN or an infinity.
        return jnp.where(weights == 0, 0, picked) * weights.astype(x.dtype)

    count = indices.shape[1]
    if not is_static(count) or count > _UNROLLED_TAPS:
        return term(indices, weights).sum(axis + 1)
    terms = (term(indices[:, i], None if weights is None else weights[:, i]) for i in range(count))
    return functools.reduce(operator.add, terms)


def _table(resize: Resize, backward: bool) -> tuple[Any, Any]:
    return transposed(*taps_of(resize), resize.old) if backward else taps_of(resize)


def _axis_by_axis(x: Array, *, axes: Axes, resizes: tuple[Resize, ...], backward: bool) -> Array:
    # The last axis is the slowest to gather along, so it is resized when the array is smallest.
    grows = math.prod(r.old for r in resizes) < math.prod(r.new for r in resizes)
    for axis, resize in list(zip(axes, resizes, strict=True))[:: -1 if grows != backward else 1]:
        if resize.old != resize.new or resize.factor not in (None, 1):
            x = _apply(x, axis, *_table(resize, backward))
    return x


def _by_kernel(x: Array, *, axes: Axes, resizes: tuple[Resize, ...], backward: bool) -> Array:
    """The kernel resizes two axes at once. A leftover axis is paired with a new one of size 1."""
    tables = [_table(resize, backward) for resize in resizes]
    shape = resized(x.shape, axes, [len(indices) for indices, _ in tables])
    if len(axes) % 2:
        x, tables = jnp.expand_dims(x, axes[0] + 1), [tables[0], _ONE_TAP, *tables[1:]]
    operands: list[Any] = [
        (
            indices.astype(np.int32),
            np.full(indices.shape, 1 if weights is None else weights, x.dtype),
        )
        for indices, weights in tables
    ]
    for i in range(0, len(operands), 2):
        axis, (vertical, horizontal) = axes[0] + i, operands[i : i + 2]
        flat = x.reshape(math.prod(x.shape[:axis]), *x.shape[axis : axis + 2], -1)
        sizes = len(vertical[0]), len(horizontal[0])
        result = jax.ShapeDtypeStruct(resized(flat.shape, (1, 2), sizes), x.dtype)
        x = call("resample", result, flat, *vertical, *horizontal).reshape(
            resized(x.shape, (axis, axis + 1), sizes)
        )
    return x.reshape(shape)


def _can_run(x: Array, *, resizes: tuple[Resize, ...], **_: Any) -> bool:
    """The kernel sums taps sequentially, so limit their number, which the size ratio bounds."""
    ratios = (max(r.old, r.new) / max(min(r.old, r.new), 1) for r in resizes)
    return is_native_float(x.dtype) and max(ratios) <= SHORT_SUM


def _backward(g: Array, *_: Any, live: Any, backward: bool, **options: Any) -> tuple[Array]:
    return (resample(g, backward=not backward, **options),)


def _batch(step: Step, size: Size, mapped: Any, x: Array, *, axes: Axes, **options: Any) -> Array:
    return step(x, axes=tuple(axis + 1 for axis in axes), **options)


@step(
    [
        native(_by_kernel, _can_run),
        Implementation("taps", _axis_by_axis),
    ],
    backward=_backward,
    batch=_batch,
    is_linear=lambda *_, **__: True,
)
def resample(x: Array, *, axes: Axes, resizes: tuple[Resize, ...], backward: bool) -> Any:
    """A resizing between static sizes or, if `backward`, its transpose."""
    sizes = [resize.old if backward else resize.new for resize in resizes]
    return jax.ShapeDtypeStruct(resized(x.shape, axes, sizes), x.dtype)
