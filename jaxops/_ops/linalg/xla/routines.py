"""The three sets of routines from which the matrix steps are built in XLA, and when each pays."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from jax import Array

from jaxops._core.dispatch import Implementation
from jaxops._core.sizes import surely_less
from jaxops._numerics.loops import map_windows
from jaxops._numerics.workarounds import lapack_batch_limit
from jaxops._ops.linalg.matrices import is_tiny
from jaxops._ops.linalg.xla import library, written_out

# Fewer tiny matrices gain nothing over the library.
_MIN_WRITTEN_OUT_BATCH = 256


class Routines(NamedTuple):
    """What a step's formula gets as its first argument.

    Attributes:
        factor: `(a)` gives packed factors and pivots.
        triangular_solve: `(t, b, lower=, transpose=)`, by the unit lower or the upper triangle.
        run: `(function, *arrays, cost=1, **options)` calls a function that takes about `cost` n³
            steps a matrix.
    """

    factor: Callable[..., Any]
    triangular_solve: Callable[..., Array]
    run: Callable[..., Any]


def _at_once(function: Callable[..., Any], *arrays: Array, cost: int = 1, **options: Any) -> Any:
    return function(*arrays, **options)


def _in_windows(function: Callable[..., Any], *arrays: Array, cost: int = 1, **options: Any) -> Any:
    """A few matrices at a time: LAPACK then cannot hang, and they stay in cache."""
    (_, rows, columns), others = arrays[0].shape, arrays[-1].shape[1:]
    limit = lapack_batch_limit(rows, columns, others, arrays[0].dtype, cost)
    return map_windows(functools.partial(function, **options), arrays, limit)


def swap_rows(b: Array, pivots: Array, *, undo: bool) -> Array:
    """Apply the pivots' row exchanges to `b`, or take them back."""
    return (written_out if is_tiny(*b.shape[1:]) else library).swap_rows(b, pivots, undo=undo)


_WRITTEN_OUT = Routines(written_out.factor, written_out.triangular_solve, _at_once)
_LIBRARY = Routines(library.factor, library.triangular_solve, _at_once)


def implementations(
    formula: Callable[..., Any], *, writes_out: bool = True
) -> list[Implementation]:
    """The formula on each set of routines. Its first array must be the matrices."""

    def can_write_out(a: Array, *_: Any, **__: Any) -> bool:
        return is_tiny(*a.shape[1:])

    def is_long_batch(a: Array, *_: Any, **__: Any) -> bool:
        return not surely_less(a.shape[0], _MIN_WRITTEN_OUT_BATCH)

    def on(routines: Routines) -> Callable[..., Any]:
        return functools.partial(formula, routines)

    tiny = Implementation("written_out", on(_WRITTEN_OUT), None, can_write_out, is_long_batch)
    return [
        *([tiny] if writes_out else []),
        Implementation("windows", on(_LIBRARY._replace(run=_in_windows)), ("cpu",)),
        Implementation("library", on(_LIBRARY)),
    ]
