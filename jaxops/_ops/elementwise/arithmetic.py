"""Sums, products and quotients of two arrays."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, as_array, as_arrays, as_option, is_readable
from jaxops._core.asserts import assert_shape
from jaxops._core.broadcasting import common_shape
from jaxops._core.dtypes import (
    DType,
    accumulation_dtype,
    cast,
    common_dtype,
    common_float_dtype,
    is_inexact,
    widen_to_float,
)
from jaxops._core.errors import error, op
from jaxops._core.faults import poison_of
from jaxops._core.narrowing import refusing_overflow
from jaxops._core.rules import gradient_rule
from jaxops._core.sizes import Shape
from jaxops._core.staging import compiled
from jaxops._numerics.division import quotient
from jaxops._numerics.piecewise import lerp_exact_ends
from jaxops._numerics.replication import broadcast_product, replicate
from jaxops._numerics.workarounds import exact_divide
from jaxops._ops.elementwise.body import BinaryOp, binary


@op
@refusing_overflow
def add(x: ArrayLike, y: ArrayLike, name: str | None = None, *, alpha: ArrayLike = 1) -> Array:
    """`x + alpha * y`. Nothing is static; empty operands give an empty result.

    Args:
        x: An array.
        y: An array that broadcasts with `x`.
        alpha: A scalar.

    Returns:
        An array of the broadcast shape and promoted dtype.

    Examples:
        >>> jaxops.add([1, 2], [[10], [20]], alpha=2).tolist()
        [[21, 22], [41, 42]]
    """
    return binary(BinaryOp(jnp.add, allows_fma=True), x, y, alpha)


@op
@refusing_overflow
def subtract(x: ArrayLike, y: ArrayLike, name: str | None = None, *, alpha: ArrayLike = 1) -> Array:
    """`x - alpha * y`. Nothing is static; empty operands give an empty result.

    Args:
        x: An array.
        y: An array that broadcasts with `x`. The two must not both be boolean.
        alpha: A scalar.

    Returns:
        An array of the broadcast shape and promoted dtype.

    Examples:
        >>> jaxops.subtract([5, 6], 1, alpha=2).tolist()
        [3, 4]
    """
    return binary(
        BinaryOp(_difference, takes_bool=False, broadcasts=True, allows_fma=True), x, y, alpha
    )


def _difference(x: Array, y: Array) -> Array:
    """`x - y`. Negating before the broadcast lets the gradient negate one sum, not each term."""
    shape = jnp.broadcast_shapes(x.shape, y.shape)
    return replicate(x, shape=shape) + replicate(-y, shape=shape)


@op
@refusing_overflow
def multiply(x: ArrayLike, y: ArrayLike, name: str | None = None) -> Array:
    """`x * y`. Nothing is static; empty operands give an empty result.

    Args:
        x: An array.
        y: An array that broadcasts with `x`.

    Returns:
        An array of the broadcast shape and promoted dtype.

    Examples:
        >>> jaxops.multiply([1, 2], [[1], [3]]).tolist()
        [[1, 2], [3, 6]]
    """
    return binary(BinaryOp(broadcast_product, broadcasts=True, allows_fma=True), x, y)


@op
def mul(x: ArrayLike, y: ArrayLike, name: str | None = None) -> Array:
    """`multiply` under another name.

    Examples:
        >>> jaxops.mul([1, 2], 3).tolist()
        [3, 6]
    """
    return multiply(x, y)


@op
def divide(
    x: ArrayLike, y: ArrayLike, name: str | None = None, *, rounding_mode: str | None = None
) -> Array:
    """`x / y`, correctly rounded. Empty operands give an empty result.

    Args:
        x: An array.
        y: An array that broadcasts with `x`.
        rounding_mode: Static. None is true division, so integers give floats. "floor" and "trunc"
            round to a whole number, keep the dtype and have zero gradient. With them a concrete
            integer 0 in `y` raises ValueError; a traced one gives the highest integer.

    Returns:
        An array of the broadcast shape.

    Examples:
        >>> jaxops.divide([7, -7], 2).tolist()
        [3.5, -3.5]
        >>> jaxops.divide([7, -7], 2, rounding_mode="trunc").tolist()
        [3, -3]
    """
    if rounding_mode is None:
        return binary(BinaryOp(quotient, gives_float=True, broadcasts=True, allows_fma=True), x, y)
    mode = as_option(rounding_mode, "rounding_mode", ("floor", "trunc"))
    rounded = _floor_quotient if mode == "floor" else _truncated_quotient
    return _rounded_division(rounded, x, y)


def _rounded_division(
    function: Callable[[Array, Array], Array], x: ArrayLike, y: ArrayLike
) -> Array:
    result = binary(BinaryOp(function, takes_bool=False, takes_complex=False), x, y)
    if is_inexact(result.dtype):
        return result
    if not is_readable(y):
        return _poison_zero_divisors(result, as_array(y, "y"))
    if not np.all(np.asarray(y)):
        raise error(ValueError, "y holds 0, and an integer quotient has no infinity to give.")
    return result


@compiled
def _poison_zero_divisors(result: Array, y: Array) -> Array:
    is_zero = jnp.broadcast_to(y == np.zeros((), y.dtype), result.shape)
    return jnp.where(is_zero, np.asarray(poison_of(result.dtype), result.dtype), result)


def _floor_quotient(x: Array, y: Array) -> Array:
    x, y = lax.stop_gradient((x, y))
    if not is_inexact(x.dtype):
        return jnp.floor_divide(x, y)
    rest = jnp.fmod(x, y)
    toward_zero = jnp.round(exact_divide(x - rest, y))
    floor = jnp.where((rest != 0) & ((rest < 0) != (y < 0)), toward_zero - 1, toward_zero)
    return jnp.where(y == 0, x / y, floor)


def _truncated_quotient(x: Array, y: Array) -> Array:
    x, y = lax.stop_gradient((x, y))
    return jnp.trunc(exact_divide(x, y)) if is_inexact(x.dtype) else lax.div(x, y)


@op
def floor_divide(x: ArrayLike, y: ArrayLike, name: str | None = None) -> Array:
    """`x / y` rounded down, as `divide(x, y, rounding_mode="floor")`. The gradient is 0.

    Args:
        x: A real array, possibly empty.
        y: A real array that broadcasts with `x`. A concrete integer 0 raises ValueError.

    Returns:
        An array of the broadcast shape and promoted dtype.

    Examples:
        >>> jaxops.floor_divide([7, -7], 2).tolist()
        [3, -4]
    """
    return _rounded_division(_floor_quotient, x, y)


@op
def remainder(x: ArrayLike, y: ArrayLike, name: str | None = None) -> Array:
    """The remainder of `floor_divide`. It has the sign of `y`, as in Python.

    Args:
        x: A real array, possibly empty.
        y: A real array that broadcasts with `x`. A concrete integer 0 raises ValueError.

    Returns:
        An array of the broadcast shape and promoted dtype.

    Examples:
        >>> jaxops.remainder([7, -7], 3).tolist()
        [1, 2]
    """
    return _rounded_division(_remainder, x, y)


def _remainder_backward(g: Array, _: Array, x: Array, y: Array) -> tuple[Array, Array]:
    # JAX's own rule takes the floor of a rounded quotient, which for 1 % 0.1 is one too many.
    return g, -g * _floor_quotient(x, y)


@gradient_rule(_remainder_backward)
def _remainder(x: Array, y: Array) -> Array:
    rest = jnp.remainder(x, y)
    # JAX gives a zero remainder the sign of x, but Python gives it the sign of y.
    return jnp.copysign(rest, y) if is_inexact(rest.dtype) else rest


@op
@refusing_overflow
def add_n(inputs: Sequence[ArrayLike] | Array, name: str | None = None) -> Array:
    """The sum of some arrays. Half types are summed in float32. Nothing is static.

    Args:
        inputs: A list of arrays of one shape, which may be empty; or a single array.

    Returns:
        An array of that shape and the promoted dtype.

    Examples:
        >>> jaxops.add_n([[1, 2], [10, 20], [100, 200]]).tolist()
        [111, 222]
    """
    first, *others = arrays = as_arrays(
        [inputs] if isinstance(inputs, (Array, np.ndarray)) else inputs, "inputs"
    )
    for i, array in enumerate(others, 1):
        assert_shape(array, f"inputs[{i}]", first.shape, "like inputs[0]")
    return _add_all(*arrays, dtype=common_dtype(*arrays))


@compiled
def _add_all(*arrays: Array, dtype: DType) -> Array:
    return cast(
        functools.reduce(jnp.add, (cast(x, accumulation_dtype(dtype)) for x in arrays)), dtype
    )


@op
def lerp(x: ArrayLike, y: ArrayLike, weight: ArrayLike, name: str | None = None) -> Array:
    """`x + weight * (y - x)`, which is exactly `x` at 0 and `y` at 1 if `y - x` is finite.

    Args:
        x: An array, possibly empty.
        y: An array that broadcasts with the other two.
        weight: Likewise.

    Returns:
        A float array of the broadcast shape.

    Examples:
        >>> jaxops.lerp([0.0, 10.0], 20.0, 0.5).tolist()
        [10.0, 15.0]
    """
    arrays = {key: as_array(v, key) for key, v in (("x", x), ("y", y), ("weight", weight))}
    shape = common_shape({key: array.shape for key, array in arrays.items()})
    return _lerp(*arrays.values(), shape=shape, dtype=common_float_dtype(*arrays.values()))


@compiled
def _lerp(*arrays: Array, shape: Shape, dtype: DType) -> Array:
    x, y, weight = (replicate(widen_to_float(a, dtype), shape=shape) for a in arrays)
    return cast(lerp_exact_ends(x, y, weight), dtype)
