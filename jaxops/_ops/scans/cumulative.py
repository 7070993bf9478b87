"""`cumsum`, `cumprod` and `logcumsumexp`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from jaxops._core.arguments import ArrayLike, IntLike, as_array
from jaxops._core.axes import as_axis
from jaxops._core.dtype_arguments import as_real_float_dtype, as_target_dtype
from jaxops._core.dtypes import DType, cast, default_int, is_inexact, widen
from jaxops._core.errors import op
from jaxops._core.narrowing import refusing_overflow
from jaxops._core.rules import gradient_rule
from jaxops._core.sizes import is_static
from jaxops._core.staging import compiled
from jaxops._numerics.extremes import exp_minus_max
from jaxops._numerics.workarounds import block_fma
from jaxops._ops.scans.running_sums import running_sum


def _scan(
    function: Callable[..., Array], x: Array, axis: IntLike | None, name: str, dtype: DType
) -> Array:
    return _run(
        x,
        function=function,
        axis=None if axis is None else as_axis(axis, x.ndim, name),
        dtype=dtype,
    )


@compiled
def _run(x: Array, *, function: Callable[..., Array], axis: int | None, dtype: DType) -> Array:
    x = cast(x.reshape(-1) if axis is None else x, dtype)
    if 0 in x.shape or not x.ndim:
        return x
    return cast(function(widen(x), axis or 0), dtype)


def inclusive_scan(combine: Callable[[Any, Any], Any], items: Any, axis: int) -> Any:
    """`lax.associative_scan`, or a sequential scan if the length is symbolic."""
    if is_static(jax.tree.leaves(items)[0].shape[axis]):
        return lax.associative_scan(combine, items, axis=axis)
    items = jax.tree.map(lambda x: jnp.moveaxis(x, axis, 0), items)

    def step(state: Any, item: Any) -> Any:
        has_begun, prefix = state
        prefix = jax.tree.map(functools.partial(jnp.where, has_begun), combine(prefix, item), item)
        return (True, prefix), prefix

    prefixes = lax.scan(step, (False, jax.tree.map(lambda x: x[0], items)), items)[1]
    return jax.tree.map(lambda x: jnp.moveaxis(x, 0, axis), prefixes)


@op
@refusing_overflow
def cumsum(
    x: ArrayLike,
    axis: IntLike | None = None,
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Array:
    """The running sum along an axis.

    Rounding never makes it fall at a term that is not negative, or move at a 0. So a sum of
    weights is sorted, and can be searched.

    Args:
        x: An array of any dtype, possibly empty.
        axis: Static. None flattens `x` first.
        dtype: Static. If given, `x` is cast to it first. Otherwise integers and bools give JAX's
            default integer.

    Returns:
        An array of the shape of `x`, or a vector.

    Examples:
        >>> jaxops.cumsum([[1, 2], [3, 4]], axis=1).tolist()
        [[1, 3], [3, 7]]
    """
    x = as_array(x, "x")
    gives_default_int = dtype is None and not is_inexact(x.dtype)
    return _scan(
        running_sum,
        x,
        axis,
        "axis",
        default_int() if gives_default_int else as_target_dtype(dtype, x),
    )


@op
@refusing_overflow
def cumprod(
    x: ArrayLike,
    dim: IntLike | None = None,
    name: str | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Array:
    """The running product along an axis. Its gradient is right at zeros.

    Args:
        x: An array of any dtype, possibly empty.
        dim: Static. The axis; None flattens `x` first.
        dtype: Static. If given, `x` is cast to it first.

    Returns:
        An array like `x`, or a vector.

    Examples:
        >>> jaxops.cumprod([2, 3, 4], 0).tolist()
        [2, 6, 24]
    """
    x = as_array(x, "x")
    return _scan(_cumprod, x, dim, "dim", as_target_dtype(dtype, x))


def _cumprod(x: Array, axis: int) -> Array:
    return lax.cumprod(x, axis) if is_static(x.shape[axis]) else inclusive_scan(lax.mul, x, axis)


@op
def logcumsumexp(
    x: ArrayLike,
    axis: IntLike | None = None,
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Array:
    """`log(cumsum(exp(x)))` at any magnitude. Leading -inf values stay -inf, with gradient 0.

    Args:
        x: A real array, possibly empty.
        axis: Static. None flattens `x` first.
        dtype: Static. If given, `x` is cast to this float first.

    Returns:
        A float array of the shape of `x`, or a vector.

    Examples:
        >>> [round(v, 2) for v in jaxops.logcumsumexp([1000.0, 1000.0]).tolist()]
        [1000.0, 1000.69]
    """
    x = as_array(x, "x")
    return _scan(_logcumsumexp, x, axis, "axis", as_real_float_dtype(dtype, x))


def _logcumsumexp(x: Array, axis: int) -> Array:
    peak, excess = _peak_and_excess(block_fma(x), axis=axis)
    return jnp.where(peak == -jnp.inf, -jnp.inf, peak + excess)


def _excess_backward(cotangents: Any, results: Any, x: Array, *, axis: int) -> tuple[Array]:
    """A reverse scan adds up each element's share of every later sum. Maxima count as constants."""
    peak, excess = results

    def pass_back(later: tuple[Array, Array], own: tuple[Array, Array]) -> tuple[Array, Array]:
        return own[0], own[1] + exp_minus_max(own[0], later[0]) * later[1]

    items = jnp.flip(peak, axis), jnp.flip(cotangents[1] * jnp.exp(-excess), axis)
    return (exp_minus_max(x, peak) * jnp.flip(inclusive_scan(pass_back, items, axis)[1], axis),)


@gradient_rule(_excess_backward)
def _peak_and_excess(x: Array, *, axis: int) -> tuple[Array, Array]:
    """The running maximum, and how far the logarithm of the sum lies above it."""
    peak, others = inclusive_scan(_add_exponentials, (x, jnp.zeros_like(x)), axis)
    return peak, jnp.log1p(others)


def _add_exponentials(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
    """Add two sums, each held as a pair (peak, others) that means `exp(peak) * (1 + others)`.

    Holding a sum as a single logarithm would round a small `others` away.
    """
    a_leads = (a[0] >= b[0]) | jnp.isnan(a[0])
    peak, others = (jnp.where(a_leads, u, v) for u, v in zip(a, b, strict=True))
    lesser, lesser_others = (jnp.where(a_leads, v, u) for u, v in zip(a, b, strict=True))
    return peak, others + exp_minus_max(lesser, peak) * (1 + lesser_others)
