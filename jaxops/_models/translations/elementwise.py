"""Arithmetic, comparisons, logic and special functions, element by element."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

import jaxops
from jaxops._core.dtypes import is_inexact
from jaxops._models.detached import Coefficient, Detached
from jaxops._models.operands import Number, Tensor, Tensors
from jaxops._models.registry import translates

# These have no attributes, and a public op of the same name.
_UNARY = (
    *("abs", "sign", "square", "sqrt", "rsqrt", "reciprocal", "floor", "ceil", "trunc"),
    *("exp", "expm1", "log", "log1p", "log2", "log10"),
    *("sin", "cos", "tan", "asin", "acos", "atan"),
    *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
    *("erf", "erfinv", "lgamma", "digamma", "i0", "i0e", "i1", "i1e"),
    *("real", "imag", "conj", "angle", "as_real", "as_complex"),
    *("isnan", "isinf", "isfinite", "logical_not", "bitwise_not"),
)
_BINARY = (
    *("add", "subtract", "multiply", "floor_divide", "remainder"),
    *("maximum", "minimum", "fmax", "fmin", "heaviside", "atan2", "complex"),
    *("equal", "not_equal", "less_than", "less_equal", "greater_than", "greater_equal"),
    *("logical_and", "logical_or", "logical_xor", "bitwise_and", "bitwise_or", "bitwise_xor"),
    "equal_all",
)


def unary(function: Callable[[Any], Array]) -> Callable[[Any], Array]:
    """The translation of an op that has one operand and no attributes."""

    def translation(x: Tensor) -> Array:
        return function(x)

    return translation


def binary(function: Callable[[Any, Any], Array]) -> Callable[[Any, Any], Array]:
    """The translation of an op that has two operands and no attributes."""

    def translation(x: Tensor, y: Tensor) -> Array:
        return function(x, y)

    return translation


for _name in _UNARY:
    translates(_name)(unary(getattr(jaxops, _name)))
for _name in _BINARY:
    translates(_name)(binary(getattr(jaxops, _name)))
translates("gammaln")(unary(jaxops.lgamma))
translates("rint")(unary(jaxops.round))
translates("elementwise_pow")(binary(jaxops.pow))


@translates("add_n")
def add_n(inputs: Tensors) -> Array:
    """The sum of a list."""
    return jaxops.add_n(inputs)


@translates("divide")
def divide(x: Tensor, y: Tensor) -> Array:
    """The kernel truncates a quotient of integers. Python's `/` is saved with casts before it."""
    if is_inexact(x.dtype) or is_inexact(y.dtype):
        return jaxops.divide(x, y)
    return jaxops.divide(x, y, rounding_mode="trunc")


@translates("trunc_divide")
def trunc_divide(x: Tensor, y: Tensor) -> Array:
    """The quotient, rounded toward 0."""
    return jaxops.divide(x, y, rounding_mode="trunc")


@translates("pow")
def power(x: Tensor, *, y: float) -> Array:
    """An integer stays one, and its exponent is truncated."""
    return jaxops.pow(x, y if is_inexact(x.dtype) else int(y))


@translates("round")
def rounded(x: Tensor, *, decimals: int = 0) -> Any:
    """Integers are unchanged, even for negative `decimals`."""
    return jaxops.round(x, decimals) if is_inexact(x.dtype) else x


@translates("logit")
def logit(x: Tensor, *, eps: float) -> Array:
    """An `eps` of 0 stands for None."""
    return jaxops.logit(x, eps)


@translates("scale")
def scale(x: Tensor, factor: Coefficient, *, bias: float, bias_after_scale: bool) -> Array:
    """The factor and the bias take the dtype of `x` first, and so are truncated for integers."""
    if is_inexact(x.dtype):
        return jaxops.scale(x, factor, bias, bias_after_scale)
    if x.dtype == bool:
        if bias_after_scale:
            return jaxops.logical_or(jaxops.logical_and(x, factor != 0), bias != 0)
        return jaxops.logical_and(jaxops.logical_or(x, bias != 0), factor != 0)
    whole = jaxops.cast(factor, x.dtype) if isinstance(factor, Array) else math.trunc(factor)
    return jaxops.scale(x, whole, math.trunc(bias), bias_after_scale)


@translates("clip")
def clip(x: Tensor, low: Coefficient, high: Coefficient) -> Array:
    """The bounds are floats even for integers. An absent one is saved as the dtype's extreme."""
    dtype = jax.dtypes.canonicalize_dtype(x.dtype)

    def fitted(bound: Any) -> Any:
        if isinstance(bound, Array):
            return jaxops.cast(bound, dtype)
        if not is_inexact(dtype):
            return int(min(max(bound, jnp.iinfo(dtype).min), jnp.iinfo(dtype).max))
        return bound if abs(bound) <= float(jnp.finfo(dtype).max) else bound * math.inf

    return jaxops.clip(x, fitted(low), fitted(high))


@translates("lerp")
def lerp(x: Tensor, y: Tensor, weight: Detached) -> Array:
    """`x + weight * (y - x)`."""
    return jaxops.lerp(x, y, weight)


@translates("isclose")
def isclose(x: Tensor, y: Tensor, rtol: Number, atol: Number, *, equal_nan: bool) -> Array:
    """Whether each pair is close."""
    return jaxops.isclose(x, y, rtol, atol, equal_nan)


@translates("allclose")
def allclose(x: Tensor, y: Tensor, rtol: Number, atol: Number, *, equal_nan: bool) -> Array:
    """Whether every pair is close."""
    return jaxops.allclose(x, y, rtol, atol, equal_nan)
