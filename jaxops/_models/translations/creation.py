"""New tensors, casts and copies."""

import math
from typing import Any

import jax
import numpy as np
from jax import Array

import jaxops
from jaxops._core.arguments import is_traced
from jaxops._core.sizes import is_static, with_size
from jaxops._models.interpreter import Run
from jaxops._models.offsets import constant, distance, operand_terms
from jaxops._models.operands import (
    MaybeKnown,
    Number,
    OneSize,
    ShapeOnly,
    Sizes,
    Tensor,
    Unchanged,
    as_known,
)
from jaxops._models.registry import translates


@translates("full_like")
def full_like(x: ShapeOnly, value: Tensor, *, dtype: str | None) -> Array:
    """No dtype means that of `x`."""
    return jaxops.full(x.shape, value, dtype or x.dtype)


@translates("full_with_tensor")
def full_with_tensor(value: Tensor, shape: Sizes, *, dtype: str) -> Array:
    """`full`, where the value or the shape is computed."""
    return jaxops.full(shape, value, dtype)


@translates("full_batch_size_like")
def full_batch_size_like(
    x: ShapeOnly,
    *,
    shape: tuple[int, ...],
    dtype: str,
    value: float,
    input_dim_idx: int,
    output_dim_idx: int,
) -> Array:
    """One size is copied from `x`. Converted programs have it."""
    return jaxops.full(with_size(shape, output_dim_idx, x.shape[input_dim_idx]), value, dtype)


@translates("empty")
def empty(shape: Sizes, *, dtype: str) -> Array:
    """Zeros."""
    return jaxops.empty(shape, dtype)


@translates("empty_like")
def empty_like(x: ShapeOnly, *, dtype: str | None) -> Array:
    """Zeros."""
    return jaxops.empty(x.shape, dtype or x.dtype)


@translates("arange")
def arange(start: MaybeKnown, end: MaybeKnown, step: Number, *, dtype: str, run: Run) -> Array:
    """The bounds may be traced if their distance is not, as in `arange(i, i + 3)`."""
    if is_traced([start, end]):
        low, high = (operand_terms(run, position)[0] for position in (0, 1))
        if constant(low) is not None and constant(high) is not None:  # A symbolic size, as a float.
            return jaxops.arange(constant(low), constant(high), step, dtype)
        if (length := distance(low, high)) is not None:
            first = jaxops.cast(jaxops.reshape(start, []), dtype)
            return jaxops.add(first, jaxops.arange(0, length, step, dtype))
    bounds = as_known(start, "start"), as_known(end, "end"), step
    # Paddle truncates the bounds of an integer range before it counts the steps.
    first, last, step = map(_whole, bounds) if "int" in dtype else bounds
    return jaxops.arange(first, last, step, dtype)


def _whole(number: Any) -> Any:
    """A finite float, truncated. Anything else stays, such as a symbolic size."""
    return int(number) if isinstance(number, float) and math.isfinite(number) else number


@translates("linspace")
def linspace(start: Tensor, stop: Tensor, number: OneSize, *, dtype: str) -> Array:
    """The ends may be traced."""
    return jaxops.linspace(start, stop, number, dtype)


@translates("logspace", accepts={"dtype": ("float32", "float64")})
def logspace(start: Tensor, stop: Tensor, num: OneSize, base: Tensor, *, dtype: str) -> Array:
    """Powers with evenly spaced exponents."""
    exponents = jaxops.linspace(start, stop, num, "float64")
    return jaxops.cast(jaxops.pow(jaxops.cast(base, "float64"), exponents), dtype)


@translates("eye")
def eye(num_rows: Number, num_columns: Number, *, dtype: str) -> Array:
    """Constant sizes are saved as floats, and -1 columns means a square."""
    rows, columns = _whole(num_rows), _whole(num_columns)
    return jaxops.eye(rows, None if columns == -1 else columns, dtype)


@translates("tril_indices")
def tril_indices(*, rows: int, cols: int, offset: int, dtype: str) -> Array:
    """The coordinates of a lower triangle."""
    return jaxops.tril_indices(rows, cols, offset, dtype)


@translates("triu_indices")
def triu_indices(*, row: int, col: int, offset: int, dtype: str) -> Array:
    """The coordinates of an upper triangle."""
    return jaxops.triu_indices(row, col, offset, dtype)


@translates("numel")
def numel(x: ShapeOnly) -> np.ndarray:
    """The number of elements, which is a size."""
    return np.array(math.prod(x.shape), np.int64 if is_static(*x.shape) else object)


@translates("is_empty")
def is_empty(x: ShapeOnly) -> np.ndarray:
    """Whether there are no elements."""
    return np.array(0 in x.shape)


@translates("cast")
def cast(x: Tensor, *, dtype: str) -> Array:
    """`x` in another dtype."""
    return jaxops.cast(x, dtype)


@translates("assign", "memcpy", "memcpy_d2h", "memcpy_h2d", ignores=["dst_place_type"])
def assign(x: Unchanged) -> Any:
    """Arrays never change, so a copy is the array itself. JAX chooses the device."""
    return x


@translates("assign_out_", writes={0: 1})
def assign_out_(x: Unchanged, output: ShapeOnly) -> Any:
    """A copy of `x` over another tensor."""
    return x


@translates("share_data", "share_data_", writes={})
def share_data(x: Unchanged) -> Any:
    """`detach`. Despite its name, it leaves its operand as it was."""
    return jax.lax.stop_gradient(x) if is_traced(x) else x


@translates("increment")
def increment(x: Tensor, *, value: float) -> Array:
    """The step takes the dtype of `x`."""
    return jaxops.add(x, np.array(value).astype(x.dtype))
