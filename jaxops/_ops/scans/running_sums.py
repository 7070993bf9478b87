"""A running sum that never falls at a term that is not negative, and stays level at a 0.

A parallel scan sums each block of terms, and adds the total of the blocks before it. XLA's scan
rounds that total in one way at the end of a block, and in another at the start of the next. In our
XLA form an element is its sum within its block, plus the earlier blocks of its group, plus the
earlier groups, and so on outwards, in that order. So a block ends at exactly the value from which
the next one starts. The work and the accuracy are those of XLA's scan. The kernel keeps the same
promise by adding the terms one by one, in double precision.
"""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.dispatch import Implementation
from jaxops._core.dtypes import is_inexact
from jaxops._core.sharding import vary_like
from jaxops._core.sizes import Size, is_static, with_size
from jaxops._core.steps import step
from jaxops._native.calls import call, native

# XLA adds up a window of at most this many terms one by one, and splits a longer one.
_BLOCK = 16
# How often a symbolic length is split into blocks. A loop adds up the totals that then remain.
_SYMBOLIC_DEPTH = 4
# For fewer elements, calling the kernel costs more than it saves.
_MIN_ELEMENTS = 4096


def running_sum(x: Array, axis: int) -> Array:
    """`lax.cumsum(x, axis)` for an array that is not empty."""
    return prefix_sums(x, axis=axis, reverse=False)


def _by_kernel(x: Array, *, axis: int, reverse: bool) -> Array:
    terms = x.reshape(math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :]))
    result = jax.ShapeDtypeStruct(terms.shape, x.dtype)
    return call("running_sum", result, terms, reverse=reverse).reshape(x.shape)


def _in_xla(x: Array, *, axis: int, reverse: bool) -> Array:
    # Only gradients are reversed, and they promise no order.
    if reverse or not is_inexact(x.dtype):
        return lax.cumsum(x, axis, reverse)
    return _nested_sum(x, axis)


def _backward(g: Array, *_: Any, axis: int, reverse: bool, **__: Any) -> tuple[Array]:
    return (prefix_sums(g, axis=axis, reverse=not reverse),)


def _tangent(dx: Array, *, axis: int, reverse: bool, **_: Any) -> Array:
    return prefix_sums(dx, axis=axis, reverse=reverse)


@step(
    [
        native(
            _by_kernel,
            can_run=lambda x, **_: x.dtype in (np.int32, np.int64, np.float32, np.float64),
            is_faster=lambda x, **_: x.size >= _MIN_ELEMENTS,
        ),
        Implementation("plain", _in_xla),
    ],
    batch=lambda step, _, __, x, *, axis, reverse: step(x, axis=axis + 1, reverse=reverse),
    backward=_backward,
    tangent=_tangent,
    is_linear=lambda *_, **__: True,
    shows_nan=False,
)
def prefix_sums(x: Array, *, axis: int, reverse: bool) -> Any:
    """The running sum from the start of `axis`, or its transpose, which runs from the end."""
    return jax.ShapeDtypeStruct(x.shape, x.dtype)


def _nested_sum(x: Array, axis: int) -> Array:
    if _is_outermost(x.shape[axis], 0):
        return _one_by_one(x, axis)
    sums, offsets = _sums_in_blocks(x, axis, 0)
    return _joined(functools.reduce(jnp.add, offsets, sums), axis, x.shape[axis])


def _is_outermost(length: Size, depth: int) -> bool:
    return length <= _BLOCK if is_static(length) else depth == _SYMBOLIC_DEPTH


def _sums_in_blocks(x: Array, axis: int, depth: int) -> tuple[Array, list[Array]]:
    """Split `axis` in two. Return the sums within blocks, and what to add to them, in order."""
    count = (x.shape[axis] - 1) // _BLOCK + 1
    blocks = _padded(x, axis, 0, count * _BLOCK - x.shape[axis])
    blocks = blocks.reshape(*x.shape[:axis], count, _BLOCK, *x.shape[axis + 1 :])
    sums = _one_by_one(blocks, axis + 1)
    offsets = _sums_before(lax.index_in_dim(sums, -1, axis + 1, keepdims=False), axis, depth + 1)
    return sums, [jnp.expand_dims(offset, axis + 1) for offset in offsets]


def _sums_before(x: Array, axis: int, depth: int) -> list[Array]:
    """Arrays that add up to the sum of the terms before each one, from the nearest outwards."""
    if _is_outermost(x.shape[axis], depth):
        return [_padded(_one_by_one(x, axis), axis, 1, -1)]
    sums, offsets = _sums_in_blocks(x, axis, depth)
    parts = [_padded(sums, axis + 1, 1, -1), *(jnp.broadcast_to(a, sums.shape) for a in offsets)]
    return [_joined(part, axis, x.shape[axis]) for part in parts]


def _one_by_one(x: Array, axis: int) -> Array:
    """A short running sum. On a GPU, `lax.cumsum` may add in another order."""
    ones, length = (1,) * x.ndim, x.shape[axis]
    if not is_static(length):
        terms = jnp.moveaxis(x, axis, 0)
        zeros = vary_like(jnp.zeros(terms.shape[1:], x.dtype), x)
        return jnp.moveaxis(lax.scan(lambda s, term: (s + term,) * 2, zeros, terms)[1], 0, axis)
    padding = with_size(((0, 0),) * x.ndim, axis, (length - 1, 0))
    window = with_size(ones, axis, length)
    return lax.reduce_window(x, np.zeros((), x.dtype), lax.add, window, ones, padding)


def _padded(x: Array, axis: int, before: int, after: Size) -> Array:
    margins = with_size(((0, 0, 0),) * x.ndim, axis, (before, after, 0))
    return lax.pad(x, np.zeros((), x.dtype), margins)


def _joined(blocks: Array, axis: int, length: Size) -> Array:
    whole = lax.collapse(blocks, axis, axis + 2)
    if is_static(length):
        return lax.slice_in_dim(whole, 0, length, axis=axis)
    # JAX cannot always prove that a symbolic slice is in bounds.
    return _padded(whole, axis, 0, length - whole.shape[axis])
