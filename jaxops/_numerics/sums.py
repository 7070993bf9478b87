"""Sums and short matrix products that avoid the XLA fusion bugs of `workarounds.unfused`."""

import functools
from collections.abc import Callable

import jax
from jax import Array

from jaxops._core.axes import Axes
from jaxops._core.dtypes import is_inexact
from jaxops._core.internals.producers import pairwise_primitives
from jaxops._core.sizes import Size, surely_less
from jaxops._core.surrogates import with_derivative_of, with_transpose_of
from jaxops._numerics.streaming import reduce_streaming, streamed_sums
from jaxops._numerics.workarounds import FUSED_SUMS_FAIL, unfused

# Only contractions over fewer terms than this were seen to go wrong when fused into a sum.
_SHORT_PRODUCT = 8


def _call_unfused(function: Callable[..., Array], *arrays: Array) -> Array:
    if not (FUSED_SUMS_FAIL and is_inexact(arrays[0].dtype)):
        return function(*arrays)
    return with_derivative_of(function, functools.partial(unfused, function), *arrays)


def total(
    x: Array, axes: Axes | None = None, keepdims: bool = False, is_pairwise: bool = False
) -> Array:
    """`x.sum(axes)`, safe even if `x` comes straight from a broadcast or a product."""
    axes = tuple(range(x.ndim)) if axes is None else tuple(axis % x.ndim for axis in axes)
    is_guarded = (FUSED_SUMS_FAIL or is_pairwise) and is_inexact(x.dtype)
    if not is_guarded or all(x.shape[axis] == 1 for axis in axes):
        return x.sum(axes, keepdims=keepdims)

    def stored(x: Array, axes: Axes) -> Array:
        return unfused(lambda x: x.sum(axes, keepdims=True), x)

    def guarded(x: Array) -> Array:
        return reduce_streaming(
            stored, lambda x: streamed_sums(x, lambda x: x)[0], x, axes, is_pairwise
        )

    sums = with_transpose_of(lambda x: x.sum(axes, keepdims=True), guarded, x)
    return sums if keepdims else sums.squeeze(axes)


def would_store(x: Array) -> bool:
    """Whether `x` is pairwise, and `total` would store it unless it is told so.

    Where fused sums are safe they are the fastest, but they take no select.
    """
    names = pairwise_primitives(x)
    return bool(
        names if FUSED_SUMS_FAIL else names & {"select_n", "jaxops_surrogate", "jaxops_chunked"}
    )


def total_of_products(x: Array, y: Array, axes: Axes) -> Array:
    """`total(x * y, axes)` for arrays of one shape, without storing the products."""
    return _call_unfused(lambda x, y: (x * y).sum(axes), x, y)


def matmul_precision() -> str:
    """For a step to keep: it is lowered when a `default_matmul_precision` block may have ended."""
    return jax.default_matmul_precision.value or "default"


def product(multiply: Callable[..., Array], *arrays: Array, terms: Size, results: Size) -> Array:
    """The matrix product `multiply(*arrays)`, safe even if a sum reads it.

    `terms` is the length of the contraction, and `results` the size of each resulting matrix.
    """
    # XLA rewrites a product with a single result as a sum.
    if results == 1 or surely_less(terms, _SHORT_PRODUCT):
        return _call_unfused(multiply, *arrays)
    return multiply(*arrays)
