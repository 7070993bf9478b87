"""The step that turns coordinates into one index, and checks them in the same pass.

An op calls it once for the check and once for the index. XLA merges the two calls of the kernel, or
without that drops the half of each call that is not used.
"""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._core.dispatch import Implementation
from jaxops._core.indices import highest_of_each, index_range, size_like
from jaxops._core.sizes import MAX_AXIS, Shape, is_static
from jaxops._core.steps import step
from jaxops._native.calls import call, native
from jaxops._numerics.workarounds import block_constant_folding

_MAX_DEPTH = 4
# For fewer coordinates, XLA's two passes are as fast.
_MIN_COORDINATES = 2**16


def _types(coordinates: Array) -> tuple[Any, Any]:
    flat = jax.ShapeDtypeStruct(coordinates.shape[:-1], coordinates.dtype)
    return flat, jax.ShapeDtypeStruct((), bool)


def _natively(coordinates: Array, *, sizes: Shape, truncates: bool) -> tuple[Array, Array]:
    rows = coordinates.reshape(-1, len(sizes))
    flat, is_faulty = call(
        "flat_index", _types(rows), rows, jnp.asarray(sizes, np.int32), truncates=truncates
    )
    return flat.reshape(coordinates.shape[:-1]), is_faulty


def _can_run(coordinates: Array, *, sizes: Shape, **_: Any) -> bool:
    fits = coordinates.dtype == np.int32 and len(sizes) <= _MAX_DEPTH
    return fits and is_static(*coordinates.shape, *sizes)


def merge_columns(columns: Sequence[Array], sizes: Shape, truncates: bool = False) -> Array:
    """The index of `flat_index`, for coordinates in separate arrays. XLA need not stack them."""
    flat, is_valid = jnp.zeros_like(columns[0]), jnp.ones(columns[0].shape, bool)
    for column, size in zip(map(block_constant_folding, columns), sizes, strict=True):
        limit = size_like(size, flat)
        position = column if truncates else jnp.where(column < 0, column + limit, column)
        flat, is_valid = flat * limit + position, is_valid & (position >= 0) & (position < limit)
    return jnp.where(is_valid, flat, size_like(math.prod(sizes), flat))


def _plain(coordinates: Array, *, sizes: Shape, truncates: bool) -> tuple[Array, Array]:
    flat = merge_columns(jnp.unstack(coordinates, axis=-1), sizes, truncates)
    if not truncates:
        return flat, _any_out_of_range(coordinates, sizes)
    least, most = index_range(coordinates)
    return flat, (least < 0) | (most >= MAX_AXIS)


def _any_out_of_range(coordinates: Array, sizes: Shape) -> Array:
    """Check all columns in one pass, which is faster than a strided pass for each."""
    # ~i is -i - 1, so an index that counts from the end has the same bound.
    if len(sizes) == 1:
        most = jnp.maximum(*highest_of_each(~coordinates, coordinates))
        return most >= size_like(sizes[0], most)
    columns = [jnp.maximum(i, ~i) for i in jnp.unstack(coordinates, axis=-1)]
    pairs = zip(highest_of_each(*columns), sizes, strict=True)
    return jnp.stack([most >= size_like(size, most) for most, size in pairs]).any()


@step(
    [
        native(_natively, _can_run, is_faster=lambda x, **_: x.size >= _MIN_COORDINATES),
        Implementation("plain", _plain),
    ]
)
def flat_index(coordinates: Array, *, sizes: Shape, truncates: bool) -> Any:
    """The row-major index of signed coordinates along the last axis, and whether any is bad.

    Negative ones count from the end, and one out of range gives the product of `sizes`. With
    `truncates`, negative ones are out of range, and one that is too high is bad only if no axis can
    be that long, as when it is poisoned. Nothing is empty.
    """
    return _types(coordinates)
