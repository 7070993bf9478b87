"""Sums and short products that the faults of `workarounds.unfused` cannot reach."""

import functools
from collections.abc import Callable

from jax import Array

from jaxops._core.axes import Axes
from jaxops._core.dtypes import is_inexact
from jaxops._core.sizes import Size, surely_less
from jaxops._core.surrogates import with_derivative_of, with_transpose_of
from jaxops._numerics.workarounds import FUSED_SUMS_FAIL, unfused

# Only products over fewer terms were seen to go wrong in a sum that reads them.
_SHORT_PRODUCT = 8


def _in_isolation(function: Callable[..., Array], *arrays: Array, linear: bool) -> Array:
    if not (FUSED_SUMS_FAIL and is_inexact(arrays[0].dtype)):
        return function(*arrays)
    differentiable = with_transpose_of if linear else with_derivative_of
    return differentiable(function, functools.partial(unfused, function), *arrays)


def total(x: Array, axes: Axes | None = None, keepdims: bool = False) -> Array:
    """`x.sum(axes)`, for an `x` that may come straight from a broadcast or a product."""
    if axes is not None and all(x.shape[axis] == 1 for axis in axes):
        return x.sum(axes, keepdims=keepdims)
    return _in_isolation(lambda x: x.sum(axes, keepdims=keepdims), x, linear=True)


def total_of_products(x: Array, y: Array, axes: Axes) -> Array:
    """`total(x * y, axes)` for arrays of one shape, without storing the products."""
    return _in_isolation(lambda x, y: (x * y).sum(axes), x, y, linear=False)


def product(multiply: Callable[..., Array], *arrays: Array, terms: Size, results: Size) -> Array:
    """`multiply(*arrays)`, whose matrices each have so many `results`, of so many `terms`."""
    if results == 1 or surely_less(terms, _SHORT_PRODUCT):  # XLA makes a sum of the former.
        return _in_isolation(multiply, *arrays, linear=False)
    return multiply(*arrays)
