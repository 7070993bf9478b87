"""Gather and scatter along one axis, to which every indexing op is reduced.

`index` has the rank of `x`. Along each other axis it has the size of `x`, or size 1, in which case
whole slices move at once. It must come from `resolve`: no index is negative, and an index out of
range equals the axis's size.

These gathers and scatters are hidden from checkify, which crashes on some of them, and would flag
an index that is meant to be dropped. It sees the user's own indices in `resolve`.
"""

import functools
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxops._core.dtypes import is_inexact
from jaxops._core.faults import drops_faults, poison_of
from jaxops._core.indices import show_index_to_checkify, signed, size_like
from jaxops._core.sizes import Shape, Size, with_size
from jaxops._core.staging import compiled
from jaxops._core.surrogates import hide_from_checkify
from jaxops._numerics.workarounds import block_constant_folding
from jaxops._steps.indexing import steps, xla


def selection_shape(shape: Shape, index_shape: Shape, axis: int) -> Shape:
    """The shape of what an index selects."""
    sizes = enumerate(zip(shape, index_shape, strict=True))
    return tuple(own if i != axis and given == 1 else given for i, (own, given) in sizes)


def gather(
    x: Array,
    index: Array,
    axis: int,
    fill: Any = 0,
    poisons: bool = False,
    dense_gradient: bool = False,
    is_stored: bool = True,
) -> Array:
    """The selected elements, and `fill` for an index out of range. `x` broadcasts to the index.

    With `poisons`, an index out of range also gives NaN in the derivatives.

    The gradient of a few reads from a large table is tuned for a loop that shares the table (see
    `xla.is_sparse`). Pass `dense_gradient` if the op passes over all of `x` anyway, as `topk` does.
    A kernel may then clear the gradient, which is faster.

    Pass `is_stored=False` if nothing else in the op needs all of `x`. A few reads from an `x` that
    the user has scaled or sliced then compute only those elements.
    """
    shape = selection_shape(x.shape, index.shape, axis)
    if 0 in shape or 0 in x.shape:
        return jnp.full(shape, fill, x.dtype)
    if is_inexact(x.dtype):
        take = functools.partial(
            steps.gather,
            axis=axis,
            fill=fill,
            poisons=poisons,
            dense_gradient=dense_gradient,
            is_stored=is_stored,
        )
    else:
        plain = functools.partial(xla.gather, axis=axis, fill=fill)
        take = functools.partial(hide_from_checkify, plain)
    return steps.gather_broadcasting(take, x, index, axis)


def scatter(x: Array, index: Array, values: Array, axis: int, kind: str) -> Array:
    """Combine `values` into the selected elements, by "set", "add", "mul", "max" or "min".

    For "set", the indices must be distinct.
    """
    if 0 in values.shape or 0 in x.shape:
        return x
    if kind == "add" and is_inexact(x.dtype):
        return steps.scatter_add(x, index, values, axis=axis, size=x.shape[axis], poisons=False)
    plain = functools.partial(xla.scatter, axis=axis, kind=kind)
    return hide_from_checkify(plain, x, index, values)


def read(x: Array, index: Array, *, axis: int, dense_gradient: bool = False) -> Array:
    """`gather`, in which an index out of range reads NaN, or 0 for integers and bools."""
    fill = jnp.nan if is_inexact(x.dtype) else 0
    return gather(x, index, axis, fill, dense_gradient=dense_gradient, is_stored=dense_gradient)


def read_checked(x: Array, index: Array, *, axis: int) -> Array:
    """`read` for the user's own index, following the mode of `check_indices`.

    By default a bad index poisons its element (see `poison_of`), and the gradient too if that
    element's cotangent is not 0.
    """
    if drops_faults():
        return read(x, index, axis=axis)
    return gather(x, index, axis, poison_of(x.dtype), poisons=True, is_stored=False)


def resolve(index: Array, size: Size) -> Array:
    """Count negative indices from the end, and turn those out of range into `size`."""
    index = signed(block_constant_folding(index))
    limit = size_like(size, index)
    index = jnp.where(index < 0, index + limit, index)
    show_index_to_checkify(index, size)
    return jnp.where((index >= 0) & (index < limit), index, limit)


def slice_index(index: Array, shape: Shape, axis: int) -> Array:
    """Resolve a list of indices, and reshape it to select whole slices along `axis`."""
    return resolve(index, shape[axis]).reshape(with_size((1,) * len(shape), axis, index.size))


@compiled
def take_slices(
    x: Array, index: Array, *, axis: int, index_shape: Shape, is_checked: bool = False
) -> Array:
    """Like `jnp.take`: the slices at `index`, with `axis` replaced by axes of `index_shape`."""
    picked = (read_checked if is_checked else read)(x, slice_index(index, x.shape, axis), axis=axis)
    return picked.reshape((*x.shape[:axis], *index_shape, *x.shape[axis + 1 :]))


def resolve_label(label: Array, size: Size) -> Array:
    """`resolve` for labels and ids, where a negative value is out of range."""
    label = signed(label)
    return resolve(jnp.where(label < 0, size_like(size, label), label), size)
