"""Checks and normalisation of the indices of gather-like and scatter-like ops."""

import functools
import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, IntLike, as_array, is_readable
from jaxops._core.asserts import assert_min_rank, assert_rank
from jaxops._core.axes import as_axis
from jaxops._core.errors import error
from jaxops._core.faults import raises_faults
from jaxops._core.indices import (
    as_index,
    as_integers,
    check_range,
)
from jaxops._core.sizes import MAX_AXIS, Shape, is_static, surely_less
from jaxops._steps.coordinates import report_if_traced, resolve_coordinates


def array_and_axis(x: ArrayLike, name: str, axis: IntLike) -> tuple[Array, int]:
    """An array that has an axis to index, and that axis."""
    x = as_array(x, name)
    assert_min_rank(x, name, 1)
    return x, as_axis(axis, x.ndim)


def check_order(index: ArrayLike, axis: Any, order: str) -> None:
    """Refuse PyTorch's order `(x, axis, index)`, which a one-element index would let pass."""
    is_array = isinstance(axis, list | tuple) or getattr(axis, "ndim", 0) > 0
    if is_array and isinstance(index, int | np.integer):
        raise pytorch_order_error("axis", order)


def pytorch_order_error(name: str, order: str, advice: str = "") -> TypeError:
    """The error for an int as the index, and an array as the argument `name`."""
    return error(
        TypeError,
        f"index is an int and {name} an array, as in PyTorch's order of arguments. Here the "
        f"order is ({order}).{advice}",
    )


def along_axis_index(
    arr: Array, indices: ArrayLike, axis: int, broadcast: bool, *, is_write: bool
) -> Array:
    """Indices of the rank of `arr` that fit it along every other axis. A read may grow `arr`."""
    index, size = as_integers(indices, "indices"), arr.shape[axis]
    if not (is_write and report_if_traced(index, (size,))):
        index = as_index(index, "indices", size)
    assert_rank(index, "indices", arr.ndim)
    _check_other_axes(arr.shape, index.shape, axis, broadcast, arr_can_grow=not is_write)
    return index


@functools.lru_cache(maxsize=1024)
def _check_other_axes(
    shape: Shape, index_shape: Shape, axis: int, broadcast: bool, arr_can_grow: bool
) -> None:
    for i, (own, given) in enumerate(zip(shape, index_shape, strict=False)):
        if broadcast:
            fits = given in (1, own) or (arr_can_grow and own == 1)
            expected = "be equal or 1 to broadcast; broadcast=False selects a leading block"
        else:
            fits, expected = not surely_less(own, given), "leave indices no larger than arr"
        if i != axis and not fits:
            raise error(
                ValueError,
                f"indices of shape {index_shape} do not fit arr of shape {shape}: axis {i} "
                f"has sizes {given} and {own}, which must {expected}.",
            )


def check_index_list(index: Array, name: str, *, scalar: bool = False) -> None:
    """Require a vector of indices. As in Paddle, shape (n, 1) counts as a vector."""
    if not (index.ndim == 2 and index.shape[1] == 1) and index.ndim != 1:
        assert_rank(index, name, *((0, 1) if scalar else (1,)))


def coordinates(x: Array, index: ArrayLike) -> Array:
    """An index whose last axis holds coordinates along the leading axes of `x`."""
    given = as_integers(index, "index")
    assert_min_rank(given, "index", 1)
    depth = given.shape[-1]
    if not is_static(depth) or depth > x.ndim:
        raise error(
            ValueError,
            f"the last axis of index, of shape {given.shape}, must hold at most {x.ndim} "
            f"coordinates for an array of shape {x.shape}.",
        )
    check_addressable(x, depth, "index")
    if report_if_traced(given, x.shape[:depth], has_columns=True):
        return given
    values = np.asarray(given) if is_readable(given) else given
    columns = [check_range(values[..., i], f"index[..., {i}]", x.shape[i]) for i in range(depth)]
    if columns and not is_readable(given) and raises_faults():
        return jnp.stack(columns, -1)
    return as_array(given, "index")


def check_addressable(x: Array, depth: int, name: str) -> None:
    """Require that the first `depth` axes, once flattened, are short enough to index."""
    if surely_less(MAX_AXIS, math.prod(x.shape[:depth])):
        raise error(
            ValueError,
            f"{name} addresses the first {depth} axes of x, of shape {x.shape}, which hold more "
            f"than the limit of {MAX_AXIS:,} slices.",
        )


def flatten_coordinates(x: Array, coordinates: Array) -> tuple[Array, Array]:
    """`x` with its addressed axes merged into one, and the coordinates as an index into that."""
    depth = coordinates.shape[-1]
    merged = x.reshape(math.prod(x.shape[:depth]), *x.shape[depth:])
    flat = resolve_coordinates(coordinates, x.shape[:depth])
    return merged, flat.reshape(flat.size, *(1,) * (merged.ndim - 1))


def leading_block(x: Array, shape: Shape) -> Array:
    """The corner of `x` that has the given shape."""
    return lax.slice(x, (0,) * x.ndim, shape)
