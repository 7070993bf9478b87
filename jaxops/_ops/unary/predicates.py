"""Elementwise predicates."""

from __future__ import annotations

import jax.numpy as jnp
from jax import Array

from jaxops._core.arguments import ArrayLike
from jaxops._core.errors import op
from jaxops._ops.unary.body import UnaryOp, unary

_ISNAN = UnaryOp(jnp.isnan, keeps_integers=True, takes_complex=True)
_ISINF = UnaryOp(jnp.isinf, keeps_integers=True, takes_complex=True)
_ISFINITE = UnaryOp(jnp.isfinite, keeps_integers=True, takes_complex=True)
_LOGICAL_NOT = UnaryOp(lambda x: x == 0, keeps_integers=True, takes_complex=True)


@op
def isnan(x: ArrayLike, name: str | None = None) -> Array:
    """Whether each element, or its real or imaginary part, is NaN.

    Args:
        x: An array of any dtype, possibly empty.

    Returns:
        A boolean array of the shape of `x`.

    Examples:
        >>> jaxops.isnan([1.0, jnp.nan]).tolist()
        [False, True]
    """
    return unary(_ISNAN, x)


@op
def isinf(x: ArrayLike, name: str | None = None) -> Array:
    """Whether each element, or its real or imaginary part, is infinite.

    Args:
        x: An array of any dtype, possibly empty.

    Returns:
        A boolean array of the shape of `x`.

    Examples:
        >>> jaxops.isinf([1.0, -jnp.inf]).tolist()
        [False, True]
    """
    return unary(_ISINF, x)


@op
def isfinite(x: ArrayLike, name: str | None = None) -> Array:
    """Whether each element is neither NaN nor infinite.

    Args:
        x: An array of any dtype, possibly empty.

    Returns:
        A boolean array of the shape of `x`.

    Examples:
        >>> jaxops.isfinite([1.0, jnp.inf]).tolist()
        [True, False]
    """
    return unary(_ISFINITE, x)


@op
def logical_not(x: ArrayLike, name: str | None = None) -> Array:
    """Whether each element is false or 0.

    Args:
        x: An array of any dtype, possibly empty.

    Returns:
        A boolean array of the shape of `x`.

    Examples:
        >>> jaxops.logical_not([0, 2]).tolist()
        [True, False]
    """
    return unary(_LOGICAL_NOT, x)
