"""`jax.jit` wrappers for the computation inside an op."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax

from jaxops._core.internals.cotangents import guard_if_shared
from jaxops._core.recomputing import saving_no_copies
from jaxops._core.sharding import call_on_any_mesh

_Function = TypeVar("_Function", bound=Callable[..., Any])


def jit_with_options(function: _Function) -> _Function:
    """`jax.jit`, with arrays by position and static options by keyword.

    Options must be normalised first: 2.0 and True would hit the cache entries of 2 and 1.
    """

    def run(options: tuple[tuple[str, Any], ...], *arrays: Any) -> Any:
        return function(*arrays, **dict(options))

    run.__name__ = function.__name__.lstrip("_")  # What profiles and jaxprs show.
    jitted = jax.jit(run, static_argnums=0)

    @functools.wraps(function)
    def call(*arrays: Any, **options: Any) -> Any:
        return jitted(tuple(options.items()), *arrays)

    return cast(_Function, call)


@functools.cache
def _compiled(function: Callable[..., Any]) -> Any:
    @functools.wraps(function)
    def guarded(*arrays: Any, **options: Any) -> Any:
        return guard_if_shared(saving_no_copies(function)(*arrays, **options), arrays)

    @functools.wraps(function)
    def on_any_mesh(*arrays: Any, **options: Any) -> Any:
        return call_on_any_mesh(functools.partial(guarded, **options), *arrays)

    return jit_with_options(on_any_mesh)


def compiled(function: _Function) -> _Function:
    """`jit_with_options` that also works on Explicit meshes. It keeps eager calls cheap.

    The wrapper is cached by function. So use it as a decorator, or inline on a long-lived function
    and never a fresh lambda: `compiled(jnp.tril)(x, k=1)`.
    """
    return _compiled(function)
