"""The body of every op that maps each element of one array."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jax import Array

from jaxops._core.arguments import ArrayLike, as_array
from jaxops._core.asserts import assert_real
from jaxops._core.dtypes import accumulation_dtype, cast, float_dtype, is_complex
from jaxops._core.rules import gradient_rule
from jaxops._core.staging import compiled
from jaxops._numerics.workarounds import block_fma


class UnaryOp(NamedTuple):
    """What sets one such op apart from its like.

    Attributes:
        value: `value(x, **options)`, for an array in its accumulation dtype.
        slope: `slope(x, y, **options)` for real `x` with the value `y`, where JAX's own derivative
            loses digits, is NaN or keeps more than those two.
        keeps_integers: Whether integers and bools keep their dtype. Otherwise they give float32.
        takes_complex: Whether `x` may be complex.
    """

    value: Callable[..., Array]
    slope: Callable[..., Array] | None = None
    keeps_integers: bool = False
    takes_complex: bool = False


def unary(curve: UnaryOp, x: ArrayLike, **options: Any) -> Array:
    """Check `x`, and map each of its elements. The options are static."""
    x = as_array(x, "x")
    if not curve.takes_complex:
        assert_real(x, "x", "the function is defined for real numbers alone")
    return _unary(x, curve=curve, **options)


@compiled
def _unary(x: Array, *, curve: UnaryOp, **options: Any) -> Array:
    dtype = x.dtype if curve.keeps_integers else float_dtype(x.dtype)
    x = cast(x if is_complex(x.dtype) else block_fma(x), accumulation_dtype(dtype))
    has_slope = curve.slope is not None and x.dtype.kind == "f"
    y = _with_derivative(x, curve=curve, **options) if has_slope else curve.value(x, **options)
    return y if y.dtype == bool or is_complex(dtype) else cast(y, dtype)


def _backward(g: Array, y: Array, x: Array, *, curve: Any, **options: Any) -> tuple[Array]:
    return (g * curve.slope(x, y, **options),)


@gradient_rule(_backward)
def _with_derivative(x: Array, *, curve: UnaryOp, **options: Any) -> Array:
    return curve.value(x, **options)
