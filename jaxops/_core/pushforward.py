"""Forward mode derived from a backward rule.

A pullback (VJP) is linear in its cotangents, and the pushforward (JVP) is its transpose. The
pushforward is staged as a primitive whose own transpose is the pullback, so reverse mode runs a
backward rule exactly as it was written.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxops._core.dtypes import is_inexact
from jaxops._core.internals.avals import is_zero, tangent_type, traced_types, zero_tangent, zeros_of
from jaxops._core.internals.primitives import define_primitive
from jaxops._core.sharing import chunk_elements, elements_of, map_and_sum

# (residuals, cotangents of the outputs, None for those unused) -> cotangents of the inputs
Pullback = Callable[[Sequence[Array], Sequence[Any]], Sequence[Array]]


class _LinearMap(NamedTuple):
    """A derivative as a JVP and a VJP. The primitive's operands are residuals, then tangents."""

    jvp: Callable[[Sequence[Array], Sequence[Array]], list[Array]]
    vjp: Pullback
    num_residuals: int
    out_types: tuple[Any, ...]
    copies: int = 0  # The elements that the vmaps inside `vjp` hold at a time.

    def __repr__(self) -> str:
        return f"{self.num_residuals} residuals"


def pushforward(
    pullback: Pullback,
    residuals: Sequence[Array],
    tangents: Sequence[Array],
    out_types: Sequence[Any],
) -> list[Array]:
    """The output tangents, of `out_types`, for the given input tangents."""

    def jvp(residuals: Sequence[Array], tangents: Sequence[Array]) -> list[Array]:
        zeros = list(map(zeros_of, out_types))
        return jax.vjp(lambda cts: list(pullback(residuals, cts)), zeros)[1](list(tangents))[0]

    linear = _LinearMap(jvp, pullback, len(residuals), tuple(out_types))
    return _bind(*residuals, *tangents, linear=linear)


def result_tangents(
    pullback: Pullback,
    residuals: Sequence[Array],
    live_tangents: Sequence[Array],
    results: Sequence[Array],
) -> list[Any]:
    """The tangents that a primitive's JVP rule returns: symbolic zeros for integers and bools.

    `pullback` takes a cotangent for each inexact result, and gives one for each live tangent.
    """
    varies = [bool(live_tangents) and is_inexact(x.dtype) for x in results]
    types = [tangent_type(x) for x in itertools.compress(results, varies)]
    pushed = iter(pushforward(pullback, residuals, live_tangents, types) if types else ())
    pairs = zip(results, varies, strict=True)
    return [next(pushed) if flag else zero_tangent(x) for x, flag in pairs]


def is_live(x: Array, tangent: Any) -> bool:
    """Whether `x` is being differentiated: it is inexact, and its tangent is no symbolic zero."""
    return not is_zero(tangent) and is_inexact(x.dtype)


def over_live_inputs(
    function: Callable[..., Any], args: Any, tangents: Any
) -> tuple[Callable[..., Any], list[Array], list[Array]]:
    """The arguments for `jax.jvp`, restricted to the arrays for which `is_live` holds.

    Returns `function` as a function of only those arrays, the arrays, and their tangents.
    """
    leaves, structure = jax.tree.flatten(args)
    live = {
        i: tangent
        for i, tangent in enumerate(jax.tree.leaves(tangents, is_leaf=is_zero))
        if is_live(leaves[i], tangent)
    }

    def partial(*varied: Array) -> Any:
        replaced = dict(zip(live, varied, strict=True))
        return function(
            *jax.tree.unflatten(structure, [replaced.get(i, x) for i, x in enumerate(leaves)])
        )

    return partial, [leaves[i] for i in live], list(live.values())


