"""`sum`, `nansum` and `logsumexp`."""

from __future__ import annotations

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from jaxops._core.arguments import ArrayLike, IntsLike, as_array
from jaxops._core.asserts import assert_real
from jaxops._core.axes import Axes
from jaxops._core.dtype_arguments import as_target_dtype
from jaxops._core.dtypes import DType, cast, inexact_dtype, is_inexact, widen, widen_to_float
from jaxops._core.errors import op
from jaxops._core.narrowing import refusing_overflow
from jaxops._core.rules import gradient_rule
from jaxops._numerics import sums
from jaxops._numerics.extremes import exp_minus_max
from jaxops._numerics.ranges import with_fallback
from jaxops._numerics.workarounds import block_fma
from jaxops._ops.reductions.body import masked, reduce_over


@op
@refusing_overflow
def sum(
    x: ArrayLike,
    axis: IntsLike | None = None,
    dtype: DTypeLike | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    where: ArrayLike | None = None,
) -> Array:
    """The sum over axes; 0 over no elements. Half types are summed in float32.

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
    return reduce_over(
        _sum, x, axis, keepdim, where, allows_fma=True, streams_if=sums.would_store, dtype=target
    )


def _sum(
    x: Array, mask: Array | None, *, axes: Axes, dtype: DType | None, is_pairwise: bool = False
) -> Array:
    x = x if dtype is None else cast(x, dtype)
    if dtype is None and not is_inexact(x.dtype):
        return masked(x, mask, 0).sum(axes, keepdims=True)
    return cast(
        sums.total(masked(widen(x), mask, 0), axes, keepdims=True, is_pairwise=is_pairwise), x.dtype
    )


@op
@refusing_overflow
def nansum(
    x: ArrayLike,
    axis: IntsLike | None = None,
    dtype: DTypeLike | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    where: ArrayLike | None = None,
) -> Array:
    """The sum of the elements that are not NaN; 0 if there are none.

    NaNs get zero gradient. Infinities count, so opposite ones still give NaN. The arguments are
    those of `sum`.

    Returns:
        The shape of `x` without the reduced axes, in the dtype that `sum` gives.

    Examples:
        >>> jaxops.nansum([[1.0, jnp.nan], [jnp.nan, jnp.nan]], axis=1).tolist()
        [1.0, 0.0]
    """
    x = as_array(x, "x")
    target = None if dtype is None else as_target_dtype(dtype, x)
    return reduce_over(_nansum, x, axis, keepdim, where, allows_fma=True, dtype=target)


def _nansum(x: Array, mask: Array | None, *, axes: Axes, dtype: DType | None) -> Array:
    return _sum(masked(x, ~jnp.isnan(x), 0), mask, axes=axes, dtype=dtype)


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

    Over no elements, or if all are -inf, it is -inf with zero gradient.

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
    return reduce_over(_logsumexp, x, axis, keepdim, where, allows_fma=True)


def _logsumexp(x: Array, mask: Array | None, *, axes: Axes) -> Array:
    values = masked(widen_to_float(x), mask, -jnp.inf)
    return cast(_log_of_sum(values, axes=axes), inexact_dtype(x.dtype))


def _shifted_exponentials(x: Array, axes: Axes) -> tuple[Array, Array, Array]:
    """The maximum `peak`, `exp(x - peak)`, and the sum of that, with 1 in place of a zero sum."""
    peak = lax.stop_gradient(x).max(axes, keepdims=True, initial=-jnp.inf)
    weights = exp_minus_max(block_fma(x), peak)
    total = sums.total(weights, axes, keepdims=True)
    return peak, weights, jnp.where(total == 0, 1, total)


def _log_of_sum_backward(g: Array, _: Array, x: Array, *, axes: Axes) -> tuple[Array]:
    _, weights, total = _shifted_exponentials(x, axes)
    return (weights * (g / total),)


@gradient_rule(_log_of_sum_backward)
def _log_of_sum(x: Array, *, axes: Axes) -> Array:
    peak, _, total = _shifted_exponentials(x, axes)

    def guarded() -> Array:
        """The maximum's term is 1, which would round small terms away, so `log1p` adds it."""
        peak, weights, _ = _shifted_exponentials(x, axes)
        return peak + jnp.log1p(sums.total(jnp.where(x == peak, 0, weights), axes, keepdims=True))

    needs_log1p = (total < 1.125) & (jnp.abs(peak) < 1)
    return with_fallback(~needs_log1p, lambda: peak + jnp.log(total), guarded)
