"""Softmax and log-softmax as steps, for floats of at least 32 bits.

A row that is all -inf counts as fully masked: its probabilities and its gradient are 0.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.dispatch import Implementation
from jaxops._core.dtypes import cast
from jaxops._core.sizes import Size
from jaxops._core.steps import Step, step
from jaxops._native.calls import call, native
from jaxops._numerics import sums
from jaxops._numerics.extremes import exp_minus_max, subtract_max
from jaxops._numerics.workarounds import block_fma

# For fewer elements, calling the kernel costs more than it saves.
_MIN_ELEMENTS = 4096


def stop_gradient_max(x: Array, axis: int) -> Array:
    """The maximum along `axis`, with keepdims and no gradient, to subtract before exp."""
    return lax.stop_gradient(x).max(axis, keepdims=True, initial=-jnp.inf)


def _softmax_in_xla(x: Array, *, axis: int, log: bool) -> Array:
    x = block_fma(x)
    if not log:
        weights = exp_minus_max(x, stop_gradient_max(x, axis))
        total = weights.sum(axis, keepdims=True)
        return weights / jnp.where(total == 0, 1, total)
    shifted = subtract_max(x, stop_gradient_max(x, axis))
    # The maximum contributes exp(0) = 1, which would round small terms away, so log1p adds it.
    others = jnp.where(shifted == 0, 0, jnp.exp(shifted)).sum(axis, keepdims=True)
    peaks = cast(shifted == 0, x.dtype).sum(axis, keepdims=True)
    return shifted - jnp.log1p(others + jnp.maximum(peaks - 1, 0))


def _vjp_in_xla(g: Array, y: Array, *, axis: int, log: bool) -> Array:
    """The usual VJP, rearranged to avoid cancellation where a probability is close to 1."""
    if not log:
        g = g - jnp.where(y > 0.75, g, 0).sum(axis, keepdims=True)
        return y * (g - sums.total(g * y, (axis,), keepdims=True))
    is_certain, total = y > -0.5, g.sum(axis, keepdims=True)
    rest = jnp.where(is_certain, 0, g).sum(axis, keepdims=True)
    top = jnp.where(is_certain, y, 0).sum(axis, keepdims=True)
    gradient = jnp.where(is_certain, -rest - jnp.expm1(top) * total, g - jnp.exp(y) * total)
    return jnp.where((y == -jnp.inf).all(axis, keepdims=True), 0, gradient)


def _implementations(kernel: str, in_xla: Callable[..., Array]) -> list[Implementation]:
    def by_kernel(*arrays: Array, axis: int, log: bool) -> Array:
        rows = [x.reshape(-1, x.shape[axis]) for x in arrays]
        result = jax.ShapeDtypeStruct(rows[0].shape, rows[0].dtype)
        return call(kernel, result, *rows, log=log).reshape(arrays[0].shape)

    def is_along_rows(x: Array, *_: Array, axis: int, **__: Any) -> bool:
        return axis == x.ndim - 1 and x.size > 0

    return [
        native(by_kernel, is_along_rows, is_faster=lambda x, *_, **__: x.size >= _MIN_ELEMENTS),
        Implementation("plain", in_xla),
    ]


def _batch(step: Step, size: Size, mapped: Any, *arrays: Array, axis: int, log: bool) -> Array:
    pairs = zip(arrays, mapped, strict=True)
    stacked = (x if is_mapped else jnp.broadcast_to(x, (size, *x.shape)) for x, is_mapped in pairs)
    return step(*stacked, axis=axis + 1, log=log)


@step(_implementations("softmax_vjp", _vjp_in_xla), backward=None, batch=_batch)
def softmax_vjp(g: Array, y: Array, *, axis: int, log: bool) -> Any:
    """The gradient of `softmax`, from its result."""
    return jax.ShapeDtypeStruct(y.shape, y.dtype)


@step(
    _implementations("softmax", _softmax_in_xla),
    backward=lambda g, y, x, *, live, **options: (softmax_vjp(g, y, **options),),
    batch=_batch,
)
def softmax(x: Array, *, axis: int, log: bool) -> Any:
    """The softmax, or its logarithm."""
    return jax.ShapeDtypeStruct(x.shape, x.dtype)
