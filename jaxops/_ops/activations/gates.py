"""Gated linear units, in which one array scales another."""

from __future__ import annotations

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

from jaxops._core.arguments import ArrayLike, IntLike, as_real_array
from jaxops._core.asserts import assert_min_rank, assert_shape
from jaxops._core.axes import as_axis
from jaxops._core.dtypes import DType, cast, common_float_dtype, float_dtype, widen_to_float
from jaxops._core.errors import error, op
from jaxops._core.rules import gradient_rule
from jaxops._core.staging import compiled
from jaxops._numerics.piecewise import clamp
from jaxops._numerics.workarounds import force_rounding

_Unit = Callable[[Array, Array], Array]
# Beyond this, sigmoid(-|x|) is exp(-|x|) even in float64.
_FAR = 40.0
# Beyond this, exp(-|x| / 2) is 0 even in float64.
_SATURATED = 1600.0


@op
def glu(x: ArrayLike, axis: IntLike = -1, name: str | None = None) -> Array:
    """`a * sigmoid(b)`, where `a` and `b` are the first and second half of `x` along an axis.

    Args:
        x: A real array, at least 1-D and possibly empty.
        axis: Static. Its size must be even.

    Returns:
        An array like `x`, with that axis halved; integers and bools give float32.

    Examples:
        >>> jaxops.nn.functional.glu([2.0, 6.0, 0.0, 0.0]).tolist()
        [1.0, 3.0]
    """
    return _on_halves(_glu, x, axis)


@op
def swiglu(x: ArrayLike, y: ArrayLike | None = None, name: str | None = None) -> Array:
    """`silu(x) * y`. The backward pass saves only the two operands. Nothing is static.

    Args:
        x: A real array, possibly empty.
        y: A real array of the same shape. With None, the operands are the first and second half
            of the last axis of `x`. So the gate comes first, unlike in `glu`.

    Returns:
        An array of the operands' shape and promoted dtype; integers and bools give float32.

    Examples:
        >>> jaxops.nn.functional.swiglu([0.0, 30.0], [5.0, 2.0]).tolist()
        [0.0, 60.0]
    """
    if y is None:
        return _on_halves(_swiglu, x, -1)
    x, y = as_real_array(x, "x"), as_real_array(y, "y")
    assert_shape(y, "y", x.shape, "like x")
    return _apply(x, y, unit=_swiglu, dtype=common_float_dtype(x, y))


def _on_halves(unit: _Unit, x: ArrayLike, axis: IntLike) -> Array:
    x = as_real_array(x, "x")
    assert_min_rank(x, "x", 1)
    axis = as_axis(axis, x.ndim)
    if x.shape[axis] % 2 != 0:
        raise error(
            ValueError,
            f"x of shape {x.shape} has size {x.shape[axis]} along axis {axis}, but needs an even "
            "size to be split in half.",
        )
    return _split_and_apply(x, unit=unit, axis=axis)


@compiled
def _split_and_apply(x: Array, *, unit: _Unit, axis: int) -> Array:
    return _apply(*jnp.split(x, 2, axis), unit=unit, dtype=float_dtype(x.dtype))


@compiled
def _apply(*halves: Array, unit: _Unit, dtype: DType) -> Array:
    return cast(unit(*(widen_to_float(force_rounding(x), dtype) for x in halves)), dtype)


def _tail_factors(x: Array) -> tuple[Array, Array]:
    """Two factors of sigmoid(-|x|), which can scale a large operand where their product underflows.

    Near 0 the second factor is 1. Far from 0, both are minus the square root of the sigmoid. So the
    sign of the first tells what the second is, and XLA stores only the first for the backward pass.
    """
    exponent = jnp.where(x >= 0, -x, x)
    is_far = exponent < -_FAR
    decay = jnp.exp(jnp.where(is_far, exponent / 2, exponent))
    first = decay / jnp.where(is_far, -1, 1 + decay)
    return first, jnp.where(first < 0, first, 1)


def _sigmoid_factors(x: Array, first: Array, second: Array) -> tuple[Array, Array]:
    """Two factors of sigmoid(x), from those of its tail."""
    return jnp.where(x >= 0, 1 - first * second, first), jnp.where(x >= 0, 1, second)


def _glu_backward(g: Array, _: Array, x: Array, gate: Array) -> tuple[Array, Array]:
    first, second = _tail_factors(gate)
    by_x = jnp.multiply(*_sigmoid_factors(gate, first, second))
    return g * by_x, g * ((x * first) * (second * (1 - first * second)))


@gradient_rule(_glu_backward)
def _glu(x: Array, gate: Array) -> Array:
    first, second = _sigmoid_factors(gate, *_tail_factors(gate))
    return x * first * second


def _swiglu_backward(g: Array, _: Array, gate: Array, y: Array) -> tuple[Array, Array]:
    tail = _tail_factors(gate)
    first, second = _sigmoid_factors(gate, *tail)
    rest = jnp.where(gate >= 0, jnp.multiply(*tail), 1 - first * second)
    slope = first * (1 + clamp(gate, -_SATURATED, _SATURATED) * rest)
    return g * (slope * (y * second)), g * (_above_saturation(gate) * first * second)


@gradient_rule(_swiglu_backward)
def _swiglu(gate: Array, y: Array) -> Array:
    first, second = _sigmoid_factors(gate, *_tail_factors(gate))
    return (_above_saturation(gate) * first) * (y * second)


def _above_saturation(gate: Array) -> Array:
    """`gate`, but finite at -inf, so that its product with the sigmoid is 0 and not NaN."""
    return jnp.where(gate < -_SATURATED, -_SATURATED, gate)
