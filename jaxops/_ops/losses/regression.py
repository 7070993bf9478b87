"""Regression and ranking losses, which depend on the difference of two arrays."""

from __future__ import annotations

import functools

import jax.numpy as jnp
from jax import Array

from jaxops._core.arguments import ArrayLike, as_flag, as_number
from jaxops._core.errors import op
from jaxops._core.scalars import number_like
from jaxops._core.surrogates import with_derivative_of
from jaxops._numerics.piecewise import abs_real, clamp, positive_part
from jaxops._numerics.ranges import mean_in_range
from jaxops._numerics.workarounds import block_fma, unfused
from jaxops._ops.losses.common import apply_weight, as_operand, elementwise_loss
from jaxops._ops.losses.reduction import as_reduction, reduced


def _errors(x: Array, y: Array, *, reduction: str, power: int) -> Array:
    """`|x - y| ** power`, for a power of 1 or 2."""

    def terms(x: Array, y: Array) -> Array:
        return jnp.square(x - y) if power == 2 else abs_real(block_fma(x) - block_fma(y))

    if reduction != "mean" or 0 in x.shape:
        return reduced(terms(x, y), reduction)

    def plain(x: Array, y: Array) -> Array:
        return terms(x, y).sum() / number_like(x.size, x)

    def guarded(x: Array, y: Array) -> Array:
        """A term may overflow where the mean does not."""

        def total(scale: float) -> Array:
            return (abs((x - y) * scale ** (1 / power)) ** power).sum()

        return mean_in_range(total(1), number_like(x.size, x), total)

    return with_derivative_of(plain, functools.partial(unfused, guarded), x, y)


def _huber(x: Array, y: Array, *, reduction: str, delta: float, unit: float) -> Array:
    inner = clamp(x - y, -delta, delta)
    multiply = apply_weight if delta == 0 else jnp.multiply
    return reduced(multiply(inner / unit, x - y - inner / 2), reduction)


def _hinge(x: Array, other: Array, label: Array, *, reduction: str, margin: float) -> Array:
    return reduced(positive_part(margin - apply_weight(label, x - other)), reduction)


@op
def mse_loss(
    input: ArrayLike, label: ArrayLike, reduction: str = "mean", name: str | None = None
) -> Array:
    """The squared differences. Their mean is correct even where one of them overflows.

    Args:
        input: A real array.
        label: A real array that broadcasts to or from `input`, and gets a gradient too.
        reduction: Static. "mean", which is NaN over nothing, "sum" or "none".

    Returns:
        A float scalar, or the losses in the broadcast shape.

    Examples:
        >>> float(jaxops.nn.functional.mse_loss([1.0, 4.0], [1.0, 2.0]))
        2.0
    """
    return elementwise_loss(
        _errors,
        {"input": input, "label": label},
        reduction=as_reduction(reduction),
        allows_fma=True,
        power=2,
    )


@op
def square_error_cost(input: ArrayLike, label: ArrayLike, name: str | None = None) -> Array:
    """`mse_loss` with `reduction="none"`.

    Examples:
        >>> jaxops.nn.functional.square_error_cost([1.0, 4.0], [1.0, 2.0]).tolist()
        [0.0, 4.0]
    """
    return mse_loss(input, label, "none")


@op
def l1_loss(
    input: ArrayLike, label: ArrayLike, reduction: str = "mean", name: str | None = None
) -> Array:
    """The magnitudes of the differences, with gradient 0 where the two are equal.

    Args:
        input: A real array.
        label: A real array that broadcasts to or from `input`, and gets a gradient too.
        reduction: Static. "mean", which is NaN over nothing, "sum" or "none".

    Returns:
        A float scalar, or the losses in the broadcast shape.

    Examples:
        >>> float(jaxops.nn.functional.l1_loss([1.0, 4.0], [1.0, 2.0]))
        1.0
    """
    return elementwise_loss(
        _errors,
        {"input": input, "label": label},
        reduction=as_reduction(reduction),
        allows_fma=True,
        power=1,
    )


@op
def smooth_l1_loss(
    input: ArrayLike,
    label: ArrayLike,
    reduction: str = "mean",
    delta: float = 1.0,
    is_huber: bool = True,
    name: str | None = None,
) -> Array:
    """Huber's loss of each difference d: `d**2 / 2` within ±delta, and linear beyond.

    Args:
        input: A real array.
        label: A real array that broadcasts to or from `input`, and gets a gradient too.
        delta: Static, and not negative.
        is_huber: Static. False divides by `delta`, which gives PyTorch's `smooth_l1_loss`.
        reduction: Static. "mean", which is NaN over nothing, "sum" or "none".

    Returns:
        A float scalar, or the losses in the broadcast shape.

    Examples:
        >>> jaxops.nn.functional.smooth_l1_loss([0.5, 3.0], 0.0, "none").tolist()
        [0.125, 2.5]
    """
    delta, is_huber = as_number(delta, "delta", minimum=0), as_flag(is_huber, "is_huber")
    if delta == 0 and not is_huber:
        return l1_loss(input, label, reduction)
    return elementwise_loss(
        _huber,
        {"input": input, "label": label},
        reduction=as_reduction(reduction),
        delta=delta,
        unit=1.0 if is_huber else delta,
    )


@op
def margin_ranking_loss(
    input: ArrayLike,
    other: ArrayLike,
    label: ArrayLike,
    margin: float = 0.0,
    reduction: str = "mean",
    name: str | None = None,
) -> Array:
    """`max(0, margin - label * (input - other))`.

    Args:
        input: A real array. All three broadcast to one of them.
        other: A real array.
        label: 1 where `input` should be the larger, and -1 where `other` should.
        margin: Static.
        reduction: Static. "mean", which is NaN over nothing, "sum" or "none".

    Returns:
        A float scalar, or the losses in the broadcast shape.

    Examples:
        >>> jaxops.nn.functional.margin_ranking_loss([1.0, 3.0], 2.0, 1, reduction="none").tolist()
        [1.0, 0.0]
    """
    operands = {"input": input, "other": other, "label": as_operand(label, "label")}
    return elementwise_loss(
        _hinge, operands, reduction=as_reduction(reduction), margin=as_number(margin, "margin")
    )
