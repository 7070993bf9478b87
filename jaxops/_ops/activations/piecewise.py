"""Piecewise activations: ReLU, ELU and their variants."""

from __future__ import annotations

import jax.numpy as jnp
from jax import Array

from jaxops._core.arguments import ArrayLike, as_number
from jaxops._core.errors import error, op
from jaxops._numerics.piecewise import positive_part
from jaxops._ops.activations.formulas import (
    celu_derivative,
    celu_value,
    elu_derivative,
    elu_value,
    hardswish_value,
    saturate,
)
from jaxops._ops.unary.body import UnaryOp, unary

_RELU = UnaryOp(positive_part)
_THRESHOLDED_RELU = UnaryOp(lambda x, threshold, value: jnp.where(x <= threshold, value, x))
_RELU6 = UnaryOp(lambda x: saturate(x, 0, 6))
_LEAKY_RELU = UnaryOp(
    lambda x, slope: jnp.where(x >= 0, x, slope * x) if slope else positive_part(x)
)
_HARDSIGMOID = UnaryOp(lambda x, slope, offset: saturate(slope * x + offset, 0, 1))
_HARDTANH = UnaryOp(saturate)
_HARDSWISH = UnaryOp(hardswish_value)
_ELU = UnaryOp(elu_value, elu_derivative)
_CELU = UnaryOp(celu_value, celu_derivative)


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
        negative_slope: Static. The slope below 0.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> jaxops.nn.functional.leaky_relu([-1.0, 2.0], 0.25).tolist()
        [-0.25, 2.0]
    """
    return unary(_LEAKY_RELU, x, slope=as_number(negative_slope, "negative_slope"))


@op
def thresholded_relu(
    x: ArrayLike, threshold: float = 1.0, value: float = 0.0, name: str | None = None
) -> Array:
    """`x` where it exceeds the threshold, and else `value`. NaN stays NaN.

    Args:
        x: A real array, possibly empty.
        threshold: Static. An element must exceed it to be kept.
        value: Static. What replaces the other elements.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> jaxops.nn.functional.thresholded_relu([0.5, 1.0, 2.0]).tolist()
        [0.0, 0.0, 2.0]
    """
    threshold, value = as_number(threshold, "threshold"), as_number(value, "value")
    return unary(_THRESHOLDED_RELU, x, threshold=threshold, value=value)


@op
def hardtanh(x: ArrayLike, min: float = -1.0, max: float = 1.0, name: str | None = None) -> Array:
    """`x` within bounds. Unlike in `clip`, an element that lies on a bound gets no gradient.

    Args:
        x: A real array, possibly empty.
        min: Static. The lower bound.
        max: Static. The upper bound, at least `min`.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> jaxops.nn.functional.hardtanh([-2.0, 0.5, 2.0]).tolist()
        [-1.0, 0.5, 1.0]
    """
    low, high = as_number(min, "min"), as_number(max, "max")
    if low > high:
        raise error(ValueError, f"min must be at most max, got {low:g} and {high:g}.")
    return unary(_HARDTANH, x, low=low, high=high)


@op
def hardsigmoid(
    x: ArrayLike, slope: float = 0.1666667, offset: float = 0.5, name: str | None = None
) -> Array:
    """`slope * x + offset`, kept between 0 and 1.

    Args:
        x: A real array, possibly empty.
        slope: Static. The slope between the bounds.
        offset: Static. The value at 0.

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
        alpha: Static. Far below 0, the result tends to `-alpha`.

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
        scale: Static. The factor on the whole result.
        alpha: Static. As in `elu`.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> round(float(jaxops.nn.functional.selu(-1.0)), 4)
        -1.1113
    """
    return unary(_ELU, x, alpha=as_number(alpha, "alpha"), scale=as_number(scale, "scale"))


@op
def celu(x: ArrayLike, alpha: float = 1.0, name: str | None = None) -> Array:
    """`x` where it is positive, and else `alpha * (exp(x / alpha) - 1)`.

    Args:
        x: A real array, possibly empty.
        alpha: Static, and not 0.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> round(float(jaxops.nn.functional.celu(-1.0, 2.0)), 4)
        -0.7869
    """
    alpha = as_number(alpha, "alpha")
    if alpha == 0:
        raise error(ValueError, "alpha must not be 0.")
    return unary(_CELU, x, alpha=alpha)
