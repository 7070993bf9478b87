"""Argument checks, type promotion and custom derivatives for all unary elementwise ops."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jax import Array

from jaxops._core.arguments import ArrayLike, as_array
from jaxops._core.asserts import assert_real
from jaxops._core.dtypes import accumulation_dtype, cast, float_dtype, is_complex
from jaxops._core.rules import gradient_rule
from jaxops._core.staging import compiled
from jaxops._numerics.workarounds import FUSED_SUMS_FAIL, block_fma, force_rounding


class UnaryOp(NamedTuple):
    """The definition of a unary elementwise op.

    Attributes:
        value: `value(x, **options)`, for an array in its accumulation dtype.
        derivative: `derivative(x, y, **options)`, for real `x` and its result `y`. Give one if
            JAX's own derivative is inaccurate, is NaN, or saves more residuals than `x` and `y`.
        keeps_integers: Whether integers and bools keep their dtype. Otherwise they give float32.
        takes_complex: Whether `x` may be complex.
        allows_fma: Whether `value` adds nothing to `x`, and so needs no `block_fma`. A sum that
            follows can then be fused with it.
        is_holomorphic: Whether `derivative` is for complex `x` too.
    """

    value: Callable[..., Array]
    derivative: Callable[..., Array] | None = None
    keeps_integers: bool = False
    takes_complex: bool = False
    allows_fma: bool = False
    is_holomorphic: bool = False


def unary(unary_op: UnaryOp, x: ArrayLike, **options: Any) -> Array:
    """Check `x`, and map each of its elements. The options are static."""
    x = as_array(x, "x")
    if not unary_op.takes_complex:
        assert_real(x, "x", "the function is defined for real numbers alone")
    return _unary(x, unary_op=unary_op, **options)


@compiled
def _unary(x: Array, *, unary_op: UnaryOp, **options: Any) -> Array:
    dtype = x.dtype if unary_op.keeps_integers else float_dtype(x.dtype)
    # On a jaxlib that miscompiles fused sums, `block_fma` also keeps a later sum from fusing.
    rounded = force_rounding if unary_op.allows_fma and not FUSED_SUMS_FAIL else block_fma
    x = cast(x if is_complex(x.dtype) else rounded(x), accumulation_dtype(dtype))
    y = evaluate(unary_op, x, **options)
    return y if y.dtype == bool or is_complex(dtype) else cast(y, dtype)


def evaluate(unary_op: UnaryOp, x: Array, **options: Any) -> Array:
    """The op, with its own derivative, for use in a formula. `x` has its accumulation dtype."""
    if unary_op.derivative is not None and (x.dtype.kind == "f" or unary_op.is_holomorphic):
        return _with_derivative(x, unary_op=unary_op, **options)
    return unary_op.value(x, **options)


def _backward(g: Array, y: Array, x: Array, *, unary_op: Any, **options: Any) -> tuple[Array]:
    return (g * unary_op.derivative(x, y, **options),)


@gradient_rule(_backward)
def _with_derivative(x: Array, *, unary_op: UnaryOp, **options: Any) -> Array:
    return unary_op.value(x, **options)
