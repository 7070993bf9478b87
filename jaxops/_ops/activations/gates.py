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


def _sigmoid_factors(x: Array) -> tuple[Array, Array, Array]:
    """The (up, down, share) for which sigmoid(x) is up² share, and sigmoid(-x) is down² share.

    A large operand can then be multiplied by one factor at a time, where the sigmoid underflows.
    """
    root = jnp.exp(jnp.where(x >= 0, -x, x) / 2)
    up, down = jnp.where(x >= 0, 1, root), jnp.where(x >= 0, root, 1)
    return up, down, 1 / (1 + jnp.square(up * down))


def _glu_backward(g: Array, _: Array, x: Array, gate: Array) -> tuple[Array, Array]:
    up, down, share = _sigmoid_factors(gate)
    root_of_slope = up * down * share
    return g * (up * up * share), g * (x * root_of_slope * root_of_slope)


@gradient_rule(_glu_backward)
def _glu(x: Array, gate: Array) -> Array:
    up, _, share = _sigmoid_factors(gate)
    return (x * up) * (up * share)


def _swiglu_backward(g: Array, _: Array, gate: Array, y: Array) -> tuple[Array, Array]:
    up, down, share = _sigmoid_factors(gate)
    slope = up * share * (1 + clamp(gate, -_SATURATED, _SATURATED) * (down * down * share))
    return g * (y * up * slope), g * (_above_saturation(gate) * up * (up * share))


@gradient_rule(_swiglu_backward)
def _swiglu(gate: Array, y: Array) -> Array:
    up, _, share = _sigmoid_factors(gate)
    return (_above_saturation(gate) * up * share) * (y * up)


def _above_saturation(gate: Array) -> Array:
    """`gate`, but finite at -inf, so that its product with the sigmoid is 0 and not NaN."""
    return jnp.where(gate < -_SATURATED, -_SATURATED, gate)
