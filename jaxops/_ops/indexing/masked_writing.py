"""masked_scatter, which writes consecutive values where a mask is true."""

from __future__ import annotations

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._core.arguments import ArrayLike, as_array, is_readable
from jaxops._core.asserts import assert_bool
from jaxops._core.broadcasting import common_shape, padded
from jaxops._core.chunking import chunked_under_vmap
from jaxops._core.dtype_arguments import as_values_for
from jaxops._core.dtypes import cast, default_int
from jaxops._core.errors import error, op, op_name
from jaxops._core.faults import poisoning, raise_if_checking, report
from jaxops._core.indices import size_like
from jaxops._core.sizes import Shape, Size, is_static, surely_less
from jaxops._core.staging import compiled
from jaxops._numerics.replication import replicate, replicating_shared_halves
from jaxops._numerics.workarounds import block_constant_folding
from jaxops._steps.along_axis import gather

_TOO_FEW = "mask selects {} elements, but value holds only {}."


@op
@poisoning
def masked_scatter(
    x: ArrayLike, mask: ArrayLike, value: ArrayLike, name: str | None = None
) -> Array:
    """A copy of `x` whose elements under the mask are those of `value`, in row-major order.

    Nothing is static, and any array may be empty. If `value` has too few elements, a concrete mask
    raises ValueError, and a traced one makes the whole result NaN; see `check_indices`.

    Args:
        x: An array of any dtype.
        mask: A boolean array. It broadcasts with `x`, which may grow too. To replace whole rows,
            give it a last axis of size 1, which is faster than a mask that is already broadcast.
        value: An array of any shape, which is flattened and cast to the dtype of `x`. Elements
            that are left over are not read.

    Returns:
        An array of the broadcast shape, in the dtype of `x`.

    Examples:
        >>> jaxops.masked_scatter([0, 0, 0], [True, False, True], [5, 7, 9]).tolist()
        [5, 0, 7]
    """
    x, flags = as_array(x, "x"), as_array(mask, "mask")
    assert_bool(flags, "mask")
    value = as_values_for(x, value, "value")
    shape = common_shape({"x": x.shape, "mask": flags.shape})
    if 0 not in shape and not surely_less(math.prod(shape) - 1, value.size):
        _check_supply(
            mask if is_readable(mask) else flags, math.prod(shape) // flags.size, value.size
        )
    return _write_in_order(x, flags, value, shape=shape)


def _check_supply(mask: ArrayLike, copies: Size, supply: Size) -> None:
    """Require enough values for a mask of which each element selects `copies` elements."""
    if is_readable(mask) and is_static(copies, supply):
        if (demand := int(np.count_nonzero(np.asarray(mask))) * copies) > supply:
            raise error(ValueError, _TOO_FEW.format(demand, supply))
        return
    is_short, *counts = _shortage(as_array(mask, "mask"), copies=copies, supply=supply)
    is_short = raise_if_checking(is_short, f"{op_name()}: {_TOO_FEW}", *counts)
    report(lambda: is_short)


@compiled
def _shortage(mask: Array, *, copies: Size, supply: Size) -> tuple[Array, Array, Array]:
    """Whether there are too few values, how many are needed, and how many there are."""
    count = mask.sum(dtype=default_int())
    is_short = count > size_like(supply // copies, count)
    return is_short, count * size_like(copies, count), size_like(supply, count)


@compiled
@chunked_under_vmap()
@replicating_shared_halves
def _write_in_order(x: Array, mask: Array, value: Array, *, shape: Shape) -> Array:
    x = replicate(x, shape=shape)
    if 0 in shape:
        return x
    # The last axes, along which the mask does not vary, form rows that are copied whole.
    sizes = padded(mask.shape, len(shape))
    depth = max((axis + 1 for axis, size in enumerate(sizes) if size != 1), default=0)
    width = math.prod(shape[depth:])
    count = value.size // width
    rows = cast(value, x.dtype).reshape(value.size)[: count * width].reshape(count, width)
    mask = block_constant_folding(mask).reshape(sizes[:depth])
    mask = jnp.broadcast_to(mask, shape[:depth]).reshape(-1, 1)
    rank = jnp.cumsum(mask, axis=0, dtype=default_int()) - 1
    is_written = mask & (rank < size_like(count, rank))
    picked = gather(rows, jnp.where(is_written, rank, size_like(count, rank)), 0)
    return jnp.where(is_written, picked, x.reshape(picked.shape)).reshape(shape)
