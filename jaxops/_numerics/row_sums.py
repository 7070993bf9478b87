"""Sums over the last axes that never store their terms, for operands such as `x[:, None] - y`.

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

# Shorter rows save little memory. Longer ones lose accuracy, since terms are added one by one.
_LENGTHS = range(16, 2049)
# This is 1.5 times slower on an operand that is stored anyway, so it is kept for large operands of
# at least three axes, as pairs of vectors have.
_MIN_ELEMENTS, _MIN_RANK = 2**20, 3

_OfRows = Callable[[Array], Array]


def are_rows(x: Array, axes: Axes) -> bool:
    """Whether `reduce_rows` takes this reduction."""
    sizes = [x.shape[axis] for axis in axes]
    is_last = sorted(axes) == list(range(x.ndim - len(axes), x.ndim))
    return is_last and x.dtype.kind == "f" and is_static(*sizes) and math.prod(sizes) in _LENGTHS


def reduce_rows(usual: _OfRows, streamed: _OfRows, x: Array, axes: Axes) -> Array:
    """A reduction with keepdims, by `streamed` if that is likely to pay. It has no derivative.

    Both functions reduce the last axis of an array of any rank, with keepdims.
    """

    def lower(target: Target, function: _OfRows, rows: Array) -> Array:
        is_large = rows.ndim >= _MIN_RANK and surely_less(_MIN_ELEMENTS, rows.size)
        streams = is_large and target.platform == "cpu" and not target.is_partitioned
        return (streamed if streams else function)(rows)

    of_rows = custom_vmap(functools.partial(deferred, lower, usual))
    of_rows.def_vmap(lambda _, __, rows: (of_rows(rows), True))
    found = of_rows(lax.collapse(x, x.ndim - len(axes)))
    return found.reshape(reduced_shape(x.shape, axes, True))


def streamed_sums(x: Array, *terms: _OfRows) -> list[Array]:
    """The sum of each `term(x)` over the last axis, with keepdims. A term must be 0 at 0."""
    # Interleaved partial sums hide the latency of an addition. With many more than these, XLA
    # would store `x` rather than repeat its code for each.
    ways = 4 if len(terms) == 1 else 2
    x = jnp.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, -x.shape[-1] % ways)])
    x = x.reshape(*x.shape[:-1], -1, ways)
    parts = [term(x[..., i]) for term in terms for i in range(ways)]
    zeros = [jnp.zeros((), x.dtype)] * len(parts)
    sums = lax.reduce(parts, zeros, lambda a, b: list(map(lax.add, a, b)), [x.ndim - 2])
    starts = range(0, len(sums), ways)
    return [functools.reduce(operator.add, sums[i : i + ways])[..., None] for i in starts]
