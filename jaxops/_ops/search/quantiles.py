"""Quantiles."""

from __future__ import annotations

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.arguments import (
    ArrayLike,
    IntsLike,
    as_flag,
    as_numbers,
    as_option,
    as_real_array,
    is_readable,
)
from jaxops._core.asserts import assert_rank, assert_real
from jaxops._core.axes import Axes, as_axes, reduced_shape
from jaxops._core.broadcasting import with_rank
from jaxops._core.dtypes import cast, inexact_dtype, is_inexact, widen, widen_to_float
from jaxops._core.errors import error, op
from jaxops._core.sizes import Shape, is_static
from jaxops._core.staging import compiled
from jaxops._core.surrogates import with_derivative_of
from jaxops._numerics.piecewise import lerp_exact_ends
from jaxops._numerics.replication import replicate
from jaxops._numerics.workarounds import (
    block_fma,
    force_rounding,
    from_ordered_bits,
    ordered_bits,
)
from jaxops._ops.search.order import as_ranks, as_rows, has_nan, in_order
from jaxops._steps.along_axis import read

_INTERPOLATIONS = ("linear", "lower", "higher", "nearest", "midpoint")
# Below this position, a float32 product keeps at least eight bits of its fraction.
_SHORT = 2**16


@op
def quantile(
    x: ArrayLike,
    q: ArrayLike,
    axis: IntsLike | None = None,
    keepdim: bool = False,
    interpolation: str = "linear",
    name: str | None = None,
) -> Array:
    """The value at position `q * (n - 1)` among `n` sorted elements.

    It is NaN if any element is, or if there are none. Between an infinity and any value but the
    opposite infinity, it is that infinity. The one or two elements that `sort` puts around the
    position get the gradient. Unlike in Paddle, positions are exact on axes of any length.

    Args:
        x: A real array. Integers and bools give a float.
        q: A number or a vector of numbers, from 0 to 1. Python floats keep their 64 bits, even with
            x64 off. It may be traced, and then gives NaN if it is out of range.
        axis: Static. The axes to reduce; None or [] means all.
        keepdim: Static. Whether reduced axes stay, with size 1.
        interpolation: Static. What to take between two elements: "linear", "lower", "higher",
            "midpoint", or "nearest", which rounds half a position to the even one.

    Returns:
        The shape of `x` without the reduced axes. Several `q` add a first axis, but as in Paddle a
        vector of one does not.

    Examples:
        >>> jaxops.quantile([4.0, 0.0, 2.0], [0.25, 1.0]).tolist()
        [1.0, 4.0]
        >>> float(jaxops.quantile([1.0, jnp.inf, jnp.inf], 0.75))
        inf
    """
    x, shares = as_real_array(x, "x"), _as_shares(q)
    axes = as_axes(axis, x.ndim)
    shape = reduced_shape(x.shape, axes, as_flag(keepdim, "keepdim"))
    shape = shape if shares.size == 1 else (shares.size, *shape)
    method = as_option(interpolation, "interpolation", _INTERPOLATIONS)
    last = math.prod(x.shape[i] for i in axes) - 1
    if isinstance(shares, Array) or not is_static(last):
        return _at_shares(x, shares, axes=axes, method=method, shape=shape)
    fraction, whole = np.modf(shares.ravel() * last)
    neighbours = _neighbours(np, whole.astype(np.int32), fraction, last, method)
    return _at_ranks(x, *neighbours, axes=axes, shape=shape)


def _as_shares(q: ArrayLike) -> Any:
    """`q` as a JAX array, or as a NumPy array if it is on the host and has 64 bits."""
    shares: Any = as_numbers(q, "q") if is_readable(q) else as_real_array(q, "q", "it is a share")
    assert_real(shares, "q", "it is a share")
    assert_rank(shares, "q", 0, 1)
    if shares.size == 0:
        raise error(ValueError, "q must hold at least one number, but it is empty.")
    if not is_readable(q):
        return shares
    wide = shares.astype(float)
    if (bad := wide[~((wide >= 0) & (wide <= 1))]).size:
        raise error(ValueError, f"q must lie between 0 and 1, got {bad[0]:g}.")
    # A narrower q takes the path that it would take if it were traced, and so rounds alike.
    return wide if shares.dtype.itemsize == 8 else jnp.asarray(shares)


def _neighbours(xp: Any, whole: Any, fraction: Any, last: Any, method: str) -> tuple[Any, Any, Any]:
    """The two ranks to blend at a position, and the second's weight. `xp` is `np` or `jnp`."""
    if method == "linear":
        # At q = 1 take the last gap, whose slope is the derivative by q.
        lower = xp.maximum(xp.minimum(whole, last - 1), 0)
        return lower, xp.minimum(lower + 1, last), xp.where(lower < whole, fraction + 1, fraction)
    upper = xp.where(fraction > 0, whole + 1, whole)
    if method == "midpoint":
        return whole, upper, xp.full_like(fraction, 0.5)
    if method == "nearest":
        rounds_up = (fraction > 0.5) | ((fraction == 0.5) & (whole % 2 == 1))
        whole = xp.where(rounds_up, upper, whole)
    rank = upper if method == "higher" else whole
    return rank, rank, xp.zeros_like(fraction)


