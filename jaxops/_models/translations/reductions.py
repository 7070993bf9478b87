"""Reductions and scans. An empty list of axes reduces them all, as in the public ops."""

import math
from collections.abc import Callable
from typing import Any

from jax import Array

import jaxops
from jaxops._core.dtypes import is_inexact
from jaxops._models.interpreter import Run
from jaxops._models.operands import Number, Numbers, ShapeOnly, Tensor
from jaxops._models.registry import translates

_Axes = tuple[int, ...]


def _with_axes_as_attribute(function: Callable[..., Array]) -> Callable[..., Array]:
    def translation(x: Tensor, *, axis: _Axes, keepdim: bool, reduce_all: bool = False) -> Array:
        return function(x, None if reduce_all else axis, keepdim)

    return translation


def _with_axes_as_operand(function: Callable[..., Array]) -> Callable[..., Array]:
    def translation(x: Tensor, axis: Numbers, *, keepdim: bool, reduce_all: bool = False) -> Array:
        return function(x, None if reduce_all else axis, keepdim)

    return translation


for _name in ("all", "any", "amax", "amin", "logsumexp"):
    translates(_name)(_with_axes_as_attribute(getattr(jaxops, _name)))
for _name in ("max", "min", "prod"):
    translates(_name)(_with_axes_as_operand(getattr(jaxops, _name)))


def _dtype_of_sum(x: Tensor, run: Run) -> str | None:
    """Integers widen by Paddle's rule. Floats follow the operand, which the caller may narrow."""
    return None if is_inexact(x.dtype) else run.op.results[0].dtype


@translates("sum")
def total(x: Tensor, axis: Numbers, *, dtype: str | None, keepdim: bool, run: Run) -> Array:
    """The sum."""
    return jaxops.sum(x, axis, dtype or _dtype_of_sum(x, run), keepdim)


@translates("nansum")
def nansum(x: Tensor, *, axis: _Axes, dtype: str | None, keepdim: bool, run: Run) -> Array:
    """The sum of all but NaN."""
    return jaxops.nansum(x, axis, dtype or _dtype_of_sum(x, run), keepdim)


@translates("reduce_as")
def reduce_as(x: Tensor, target: ShapeOnly, *, run: Run) -> Array:
    """The sum over the axes along which `target` would be broadcast."""
    shape = (1,) * (x.ndim - target.ndim) + target.shape
    axes = [axis for axis, size in enumerate(shape) if size == 1]
    summed = jaxops.sum(x, axes, _dtype_of_sum(x, run), keepdim=True) if axes else x
    return jaxops.reshape(jaxops.expand(summed, shape), target.shape)


@translates("mean")
def mean(x: Tensor, axis: Numbers, *, keepdim: bool) -> Array:
    """The dtype is kept, so a mean of integers is truncated."""
    if is_inexact(x.dtype):
        return jaxops.mean(x, axis, keepdim)
    if x.dtype == bool:
        return jaxops.any(x, axis, keepdim)
    sums = jaxops.sum(x, axis, keepdim=keepdim)
    count = math.prod(x.shape[i] for i in axis) if axis and x.ndim else x.size
    return jaxops.cast(jaxops.divide(sums, count, rounding_mode="trunc"), x.dtype)


@translates("mean_all")
def mean_all(x: Tensor) -> Array:
    """The mean of every element."""
    return jaxops.mean(x)


@translates("squared_l2_norm")
def squared_l2_norm(x: Tensor) -> Array:
    """The sum of squares, as a vector of one element."""
    return jaxops.reshape(jaxops.sum(jaxops.square(x)), [1])


@translates("trace")
def trace(x: Tensor, *, offset: int, axis1: int, axis2: int) -> Array:
    """The sum of a diagonal, in the dtype of `x`."""
    return jaxops.cast(jaxops.trace(x, offset, axis1, axis2), x.dtype)


def _with_index(find: Callable[..., Array]) -> Callable[..., tuple[Array, Array]]:
    def translation(x: Tensor, axis: Number, *, keepdim: bool) -> tuple[Array, Array]:
        index = find(x, axis, keepdim=True)
        value = jaxops.take_along_axis(x, index, axis)
        if keepdim:
            return value, index
        return jaxops.squeeze(value, axis), jaxops.squeeze(index, axis)

    return translation


translates("max_with_index", accepts={"flatten": [False]}, results=2)(_with_index(jaxops.argmax))
translates("min_with_index", accepts={"flatten": [False]}, results=2)(_with_index(jaxops.argmin))


# Only Paddle's GPU build saves these two, with `unbiased` already folded into `correction`.
@translates("var", ignores=["unbiased"])
def var(x: Tensor, *, axis: _Axes, keepdim: bool, correction: float) -> Array:
    """The variance."""
    return jaxops.var(x, axis, keepdim=keepdim, correction=correction)


@translates("std", ignores=["unbiased"], accepts={"correction": [0, 1]})
def std(x: Tensor, *, axis: _Axes, keepdim: bool, correction: float) -> Array:
    """The standard deviation."""
    return jaxops.std(x, axis, correction == 1, keepdim)


def _scan(
    function: Callable[..., Array],
    identity: float,
    x: Tensor,
    axis: int,
    *,
    flatten: bool = False,
    exclusive: bool,
    reverse: bool,
) -> Array:
    """An exclusive scan is the inclusive one of `x` with the identity shifted in."""
    if flatten:
        x, axis = jaxops.flatten(x), 0
    if not x.ndim:
        return jaxops.full_like(x, identity) if exclusive else jaxops.assign(x)
    if reverse:
        x = jaxops.flip(x, axis)
    if exclusive:
        shape = list(x.shape)
        shape[axis] = 1
        padded = jaxops.concat([jaxops.full(shape, identity, x.dtype), x], axis)
        x = jaxops.slice(padded, [axis], [0], [-1])
    y = function(x, axis, dtype=x.dtype)
    return jaxops.flip(y, axis) if reverse else y


@translates("cumsum")
def cumsum(x: Tensor, axis: Number, *, flatten: bool, exclusive: bool, reverse: bool) -> Array:
    """Running sums."""
    return _scan(jaxops.cumsum, 0, x, axis, flatten=flatten, exclusive=exclusive, reverse=reverse)


@translates("cumprod")
def cumprod(x: Tensor, *, dim: int, exclusive: bool = False, reverse: bool = False) -> Array:
    """Running products."""
    return _scan(jaxops.cumprod, 1, x, dim, exclusive=exclusive, reverse=reverse)


@translates("logcumsumexp")
def logcumsumexp(x: Tensor, *, axis: int, flatten: bool, exclusive: bool, reverse: bool) -> Array:
    """Running `logsumexp`."""
    options = {"flatten": flatten, "exclusive": exclusive, "reverse": reverse}
    return _scan(jaxops.logcumsumexp, -math.inf, x, axis, **options)


@translates("cummax", results=2)
def cummax(x: Tensor, *, axis: int, dtype: str) -> tuple[Any, ...]:
    """Running maxima, and their indices."""
    return tuple(jaxops.cummax(x, axis, dtype))


@translates("cummin", results=2)
def cummin(x: Tensor, *, axis: int, dtype: str) -> tuple[Any, ...]:
    """Running minima, and their indices."""
    return tuple(jaxops.cummin(x, axis, dtype))
