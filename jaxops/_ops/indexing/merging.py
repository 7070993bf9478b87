"""Merging values into an array along an axis, right in value and gradient when indices repeat."""

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.dtypes import cast, extreme_identity, is_inexact, widen
from jaxops._core.indices import size_like
from jaxops._core.rules import gradient_rule
from jaxops._core.sizes import with_size
from jaxops._numerics.along_axis import gather, scatter, selection_shape
from jaxops._numerics.division import truncated_or_exact_mean
from jaxops._numerics.extremes import attains
from jaxops._numerics.products import grouped_product
from jaxops._numerics.replication import replicate


def merge(x: Array, index: Array, values: Array, axis: int, reduce: str, keep: bool) -> Array:
    """Merge `values` into `x`; with `keep`, what an element held takes part in the merge."""
    values = replicate(cast(values, x.dtype), shape=selection_shape(x.shape, index.shape, axis))
    if 0 in values.shape or 0 in x.shape:
        return x
    if reduce == "assign":
        return _assign(x, index, values, axis)
    start, values = widen(x), widen(values)
    arrivals = scatter(_slots(x, index, axis), index, jnp.ones_like(index), axis, "add")
    own = jnp.full((1,) * x.ndim, True) if keep else arrivals == 0
    if reduce in ("amax", "amin"):
        return cast(_extreme(start, own, index, values, axis=axis, kind=reduce[1:]), x.dtype)
    if reduce == "mul":
        return cast(_multiply(jnp.where(own, start, 1), index, values, axis), x.dtype)
    result = scatter(start if keep else jnp.where(own, start, 0), index, values, axis, "add")
    if reduce == "mean":
        count = arrivals + cast(own, arrivals.dtype)
        if not is_inexact(x.dtype):  # Paddle rounds these down, not toward zero.
            result = result - result % cast(count, result.dtype)
        result = truncated_or_exact_mean(result, count)
    return cast(result, x.dtype)


def _slots(x: Array, index: Array, axis: int) -> Array:
    """An integer zero for each element or slice that the index can address."""
    return jnp.zeros(with_size(index.shape, axis, x.shape[axis]), index.dtype)


def _assign(x: Array, index: Array, values: Array, axis: int) -> Array:
    # XLA leaves the order of duplicate writes open, so all but the last are sent out of range.
    position = lax.broadcasted_iota(index.dtype, index.shape, axis)
    last = gather(scatter(_slots(x, index, axis), index, position, axis, "max"), index, axis, -1)
    distinct = jnp.where(position == last, index, size_like(x.shape[axis], index) + position)
    return scatter(x, distinct, values, axis, "set")


def _multiply(x: Array, index: Array, values: Array, axis: int) -> Array:
    if not is_inexact(x.dtype):
        return scatter(x, index, values, axis, "mul")
    return x * grouped_product(
        jnp.where(index < size_like(x.shape[axis], index), values, 1),
        index,
        lambda v, index: scatter(jnp.ones(x.shape, v.dtype), index, v, axis, "mul"),
        lambda v, index: scatter(jnp.zeros(x.shape, v.dtype), index, v, axis, "add"),
        lambda v, index: gather(v, index, axis),
    )


def _extreme_backward(
    g: Array,
    best: Array,
    x: Array,
    own: Array,
    index: Array,
    values: Array,
    *,
    axis: int,
    kind: str,
) -> tuple[Array, None, None, Array]:
    x_wins = attains(x, best) & own
    values_win = attains(values, gather(best, index, axis))
    ties = scatter(cast(x_wins, g.dtype), index, cast(values_win, g.dtype), axis, "add")
    share = g / jnp.maximum(ties, 1)
    return (
        jnp.where(x_wins, share, 0),
        None,
        None,
        jnp.where(values_win, gather(share, index, axis), 0),
    )


@gradient_rule(_extreme_backward)
def _extreme(x: Array, own: Array, index: Array, values: Array, *, axis: int, kind: str) -> Array:
    return scatter(jnp.where(own, x, extreme_identity(x.dtype, kind)), index, values, axis, kind)
