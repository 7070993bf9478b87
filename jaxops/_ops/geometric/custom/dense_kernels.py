"""Kernels for the matrix products and sums in a message, which XLA runs slowly on a chunk."""

import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxops._core.internals.jaxprs import Substitutes, call_with
from jaxops._native.calls import call, is_native_float
from jaxops._ops.geometric.custom.programs import Program

# Wider matrices need blocking, and longer sums need care for accuracy, so XLA takes those.
_MAX_WIDTH, MAX_SUM_LENGTH = 256, 4096
# The kernel computes columns that do not fill a vector one at a time, so XLA takes such matrices.
_COLUMN_MULTIPLE = 16


def _dot_general(
    a: Array,
    b: Array,
    *,
    dimension_numbers: Any,
    precision: Any,
    preferred_element_type: Any,
    **_: Any,
) -> Array | None:
    (a_contracted, b_contracted), (batch, __) = dimension_numbers
    is_plain = not batch and len(a_contracted) == 1 and isinstance(precision, tuple | None)
    if (
        not is_plain
        or not is_native_float(a.dtype)
        or {b.dtype, preferred_element_type or a.dtype} != {a.dtype}
    ):
        return None
    a_rest, b_rest = (
        (*x.shape[:i], *x.shape[i + 1 :]) for x, (i,) in ((a, a_contracted), (b, b_contracted))
    )
    rows, depth, columns = math.prod(a_rest), a.shape[a_contracted[0]], math.prod(b_rest)
    if (
        columns % _COLUMN_MULTIPLE
        or max(columns, min(rows, depth)) > _MAX_WIDTH
        or depth > MAX_SUM_LENGTH
    ):
        return None
    transposed = a_contracted[0] == 0
    a = (
        a.reshape(depth, rows)
        if transposed
        else jnp.moveaxis(a, a_contracted[0], -1).reshape(rows, depth)
    )
    b = jnp.moveaxis(b, b_contracted[0], 0).reshape(depth, columns)
    result = jax.ShapeDtypeStruct((rows, columns), a.dtype)
    return call("small_product", result, a, b, transposed=transposed).reshape(*a_rest, *b_rest)


def _reduce_sum(x: Array, *, axes: tuple[int, ...], **_: Any) -> Array | None:
    first, end = min(axes, default=0), max(axes, default=0) + 1
    length = math.prod(x.shape[first:end])
    if not is_native_float(x.dtype) or len(axes) != end - first or not 1 < length <= MAX_SUM_LENGTH:
        return None
    result = jax.ShapeDtypeStruct((*x.shape[:first], *x.shape[end:]), x.dtype)
    return call("small_sum", result, x, first=first, end=end)


def with_kernels(program: Program) -> Program:
    """The program with these kernels substituted, for a CPU. It cannot be differentiated."""
    substitutes: Substitutes = {"dot_general": _dot_general, "reduce_sum": _reduce_sum}
    return dataclasses.replace(
        program, compute=functools.partial(call_with, substitutes, program.compute)
    )
