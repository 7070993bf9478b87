"""Sums and short matrix products that avoid the XLA fusion bugs of `workarounds.unfused`."""

import functools
from collections.abc import Callable

from jax import Array

from jaxops._core.axes import Axes
from jaxops._core.dtypes import is_inexact
from jaxops._core.sizes import Size, surely_less
from jaxops._core.surrogates import with_derivative_of, with_transpose_of
from jaxops._numerics.row_sums import are_rows, reduce_rows, streamed_sums
from jaxops._numerics.workarounds import FUSED_SUMS_FAIL, unfused

# Only contractions over fewer terms than this were seen to go wrong when fused into a sum.
_SHORT_PRODUCT = 8


def _call_unfused(function: Callable[..., Array], *arrays: Array, linear: bool) -> Array:
    if not (FUSED_SUMS_FAIL and is_inexact(arrays[0].dtype)):
        return function(*arrays)
    differentiable = with_transpose_of if linear else with_derivative_of
    return differentiable(function, functools.partial(unfused, function), *arrays)


def total(x: Array, axes: Axes | None = None, keepdims: bool = False) -> Array:
    """`x.sum(axes)`, safe even if `x` comes straight from a broadcast or a product."""
    if axes is not None and all(x.shape[axis] == 1 for axis in axes):
        return x.sum(axes, keepdims=keepdims)
    if FUSED_SUMS_FAIL and axes is not None and are_rows(x, axes):
        sums = with_transpose_of(
            lambda x: x.sum(axes, keepdims=True), lambda x: _total_of_rows(x, axes), x
        )
        return sums if keepdims else sums.squeeze(axes)
    return _call_unfused(lambda x: x.sum(axes, keepdims=keepdims), x, linear=True)


def _total_of_rows(x: Array, axes: Axes) -> Array:
    usual = functools.partial(unfused, lambda x: x.sum(-1, keepdims=True))
    return reduce_rows(usual, lambda x: streamed_sums(x, lambda x: x)[0], x, axes)


def total_of_products(x: Array, y: Array, axes: Axes) -> Array:
    """`total(x * y, axes)` for arrays of one shape, without storing the products."""
    return _call_unfused(lambda x, y: (x * y).sum(axes), x, y, linear=False)


def product(multiply: Callable[..., Array], *arrays: Array, terms: Size, results: Size) -> Array:
    """The matrix product `multiply(*arrays)`, safe even if a sum reads it.

    `terms` is the length of the contraction, and `results` the size of each resulting matrix.
    """
    # XLA rewrites a product with a single result as a sum.
    if results == 1 or surely_less(terms, _SHORT_PRODUCT):
        return _call_unfused(multiply, *arrays, linear=False)
    return multiply(*arrays)