def _position(q: Array, last: Array) -> tuple[Array, Array]:
    """The whole part of `q * last`, and its fraction."""
    # Rounding the product puts a q such as float32(0.1) on the element that was meant.
    product = block_fma(q * cast(last, q.dtype))
    whole, fraction = cast(jnp.floor(product), last.dtype), product - jnp.floor(product)
    if q.dtype == np.float64:
        return whole, fraction
    # But a long position would lose whole elements. Products of pieces of 12 bits are exact.
    head = lax.reduce_precision(q, 8, 11)
    pieces = cast(last & np.array([0xFFF, 0xFFF000, 0x7F000000], np.int32), q.dtype)
    parts = (jnp.stack([head, q - head], 1)[:, :, None] * pieces[None, None]).reshape(-1, 6)
    excess = (parts - jnp.floor(parts)).sum(1)
    exact = cast(jnp.floor(parts), last.dtype).sum(1, last.dtype) + cast(excess, last.dtype)
    is_short = product < _SHORT
    return jnp.where(is_short, whole, exact), jnp.where(is_short, fraction, excess % 1)


def _plain_fraction(q: Array, last: Array, _: Array) -> Array:
    """The fraction of `_position`, to differentiate."""
    return q * cast(last, q.dtype) % 1


@compiled
def _at_shares(x: Array, q: Array, *, axes: Axes, method: str, shape: Shape) -> Array:
    last = jnp.asarray(math.prod(x.shape[i] for i in axes) - 1).astype(jnp.int32)
    q = widen_to_float(force_rounding(q)).ravel()
    is_valid = (q >= 0) & (q <= 1)
    share = lax.stop_gradient(jnp.where(is_valid, q, 0))
    whole, fraction = _position(share, last)
    fraction = with_derivative_of(_plain_fraction, lambda _, __, f: f, q, last, fraction)
    lower, upper, weight = _neighbours(jnp, whole, fraction, last, method)
    weight *= jnp.where(is_valid, jnp.ones_like(q), jnp.nan)  # NaN reaches the gradient too.
    return _at_ranks(x, lower, upper, weight, axes=axes, shape=shape)


@compiled
def _at_ranks(
    x: Array, lower: Array, upper: Array, weight: Array, *, axes: Axes, shape: Shape
) -> Array:
    dtype = inexact_dtype(x.dtype)
    if 0 in x.shape:
        return jnp.full(shape, jnp.nan, dtype)
    rows = widen(force_rounding(as_rows(x, axes)))
    ranks = with_rank(jnp.concatenate([lower, upper]), rows.ndim)
    found = with_derivative_of(_read_by_index, _read_from_keys, rows, ranks)
    low, high = jnp.split(widen_to_float(found), 2, -1)
    weight = replicate(with_rank(cast(weight, low.dtype), rows.ndim), shape=low.shape)
    values = with_derivative_of(_plain_blend, _guarded_blend, low, high, weight)
    return cast(jnp.moveaxis(values, -1, 0), dtype).reshape(shape)


def _read_by_index(rows: Array, ranks: Array) -> Array:
    """Each row's elements at `ranks`, or its last NaN. Only the derivative needs their indices."""
    last = rows.ndim - 1
    top = as_ranks(rows.ndim, rows.shape[-1] - 1)
    ranks = jnp.where(has_nan(rows), top, ranks)
    return read(rows, in_order(rows, last, ranks)[1], axis=last)


def _read_from_keys(rows: Array, ranks: Array) -> Array:
    """The same values, without sorting indices. These keys keep the sign of a zero."""
    keys = in_order(ordered_bits(rows, "max"), rows.ndim - 1, ranks)[0]
    values = from_ordered_bits(keys, rows.dtype)
    if not is_inexact(rows.dtype):
        return values
    return jnp.where(has_nan(rows), jnp.nan, values)


def _plain_blend(low: Array, high: Array, weight: Array) -> Array:
    return low + weight * (high - low)


def _guarded_blend(low: Array, high: Array, weight: Array) -> Array:
    """The same, also where an end is infinite or the gap overflows."""
    inside = jnp.where(
        jnp.isfinite(high - low),
        lerp_exact_ends(low, high, weight),
        (1 - weight) * low + weight * high,
    )
    return jnp.where(weight == 0, low, jnp.where(weight == 1, high, inside))
