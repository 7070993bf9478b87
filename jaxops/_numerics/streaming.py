"""Reductions that never store their terms, for operands such as `x[:, None] - y`.

On CPU, XLA stores the operand of an ordinary reduction unless it hands both to YNNPACK, which is
unsafe (see `workarounds.unfused`) and takes few kinds of op. But it compiles a reduction of several
arrays itself, together with whatever computes them.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap

from jaxops._core.axes import Axes, reduced_shape
from jaxops._core.deferred import deferred
from jaxops._core.internals.primitives import Target
from jaxops._core.sizes import is_static, surely_less
from jaxops._numerics.workarounds import restoring_nan, unfused

_Tree = TypeVar("_Tree")
Term = Callable[[Array], Array]

# Shorter reductions save too little memory to risk slowing a stored operand.
_MIN_LENGTH = 12
# A pairwise operand is surely computed, so there is no such risk.
_MIN_PAIRWISE_LENGTH = 6
# Terms are added one by one, so longer sums are cut into chunks for accuracy.
_CHUNK = 512
_LARGE, _HUGE = 2**20, 2**24
# How each kind of reduction combines two numbers, and what it starts from.
_KINDS = {"sum": (lax.add, 0.0), "max": (lax.max, -math.inf), "min": (lax.min, math.inf)}


def _can_stream(x: Array, axes: Axes, min_length: int) -> bool:
    sizes = [x.shape[axis] for axis in axes]
    return is_static(*sizes) and math.prod(sizes) >= min_length and x.dtype.kind == "f"


def _are_usual_for_pairs(axes: Axes, rank: int) -> bool:
    """Several leading axes usually mean a stored operand, as in the gradient of a bias."""
    return len(axes) == 1 or sorted(axes) == list(range(rank - len(axes), rank))


def _is_likely_to_pay(x: Array, axes: Axes) -> bool:
    """Streaming is slower if the operand is stored anyway, which often cannot be seen.

    Over the last axes it is then 1.5 times slower, and over another about as slow as storing a
    computed operand. Three axes or more suggest pairs of vectors, and so a computed operand.
    """
    if axes[-1] == -1:
        return x.ndim >= 2 and surely_less(_LARGE if x.ndim >= 3 else _HUGE, x.size)
    return x.ndim >= 3 and surely_less(_HUGE, x.size)


def reduce_streaming(
    usual: Callable[[Array, Axes], _Tree],
    streamed: Callable[[Array], _Tree],
    x: Array,
    axes: Axes,
    is_pairwise: bool = False,
) -> _Tree:
    """A reduction with keepdims, by `streamed` if that is likely to pay. It has no derivative.

    `usual(x, axes)` keeps the axes, which may count from the end. `streamed` removes the last axis.
    It always pays if `producers.is_pairwise` holds for the operand.
    """
    can_stream = _can_stream(x, axes, _MIN_PAIRWISE_LENGTH if is_pairwise else _MIN_LENGTH)
    if not (can_stream and (is_pairwise or _are_usual_for_pairs(axes, x.ndim))):
        return usual(x, axes)
    axes = tuple(sorted(axis - x.ndim for axis in axes))

    def lower(target: Target, function: Callable[[Array], _Tree], x: Array) -> _Tree:
        pays = is_pairwise or _is_likely_to_pay(x, axes)
        if target.platform != "cpu" or target.is_partitioned or not pays:
            return function(x)
        rows = lax.collapse(jnp.moveaxis(x, axes, range(-len(axes), 0)), x.ndim - len(axes))
        shape = reduced_shape(x.shape, tuple(axis + x.ndim for axis in axes), True)
        return jax.tree.map(lambda result: result.reshape(shape), streamed(rows))

    def batched(_: int, __: Any, x: Array) -> tuple[_Tree, Any]:
        results = reduce(x)
        return results, jax.tree.map(lambda _: True, results)

    reduce = custom_vmap(functools.partial(deferred, lower, lambda x: usual(x, axes)))
    reduce.def_vmap(batched)
    return reduce(x)


def streamed_sums(x: Array, *terms: Term) -> list[Array]:
    """The sum of each `term(x)` over the last axis."""
    return streamed_reductions(x, *((term, "sum") for term in terms))


def streamed_reductions(x: Array, *reductions: tuple[Term, str]) -> list[Array]:
    """For each `(term, kind)`, the "sum", "max" or "min" of `term(x)` over the last axis.

    A term may combine its argument with arrays that have one number for each row, and a last axis
    of size 1. Any NaN gives NaN.
    """
    # Interleaved partial results hide the latency of an addition. With many more than these, XLA
    # would store `x` rather than repeat its code for each.
    ways = 4 if len(reductions) == 1 and x.shape[-1] >= 64 else 2
    chunks = -(-x.shape[-1] // _CHUNK)
    end = x.shape[-1] - x.shape[-1] % (chunks * ways)
    whole = x[..., :end].reshape(*x.shape[:-1], -1, ways)
    parts = [
        term(whole[..., i]).reshape(*x.shape[:-1], chunks, -1)
        for term, _ in reductions
        for i in range(ways)
    ]
    kinds = [kind for _, kind in reductions for _ in range(ways)]
    partial = _reduce_together(parts, kinds)
    results = []
    for i, (term, kind) in enumerate(reductions):
        found = _finish(partial[i * ways : (i + 1) * ways], kind)
        if end < x.shape[-1]:
            found = _KINDS[kind][0](found, _finish([term(x[..., end:])], kind))
        results.append(found)
    return results


def streamed_range(x: Array) -> tuple[Array, Array, Array]:
    """The minimum and maximum over the last axis, and an estimate of the mean that is in range.

    Equal elements give equal bounds. For that they must all be computed in one loop, since XLA may
    round them differently in another. So the row is read as two halves that may overlap.
    """
    chunks = -(-x.shape[-1] // _CHUNK)
    length = -(-x.shape[-1] // (2 * chunks)) * chunks
    halves = [a.reshape(*x.shape[:-1], chunks, -1) for a in (x[..., :length], x[..., -length:])]
    shares = [half * (0.5 / length) for half in halves]
    kinds = ["min", "min", "max", "max", "sum", "sum"]
    partial = _reduce_together([*halves, *halves, *shares], kinds)
    low, high, mean = (_finish(partial[i : i + 2], kinds[i]) for i in (0, 2, 4))
    return low, high, jnp.clip(mean, low, high)


def _reduce_together(arrays: list[Array], kinds: list[str]) -> list[Array]:
    """One reduction of several arrays over their last axis."""
    starts = [jnp.full((), _KINDS[kind][1], arrays[0].dtype) for kind in kinds]

    def combine(first: list[Array], second: list[Array]) -> list[Array]:
        return [_KINDS[kind][0](a, b) for kind, a, b in zip(kinds, first, second, strict=True)]

    return lax.reduce(arrays, starts, combine, [arrays[0].ndim - 1])


def _finish(arrays: list[Array], kind: str) -> Array:
    """Combine a few small arrays of one shape, and reduce their last axis."""
    x = functools.reduce(_KINDS[kind][0], arrays)
    if x.shape[-1] == 1:
        return x[..., 0]

    def reduce(x: Array) -> Array:
        result = getattr(jnp, kind)(x, -1, keepdims=True)
        return (result if kind == "sum" else restoring_nan(result, x, (-1,)))[..., 0]

    return unfused(reduce, x)
