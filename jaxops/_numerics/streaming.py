"""Sums that never store their terms, for operands such as `x[:, None] - y`.

On CPU, XLA stores the operand of an ordinary reduction unless it hands both to YNNPACK, which is
unsafe (see `workarounds.unfused`) and takes few kinds of op. But it compiles a reduction of several
arrays itself, together with whatever computes them.
"""

import functools
import math
import operator
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap

from jaxops._core.axes import Axes, reduced_shape
from jaxops._core.deferred import deferred
from jaxops._core.internals.primitives import Target
from jaxops._core.sizes import is_static, surely_less
from jaxops._numerics.workarounds import unfused

# Shorter sums save little memory.
_MIN_LENGTH = 12
# Terms are added one by one, so longer sums are cut into chunks for accuracy.
_CHUNK = 512
_LARGE, _HUGE = 2**20, 2**24


def _can_stream(x: Array, axes: Axes) -> bool:
    sizes = [x.shape[axis] for axis in axes]
    is_long = is_static(*sizes) and math.prod(sizes) >= _MIN_LENGTH
    # Several leading axes usually mean a stored operand, as in the gradient of a bias.
    are_last = sorted(axes) == list(range(x.ndim - len(axes), x.ndim))
    return is_long and (are_last or len(axes) == 1) and x.dtype.kind == "f"


def _is_likely_to_pay(x: Array, axes: Axes) -> bool:
    """Streaming is slower if the operand is stored anyway, which cannot be seen here.

    Over the last axes it is then 1.5 times slower, and over another about as slow as storing a
    computed operand. Three axes or more suggest pairs of vectors, and so a computed operand.
    """
    if axes[-1] == -1:
        return x.ndim >= 2 and surely_less(_LARGE if x.ndim >= 3 else _HUGE, x.size)
    return x.ndim >= 3 and surely_less(_HUGE, x.size)


def reduce_streaming(
    usual: Callable[[Array, Axes], Array], streamed: Callable[[Array], Array], x: Array, axes: Axes
) -> Array:
    """A reduction with keepdims, by `streamed` if that is likely to pay. It has no derivative.

    `usual(x, axes)` keeps the axes, which may count from the end. `streamed` removes the last axis.
    """
    if not _can_stream(x, axes):
        return usual(x, axes)
    axes = tuple(sorted(axis - x.ndim for axis in axes))

    def lower(target: Target, function: Callable[[Array], Array], x: Array) -> Array:
        if target.platform != "cpu" or target.is_partitioned or not _is_likely_to_pay(x, axes):
            return function(x)
        rows = lax.collapse(jnp.moveaxis(x, axes, range(-len(axes), 0)), x.ndim - len(axes))
        shape = reduced_shape(x.shape, tuple(axis + x.ndim for axis in axes), True)
        return streamed(rows).reshape(shape)

    reduce = custom_vmap(functools.partial(deferred, lower, lambda x: usual(x, axes)))
    reduce.def_vmap(lambda _, __, x: (reduce(x), True))
    return reduce(x)


def streamed_sums(x: Array, *terms: Callable[[Array], Array]) -> list[Array]:
    """The sum of each `term(x)` over the last axis."""
    # Interleaved partial sums hide the latency of an addition. With many more than these, XLA
    # would store `x` rather than repeat its code for each.
    ways = 4 if len(terms) == 1 and x.shape[-1] >= 64 else 2
    chunks = -(-x.shape[-1] // _CHUNK)
    end = x.shape[-1] - x.shape[-1] % (chunks * ways)
    whole = x[..., :end].reshape(*x.shape[:-1], chunks, -1, ways)
    parts = [term(whole[..., i]) for term in terms for i in range(ways)]
    zeros = [jnp.zeros((), x.dtype)] * len(parts)
    sums = lax.reduce(parts, zeros, lambda a, b: list(map(lax.add, a, b)), [x.ndim])
    return [
        functools.reduce(operator.add, sums[i * ways : (i + 1) * ways]).sum(-1)
        + unfused(lambda rest, term=term: term(rest).sum(-1), x[..., end:])
        for i, term in enumerate(terms)
    ]
