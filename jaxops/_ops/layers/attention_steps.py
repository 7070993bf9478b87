"""The steps of attention. Neither a kernel nor XLA holds the scores of all queries at once."""

from collections.abc import Callable
from typing import Any

import jax
from jax import Array

from jaxops._core.dispatch import Implementation, tiles_and_blocks
from jaxops._core.dtypes import accumulation_dtype, cast, widen
from jaxops._core.steps import step
from jaxops._native.calls import call, is_native_float, native
from jaxops._ops.layers import attention_batching as batching
from jaxops._ops.layers import attention_xla as in_xla
from jaxops._ops.layers.attention_operands import Attention, Operands, Statistics

# With fewer products of a query and a key, calling the kernel costs more than it saves.
_MIN_SCORES = 1024
# The kernel packs each head's keys and values, which is not worth it for a small head. Nor is it
# for very few queries, unless something is hidden: XLA must then search the operands for NaN.
_MIN_QUERIES, _MIN_HEAD_SCORES = 4, 512


def _result_types(x: Operands) -> tuple[Any, Statistics]:
    (batch, length, heads, _), dtype = x.q.shape, accumulation_dtype(x.q.dtype)
    statistic = jax.ShapeDtypeStruct((batch, heads, length), dtype)
    result = jax.ShapeDtypeStruct((batch, length, heads, x.v.shape[3]), dtype)
    return result, Statistics(statistic, statistic)


def _gradient_types(x: Operands) -> list[Any]:
    return [jax.ShapeDtypeStruct(a.shape, accumulation_dtype(a.dtype)) for a in x[:3]]


def _asked(gradients: Any, by_keys: bool) -> Any:
    return gradients if by_keys else (gradients[0], None, None)


def _call(kernel: str, types: Any, x: Operands, *others: Any, how: Attention) -> Any:
    q, k, v = map(widen, x[:3])
    mask = x.mask if x.mask is None or x.mask.dtype == bool else cast(x.mask, q.dtype)
    scale = q.shape[3] ** -0.5 if how.scale is None else how.scale
    options: dict[str, Any] = {"masked": mask is not None, "causal": how.is_causal}
    return call(
        kernel, jax.tree.leaves(types), q, k, v, mask, *others, scale=float(scale), **options
    )


def _attend_by_kernel(x: Operands, *, how: Attention, **_: Any) -> tuple[Array, Statistics]:
    result, *statistics = _call("attend", _result_types(x), x, how=how)
    return result, Statistics(*statistics)


def _vjp_by_kernel(x: Operands, *others: Any, how: Attention, by_keys: bool, **_: Any) -> Any:
    return *_asked(_call("attend_vjp", _gradient_types(x), x, *others, how=how), by_keys), None


def _implementations(by_kernel: Callable[..., Any], formula: Any) -> list[Implementation]:
    def can_run(x: Operands, *_: Any, how: Attention, by_mask: bool = False, **__: Any) -> bool:
        is_plain = not (how.dropout or by_mask)
        return is_plain and is_native_float(accumulation_dtype(x.q.dtype)) and x.q.size > 0

    def is_faster(x: Operands, *_: Any, how: Attention, **__: Any) -> bool:
        # Both steps have one rule: the backward kernel needs maxima with its own rounding.
        batch, length, heads, _width = x.q.shape
        scores = length * x.k.shape[1]
        hides = how.is_causal or x.mask is not None
        is_long = (hides or length >= _MIN_QUERIES) and scores >= _MIN_HEAD_SCORES
        return is_long and batch * heads * scores >= _MIN_SCORES

    return [native(by_kernel, can_run, is_faster=is_faster), *tiles_and_blocks(formula)]


_BATCHING: dict[str, Any] = {
    "batch": batching.batch,
    "should_merge": batching.should_merge,
    "merge_avoids_copies": batching.merge_avoids_copies,
    "counts_items": True,
}


@step(_implementations(_vjp_by_kernel, in_xla.attend_vjp), **_BATCHING)
def attend_vjp(
    x: Operands,
    g: Array,
    result: Array,
    statistics: Statistics,
    *,
    how: Attention,
    by_keys: bool,
    by_mask: bool,
) -> Any:
    """The gradients of the queries, the keys and values if `by_keys`, and the mask if `by_mask`.

    Only the kernel reads the results of `attend`, so no derivative passes through them.
    """
    dtype = accumulation_dtype(x.q.dtype)
    d_mask = jax.ShapeDtypeStruct(x.mask.shape, dtype) if by_mask else None
    return *_asked(_gradient_types(x), by_keys), d_mask


def _backward(g: Any, results: Any, x: Operands, *, live: tuple[Operands], how: Attention) -> Any:
    if results[0] is None:  # A transpose, in the values, is given no results.
        results = attend(x, how=how)
    saved = jax.lax.stop_gradient(results)
    by_keys, by_mask = live[0].k or live[0].v, bool(live[0].mask)
    found = attend_vjp(x, g[0], *saved, how=how, by_keys=by_keys, by_mask=by_mask)
    pairs = zip(found, x, strict=False)
    return (Operands(*(d if d is None else cast(d, a.dtype) for d, a in pairs)),)


@step(
    _implementations(_attend_by_kernel, in_xla.attend),
    backward=_backward,
    is_linear=lambda live, **_: not (live.q or live.k or live.mask),
    shows_nan=False,
    **_BATCHING,
)
def attend(x: Operands, *, how: Attention) -> Any:
    """The result in the accumulation dtype, and `Statistics`, which have no derivative."""
    return _result_types(x)
