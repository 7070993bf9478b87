"""The one place that chooses among a step's implementations."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax

from jaxops._core.internals.primitives import Target

# The name of each step's native kernel, if it has one. All other implementations are pure XLA.
NATIVE = "native"

# A user context is part of jit's cache key, so programs of different preferences never mix.
_preference = jax.make_user_context("auto")


def _always(*_: Any, **__: Any) -> bool:
    return True


class Implementation(NamedTuple):
    """One way to compute a step. All three functions take the step's arguments.

    Attributes:
        name: What tests ask for, and profiles show.
        run: The computation. It is traced at lowering.
        platforms: Where it is a candidate, of "cpu", "cuda" and "tpu"; by default everywhere.
        can_run: Whether it handles these shapes, dtypes and options at all.
        is_faster: Whether it beats the implementations that are listed after it.
    """

    name: str
    run: Callable[..., Any]
    platforms: tuple[str, ...] | None = None
    can_run: Callable[..., bool] = _always
    is_faster: Callable[..., bool] = _always


def tiles_and_blocks(formula: Callable[..., Any]) -> list[Implementation]:
    """The formula on parts that fit a CPU's cache, and on parts that fill an accelerator."""
    return [
        Implementation("tiles", functools.partial(formula, in_cache=True), ("cpu",)),
        Implementation("blocks", functools.partial(formula, in_cache=False)),
    ]


def choose(
    implementations: Sequence[Implementation],
    target: Target,
    args: Sequence[Any],
    options: Mapping[str, Any],
) -> Implementation:
    """The preferred implementation if it can run, else the first that is faster at this size."""
    preference = current_preference()
    # A custom call would tie an export to this library, and make a mesh gather its operands.
    is_xla_only = preference == "xla" or target.is_exported or target.is_partitioned
    able = [
        candidate
        for candidate in implementations
        if (candidate.platforms is None or target.platform in candidate.platforms)
        and not (is_xla_only and candidate.name == NATIVE)
        and candidate.can_run(*args, **options)
    ]
    preferred = [candidate for candidate in able if candidate.name == preference]
    return next(itertools.chain(preferred, (c for c in able if c.is_faster(*args, **options))))


def current_preference() -> str:
    """One of "auto" and "xla", or the name of an implementation."""
    return _preference.value


@contextlib.contextmanager
def prefer(name: str) -> Iterator[None]:
    """Take the implementations of this name at any size, wherever they can run."""
    with _preference(name):
        yield


def keeping_preference(rule: Callable[..., Any]) -> Callable[..., Any]:
    """`rule` under the present preference: JAX calls rules after the user's block has ended."""
    return prefer(current_preference())(rule)
