"""Arithmetic on sizes, in NumPy. It compiles nothing, keeps 64 bits, and takes symbolic sizes.

Each rule is a short cut for the plain cases of an op. All else is left to the op's translation,
which also words the errors.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.errors import InconclusiveDimensionOperation

from jaxops._core.arguments import is_readable
from jaxops._core.sizes import is_static, is_symbolic
from jaxops._models.operands import as_known, as_known_list, holding_sizes
from jaxops._models.program import Op

# A constant of at most this many elements stays in NumPy.
SMALL = 64
# The rules widen integers to int32 or int64, so narrower ones are left to the translations.
_DTYPES = (bool, np.int32, np.int64, np.float32, np.float64, object)


class _NotPlainError(ValueError):
    """The operands are not ones that a rule handles."""


def on_host(op: Op, operands: list[Any], *, is_wanted: bool) -> Any:
    """The op's result, or None unless it works on sizes.

    Concrete JAX arrays count as sizes only if the result `is_wanted` while tracing.
    """
    name = op.name.removesuffix("_")
    if name not in _RULES or isinstance(operands[0], jax.core.Tracer):
        return None
    try:
        arrays = [_as_host(x, is_wanted) for x in operands]
        has_floats = any(x.dtype.kind == "f" for x in jax.tree.leaves(arrays[0]))
        if has_floats and not (is_wanted and name in _FOR_FLOATS):
            return None
        with np.errstate(all="raise"):
            return _typed(_RULES[name](*arrays, **op.attributes), op)
    except (InconclusiveDimensionOperation, ArithmeticError, IndexError, TypeError, ValueError):
        return None


def _require(condition: Any) -> None:
    if not condition:
        raise _NotPlainError


def _as_host(x: Any, takes_jax_arrays: bool) -> Any:
    if isinstance(x, list):
        return [_as_host(item, takes_jax_arrays) for item in x]
    is_concrete = takes_jax_arrays and isinstance(x, jax.Array) and is_readable(x)
    _require(is_concrete or isinstance(x, np.ndarray))
    # A long vector of integers is usually the range that a loop runs over.
    _require(x.size <= SMALL or (x.ndim == 1 and x.dtype.kind == "i"))
    _require(x.dtype in _DTYPES)
    return np.asarray(x)


def _typed(result: Any, op: Op) -> Any:
    """Objects become integers again once none is symbolic."""
    if isinstance(result, list):
        return [_typed(x, op) for x in result]
    x = np.asarray(result, object if is_symbolic(result) else None)
    if x.dtype != object:
        return x
    dtype = "int32" if op.results[0].dtype == "int32" else "int64"
    return x.astype(holding_sizes(dtype) if any(map(is_symbolic, x.flat)) else dtype)


def _elementwise(function: Callable[[Any, Any], Any], *, gives_flags: bool = False) -> Any:
    """A rule from a function of two Python numbers or symbolic sizes."""

    def rule(x: np.ndarray, y: np.ndarray) -> Any:
        dtype = np.dtype(bool) if gives_flags else np.result_type(x, y)
        _require(gives_flags or dtype.kind != "b")
        if x.ndim == y.ndim == 0:
            return np.asarray(function(x.item(), y.item()), dtype)
        _require(np.broadcast(x, y).size <= SMALL)
        return np.frompyfunc(function, 2, 1)(x, y).astype(dtype)

    return rule


def _equal(a: Any, b: Any) -> bool:
    """JAX's `==` is false for symbolic sizes that may yet be equal, while `<` raises."""
    return a == b or not (a < b or a > b or a != a or b != b)


def _scale(x: np.ndarray, factor: np.ndarray, *, bias: Any, bias_after_scale: bool) -> Any:
    number = factor.item()
    if x.dtype.kind != "f":
        _require(x.dtype != bool and number % 1 == 0 and bias % 1 == 0)
        number, bias = number if is_symbolic(number) else int(number), int(bias)
    return np.asarray(x * number + bias if bias_after_scale else (x + bias) * number, x.dtype)


def _cast(x: np.ndarray, *, dtype: str) -> np.ndarray:
    if x.dtype == object:
        _require(dtype in ("int32", "int64"))
        return x
    _require(dtype in ("bool", "int32", "int64", "float32", "float64"))
    return x.astype(dtype)


def _slice(
    x: np.ndarray, starts: Any, ends: Any, *, axes: Any, decrease_axis: Any, **_: Any
) -> Any:
    _require(x.ndim == 1)
    start, end = as_known(starts, ""), as_known(ends, "")
    _require(is_static(start, end) and axes in ((0,), (-1,)))
    return x[start, ...] if decrease_axis else x[start:end]


