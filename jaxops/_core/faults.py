"""Faults that are known only at run time: they poison the result, or raise on request."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import Tracer

from jaxops._core.arguments import as_flag
from jaxops._core.dtypes import DType, is_inexact
from jaxops._core.errors import op
from jaxops._core.poison import nan_if
from jaxops._core.raising import raise_if
from jaxops._core.staging import jit_with_options

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Tree = TypeVar("_Tree")

# A user context is part of jit's cache key, so programs of different modes never mix.
_mode = jax.make_user_context("poison")


class _Reports(NamedTuple):
    flags: list[Array]
    inputs: list[Array]


# What the running op has reported, if it is `poisoning`.
_reports: ContextVar[_Reports | None] = ContextVar("jaxops_fault_reports", default=None)


@op
def check_indices(enabled: bool = True) -> AbstractContextManager[None]:
    """Choose what a traced index that is out of range does, inside a `with` block.

    By default a bad read gives NaN in that element, and a bad write or edge gives NaN in the whole
    result; integers give their highest value. Concrete indices always raise IndexError.

    Args:
        enabled: True finds the cause of such a NaN: JAX raises its own runtime error, which holds
            the op, the argument and the value. It costs little, but cannot be exported. False is
            for code that pads with ids out of range: a write is dropped, an edge is padding, an
            integer read is 0, and a list that overflows keeps its first edges.

    Examples:
        >>> from jaxops.geometric import segment_sum
        >>> count = jax.jit(lambda ids: segment_sum([1.0, 1.0], ids, num_segments=2))
        >>> count(jnp.array([1, 2])).tolist()
        [nan, nan]
        >>> with jaxops.check_indices(False):
        ...     count(jnp.array([1, 2])).tolist()
        [0.0, 1.0]
        >>> with jaxops.check_indices():
        ...     try:
        ...         count(jnp.array([1, 2])).block_until_ready()
        ...     except (jax.errors.JaxRuntimeError, ValueError) as failure:
        ...         print("segment_sum: segment_ids holds 2" in str(failure))
        True
    """
    return _in_mode("raise" if as_flag(enabled, "enabled") else "drop")


@contextlib.contextmanager
def _in_mode(mode: str) -> Iterator[None]:
    with _mode(mode):
        yield


def drops_faults() -> bool:
    """Whether this is inside `check_indices(False)`."""
    return _mode.value == "drop"


def raises_faults() -> bool:
    """Whether this is inside `check_indices()`."""
    return _mode.value == "raise"


def raising(is_faulty: Array, template: str, *numbers: Array) -> Array:
    """The flag. Inside `check_indices()`, what depends on it raises if it is true."""
    return raise_if(is_faulty, template, *numbers) if raises_faults() else is_faulty


def report(is_faulty: Callable[[], Array]) -> None:
    """Poison the running op's results if this scalar turns out true, and the op is `poisoning`."""
    if (reports := _reports.get()) is not None and not drops_faults():
        reports.flags.append(is_faulty())


def report_inputs(arrays: Any) -> None:
    """Poison the gradients of these too, beside those of the op's arguments."""
    if (reports := _reports.get()) is not None:
        leaves = jax.tree.leaves(arrays)
        reports.inputs.extend(x for x in leaves if isinstance(x, Tracer) and is_inexact(x.dtype))


@contextlib.contextmanager
def collecting(reports: _Reports | None) -> Iterator[None]:
    """Send reports here. None keeps a user's function from reporting to its op."""
    token = _reports.set(reports)
    try:
        yield
    finally:
        _reports.reset(token)


def poisoning(function: _Function) -> _Function:
    """For an op whose whole result a bad index spoils, as in a write or an edge."""

    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        reports = _Reports([], [])
        with collecting(reports):
            result = function(*args, **kwargs)
            if not reports.flags:
                return result
            report_inputs((args, kwargs))
        return poisoned(result, *reports)

    return cast(_Function, checked)


def poison_of(dtype: DType) -> Any:
    """NaN, or an integer that is out of range again as an index. Bools have no such value."""
    if is_inexact(dtype):
        return np.nan
    return False if dtype == bool else np.iinfo(dtype).max


def poisoned(results: _Tree, flags: Sequence[Array], inputs: Sequence[Array] = ()) -> _Tree:
    """The results or, if any of these scalars is true, poison in them and the inputs' gradients."""
    if drops_faults():
        return results
    return jax.tree.map(lambda x: _poisoned(x, list(flags), list(inputs)), results)


@jit_with_options
def _poisoned(x: Array, flags: list[Array], inputs: list[Array]) -> Array:
    is_faulty = functools.reduce(jnp.logical_or, flags)
    if is_inexact(x.dtype):
        return nan_if(is_faulty, x, inputs)
    return jnp.where(is_faulty, np.asarray(poison_of(x.dtype), x.dtype), x)
