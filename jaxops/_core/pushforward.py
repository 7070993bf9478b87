"""Forward mode from a backward rule.

A pullback is linear, and the pushforward is its transpose. It is staged as a primitive whose own
transpose is the pullback, so reverse mode runs a backward rule exactly as it was written.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from jaxops._core.dtypes import is_inexact

# (residuals, cotangents of the outputs) -> cotangents of the inputs
Pullback = Callable[[Sequence[Array], Sequence[Array]], Sequence[Array]]

_pushforward_p = Primitive("jaxops_pushforward")
_pushforward_p.multiple_results = True


def pushforward(
    pullback: Pullback,
    residuals: Sequence[Array],
    tangents: Sequence[Array],
    out_types: Sequence[Any],
) -> list[Array]:
    """The output tangents, of `out_types`, for the given input tangents."""
    return _pushforward_p.bind(
        *residuals, *tangents, pullback=pullback, kept=len(residuals), out_types=tuple(out_types)
    )


def _is_zero(tangent: Any) -> bool:
    return isinstance(tangent, SymbolicZero | ad.Zero)


def over_live_inputs(
    function: Callable[..., Any], args: Any, tangents: Any
) -> tuple[Callable[..., Any], list[Array], list[Array]]:
    """`function` of only those arrays whose tangents are live, the arrays, and the tangents."""
    leaves, structure = jax.tree.flatten(args)
    live = {
        i: tangent
        for i, tangent in enumerate(jax.tree.leaves(tangents, is_leaf=_is_zero))
        if not _is_zero(tangent) and is_inexact(leaves[i].dtype)
    }

    def partial(*varied: Array) -> Any:
        replaced = dict(zip(live, varied, strict=True))
        return function(
            *jax.tree.unflatten(structure, [replaced.get(i, x) for i, x in enumerate(leaves)])
        )

    return partial, [leaves[i] for i in live], list(live.values())


def _zeros(types: Sequence[Any]) -> list[Array]:
    return [ad.zeros_like_aval(aval) for aval in types]


def _evaluate(*args: Array, pullback: Pullback, kept: int, out_types: Sequence[Any]) -> list[Array]:
    _, transposed = jax.vjp(lambda cts: list(pullback(args[:kept], cts)), _zeros(out_types))
    return transposed(list(args[kept:]))[0]


def _transpose(
    cotangents: Sequence[Any], *args: Any, pullback: Pullback, kept: int, out_types: Sequence[Any]
) -> list[Array | None]:
    gradients = pullback(args[:kept], [jnp.asarray(ad.instantiate_zeros(ct)) for ct in cotangents])
    wanted = zip(gradients, map(ad.is_undefined_primal, args[kept:]), strict=True)
    return [None] * kept + [gradient if is_wanted else None for gradient, is_wanted in wanted]


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], **params: Any) -> Any:
    return jax.jvp(*over_live_inputs(functools.partial(_evaluate, **params), primals, tangents))


def _batch(
    axis_data: Any,
    args: Sequence[Array],
    dims: Sequence[int | None],
    *,
    pullback: Pullback,
    kept: int,
    out_types: Sequence[Any],
) -> tuple[list[Array], list[int | None]]:
    if all(dim is None for dim in dims):
        return pushforward(pullback, args[:kept], args[kept:], out_types), [None] * len(out_types)

    def vmap(function: Callable[..., Any], in_axes: Any) -> Callable[..., Any]:
        return jax.vmap(function, in_axes, spmd_axis_name=axis_data.spmd_name)

    def batched_pullback(residuals: Sequence[Array], cts: Sequence[Array]) -> Sequence[Array]:
        return vmap(pullback, (list(dims[:kept]), 0))(list(residuals), cts)

    # The pullback gives each batch item its own cotangent, so every tangent needs the batch axis.
    tangents = vmap(lambda *items: items[kept:], tuple(dims))(*args)
    batched_types = jax.make_jaxpr(vmap(lambda _: _zeros(out_types), 0))(tangents).out_avals
    outputs = pushforward(batched_pullback, args[:kept], tangents, batched_types)
    return outputs, [0] * len(outputs)


_pushforward_p.def_impl(_evaluate)
_pushforward_p.def_abstract_eval(lambda *_, out_types, **__: list(out_types))
mlir.register_lowering(_pushforward_p, mlir.lower_fun(_evaluate, multiple_results=True))
ad.primitive_transposes[_pushforward_p] = _transpose
ad.primitive_jvps[_pushforward_p] = _jvp
batching.fancy_primitive_batchers[_pushforward_p] = _batch