def _strided_slice(x: np.ndarray, *bounds: Any, axes: Any) -> np.ndarray:
    start, end, step = (as_known(bound, "") for bound in bounds)
    _require(x.ndim == 1 and is_static(start, end, step) and step > 0 and axes in ((0,), (-1,)))
    return x[start:end:step]


def _with_item(x: np.ndarray, value: Any, *bounds: Any, decrease_axes: Any, **_: Any) -> Any:
    """`x[i] = value`, as in `shape[-1] = size`. The result keeps the dtype of `x`."""
    _require(x.ndim == 1 and decrease_axes and x.dtype != bool and value.dtype.kind != "f")
    changed = x.astype(object if value.dtype == object else x.dtype)
    changed[as_known(bounds[0], "")] = value.item()
    return changed


def _gather(x: np.ndarray, index: np.ndarray, axis: np.ndarray) -> Any:
    _require(index.ndim <= 1 and index.dtype.kind == "i")
    return np.take(x, index, axis.item())


def _reshape(x: np.ndarray, shape: Any) -> np.ndarray:
    sizes = as_known_list(shape, "")
    _require(is_static(*sizes) and all(size > 0 or size == -1 for size in sizes))
    return x.reshape(sizes)


def _full(value: np.ndarray, shape: Any, *, dtype: str) -> np.ndarray:
    sizes = as_known_list(shape, "")
    _require(is_static(*sizes) and math.prod(sizes) <= SMALL and dtype in ("int32", "int64"))
    return np.broadcast_to(_cast(value, dtype=dtype).reshape(()), sizes)


def _reduction(function: Callable[..., Any]) -> Any:
    def rule(x: np.ndarray, axis: Any, *, keepdim: bool, dtype: Any = None, **_: Any) -> Any:
        axes = as_known_list(axis, "")
        _require(x.ndim <= 1 and axes in ((), (0,), (-1,)) and dtype is None and x.dtype != bool)
        return np.asarray(function(x.ravel().tolist()), object).reshape((1,) * keepdim * x.ndim)

    return rule


def _flags(function: Callable[..., Any]) -> Any:
    def rule(*flags: np.ndarray) -> Any:
        _require(all(x.dtype == bool for x in flags))
        return function(*flags)

    return rule


_COMPARISONS = {
    "equal": _equal,
    "not_equal": lambda a, b: not _equal(a, b),
    "less_than": operator.lt,
    "less_equal": operator.le,
    "greater_than": operator.gt,
    "greater_equal": operator.ge,
}
_ARITHMETIC = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "maximum": jax.core.max_dim,
    "minimum": jax.core.min_dim,
}
# What a loop over times, or a size times a ratio, needs.
_FOR_FLOATS = {*_COMPARISONS, "add", "subtract", "multiply", "scale", "cast", "full_with_tensor"}

_RULES: dict[str, Callable[..., Any]] = {
    **{name: _elementwise(f, gives_flags=True) for name, f in _COMPARISONS.items()},
    **{name: _elementwise(f) for name, f in _ARITHMETIC.items()},
    "logical_and": _flags(np.logical_and),
    "logical_or": _flags(np.logical_or),
    "logical_not": _flags(np.logical_not),
    "scale": _scale,
    "increment": lambda x, *, value: _scale(x, np.array(1), bias=value, bias_after_scale=True),
    "cast": _cast,
    "slice": _slice,
    "strided_slice": _strided_slice,
    "set_value_with_tensor": _with_item,
    "set_value": lambda x, *bounds, values, **attributes: _with_item(
        x, np.array(values).astype(np.int64), *bounds, **attributes
    ),
    "gather": _gather,
    "index_select": lambda x, index, *, axis: _gather(x, index.ravel(), np.array(axis)),
    "stack": lambda tensors, *, axis: np.stack(tensors, axis),
    "concat": lambda tensors, axis: np.concatenate(tensors, axis.item()),
    "split_with_num": lambda x, axis, *, num: np.split(x, num, axis.item()),
    "reshape": _reshape,
    "squeeze": lambda x, axes: np.squeeze(x, as_known_list(axes, "") or None),
    "unsqueeze": lambda x, axis: np.expand_dims(x, as_known(axis, "")),
    "full_with_tensor": _full,
    "prod": _reduction(math.prod),
    "sum": _reduction(sum),
    "max": _reduction(functools.partial(functools.reduce, jax.core.max_dim)),
    "min": _reduction(functools.partial(functools.reduce, jax.core.min_dim)),
}
