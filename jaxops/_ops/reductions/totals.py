"""Sums, products, and sums of exponentials."""

from __future__ import annotations

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from jaxops._core.arguments import ArrayLike, IntsLike, as_array
from jaxops._core.asserts import assert_real
from jaxops._core.axes import Axes
from jaxops._core.dtypes import (
    DType,
    as_target_dtype,
    cast,
    inexact_dtype,
    is_inexact,
    widen,
    widen_to_float,
)
from jaxops._core.errors import op
from jaxops._core.sizes import is_static
from jaxops._numerics.extremes import exp_below
from jaxops._numerics.products import grouped_product
from jaxops._ops.reductions.body import masked, reduce_over


@op
def sum(
    x: ArrayLike,
    axis: IntsLike | None = None,
    dtype: DTypeLike | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    where: ArrayLike | None = None,
) -> Array:
    """The sum over axes; 0 over nothing. Half types are summed in float32.

    Args:
        x: An array of any dtype.
        axis: Static. The axes to reduce; None or [] means all.
        keepdim: Static. Whether reduced axes stay, with size 1.
        dtype: Static. If given, `x` is cast to it first.
        where: A boolean mask that broadcasts to `x`. What it hides, NaN included, reaches
            neither value nor gradient.

    Returns:
        The shape of `x` without the reduced axes, in `dtype` or that of `x`.
        As in JAX, bools and narrow integers give the default integer.

    Examples:
        >>> jaxops.sum([[1, 2], [3, 4]], axis=0).tolist()
        [4, 6]
        >>> float(jaxops.sum([1.0, jnp.nan], where=[True, False]))
        1.0
    """
    x = as_array(x, "x")
    target = None if dtype is None else as_target_dtype(dtype, x)
    return reduce_over(_sum, x, axis, keepdim, where, dtype=target)


def _sum(x: Array, mask: Array | None, *, axes: Axes, dtype: DType | None) -> Array:
    x = masked(x if dtype is None else cast(x, dtype), mask, 0)
    if dtype is None and not is_inexact(x.dtype):
        return x.sum(axes, keepdims=True)
    return cast(widen(x).sum(axes, keepdims=True), x.dtype)


@op
def prod(
    x: ArrayLike,
    axis: IntsLike | None = None,
    keepdim: bool = False,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    where: ArrayLike | None = None,
) -> Array:
    """The product over axes; 1 over nothing. The gradient is right at zero factors.

    Args:
        x: An array of any dtype.
        axis: Static. The axes to reduce; None or [] means all.
        keepdim: Static. Whether reduced axes stay, with size 1.
        dtype: Static. If given, `x` is cast to it first.
        where: A boolean mask that broadcasts to `x`. What it hides, NaN included, reaches
            neither value nor gradient.

    Returns:
        The shape of `x` without the reduced axes, in `dtype` or that of `x`.

    Examples:
        >>> jax.grad(jaxops.prod)(jnp.array([2.0, 0.0, 3.0])).tolist()
        [0.0, 6.0, 0.0]
    """
    x = as_array(x, "x")
    target = x.dtype if dtype is None else as_target_dtype(dtype, x)
    return reduce_over(_prod, x, axis, keepdim, where, dtype=target)


def _prod(x: Array, mask: Array | None, *, axes: Axes, dtype: DType) -> Array:
    factors = masked(widen(cast(x, dtype)), mask, 1)
    if is_static(*(x.shape[axis] for axis in axes)) or not is_inexact(dtype):
        return cast(factors.prod(axes, keepdims=True), dtype)
    result = grouped_product(  # JAX's own rule halves the axis, which needs its size.
        factors,
        None,
        lambda values, _: values.prod(axes, keepdims=True),
        lambda values, _: values.sum(axes, keepdims=True),
        lambda values, _: values,
    )
    return cast(result, dtype)


@op
def logsumexp(
    x: ArrayLike,
    axis: IntsLike | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    where: ArrayLike | None = None,
) -> Array:
    """`log(sum(exp(x)))` without overflow.

    Over nothing, or over nothing but -inf, it is -inf with zero gradient.

    Args:
        x: A real array.
        axis: Static. The axes to reduce; None or [] means all.
        keepdim: Static. Whether reduced axes stay, with size 1.
        where: A boolean mask that broadcasts to `x`. What it hides, NaN included, reaches
            neither value nor gradient.

    Returns:
        The shape of `x` without the reduced axes, in the dtype of `x`, or a float for integers.

    Examples:
        >>> round(float(jaxops.logsumexp([1000.0, 1000.0])), 2)
        1000.69
    """
    x = as_array(x, "x")
    assert_real(x, "x")
    return reduce_over(_logsumexp, x, axis, keepdim, where)


def _logsumexp(x: Array, mask: Array | None, *, axes: Axes) -> Array:
    """JAX's derivative of this form is the softmax, at any magnitude."""
    values = masked(widen_to_float(x), mask, -jnp.inf)
    peak = lax.stop_gradient(values).max(axes, keepdims=True, initial=-jnp.inf)
    weight = exp_below(values, peak).sum(axes, keepdims=True)
    return cast(jnp.log(jnp.where(weight == 0, 1, weight)) + peak, inexact_dtype(x.dtype))
