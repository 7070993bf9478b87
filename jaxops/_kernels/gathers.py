"""The gather-like ops."""

import math

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.dtypes import cast, default_int, is_inexact, widen
from jaxops._core.indices import resolve, signed, size_like
from jaxops._core.sizes import Shape, with_size
from jaxops._core.staging import kernel
from jaxops._kernels.along_axis import read


def leading_block(x: Array, shape: Shape) -> Array:
    """The corner of `x` that has the given shape."""
    return lax.slice(x, (0,) * x.ndim, shape)


def slice_index(index: Array, shape: Shape, axis: int) -> Array:
    """A list of positions as an along-axis index that moves whole slices."""
    return resolve(index, shape[axis]).reshape(with_size((1,) * len(shape), axis, index.size))


def flatten_coordinates(x: Array, coordinates: Array) -> tuple[Array, Array]:
    """`x` with its addressed axes merged into one, and the coordinates as an index into that."""
    depth = coordinates.shape[-1]
    count = math.prod(x.shape[:depth])
    coordinates = cast(signed(coordinates), default_int())
    flat = jnp.zeros(coordinates.shape[:-1], coordinates.dtype)
    valid = jnp.ones(flat.shape, bool)
    for axis, size in enumerate(x.shape[:depth]):
        position, limit = resolve(coordinates[..., axis], size), size_like(size, flat)
        flat, valid = flat * limit + position, valid & (position < limit)
    merged = x.reshape(count, *x.shape[depth:])
    flat = jnp.where(valid, flat, size_like(count, flat))
    return merged, flat.reshape(flat.size, *(1,) * (merged.ndim - 1))


@kernel
def take_along(x: Array, index: Array, *, axis: int, broadcast: bool) -> Array:
    """Elements picked along `axis`."""
    if not broadcast:
        x = leading_block(x, with_size(index.shape, axis, x.shape[axis]))
    return read(x, resolve(index, x.shape[axis]), axis=axis)


@kernel
def take_slices(x: Array, index: Array, *, axis: int, index_shape: Shape) -> Array:
    """Slices picked along `axis`, which gives way to axes of `index_shape`."""
    picked = read(x, slice_index(index, x.shape, axis), axis=axis)
    return picked.reshape((*x.shape[:axis], *index_shape, *x.shape[axis + 1 :]))


@kernel
def take_coordinates(x: Array, coordinates: Array) -> Array:
    """The slices that the last axis of `coordinates` addresses."""
    merged, index = flatten_coordinates(x, coordinates)
    return read(merged, index, axis=0).reshape((*coordinates.shape[:-1], *merged.shape[1:]))


@kernel
def repeat_by(x: Array, repeats: Array, *, axis: int, size: int) -> Array:
    """Slice i repeated `repeats[i]` times; places beyond the total read as out of range."""
    ends = jnp.cumsum(jnp.maximum(signed(repeats), 0))
    sources = jnp.cumsum(jnp.zeros(size, jnp.int32).at[ends].add(1, mode="drop"))
    return read(x, slice_index(sources, x.shape, axis), axis=axis)


@kernel
def top(x: Array, *, k: int, axis: int, largest: bool) -> tuple[Array, Array]:
    """The k first elements in descending or ascending order, and their places."""
    shape = with_size(x.shape, axis, k)
    if 0 in shape:
        return jnp.zeros(shape, x.dtype), jnp.zeros(shape, default_int())
    key = widen(lax.stop_gradient(x))
    if is_inexact(x.dtype):
        key = jnp.where(jnp.isnan(key), jnp.nan, key)  # XLA would sort a negative NaN lowest.
    if not largest:
        key = -key if is_inexact(x.dtype) else ~key
    index = jnp.moveaxis(lax.top_k(jnp.moveaxis(key, axis, -1), k)[1], -1, axis)
    return read(x, index, axis=axis), cast(index, default_int())
