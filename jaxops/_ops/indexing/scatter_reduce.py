"""Scatter with a reduction along an axis, right in value and gradient when indices repeat."""

import functools
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.dtypes import cast, extreme_identity, is_inexact, widen
from jaxops._core.indices import size_like
from jaxops._core.recomputing import recomputed
from jaxops._core.rules import gradient_rule
from jaxops._core.sizes import surely_less, with_size
from jaxops._core.surrogates import with_transpose_of
from jaxops._numerics.extremes import equals_extreme
from jaxops._numerics.integer_means import integer_mean
from jaxops._numerics.products import grouped_product
from jaxops._numerics.ranges import mean_in_range
from jaxops._numerics.replication import replicate
from jaxops._numerics.workarounds import (
    force_rounding,
    from_ordered_bits,
    materialised,
    ordered_bits,
)
from jaxops._steps.along_axis import gather, scatter, selection_shape

# Reading this many elements takes about as long as scattering one.
_ELEMENTS_PER_WRITE = 4


def scatter_reduce(
    x: Array, index: Array, values: Array, axis: int, reduce: str, include_self: bool
) -> Array:
    """Scatter `values` into `x`. With `include_self`, an element's old value is reduced too."""
    values = replicate(cast(values, x.dtype), shape=selection_shape(x.shape, index.shape, axis))
    if 0 in values.shape or 0 in x.shape:
        return x
    if reduce == "assign":
        return _assign(x, index, values, axis)
    if reduce in ("amax", "amin"):
        x, values = force_rounding(x), force_rounding(values)
    start, values = widen(x), widen(values)
    counts = scatter(_slots(x, index, axis), index, jnp.ones_like(index), axis, "add")
    includes_x = jnp.full((1,) * x.ndim, True) if include_self else counts == 0
    if reduce in ("amax", "amin"):
        return cast(
            _extreme(start, includes_x, index, values, axis=axis, kind=reduce[1:])[0], x.dtype
        )
    if reduce == "mul":
        multiply = recomputed(functools.partial(_multiply, axis=axis))
        return cast(multiply(start, includes_x, index, values), x.dtype)
    start = start if include_self else jnp.where(includes_x, start, 0)
    if reduce == "mean":
        return cast(
            _mean(start, index, values, counts + cast(includes_x, counts.dtype), axis), x.dtype
        )
    return cast(scatter(start, index, values, axis, "add"), x.dtype)


def _slots(x: Array, index: Array, axis: int) -> Array:
    """An integer zero for each element or slice that the index can address."""
    return jnp.zeros(with_size(index.shape, axis, x.shape[axis]), index.dtype)


def _multiply(x: Array, includes_x: Array, index: Array, values: Array, *, axis: int) -> Array:
    """Its gradient needs several arrays of the size of `x`, so the caller recomputes them."""
    x = jnp.where(includes_x, x, 1)
    if not is_inexact(x.dtype):
        return scatter(x, index, values, axis, "mul")
    return x * grouped_product(
        jnp.where(index < size_like(x.shape[axis], index), values, 1),
        index,
        lambda v, index: scatter(jnp.ones(x.shape, v.dtype), index, v, axis, "mul"),
        lambda v, index: scatter(jnp.zeros(x.shape, v.dtype), index, v, axis, "add"),
        lambda v, index: gather(v, index, axis),
    )


def _mean(x: Array, index: Array, values: Array, count: Array, axis: int) -> Array:
    def total(x: Array, index: Array, values: Array) -> Array:
        return scatter(x, index, values, axis, "add")

    def guarded(x: Array, index: Array, values: Array, count: Array) -> Array:
        return mean_in_range(
            total(x, index, values), cast(count, x.dtype), lambda s: total(x * s, index, values * s)
        )

    def plain(x: Array, index: Array, values: Array, count: Array) -> Array:
        return total(x, index, values) / cast(count, x.dtype)

    if not is_inexact(x.dtype):  # Paddle rounds these down, not toward zero.
        return integer_mean(
            lambda digit: total(digit(x), index, digit(values)),
            count,
            index.shape[axis] + 1,
            x.dtype,
            rounds_down=True,
        )
    return with_transpose_of(plain, guarded, x, index, values, count)


def _assign(x: Array, index: Array, values: Array, axis: int) -> Array:
    """Assign so that the last duplicate wins.

    XLA does not define the order of duplicate writes, so the last write to each element is found
    first.
    """
    position = lax.broadcasted_iota(index.dtype, index.shape, axis)
    last = scatter(_slots(x, index, axis) - 1, index, position, axis, "max")
    is_last = position == gather(last, index, axis, -1)
    if surely_less(x.shape[axis], _ELEMENTS_PER_WRITE * index.shape[axis]):
        return _assign_by_gather(x, values, last, index, is_last, axis=axis)
    distinct = jnp.where(is_last, index, size_like(x.shape[axis], index) + position)
    return _assign_by_scatter(x, distinct, values, axis=axis)


def _assign_by_gather_backward(
    g: Array,
    _: Array,
    x: Array,
    values: Array,
    last: Array,
    index: Array,
    is_last: Array,
    *,
    axis: int,
) -> tuple[Array | None, ...]:
    d_values = jnp.where(is_last, gather(g, index, axis), 0)
    return jnp.where(last < 0, g, 0), d_values, None, None, None


@gradient_rule(_assign_by_gather_backward)
def _assign_by_gather(
    x: Array, values: Array, last: Array, index: Array, is_last: Array, *, axis: int
) -> Array:
    return jnp.where(last < 0, x, gather(values, jnp.maximum(last, 0), axis))


def _assign_by_scatter_backward(
    g: Array, _: Array, x: Array, index: Array, values: Array, *, axis: int
) -> tuple[Array, None, Array]:
    return scatter(g, index, jnp.zeros_like(values), axis, "set"), None, gather(g, index, axis)


@gradient_rule(_assign_by_scatter_backward)
def _assign_by_scatter(x: Array, index: Array, values: Array, *, axis: int) -> Array:
    return scatter(x, index, values, axis, "set")


def _extreme_backward(
    cotangents: Any,
    results: Any,
    x: Array,
    includes_x: Array,
    index: Array,
    values: Array,
    *,
    axis: int,
    kind: str,
) -> tuple[Array, None, None, Array]:
    g, (_, x_wins, values_win) = cotangents[0], results
    ties = scatter(cast(x_wins, g.dtype), index, cast(values_win, g.dtype), axis, "add")
    share = g / jnp.maximum(ties, 1)
    return (
        jnp.where(x_wins, share, 0),
        None,
        None,
        jnp.where(values_win, gather(share, index, axis), 0),
    )


@gradient_rule(_extreme_backward)
def _extreme(
    x: Array, includes_x: Array, index: Array, values: Array, *, axis: int, kind: str
) -> tuple[Array, Array, Array]:
    """The extremes, and which elements of `x` and of `values` attain them."""

    def find(
        x: Array, includes_x: Array, index: Array, values: Array
    ) -> tuple[Array, Array, Array]:
        start = jnp.where(includes_x, x, extreme_identity(x.dtype, kind))
        bits = scatter(ordered_bits(start, kind), index, ordered_bits(values, kind), axis, kind)
        best = from_ordered_bits(bits, x.dtype)
        return (
            best,
            equals_extreme(x, best) & includes_x,
            equals_extreme(values, gather(best, index, axis)),
        )

    return materialised(find, x, includes_x, index, values)
