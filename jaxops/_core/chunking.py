"""Chunked `vmap`, for functions that combine each batch item with a large unmapped operand.

A plain `vmap` would hold an intermediate of that operand's size for every item. A function with
`chunked_under_vmap` instead loops over a few items at a time, and recomputes them in the backward
pass. The decorator wraps the function in a primitive, whose batching rule makes that choice.
"""

import functools
import itertools
import typing
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxops._core.dtypes import cast, is_inexact, widen
from jaxops._core.internals.avals import tangent_type, traced_types, with_zero_tangents
from jaxops._core.internals.primitives import define_primitive
from jaxops._core.pushforward import (
    is_live,
    over_live_inputs,
    result_tangents,
    transposed,
    with_zeros,
)
from jaxops._core.recomputing import recomputed, saving_no_copies
from jaxops._core.sharding import vary_like
from jaxops._core.sharing import chunk_elements, elements_of, is_much_larger, map_and_sum
from jaxops._core.surrogates import show_to_checkify

_Function = TypeVar("_Function", bound=Callable[..., Any])
_OfLeaves = Callable[..., list[Array]]

# Operands with fewer elements than this in total are not worth a loop.
_MIN_ELEMENTS = 2**6


class _Mapped(NamedTuple):
    """The type of `MAPPED`, the placeholder for a mapped array. As a pytree it has no leaves."""


MAPPED = _Mapped()


def chunked_under_vmap(
    copied: Callable[..., Any] = lambda *shared: shared,
) -> Callable[[_Function], _Function]:
    """Decorate a function so that `vmap` runs it in chunks when a shared operand is large.

    The function must take arrays by position and options by keyword, and close over no tracer.

    Args:
        copied: Gets the positional arguments, with `MAPPED` in place of each mapped array. Returns
            the unmapped arrays that a plain `vmap` would copy for each item; by default all of
            them.
    """
    return lambda function: _chunked(function, copied)


def _chunked(function: _Function, copied: Callable[..., Any]) -> _Function:
    @functools.wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        sizes = [elements_of([jnp.shape(x)]) for x in jax.tree.leaves(args)]
        if len(sizes) == 1 or sum(sizes) < _MIN_ELEMENTS:
            return function(*args, **options)
        leaves, structure = jax.tree.flatten(vary_like(args, args))
        body = functools.partial(saving_no_copies(function), **options)
        nested = jax.jit(lambda *xs: body(*jax.tree.unflatten(structure, xs)))
        results = _apply(
            lambda *xs: jax.tree.leaves(nested(*xs)),
            lambda *xs: jax.tree.leaves(copied(*jax.tree.unflatten(structure, xs))),
            leaves,
        )
        show_to_checkify(results)
        return jax.tree.unflatten(jax.tree.structure(nested.eval_shape(*leaves)), results)

    return typing.cast(_Function, call)


def _apply(
    function: _OfLeaves, copied: _OfLeaves, arrays: Sequence[Array], copies: int = 0
) -> list[Array]:
    """`copies` is the number of elements that the vmaps inside `function` already copy."""
    types = tuple(traced_types(function, *arrays))
    return _bind(*arrays, function=function, copied=copied, types=types, copies=copies)


def _jvp(
    arrays: Sequence[Array],
    tangents: Sequence[Any],
    *,
    function: _OfLeaves,
    copied: _OfLeaves,
    types: Sequence[Any],
    copies: int,
) -> Any:
    live = list(map(is_live, arrays, tangents))
    may_be_mapped = (flag or not is_inexact(x.dtype) for x, flag in zip(arrays, live, strict=True))
    frozen = copied(*(MAPPED if flag else x for x, flag in zip(arrays, may_be_mapped, strict=True)))
    own = elements_of(x.shape for x in (*itertools.compress(arrays, live), *types))
    if not is_much_larger(max(elements_of(x.shape for x in frozen), copies), own):
        return with_zero_tangents(*jax.jvp(*over_live_inputs(function, arrays, tangents)))

    # A `vmap` around the gradient may yet multiply the copies, or share the large operand that is
    # not differentiated. So both passes stay inside the primitive, and the backward one recomputes.
    count, varies = len(arrays), [is_inexact(t.dtype) for t in types]

    def vjp(*xs: Array) -> list[Array]:
        def of_live(*varied: Array) -> list[Array]:
            supply = iter(varied)
            args = (next(supply) if flag else x for x, flag in zip(xs, live, strict=False))
            return list(itertools.compress(function(*args), varies))

        return list(jax.vjp(of_live, *itertools.compress(xs, live))[1](list(xs[count:])))

    def pullback(saved: Sequence[Array], cotangents: Sequence[Any]) -> list[Array]:
        args = [*saved, *with_zeros(cotangents, out_types)]
        return _apply(vjp, lambda *xs: copied(*xs[:count]), args, copies)

    results = _apply(function, copied, arrays, copies)
    out_types = [tangent_type(x) for x in itertools.compress(results, varies)]
    given = list(itertools.compress(tangents, live))
    return results, result_tangents(pullback, arrays, given, results)


def _transpose(*args: Any, function: _OfLeaves, **_: Any) -> list[Array | None]:
    cotangents, arrays, is_linear = args
    return transposed(function, cotangents, arrays, is_linear)


def _batch(
    arrays: Sequence[Array],
    dims: Sequence[int | None],
    vmap: Callable[..., Any],
    *,
    function: _OfLeaves,
    copied: _OfLeaves,
    types: Sequence[Any],
    copies: int,
) -> list[Array]:
    def items_of(arrays: Sequence[Array]) -> dict[int, Array]:
        pairs = enumerate(zip(arrays, dims, strict=True))
        return {i: jnp.moveaxis(x, dim, 0) for i, (x, dim) in pairs if dim is not None}

    items = items_of(arrays)
    # Shared indices and masks are only read: they make no large array and have no gradient.
    large = copied(*(MAPPED if i in items else x for i, x in enumerate(arrays)))
    shared = max(elements_of(x.shape for x in large if is_inexact(x.dtype)), copies)
    own = elements_of([*(x.shape[1:] for x in items.values()), *(t.shape for t in types)])
    if not is_much_larger(shared, own):
        size = elements_of([next(iter(items.values())).shape[:1]])
        return _apply(vmap(function, tuple(dims)), copied, arrays, size * shared)

    def in_chunks(*arrays: Array) -> list[Array]:
        # Widen before the loop, so that the chunks' gradients are summed in at least 32 bits.
        wide = [widen(x) if is_inexact(x.dtype) else x for x in arrays]

        @recomputed
        def of_item(item: dict[int, Array]) -> tuple[list[Array], list[Array]]:
            return function(
                *(item[i] if i in item else cast(wide[i], x.dtype) for i, x in enumerate(arrays))
            ), []

        return map_and_sum(of_item, vmap, items_of(arrays), shared)[0]

    return _apply(jax.jit(in_chunks), copied, arrays, chunk_elements(items, shared))


_bind = define_primitive(
    "jaxops_chunked",
    result_types=lambda *_, types, **__: types,
    compute=lambda *arrays, function, **_: function(*arrays),
    jvp=_jvp,
    transpose=_transpose,
    batch=_batch,
)
