"""Evenly spaced values, and the identity matrix."""

from __future__ import annotations

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from jaxops._core.arguments import (
    ArrayLike,
    IntLike,
    are_readable,
    as_real_array,
    as_size,
    as_static_number,
    check_integers_fit,
)
from jaxops._core.dtype_arguments import as_dtype
from jaxops._core.dtypes import (
    DType,
    accumulation_dtype,
    inexact_dtype,
    is_inexact,
    real_dtype,
)
from jaxops._core.errors import error, op
from jaxops._core.scalars import as_scalar
from jaxops._core.sizes import Size, check_result_size, is_symbolic
from jaxops._core.staging import compiled
from jaxops._numerics.integer_means import integer_mean
from jaxops._numerics.piecewise import lerp_exact_ends
from jaxops._numerics.workarounds import exact_divide
from jaxops._ops.creation.conversion import converted


def _as_bound(value: Any, name: str) -> Any:
    number = value if is_symbolic(value) else as_static_number(value, name)
    if isinstance(number, float) and not math.isfinite(number):
        raise error(ValueError, f"{name} must be finite, got {number}.")
    return number


@op
def arange(
    start: ArrayLike = 0,
    end: ArrayLike | None = None,
    step: ArrayLike = 1,
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Array:
    """The values from `start` up to but excluding `end`. Floats are rounded once, from float64.

    Args:
        start: Static. Given alone, it is the end, and the start is 0.
        end: Static. If it does not lie in the step's direction, the result is empty.
        step: Static, and not 0.
        dtype: Static. By default JAX's default integer, or float32 if any of the three is a float.

    Returns:
        A vector.

    Examples:
        >>> jaxops.arange(5, 0, -2).tolist()
        [5, 3, 1]
    """
    given = {"start": 0, "end": start} if end is None else {"start": start, "end": end}
    first, last, stride = bounds = [_as_bound(v, k) for k, v in {**given, "step": step}.items()]
    has_float = any(isinstance(bound, float) for bound in bounds)
    dtype = as_dtype(dtype, np.float32 if has_float else np.int64)
    if stride == 0:
        raise error(ValueError, "step must not be 0.")
    if dtype == bool or not (is_inexact(dtype) or first % 1 == stride % 1 == 0):
        raise error(TypeError, f"dtype {dtype} cannot hold steps of {stride} from {first}.")
    if any(map(is_symbolic, bounds)):
        if any(isinstance(bound, float) and bound % 1 for bound in bounds):
            raise error(ValueError, f"beside a symbolic size, all must be whole, got {bounds}.")
        first, last, stride = (b if is_symbolic(b) else int(b) for b in bounds)
        count = jax.core.max_dim(-((first - last) // stride), 0)
        return _progression(jnp.asarray(first), jnp.asarray(stride), count=count, dtype=dtype)
    count = max(
        _float_range_length(first, last, stride, dtype)
        if has_float
        else -((first - last) // stride),
        0,
    )
    check_result_size((count,))
    if is_inexact(dtype):
        return converted(first + stride * np.arange(count, dtype=np.float64), "the range", dtype)
    first, stride = int(first), int(stride)
    check_integers_fit(
        np.array([first, first + stride * (count - 1)][:count], object), dtype, "the range"
    )
    # Integer arithmetic is modular, so the values are right even if the step wraps in the dtype.
    wrapped = np.array([first % 2**64, stride % 2**64], np.uint64).astype(dtype)
    return _progression(*wrapped, count=count, dtype=dtype)


def _float_range_length(first: float, last: float, step: float, dtype: DType) -> int:
    """The number of elements in a range of floats.

    Paddle divides in float32, where 2.1 / 0.3 is not above 7. A float32 range does the same, unless
    float32 is too coarse for the step or the bounds are near its limits.
    """
    steps = (last - first) / step
    largest = max(abs(first), abs(last), abs(step))
    if dtype == np.float32 and 1e-30 < largest < min(abs(step) * 2**20, 1e38):
        steps = float((np.float32(last) - np.float32(first)) / np.float32(step))
    return math.ceil(steps)


@compiled
def _progression(first: Array, step: Array, *, count: Size, dtype: DType) -> Array:
    wide = accumulation_dtype(dtype) if is_inexact(dtype) else dtype
    return (first.astype(wide) + step.astype(wide) * lax.iota(wide, count)).astype(dtype)


@op
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: IntLike,
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Array:
    """`num` evenly spaced values from `start` on. Of two or more, the last is exactly `stop`.

    Args:
        start: One real number, which may be traced and then gets a gradient.
        stop: Likewise.
        num: Static; it may be 0.
        dtype: Static; float32 by default. Integers are truncated toward zero.

    Returns:
        A vector of `num` values.

    Examples:
        >>> jaxops.linspace(0, 1, 3).tolist()
        [0.0, 0.5, 1.0]
    """
    count, dtype = as_size(num, "num", minimum=0), as_dtype(dtype, np.float32)
    check_result_size((count,))
    ends = {"start": start, "stop": stop}
    if are_readable(start, stop, count):
        first, last = (_as_bound(value, key) for key, value in ends.items())
        return converted(np.linspace(first, last, count), "the range", dtype)
    arrays = (as_scalar(as_real_array(value, key), key) for key, value in ends.items())
    return _traced_linspace(*arrays, count=count, dtype=dtype)


@compiled
def _traced_linspace(start: Array, stop: Array, *, count: Size, dtype: DType) -> Array:
    if dtype.kind in "iu" and not (is_inexact(start.dtype) or is_inexact(stop.dtype)):
        return _integer_linspace(start, stop, count, accumulation_dtype(dtype)).astype(dtype)
    wide = real_dtype(accumulation_dtype(inexact_dtype(dtype)))
    first, last = (x.astype(wide) for x in (start, stop))
    index, steps = lax.iota(wide, count), jnp.asarray(jax.core.max_dim(count - 1, 1)).astype(wide)
    if is_inexact(dtype):
        fraction = exact_divide(index, steps)
        return lerp_exact_ends(first, last, fraction).astype(dtype)
    # Dividing last keeps integer values exact, so that truncation does not lower them.
    return exact_divide(first * (steps - index) + last * index, steps).astype(dtype)


def _integer_linspace(start: Array, stop: Array, count: Size, dtype: DType) -> Array:
    """An exact linspace of integers.

    Each value is the mean of `steps` integers: `index` copies of `stop`, and the rest `start`.
    """
    steps = jnp.asarray(jax.core.max_dim(count - 1, 1)).astype(dtype)
    index, first, last = lax.iota(dtype, count), start.astype(dtype), stop.astype(dtype)
    return integer_mean(
        lambda digit: digit(first) * (steps - index) + digit(last) * index, steps, count, dtype
    )


@op
def eye(
    num_rows: IntLike,
    num_columns: IntLike | None = None,
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Array:
    """A matrix with ones on its diagonal.

    Args:
        num_rows: Static; it may be 0.
        num_columns: Static; by default `num_rows`.
        dtype: Static; float32 by default.

    Returns:
        An array of shape (num_rows, num_columns).

    Examples:
        >>> jaxops.eye(2, 3, "int32").tolist()
        [[1, 0, 0], [0, 1, 0]]
    """
    rows = as_size(num_rows, "num_rows", minimum=0)
    columns = rows if num_columns is None else as_size(num_columns, "num_columns", minimum=0)
    check_result_size((rows, columns))
    return compiled(jnp.eye)(N=rows, M=columns, dtype=as_dtype(dtype, np.float32))
