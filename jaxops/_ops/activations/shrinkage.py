"""Activations that move values toward 0."""

from __future__ import annotations

import jax.numpy as jnp
from jax import Array

from jaxops._core.arguments import ArrayLike, as_number
from jaxops._core.errors import op
from jaxops._ops.activations.formulas import (
    softshrink_value,
    tanhshrink_derivative,
    tanhshrink_value,
)
from jaxops._ops.unary.body import UnaryOp, unary

_HARDSHRINK = UnaryOp(lambda x, threshold: jnp.where(jnp.abs(x) <= threshold, 0, x))
_SOFTSHRINK = UnaryOp(softshrink_value)
_TANHSHRINK = UnaryOp(tanhshrink_value, tanhshrink_derivative)


@op
def hardshrink(x: ArrayLike, threshold: float = 0.5, name: str | None = None) -> Array:
    """`x` where its magnitude exceeds the threshold, and else 0. NaN stays NaN.

    On the threshold, value and gradient are 0, as in PyTorch. Paddle keeps such an element.

    Args:
        x: A real array, possibly empty.
        threshold: Static. The largest magnitude that becomes 0.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> jaxops.nn.functional.hardshrink([-1.0, 0.25, 0.5]).tolist()
        [-1.0, 0.0, 0.0]
    """
    return unary(_HARDSHRINK, x, threshold=as_number(threshold, "threshold"))


@op
def softshrink(x: ArrayLike, threshold: float = 0.5, name: str | None = None) -> Array:
    """`x`, moved toward 0 by the threshold but not past it. On the threshold the gradient is 0.

    Args:
        x: A real array, possibly empty.
        threshold: Static, and not negative.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> jaxops.nn.functional.softshrink([-1.0, 0.25, 2.0]).tolist()
        [-0.5, 0.0, 1.5]
    """
    return unary(_SOFTSHRINK, x, threshold=as_number(threshold, "threshold", minimum=0))


@op
def tanhshrink(x: ArrayLike, name: str | None = None) -> Array:
    """`x - tanh(x)`. It stays accurate near 0, where it is about `x**3 / 3`.

    Args:
        x: A real array, possibly empty.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> round(float(jaxops.nn.functional.tanhshrink(1.0)), 4)
        0.2384
    """
    return unary(_TANHSHRINK, x)
