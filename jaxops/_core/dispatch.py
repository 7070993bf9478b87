"""The one place that chooses among a step's implementations, and the user's say in it."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax

from jaxops._core.arguments import describe
from jaxops._core.errors import error, op
from jaxops._core.internals import Site

# The name of each step's native kernel, if it has one. All other implementations are pure XLA.
NATIVE = "native"
_CHOICES = ("auto", "xla", NATIVE)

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
        pays: Whether it beats the implementations that are listed after it.
    """

    name: str
    run: Callable[..., Any]
    platforms: tuple[str, ...] | None = None
    can_run: Callable[..., bool] = _always
    pays: Callable[..., bool] = _always


def choose(
    implementations: Sequence[Implementation],
    site: Site,
    args: Sequence[Any],
    options: Mapping[str, Any],
) -> Implementation:
    """The preferred implementation if it can run, else the first that pays."""
    preference = current_preference()
    # A custom call would tie an export to this library, and make a mesh gather its operands.
    is_xla_only = preference == "xla" or site.is_exported or site.is_partitioned
    able = [
        candidate
        for candidate in implementations
        if (candidate.platforms is None or site.platform in candidate.platforms)
        and not (is_xla_only and candidate.name == NATIVE)
        and candidate.can_run(*args, **options)
    ]
    preferred = [candidate for candidate in able if candidate.name == preference]
    return next(itertools.chain(preferred, (c for c in able if c.pays(*args, **options))))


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


@op
def use_implementation(implementation: str) -> contextlib.AbstractContextManager[None]:
    """Choose how message passing, `cdist`, `pdist` and `linalg` are computed inside a `with` block.

    The choice holds for the ops called in the block, and for their derivatives. It works around
    a jitted function, which is compiled once for each choice, and inside one. It holds for the
    calling thread alone. Every implementation obeys the same rules; results may differ in rounding.

    Args:
        implementation: "auto", the default, takes the fastest implementation for each call.
            "xla" takes the fastest that is pure XLA. "native" takes a native kernel wherever one
            applies.

    Raises:
        ValueError: For any other name.
        RuntimeError: For "native", if the library of native kernels is absent. This version of
            jaxops has none.

    Examples:
        >>> with jaxops.use_implementation("xla"):
        ...     jaxops.cdist([[0.0, 0.0]], [[3.0, 4.0]]).tolist()
        [[5.0]]
    """
    name = implementation.lower() if isinstance(implementation, str) else None
    if name not in _CHOICES:
        raise error(
            ValueError,
            f"implementation must be 'auto', 'xla' or 'native', got {describe(implementation)}.",
        )
    if name == NATIVE:
        raise error(
            RuntimeError,
            "'native' needs the library of native kernels, and this version of jaxops has none. "
            "Use 'auto' or 'xla'; both run every op on XLA.",
        )
    return prefer(name)
