"""Smooth activations: sigmoid, SiLU, GELU, softplus and their relatives."""

from __future__ import annotations

import jax.numpy as jnp
from jax import Array

from jaxops._core.arguments import ArrayLike, as_flag, as_number, as_option
from jaxops._core.errors import error, op
from jaxops._numerics.logistic import sigmoid_pair, softplus_pair
from jaxops._ops.activations.formulas import (
    gated,
    mish_gate,
    normal_cdf,
    normal_cdf_tanh,
    silu_derivative,
    silu_value,
    softplus_derivative,
    softplus_value,
    softsign_value,
)
from jaxops._ops.unary.body import UnaryOp, unary
from jaxops._ops.unary.formulas import SIGMOID

_LOG_SIGMOID = UnaryOp(lambda x: -softplus_pair(x)[1], lambda x, _: sigmoid_pair(x)[1])
_SILU = UnaryOp(silu_value, silu_derivative)
_MISH = gated(mish_gate)
_GELU = {False: gated(normal_cdf), True: gated(normal_cdf_tanh)}
_SOFTPLUS = UnaryOp(softplus_value, softplus_derivative)
_SOFTSIGN = UnaryOp(softsign_value, lambda x, _: jnp.square(1 / (1 + jnp.abs(x))))


@op
def sigmoid(x: ArrayLike, name: str | None = None) -> Array:
    """`1 / (1 + exp(-x))`. Its gradient stays accurate where the value rounds to 1.

    Args:
        x: An array of any dtype, possibly empty.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> round(float(jaxops.nn.functional.sigmoid(1.0)), 4)
        0.7311
    """
    return unary(SIGMOID, x)


@op
def log_sigmoid(x: ArrayLike, name: str | None = None) -> Array:
    """`log(sigmoid(x))`, at any magnitude.

    Args:
        x: A real array, possibly empty.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> jaxops.nn.functional.log_sigmoid([-1000.0]).tolist()
        [-1000.0]
    """
    return unary(_LOG_SIGMOID, x)


@op
def silu(x: ArrayLike, name: str | None = None) -> Array:
    """`x * sigmoid(x)`. Unlike Paddle's, its gradient is finite far below 0.

    Args:
        x: A real array, possibly empty.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> round(float(jaxops.nn.functional.silu(1.0)), 4)
        0.7311
    """
    return unary(_SILU, x)


@op
def mish(x: ArrayLike, name: str | None = None) -> Array:
    """`x * tanh(softplus(x))`.

    Args:
        x: A real array, possibly empty.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> round(float(jaxops.nn.functional.mish(1.0)), 4)
        0.8651
    """
    return unary(_MISH, x)


@op
def softsign(x: ArrayLike, name: str | None = None) -> Array:
    """`x / (1 + abs(x))`.

    Args:
        x: A real array, possibly empty.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> jaxops.nn.functional.softsign([-3.0, 1.0]).tolist()
        [-0.75, 0.5]
    """
    return unary(_SOFTSIGN, x)


@op
def swish(x: ArrayLike, name: str | None = None) -> Array:
    """`silu` under another name.

    Examples:
        >>> round(float(jaxops.nn.functional.swish(1.0)), 4)
        0.7311
    """
    return silu(x)


@op
def gelu(x: ArrayLike, approximate: bool | str = False, name: str | None = None) -> Array:
    """`x` times the standard normal CDF at `x`. It stays accurate in the lower tail.

    Args:
        x: A real array, possibly empty.
        approximate: Static. True or "tanh" takes the approximation by `tanh`; False or "none" does
            not.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> round(float(jaxops.nn.functional.gelu(1.0)), 4)
        0.8413
    """
    if isinstance(approximate, str):
        approximate = as_option(approximate, "approximate", ("none", "tanh")) == "tanh"
    return unary(_GELU[as_flag(approximate, "approximate")], x)


@op
def softplus(
    x: ArrayLike, beta: float = 1, threshold: float = 20, name: str | None = None
) -> Array:
    """`log(1 + exp(beta * x)) / beta`, without overflow at any threshold.

    Args:
        x: A real array, possibly empty.
        beta: Static, and not 0.
        threshold: Static. Where `beta * x` exceeds it, the result is `x`.

    Returns:
        An array like `x`; integers and bools give float32.

    Examples:
        >>> round(float(jaxops.nn.functional.softplus(0.0)), 4)
        0.6931
    """
    beta = as_number(beta, "beta")
    if beta == 0:
        raise error(ValueError, "beta must not be 0.")
    return unary(_SOFTPLUS, x, beta=beta, threshold=as_number(threshold, "threshold"))
