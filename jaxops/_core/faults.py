"""Faults that are found only at run time, such as a traced index that is out of range.

What a fault does depends on the mode, which `check_indices` sets:

- "poison", the default: the result becomes NaN, or for integers the dtype's highest value.
- "raise": the compiled program raises an error.
- "drop": the bad index is ignored.

An op that is decorated with `poisoning` collects the flags that its checks pass to `report`.
"""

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
from jaxops._core.internals.primitives import define_setting
from jaxops._core.internals.producers import is_differentiated
from jaxops._core.poison import anchored, nan_if
from jaxops._core.raising import raise_if
from jaxops._core.staging import jit_with_options

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Tree = TypeVar("_Tree")

# A pass over a smaller gradient costs little.
_LARGE = 2**16

_mode = define_setting("poison")


class _Reports(NamedTuple):
    flags: list[Array]
    inputs: list[Array]


# The fault flags and inputs reported so far, if the running op is decorated with `poisoning`.
_reports: ContextVar[_Reports | None] = ContextVar("jaxops_fault_reports", default=None)


@op
def check_indices(enabled: bool = True) -> AbstractContextManager[None]:
    """Choose how a traced index that is out of range is handled, inside a `with` block.

    By default a bad read gives NaN in that element, and a bad write or edge gives NaN in the whole
    result. Integer results get their dtype's highest value instead. A concrete index that is out of
    range always raises IndexError.

    Args:
        enabled: True finds the cause of such a NaN: JAX raises its own runtime error, which names
            the op, the argument and the value. It costs little, but cannot be exported. False is
            for code that pads with ids out of range: a write is dropped, an edge is padding, an
            integer read is 0, and an edge list that overflows keeps its first edges.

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


def raise_if_checking(is_faulty: Array, template: str, *numbers: Array) -> Array:
    """The scalar flag `is_faulty`, which inside `check_indices()` raises if it is true.

    The message is `template.format(*numbers)`. The op's result must depend on the returned flag, or
    else the check is removed as dead code.
    """
    return raise_if(is_faulty, template, *numbers) if raises_faults() else is_faulty


def report(is_faulty: Callable[[], Array]) -> None:
    """Poison the results of the running `poisoning` op, if the scalar `is_faulty()` is true.

    Outside such an op, and in the mode "drop", `is_faulty` is not called.
    """
    if (reports := _reports.get()) is not None and not drops_faults():
        reports.flags.append(is_faulty())


def report_inputs(arrays: Any) -> None:
    """On a fault, poison the gradients of these arrays too, not only of the op's arguments."""
    if (reports := _reports.get()) is not None:
        leaves = jax.tree.leaves(arrays)
        reports.inputs.extend(x for x in leaves if isinstance(x, Tracer) and is_inexact(x.dtype))


@contextlib.contextmanager
def collect_faults(reports: _Reports | None) -> Iterator[None]:
    """A scope whose faults go to `reports`. Pass None to isolate a user's function from its op."""
    token = _reports.set(reports)
    try:
        yield
    finally:
        _reports.reset(token)


def poisoning(function: _Function) -> _Function:
    """Decorate an op whose whole result is invalid if one index is bad, such as a scatter.

    If any flag that the op passes to `report` is true, all its results and the gradients of its
    inputs are poisoned.
    """

    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        reports = _Reports([], [])
        # An argument that is passed twice stays one array, which an op may notice.
        given = {id(x): x for x in (*args, *kwargs.values())}
        pairs = {key: anchored(x) for key, x in given.items() if _has_large_gradient(x)}
        if pairs:
            args = tuple(pairs.get(id(x), [x])[0] for x in args)
            kwargs = {name: pairs.get(id(x), [x])[0] for name, x in kwargs.items()}
        with collect_faults(reports):
            result = function(*args, **kwargs)
            if not reports.flags:
                return result
            report_inputs([pairs[key][1] if key in pairs else x for key, x in given.items()])
        return poisoned(result, *reports)

    return cast(_Function, checked)


def _has_large_gradient(x: Any) -> bool:
    """Only then is `anchored` used: a scan would save the array that it returns for each step."""
    return isinstance(x, Tracer) and is_inexact(x.dtype) and is_differentiated(x, _LARGE)


def poison_of(dtype: DType) -> Any:
    """The value that marks a bad result: NaN, or the highest integer, which is a bad index too.

    Bools have no such value, and get False.
    """
    if is_inexact(dtype):
        return np.nan
    return False if dtype == bool else np.iinfo(dtype).max


def poisoned(results: _Tree, flags: Sequence[Array], inputs: Sequence[Array] = ()) -> _Tree:
    """Poison `results` and the gradients of `inputs`, if any of the scalar `flags` is true."""
    if drops_faults():
        return results
    return jax.tree.map(lambda x: _poisoned(x, list(flags), list(inputs)), results)


@jit_with_options
def _poisoned(x: Array, flags: list[Array], inputs: list[Array]) -> Array:
    is_faulty = functools.reduce(jnp.logical_or, flags)
    if is_inexact(x.dtype):
        return nan_if(is_faulty, x, inputs)
    return jnp.where(is_faulty, np.asarray(poison_of(x.dtype), x.dtype), x)
