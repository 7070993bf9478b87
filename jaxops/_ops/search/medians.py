"""The median."""

from __future__ import annotations

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, IntLike, as_flag, as_int, as_option, as_real_array
from jaxops._core.axes import Axes, as_axes, check_not_empty, reduced_shape
from jaxops._core.dtypes import cast
from jaxops._core.errors import op
from jaxops._core.rules import gradient_rule
from jaxops._core.sizes import Shape, is_static
from jaxops._core.staging import compiled
from jaxops._numerics.extremes import split_among_ties
from jaxops._numerics.ranges import all_in_batch
from jaxops._numerics.workarounds import force_rounding, from_ordered_bits, materialised
from jaxops._ops.search.order import as_ranks, as_rows, has_nan, in_order, sort_keys
from jaxops._ops.search.selection import chosen


@op
def median(
    x: ArrayLike,
    axis: IntLike | None = None,
    keepdim: bool = False,
    mode: str = "avg",
    name: str | None = None,
) -> Array | tuple[Array, Array]:
    """The middle value along an axis. It is NaN if any element is, or if there are none.

    Args:
        x: A real array.
        axis: Static. None takes all of `x`.
        keepdim: Static. Whether reduced axes stay, with size 1.
        mode: Static. "avg" averages the middle two, in float32 unless `x` is float64, and ties
            share the gradient. "min" takes the lower one, which alone gets the gradient; over
            no elements it raises ValueError.

    Returns:
        The shape of `x` without the reduced axes. With "min" and an axis, values and their indices.

    Examples:
        >>> float(jaxops.median([4, 1, 3, 2]))
        2.5
        >>> [int(a) for a in jaxops.median([4, 1, 3, 2], axis=0, mode="min")]
        [2, 3]
    """
    x, keepdim = as_real_array(x, "x"), as_flag(keepdim, "keepdim")
    axes = as_axes(None if axis is None else as_int(axis, "axis"), x.ndim)
    shape = reduced_shape(x.shape, axes, keepdim)
    if as_option(mode, "mode", ("avg", "min")) == "avg":
        return _average_median(x, axes=axes, shape=shape)
    check_not_empty(x.shape, axes, "x", 'the median in mode "min"')
    values, indices = _lower_median(x, axes=axes, shape=shape)
    return values if axis is None else (values, indices)


@compiled
def _lower_median(x: Array, *, axes: Axes, shape: Shape) -> tuple[Array, Array]:
    rows = as_rows(x, axes)
    rank = as_ranks(rows.ndim, (rows.shape[-1] - 1) // 2)
    middle, is_nan = in_order(rows, rows.ndim - 1, rank)[1], has_nan(rows)

    def or_first_nan() -> Array:
        first = lax.argmax(jnp.isnan(rows), rows.ndim - 1, middle.dtype)
        return jnp.where(is_nan, first[..., None], middle)

    # XLA's argmax takes longer than the selection, so it runs only if there is a NaN.
    index = lax.cond(all_in_batch(~is_nan), lambda: middle, or_first_nan)
    return chosen(rows, index, shape)


@compiled
def _average_median(x: Array, *, axes: Axes, shape: Shape) -> Array:
    rows = cast(
        force_rounding(as_rows(x, axes)),
        np.dtype(np.float64 if x.dtype == np.float64 else np.float32),
    )
    return jnp.full(shape, jnp.nan, rows.dtype) if 0 in x.shape else _middle(rows)[0].reshape(shape)


def _middle_backward(cotangents: Any, results: Any, x: Array) -> tuple[Array]:
    masks = results[1:]
    shares = (split_among_ties(cotangents[0] / len(masks), mask, (x.ndim - 1,)) for mask in masks)
    return (functools.reduce(jnp.add, shares),)


@gradient_rule(_middle_backward)
def _middle(x: Array) -> tuple[Array, ...]:
    """The median of each row, and for each of its middle values, which elements equal that.

    A length that is known to be odd has one middle value, and any other has two. In a row that
    holds a NaN, they are that NaN.
    """

    def find(x: Array) -> tuple[Array, ...]:
        count = x.shape[-1]
        is_odd = is_static(count) and count % 2 == 1
        places = [count // 2] if is_odd else [(count - 1) // 2, count // 2]
        found = in_order(x, x.ndim - 1, as_ranks(x.ndim, *places, count - 1))[0]
        *middle, top = jnp.split(found, len(places) + 1, -1)
        is_nan = jnp.isnan(from_ordered_bits(top, x.dtype))
        middle = [jnp.where(is_nan, top, key) for key in middle]
        low, high = (from_ordered_bits(key, x.dtype) for key in (middle[0], middle[-1]))
        median = jnp.where(middle[0] == middle[-1], low, low / 2 + high / 2)
        return median, *(sort_keys(x) == key for key in middle)

    return materialised(find, x)
