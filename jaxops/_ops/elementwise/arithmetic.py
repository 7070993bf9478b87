"""Sums, products and quotients of two arrays."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, as_option, is_readable
from jaxops._core.dtypes import is_inexact
from jaxops._core.errors import error, op
from jaxops._numerics.division import quotient
from jaxops._numerics.workarounds import exact_divide
from jaxops._ops.elementwise.body import Binary, binary


@op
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
    return binary(Binary(jnp.add), x, y, alpha)


@op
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
    return binary(Binary(jnp.subtract, takes_bool=False), x, y, alpha)


@op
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
    return binary(Binary(jnp.multiply), x, y)


@op
def divide(
    x: ArrayLike, y: ArrayLike, name: str | None = None, *, rounding_mode: str | None = None
) -> Array:
    """`x / y`, correctly rounded. Empty operands give an empty result.

    Args:
        x: An array.
        y: An array that broadcasts with `x`.
        rounding_mode: Static. None divides truly, so integers give floats. "floor" and "trunc"
            round to a whole number, keep the dtype and have zero gradient. With them a concrete
            integer 0 in `y` raises ValueError; a traced one gives an unspecified value.

    Returns:
        An array of the broadcast shape.

    Examples:
        >>> jaxops.divide([7, -7], 2).tolist()
        [3.5, -3.5]
        >>> jaxops.divide([7, -7], 2, rounding_mode="trunc").tolist()
        [3, -3]
    """
    if rounding_mode is None:
        return binary(Binary(quotient, gives_float=True, broadcasts=True), x, y)
    mode = as_option(rounding_mode, "rounding_mode", ("floor", "trunc"))
    rounded = _floor_quotient if mode == "floor" else _truncated_quotient
    result = binary(Binary(rounded, takes_bool=False, takes_complex=False, jumps=True), x, y)
    if not is_inexact(result.dtype) and is_readable(y) and not np.all(np.asarray(y)):
        raise error(ValueError, "y holds 0, and an integer quotient has no infinity to give.")
    return result


def _floor_quotient(x: Array, y: Array) -> Array:
    return jnp.floor_divide(*lax.stop_gradient((x, y)))


def _truncated_quotient(x: Array, y: Array) -> Array:
    x, y = lax.stop_gradient((x, y))
    return jnp.trunc(exact_divide(x, y)) if is_inexact(x.dtype) else lax.div(x, y)
