"""Telling a reduction whether its operand is pairwise, even if only a later `vmap` makes it so.

In `vmap(jit(lambda a: max(a - b)))` the reduction is traced for one item, whose operand is small.
So the call is staged as a primitive, and its batching rule looks at the operand again.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax import Array

from jaxops._core.internals.avals import traced_types, with_zero_tangents
from jaxops._core.internals.primitives import define_primitive
from jaxops._core.internals.producers import is_pairwise, may_become_pairwise
from jaxops._core.pushforward import over_live_inputs, transposed
from jaxops._core.sharding import explicit_mesh
from jaxops._core.surrogates import show_to_checkify

_Test = Callable[[Array], bool]


def with_pairwise_flag(reduce: Callable[..., Array], x: Array, test: _Test = is_pairwise) -> Array:
    """`reduce(x, is_pairwise=test(x))`. The flag may change the result only by rounding."""
    if test(x):
        return reduce(x, is_pairwise=True)
    if explicit_mesh(x) or not may_become_pairwise(x):  # Sharded reductions never stream.
        return reduce(x, is_pairwise=False)
    types = tuple(traced_types(lambda x: _usual(x, reduce=reduce), x))
    results = _bind(x, reduce=reduce, test=test, types=types)
    show_to_checkify(results)
    return results[0]


def _usual(x: Array, *, reduce: Callable[..., Array], **_: Any) -> list[Array]:
    return [reduce(x, is_pairwise=False)]


def _jvp(arrays: Sequence[Array], tangents: Sequence[Any], **params: Any) -> Any:
    usual = functools.partial(_usual, **params)
    return with_zero_tangents(*jax.jvp(*over_live_inputs(usual, arrays, tangents)))


def _batch(
    arrays: Sequence[Array], dims: Any, vmap: Any, *, reduce: Any, test: _Test, **_: Any
) -> list[Array]:
    def mapped(x: Array, **flag: bool) -> Array:
        return vmap(functools.partial(reduce, **flag), dims[0])(x)

    return [with_pairwise_flag(mapped, arrays[0], test)]


_bind = define_primitive(
    "jaxops_maybe_pairwise",
    result_types=lambda _, *, types, **__: types,
    compute=_usual,
    jvp=_jvp,
    transpose=lambda *args, **params: transposed(functools.partial(_usual, **params), *args),
    batch=_batch,
)
