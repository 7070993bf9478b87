"""Means."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from jaxops._core.arguments import ArrayLike, IntsLike, as_array
from jaxops._core.axes import Axes
from jaxops._core.dtype_arguments import as_inexact_dtype
from jaxops._core.dtypes import DType, cast, inexact_dtype, widen
from jaxops._core.errors import op
from jaxops._core.internals.producers import is_pairwise
from jaxops._core.rules import gradient_rule
from jaxops._numerics.division import average, masked_average
from jaxops._ops.reductions.body import count_of, masked, reduce_over


@op
def mean(
    x: ArrayLike,
    axis: IntsLike | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    dtype: DTypeLike | None = None,
    where: ArrayLike | None = None,
) -> Array:
    """The mean over axes; NaN over no elements. Half types are summed in float32.

    Args:
        x: An array of any dtype. Unlike in Paddle, integers and bools give a float.
        axis: Static. The axes to reduce; None or [] means all.
        keepdim: Static. Whether reduced axes stay, with size 1.
        dtype: Static and inexact. If given, `x` is cast to it first.
        where: A boolean mask that broadcasts to `x`. What it hides, NaN included, reaches
            neither value nor gradient.

    Returns:
        The shape of `x` without the reduced axes, in `dtype` or that of `x`.

    Examples:
        >>> jaxops.mean([[1, 2], [3, 5]], axis=1).tolist()
        [1.5, 4.0]
        >>> float(jaxops.mean(jnp.zeros(0)))
        nan
    """
    x = as_array(x, "x")
    target = as_inexact_dtype(dtype, x)
    return reduce_over(
        _mean,
        x,
        axis,
        keepdim,
        where,
        allows_fma=True,
        streams_if=is_pairwise,
        dtype=target,
        skip_nan=False,
    )


@op
def nanmean(
    x: ArrayLike,
    axis: IntsLike | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    where: ArrayLike | None = None,
) -> Array:
    """The mean of the elements that are not NaN; NaN if there are none.

    Args:
        x: An array of any dtype. Its NaNs get zero gradient.
        axis: Static. The axes to reduce; None or [] means all.
        keepdim: Static. Whether reduced axes stay, with size 1.
        where: A boolean mask that broadcasts to `x`. What it hides, NaN included, reaches
            neither value nor gradient.

    Returns:
        The shape of `x` without the reduced axes, in the dtype of `x`, or a float for integers.

    Examples:
        >>> float(jaxops.nanmean([1.0, jnp.nan, 2.0]))
        1.5
    """
    x = as_array(x, "x")
    dtype = inexact_dtype(x.dtype)
    return reduce_over(_mean, x, axis, keepdim, where, allows_fma=True, dtype=dtype, skip_nan=True)


def _mean(
    x: Array,
    mask: Array | None,
    *,
    axes: Axes,
    dtype: DType,
    skip_nan: bool,
    is_pairwise: bool = False,
) -> Array:
    """The mean, after a cast to the inexact `dtype`. Over no elements it is 0 / 0."""
    values = widen(cast(x, dtype))
    if skip_nan:
        mask = masked(~jnp.isnan(values), mask, False)
    return cast(_average(values, mask, axes=axes, is_pairwise=is_pairwise), dtype)


def _average_backward(
    g: Array, _: Array, x: Array, mask: Array | None, *, axes: Axes, **__: Any
) -> tuple[Array, None]:
    count = count_of(x, mask, axes)
    share = g / jnp.where(count == 0, 1, count)
    return masked(jnp.broadcast_to(share, x.shape), mask, 0), None


@gradient_rule(_average_backward)
def _average(x: Array, mask: Array | None, *, axes: Axes, is_pairwise: bool) -> Array:
    if mask is None:
        return average(x, axes, is_pairwise)
    return masked_average(x, mask, count_of(x, mask, axes), axes)
