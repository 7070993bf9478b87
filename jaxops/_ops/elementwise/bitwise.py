"""Ops on the bits of integers and bools. Negative integers are in two's complement."""

from __future__ import annotations

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

from jaxops._core.arguments import ArrayLike, as_array
from jaxops._core.dtypes import common_dtype, is_inexact
from jaxops._core.errors import error, op
from jaxops._core.narrowing import refusing_overflow
from jaxops._core.staging import compiled
from jaxops._ops.elementwise.body import BinaryOp, binary


def _as_bits(value: ArrayLike, name: str) -> Array:
    array = as_array(value, name)
    if is_inexact(array.dtype):
        raise error(
            TypeError, f"{name} must hold integers or bools, got {array.dtype}; cast it first."
        )
    return array


def _bitwise(function: Callable[[Array, Array], Array], x: ArrayLike, y: ArrayLike) -> Array:
    first, second = _as_bits(x, "x"), _as_bits(y, "y")
    if is_inexact(common_dtype(first, second)):
        raise error(
            TypeError,
            f"no integer dtype holds both x of {first.dtype} and y of {second.dtype}; cast one.",
        )
    return binary(BinaryOp(function), x, y)


@op
@refusing_overflow
def bitwise_not(x: ArrayLike, name: str | None = None) -> Array:
    """`~x`: each element with its bits inverted. For bools it is `logical_not`.

    Args:
        x: An integer or boolean array, possibly empty.

    Returns:
        An array like `x`.

    Examples:
        >>> jaxops.bitwise_not([0, 5]).tolist()
        [-1, -6]
    """
    return compiled(jnp.invert)(_as_bits(x, "x"))


@op
def bitwise_and(x: ArrayLike, y: ArrayLike, name: str | None = None) -> Array:
    """`x & y`: the bits that are set in both.

    Args:
        x: An integer or boolean array, possibly empty.
        y: An integer or boolean array that broadcasts with `x`.

    Returns:
        An array of the broadcast shape and promoted dtype.

    Examples:
        >>> jaxops.bitwise_and([12, 5], 6).tolist()
        [4, 4]
    """
    return _bitwise(jnp.bitwise_and, x, y)


@op
def bitwise_or(x: ArrayLike, y: ArrayLike, name: str | None = None) -> Array:
    """`x | y`: the bits that are set in either.

    Args:
        x: An integer or boolean array, possibly empty.
        y: An integer or boolean array that broadcasts with `x`.

    Returns:
        An array of the broadcast shape and promoted dtype.

    Examples:
        >>> jaxops.bitwise_or([12, 5], 6).tolist()
        [14, 7]
    """
    return _bitwise(jnp.bitwise_or, x, y)


@op
def bitwise_xor(x: ArrayLike, y: ArrayLike, name: str | None = None) -> Array:
    """`x ^ y`: the bits that are set in exactly one.

    Args:
        x: An integer or boolean array, possibly empty.
        y: An integer or boolean array that broadcasts with `x`.

    Returns:
        An array of the broadcast shape and promoted dtype.

    Examples:
        >>> jaxops.bitwise_xor([12, 5], 6).tolist()
        [10, 3]
    """
    return _bitwise(jnp.bitwise_xor, x, y)
