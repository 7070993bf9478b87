"""Ops that find what a mask selects, so that their results' sizes depend on values."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._core.arguments import ArrayLike, IntLike, as_array, as_flag, as_size
from jaxops._core.asserts import assert_bool, assert_min_rank
from jaxops._core.broadcasting import common_shape
from jaxops._core.chunking import chunked_under_vmap
from jaxops._core.counts import as_result_size, padded_size, trimmed
from jaxops._core.dtypes import cast, default_int
from jaxops._core.errors import op
from jaxops._core.indices import size_like
from jaxops._core.scalars import as_fill_for, is_literal_zero
from jaxops._core.sizes import Shape, Size
from jaxops._core.staging import compiled
from jaxops._numerics.replication import replicate, replicating_shared_halves
from jaxops._numerics.workarounds import force_rounding
from jaxops._ops.indexing.compaction import nonzero_indices
from jaxops._steps.along_axis import read


@compiled
def _count(x: Array, *, shape: Shape) -> Array:
    return jnp.count_nonzero(jnp.broadcast_to(x, shape))


def count_selected(size: IntLike | None, mask: ArrayLike, name: str, shape: Shape) -> Size:
    """`size`, or how many elements of the broadcast mask are not 0."""
    return as_result_size(size, lambda: _count(as_array(mask, name), shape=shape), mask, shape)


@op
def nonzero(
    x: ArrayLike,
    as_tuple: bool = False,
    name: str | None = None,
    *,
    size: IntLike | None = None,
    fill_value: IntLike = -1,
) -> Array | tuple[Array, ...]:
    """The coordinates of the elements that are not 0, in row-major order.

    Args:
        x: An array of any dtype, at least 1-D and possibly empty.
        as_tuple: Static. Whether to give one vector for each axis.
        size: Static. How many to return; required if `x` is traced. Later ones are left out.
        fill_value: Static. The padding, if there are fewer than `size` coordinates.

    Returns:
        Integers of shape (count, x.ndim), or `x.ndim` vectors.

    Examples:
        >>> jaxops.nonzero([[0, 5], [7, 0]]).tolist()
        [[0, 1], [1, 0]]
        >>> jax.jit(lambda x: jaxops.nonzero(x, size=2))(jnp.array([0, 5])).tolist()
        [[1], [-1]]
    """
    array, as_tuple = as_array(x, "x"), as_flag(as_tuple, "as_tuple")
    assert_min_rank(array, "x", 1)
    count = count_selected(size, x, "x", array.shape)
    fill, capacity = as_size(fill_value, "fill_value"), padded_size(count, size, array)
    found = coordinates_of(array, size=capacity, fill=fill)
    result = found if as_tuple else compiled(jnp.stack)(found, axis=1)
    return jax.tree.map(lambda part: trimmed(part, count), result)


@compiled
def coordinates_of(x: Array, *, size: Size, fill: Size) -> tuple[Array, ...]:
    """The coordinates of the first `size` non-zero elements, as one vector for each axis."""
    if 0 in x.shape:
        return (jnp.full(size, fill, default_int()),) * x.ndim
    rest = indices = nonzero_indices(force_rounding(x).reshape(-1) != np.zeros((), x.dtype), size)
    found = []
    for length in reversed(x.shape):
        rest, coordinate = jnp.divmod(rest, size_like(length, indices))
        found.append(
            jnp.where(indices < size_like(x.size, indices), coordinate, size_like(fill, indices))
        )
    return tuple(reversed(found))


@op
def masked_select(
    x: ArrayLike,
    mask: ArrayLike,
    name: str | None = None,
    *,
    size: IntLike | None = None,
    fill_value: ArrayLike = 0,
) -> Array:
    """The elements at which the mask is true, in row-major order.

    Args:
        x: An array of any dtype, possibly empty.
        mask: A boolean array. It broadcasts with `x`, which may grow too.
        size: Static. How many to return; required if `mask` is traced. Later ones are left out.
        fill_value: The scalar padding, if there are fewer than `size` elements.

    Returns:
        A vector in the dtype of `x`.

    Examples:
        >>> jaxops.masked_select([1, 2, 3], [True, False, True]).tolist()
        [1, 3]
    """
    x, flags = as_array(x, "x"), as_array(mask, "mask")
    assert_bool(flags, "mask")
    shape = common_shape({"x": x.shape, "mask": flags.shape})
    padding = None if is_literal_zero(fill_value) else as_fill_for(x, fill_value, "fill_value")
    count = count_selected(size, mask, "mask", shape)
    capacity = padded_size(count, size, x, flags, padding)
    return trimmed(_select(x, flags, padding, shape=shape, size=capacity), count)


@compiled
@chunked_under_vmap()
@replicating_shared_halves
def _select(x: Array, mask: Array, fill: Array | None, *, shape: Shape, size: Size) -> Array:
    values = replicate(x, shape=shape).reshape(-1)
    indices = nonzero_indices(jnp.broadcast_to(mask, shape).reshape(-1), size)
    picked = read(values, indices, axis=0)
    is_found = indices < size_like(values.size, indices)
    if fill is None:
        return jnp.where(is_found, picked, np.zeros((), x.dtype))
    return jnp.where(is_found, picked, replicate(cast(fill, x.dtype), shape=(size,)))