def transposed(
    function: Callable[..., list[Array]],
    cotangents: Sequence[Any],
    arrays: Sequence[Array],
    is_linear: Sequence[bool],
) -> list[Array | None]:
    """Transpose `function` in the arrays that `is_linear` flags. The others get None."""

    def of_linear(*given: Array) -> list[Array]:
        remaining = iter(given)
        pairs = zip(arrays, is_linear, strict=True)
        return function(*(next(remaining) if flag else x for x, flag in pairs))

    linear = list(itertools.compress(arrays, is_linear))
    if any(g is None for g in cotangents):
        cotangents = with_zeros(cotangents, traced_types(of_linear, *linear))
    found = iter(jax.linear_transpose(of_linear, *linear)(list(cotangents)))
    return [next(found) if flag else None for flag in is_linear]


def with_zeros(cotangents: Sequence[Any], types: Sequence[Any]) -> list[Any]:
    """The cotangents, with zeros in place of None for the inexact results that are unused."""
    pairs = zip(cotangents, types, strict=True)
    return [zeros_of(t) if g is None and is_inexact(t.dtype) else g for g, t in pairs]


def _evaluate(*args: Array, linear: _LinearMap) -> list[Array]:
    return linear.jvp(args[: linear.num_residuals], args[linear.num_residuals :])


def _transpose(
    cotangents: Sequence[Array], args: Sequence[Array], _: Any, *, linear: _LinearMap
) -> list[Array | None]:
    return [*[None] * linear.num_residuals, *linear.vjp(args[: linear.num_residuals], cotangents)]


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], **params: Any) -> Any:
    return jax.jvp(*over_live_inputs(functools.partial(_evaluate, **params), primals, tangents))


def _batch(
    args: Sequence[Array],
    dims: Sequence[int | None],
    vmap: Callable[..., Any],
    *,
    linear: _LinearMap,
) -> list[Array]:
    """The batching rule. An unmapped tangent is not broadcast, and its cotangent is summed."""
    args = [x if d is None else jnp.moveaxis(x, d, 0) for x, d in zip(args, dims, strict=True)]
    num_residuals, axes = linear.num_residuals, [None if dim is None else 0 for dim in dims]
    is_shared = [axis is None for axis in axes[num_residuals:]]
    shared = list(map(jax.typeof, itertools.compress(args[num_residuals:], is_shared)))
    per_item = max(elements_of(t.shape for t in shared), linear.copies)

    def jvp(residuals: Sequence[Array], tangents: Sequence[Array]) -> list[Array]:
        in_axes = axes[:num_residuals], axes[num_residuals:]
        return vmap(linear.jvp, in_axes)(list(residuals), list(tangents))

    def vjp(residuals: Sequence[Array], cotangents: Sequence[Any]) -> list[Array]:
        def of_item(item: Any) -> tuple[list[Array], list[Array]]:
            own = [item[0].get(i, x) for i, x in enumerate(residuals)]
            pairs = list(zip(linear.vjp(own, item[1]), is_shared, strict=True))
            return [g for g, flag in pairs if not flag], [g for g, flag in pairs if flag]

        items = {i: x for i, x in enumerate(residuals) if axes[i] == 0}, list(cotangents)
        stacked, sums = map_and_sum(of_item, vmap, items, per_item)
        iterators = iter(stacked), (g.astype(t.dtype) for g, t in zip(sums, shared, strict=True))
        return [next(iterators[flag]) for flag in is_shared]

    types = traced_types(vmap(lambda *_: list(map(zeros_of, linear.out_types)), tuple(axes)), *args)
    mapped = [x for x, axis in zip(args[:num_residuals], axes, strict=False) if axis == 0]
    copies = chunk_elements([*mapped, *types], per_item)
    return _bind(*args, linear=_LinearMap(jvp, vjp, num_residuals, tuple(types), copies))


_bind = define_primitive(
    "jaxops_pushforward",
    result_types=lambda *_, linear: linear.out_types,
    compute=_evaluate,
    jvp=_jvp,
    transpose=_transpose,
    batch=_batch,
)
