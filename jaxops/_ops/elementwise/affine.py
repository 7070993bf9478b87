"""The `scale` op: multiply by a scalar, add a bias, and optionally apply an activation."""

from __future__ import annotations

from jax import Array

from jaxops._core.arguments import ArrayLike, as_array, as_flag, as_option, as_real_array
from jaxops._core.dtypes import cast, is_inexact, widen, widen_to_float
from jaxops._core.errors import error, op
from jaxops._core.narrowing import refusing_overflow
from jaxops._core.scalars import as_scalar, is_literal_zero
from jaxops._core.staging import compiled
from jaxops._numerics.piecewise import positive_part
from jaxops._numerics.replication import broadcast_product, replicate
from jaxops._ops.activations.softmaxes import checked_softmax
from jaxops._ops.unary.body import UnaryOp, unary
from jaxops._ops.unary.formulas import SIGMOID, TANH

_ACTIVATIONS = {"relu": UnaryOp(positive_part), "sigmoid": SIGMOID, "tanh": TANH}


@op
@refusing_overflow
def scale(
    x: ArrayLike,
    scale: ArrayLike = 1.0,
    bias: ArrayLike = 0.0,
    bias_after_scale: bool = True,
    act: str | None = None,
    name: str | None = None,
) -> Array:
    """`x * scale + bias`, or `(x + bias) * scale`.

    Args:
        x: An array, possibly empty. An integer array keeps its dtype. If `scale` and `bias` are
            integers or whole Python floats, the arithmetic is exact, and wraps. Otherwise it is
            done in floats, and the result is truncated toward zero and saturates; Paddle truncates
            `scale` and `bias` instead.
        scale: One real number, which may be traced.
        bias: Likewise.
        bias_after_scale: Static. False adds the bias first.
        act: Static. None, or "relu", "sigmoid", "tanh" or "softmax" to apply to the result.

    Returns:
        An array like `x`; with `act`, integers give float32.

    Examples:
        >>> jaxops.scale([1, 2], 3.0, 1.0).tolist()
        [4, 7]
    """
    x = as_array(x, "x")
    if x.dtype == bool:
        raise error(TypeError, "x is bool; cast it to an integer or float dtype.")
    factor = _as_coefficient(scale, "scale", x)
    shift = None if is_literal_zero(bias) else _as_coefficient(bias, "bias", x)
    y = _affine(x, factor, shift, bias_last=as_flag(bias_after_scale, "bias_after_scale"))
    if act is None:
        return y
    act = as_option(act, "act", (*_ACTIVATIONS, "softmax"))
    if act == "softmax":
        return checked_softmax(y, -1, None, log=False)
    return unary(_ACTIVATIONS[act], y)


def _as_coefficient(value: ArrayLike, name: str, x: Array) -> Array:
    """A scalar coefficient. For integer `x`, a whole float becomes an int, to avoid rounding."""
    is_whole = type(value) is float and value.is_integer() and not is_inexact(x.dtype)
    number = as_real_array(int(value) if is_whole else value, name, "it is a coefficient")  # type: ignore[arg-type]
    return as_scalar(number, name)


@compiled
def _affine(x: Array, factor: Array, shift: Array | None, *, bias_last: bool) -> Array:
    has_fractions = any(a is not None and is_inexact(a.dtype) for a in (factor, shift))
    y = widen_to_float(x) if has_fractions else widen(x)
    factor = cast(factor, y.dtype)
    if shift is None:
        return cast(broadcast_product(y, factor), x.dtype)
    shift = replicate(cast(shift, y.dtype), shape=y.shape)
    y = broadcast_product(y, factor) + shift if bias_last else broadcast_product(y + shift, factor)
    return cast(y, x.dtype)
