"""Dispatch: choosing among the implementations of a step (see `steps.py`) at lowering."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from jaxops._core.internals.primitives import Target, define_setting

# The name of each step's native kernel, if it has one. All other implementations are pure XLA.
NATIVE = "native"

_preference = define_setting("auto")


def _always(*_: Any, **__: Any) -> bool:
    return True


class Implementation(NamedTuple):
    """One way to compute a step. All three functions take the step's arguments.

    Attributes:
        name: The name that `prefer` selects by, and that profiles show.
        run: The computation. It is traced at lowering.
        platforms: Which of "cpu", "cuda" and "tpu" it is a candidate on; by default every platform.
        can_run: Whether it supports these shapes, dtypes and options.
        is_faster: Whether it beats the implementations that are listed after it.
    """

    name: str
    run: Callable[..., Any]
    platforms: tuple[str, ...] | None = None
    can_run: Callable[..., bool] = _always
    is_faster: Callable[..., bool] = _always


def tiles_and_blocks(formula: Callable[..., Any]) -> list[Implementation]:
    """Two implementations of `formula`, which takes the keyword `in_cache`.

    "tiles" works on pieces that fit a CPU's cache, and "blocks" on pieces that fill an accelerator.
    """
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
    """The preferred implementation if it can run, or else the first whose `is_faster` holds."""
    preference = current_preference()
    # A custom call would tie an export to this library, and force sharded operands to be
    # all-gathered.
    is_xla_only = preference == "xla" or target.is_exported or target.is_partitioned
    eligible = [
        candidate
        for candidate in implementations
        if (candidate.platforms is None or target.platform in candidate.platforms)
        and not (is_xla_only and candidate.name == NATIVE)
        and candidate.can_run(*args, **options)
    ]
    preferred = [candidate for candidate in eligible if candidate.name == preference]
    return next(itertools.chain(preferred, (c for c in eligible if c.is_faster(*args, **options))))


def current_preference() -> str:
    """The setting of the enclosing `prefer`: "auto", "xla" or an implementation's name."""
    return _preference.value


@contextlib.contextmanager
def prefer(name: str) -> Iterator[None]:
    """A scope in which implementations of this name are chosen at any size, if they can run."""
    with _preference(name):
        yield
