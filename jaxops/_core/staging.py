"""How kernels are compiled."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
from jax import lax

from jaxops._core.sharding import call_on_any_mesh

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Result = TypeVar("_Result")


def jit_with_options(function: _Function) -> _Function:
    """`jax.jit`, with arrays by position and static options by keyword.

    Options must be normalised first: 2.0 and True would hit the cache entries of 2 and 1.
    """
    parameters = inspect.signature(function).parameters.values()
    options = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]
    return cast(_Function, jax.jit(function, static_argnames=options))


def kernel(function: _Function) -> _Function:
    """Compile a computation once per shape, which keeps eager calls cheap, for any mesh."""

    @functools.wraps(function)
    def on_any_mesh(*arrays: Any, **options: Any) -> Any:
        return call_on_any_mesh(functools.partial(function, **options), *arrays)

    return cast(_Function, jit_with_options(on_any_mesh))


def by_platform(*, cpu: Callable[[], _Result], accelerator: Callable[[], _Result]) -> _Result:
    """Choose a path when the program is lowered, so that one export can serve all platforms."""
    return lax.platform_dependent(cpu=cpu, default=accelerator)
