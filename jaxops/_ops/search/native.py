"""Sorts and selections along one axis, as calls of the kernel in `_native/src/order`."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.sizes import MAX_AXIS, is_static, with_size
from jaxops._native.calls import call

# For fewer elements, XLA takes about as long as a call of the kernel.
_MIN_ELEMENTS = 1024


def can_order(x: Array, *_: Any, axis: int, **__: Any) -> bool:
    """Whether `find_order` takes this array."""
    return is_static(*x.shape) and x.size > 0 and x.shape[axis] < MAX_AXIS


def is_large(x: Array, *_: Any, **__: Any) -> bool:
    """Whether `find_order` beats XLA."""
    return x.size >= _MIN_ELEMENTS


def _as_signed(x: Array) -> Array:
    """Numbers in the same order, of a dtype that the kernel reads."""
    if x.dtype.itemsize < 4:
        return x.astype(np.int32)
    if x.dtype.kind != "u":
        return x
    limits = np.iinfo(f"int{8 * x.dtype.itemsize}")
    return lax.bitcast_convert_type(x, limits.dtype) ^ limits.dtype.type(limits.min)


def find_order(x: Array, places: Array | int, axis: int, descending: bool, flushes: bool) -> Array:
    """The indices at some places of the stable order along `axis`. Floats have 32 or 64 bits.

    `places` is a number of first places, or ranks as `in_order` takes them. With `flushes`,
    subnormal numbers tie with 0.
    """

    def rows(a: Array) -> Array:
        return jnp.moveaxis(a, axis, -1).reshape(a.size // a.shape[axis], a.shape[axis])

    others, ranks = (*x.shape[:axis], *x.shape[axis + 1 :]), None
    if isinstance(places, Array):
        count = places.shape[axis]
        if places.size != count:
            places = jnp.broadcast_to(places, with_size(x.shape, axis, count))
        ranks = rows(places).astype(np.int32)
    else:
        count = places
    result = jax.ShapeDtypeStruct((math.prod(others), count), np.int32)
    found = call(
        "order", result, rows(_as_signed(x)), ranks, descending=descending, flushes=flushes
    )
    return jnp.moveaxis(found.reshape(*others, count), -1, axis)
