"""Piecewise activations: ReLU, ELU and their variants."""

from __future__ import annotations

import jax.numpy as jnp
from jax import Array

from jaxops._core.arguments import ArrayLike, as_number
from jaxops._core.errors import op
from jaxops._numerics.piecewise import positive_part
from jaxops._ops.activations.formulas import (
    elu_derivative,
    elu_value,
    hardswish_value,
    hardtanh,
)
from jaxops._ops.unary.body import UnaryOp, unary

_RELU = UnaryOp(positive_part)
_RELU6 = UnaryOp(lambda x: hardtanh(x, 0, 6))
_LEAKY_RELU = UnaryOp(
    lambda x, slope: jnp.where(x >= 0, x, slope * x) if slope else positive_part(x)
)
_HARDSIGMOID = UnaryOp(lambda x, slope, offset: hardtanh(slope * x + offset, 0, 1))
_HARDSWISH = UnaryOp(hardswish_value)
_ELU = UnaryOp(elu_value, elu_derivative)


@op
def relu(x: ArrayLike, name: str | None = None) -> Array:
    """`max(x, 0)`. NaN stays NaN, and the gradient at 0 is 0.

    Args:
        x: A real array, possibly empty.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> jaxops.nn.functional.relu([-1.0, 2.0]).tolist()
        [0.0, 2.0]
    """
    return unary(_RELU, x)


@op
def relu6(x: ArrayLike, name: str | None = None) -> Array:
    """`min(max(x, 0), 6)`, with gradient 0 at both bounds.

    Args:
        x: A real array, possibly empty.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> jaxops.nn.functional.relu6([-1.0, 2.0, 7.0]).tolist()
        [0.0, 2.0, 6.0]
    """
    return unary(_RELU6, x)


@op
def leaky_relu(x: ArrayLike, negative_slope: float = 0.01, name: str | None = None) -> Array:
    """`x` where it is not negative, and else `negative_slope * x`.

    Args:
        x: A real array, possibly empty.
        negative_slope: Static.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> jaxops.nn.functional.leaky_relu([-1.0, 2.0], 0.25).tolist()
        [-0.25, 2.0]
    """
    return unary(_LEAKY_RELU, x, slope=as_number(negative_slope, "negative_slope"))


@op
def hardsigmoid(
    x: ArrayLike, slope: float = 0.1666667, offset: float = 0.5, name: str | None = None
) -> Array:
    """`slope * x + offset`, kept between 0 and 1.

    Args:
        x: A real array, possibly empty.
        slope: Static.
        offset: Static.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> jaxops.nn.functional.hardsigmoid([-4.0, 0.0, 4.0]).tolist()
        [0.0, 0.5, 1.0]
    """
    return unary(
        _HARDSIGMOID, x, slope=as_number(slope, "slope"), offset=as_number(offset, "offset")
    )


@op
def hardswish(x: ArrayLike, name: str | None = None) -> Array:
    """`x * relu6(x + 3) / 6`.

    Args:
        x: A real array, possibly empty.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> round(float(jaxops.nn.functional.hardswish(1.5)), 4)
        1.125
    """
    return unary(_HARDSWISH, x)


@op
def elu(x: ArrayLike, alpha: float = 1.0, name: str | None = None) -> Array:
    """`x` where it is positive, and else `alpha * (exp(x) - 1)`.

    Args:
        x: A real array, possibly empty.
        alpha: Static.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> round(float(jaxops.nn.functional.elu(-1.0)), 4)
        -0.6321
    """
    return unary(_ELU, x, alpha=as_number(alpha, "alpha"), scale=1.0)


@op
def selu(
    x: ArrayLike,
    scale: float = 1.0507009873554805,
    alpha: float = 1.6732632423543772,
    name: str | None = None,
) -> Array:
    """`scale * elu(x, alpha)`. The defaults keep a mean of 0 and a variance of 1.

    Args:
        x: A real array, possibly empty.
        scale: Static.
        alpha: Static.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> round(float(jaxops.nn.functional.selu(-1.0)), 4)
        -1.1113
    """
    return unary(_ELU, x, alpha=as_number(alpha, "alpha"), scale=as_number(scale, "scale"))
