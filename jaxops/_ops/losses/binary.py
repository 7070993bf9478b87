"""Binary classification losses, on probabilities or on logits."""

from __future__ import annotations

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, as_number
from jaxops._core.errors import op
from jaxops._core.scalars import as_scalar
from jaxops._numerics import elementary
from jaxops._numerics.division import quotient
from jaxops._numerics.logistic import sigmoid_pair, softplus_pair
from jaxops._numerics.piecewise import clamp
from jaxops._numerics.workarounds import block_fma
from jaxops._ops.losses.common import apply_weight, as_operand, elementwise_loss, safe_log
from jaxops._ops.losses.reduction import as_reduction, reduced

_LOG_FLOOR = -100.0  # As in Paddle and PyTorch, since a sigmoid often rounds to 0 or 1.
_IGNORED_LABEL = -100  # As in Paddle. It applies only to the losses that take logits.
_SATURATED = 800.0  # Beyond this logit a sigmoid is flat, even in float64.


def _clamped_log(log: Callable[[Array], Array], x: Array, pole: float) -> Array:
    value = log(jnp.where(x == pole, 1, x))
    return jnp.where((x == pole) | (value < _LOG_FLOOR), _LOG_FLOOR, value)


def _bce(p: Array, label: Array, weight: Array | None, *, reduction: str) -> Array:
    log_p, log_q = _clamped_log(elementary.log, p, 0), _clamped_log(elementary.log1p, -p, -1)
    return reduced(apply_weight(weight, (label - 1) * log_q - label * log_p), reduction)


def _unless_ignored(
    loss: Callable[..., Array], reduction: str, x: Array, label: Array, *factors: Array | None
) -> Array:
    """The reduced `loss(x, label, *factors)`. Nothing is read where the label is ignored."""
    is_counted = label != _IGNORED_LABEL
    x, label = jnp.where(is_counted, x, 0), jnp.where(is_counted, label, 0)
    losses = loss(x, label, *(a if a is None else jnp.where(is_counted, a, 1) for a in factors))
    return reduced(jnp.where(is_counted, losses, 0), reduction, is_counted.astype(x.dtype))


def _logit_losses(x: Array, label: Array, pos_weight: Array | None = None) -> Array:
    negative_loss, positive_loss = softplus_pair(x)
    positive_weight = label if pos_weight is None else label * pos_weight
    return apply_weight(positive_weight, positive_loss) + apply_weight(1 - label, negative_loss)


def _bce_with_logits(
    x: Array, label: Array, weight: Array | None, pos_weight: Array | None, *, reduction: str
) -> Array:
    def weighted(x: Array, label: Array, weight: Array | None, pos_weight: Array | None) -> Array:
        return apply_weight(weight, _logit_losses(x, label, pos_weight))

    return _unless_ignored(weighted, reduction, x, label, weight, pos_weight)


def _log_loss(p: Array, label: Array, *, epsilon: float) -> Array:
    log_p, log_q = safe_log(label, p + epsilon), safe_log(1 - label, block_fma(1 - p) + epsilon)
    return -apply_weight(label, log_p) - apply_weight(1 - label, log_q)


def _focal(
    x: Array, label: Array, normalizer: Array | None, *, reduction: str, alpha: float, gamma: float
) -> Array:
    def focal_losses(x: Array, label: Array, normalizer: Array | None) -> Array:
        p, q = sigmoid_pair(clamp(x, -_SATURATED, _SATURATED))
        p_wrong = label * q + (1 - label) * p
        base = jnp.where(p_wrong == 0, 1, p_wrong)
        # Below 1, the power's own second derivative overflows for a small base.
        power = jnp.exp(gamma * elementary.log(base)) if 0 < gamma < 1 else base**gamma
        modulation = jnp.where(p_wrong == 0, 0, power) if gamma else 1
        alpha_weight = alpha * label + (1 - alpha) * (1 - label)
        weight, entropy = alpha_weight * modulation, _logit_losses(x, label)
        # An infinite entropy must not multiply the weight's slope, which is 0 there.
        is_infinite = jnp.isinf(entropy)
        losses = weight * jnp.where(is_infinite, 0, entropy)
        losses += apply_weight(lax.stop_gradient(weight), jnp.where(is_infinite, entropy, 0))
        return losses if normalizer is None else quotient(losses, normalizer)

    return _unless_ignored(focal_losses, reduction, x, label, normalizer)


@op
def binary_cross_entropy(
    input: ArrayLike,
    label: ArrayLike,
    weight: ArrayLike | None = None,
    reduction: str = "mean",
    name: str | None = None,
) -> Array:
    """`-label * log(input) - (1 - label) * log(1 - input)`.

    As in Paddle, neither logarithm goes below -100. Unlike Paddle's, it has no gradient there.
    Given logits, use `binary_cross_entropy_with_logits`: it needs no floor, and a sigmoid that is
    rounded near 1 has lost the digits of `1 - input`, which the loss and its gradient need.

    Args:
        input: Probabilities. One outside 0 to 1 gives NaN.
        label: The true probabilities. All operands broadcast to one of them, and get gradients.
        weight: None, or a factor for each loss.
        reduction: Static. "mean", which is NaN over nothing, "sum" or "none".

    Returns:
        A float scalar, or the losses in the broadcast shape.

    Examples:
        >>> round(float(jaxops.nn.functional.binary_cross_entropy([0.5], [1.0])), 4)
        0.6931
    """
    operands = {"input": input, "label": label, "weight": weight}
    return elementwise_loss(_bce, operands, reduction=as_reduction(reduction))


@op
def binary_cross_entropy_with_logits(
    logit: ArrayLike,
    label: ArrayLike,
    weight: ArrayLike | None = None,
    reduction: str = "mean",
    pos_weight: ArrayLike | None = None,
    name: str | None = None,
) -> Array:
    """`binary_cross_entropy` of `sigmoid(logit)`, accurate at 0, in the tails and at infinity.

    Args:
        logit: A real array.
        label: The true probabilities. All operands broadcast to one of them, and get gradients.
            A label of -100 has loss 0, and does not count in a mean.
        weight: None, or a factor for each loss.
        pos_weight: None, or a factor for the part of each loss that `label` multiplies.
        reduction: Static. "mean", which is NaN over nothing, "sum" or "none".

    Returns:
        A float scalar, or the losses in the broadcast shape.

    Examples:
        >>> float(jaxops.nn.functional.binary_cross_entropy_with_logits([jnp.inf, -200.0], 1.0))
        100.0
    """
    operands = {"logit": logit, "label": label, "weight": weight, "pos_weight": pos_weight}
    return elementwise_loss(_bce_with_logits, operands, reduction=as_reduction(reduction))


@op
def log_loss(
    input: ArrayLike, label: ArrayLike, epsilon: float = 1e-4, name: str | None = None
) -> Array:
    """`-label * log(input + epsilon) - (1 - label) * log(1 - input + epsilon)`.

    Args:
        input: Probabilities, possibly empty.
        label: The true probabilities. They broadcast to or from `input`, and get a gradient.
        epsilon: Static.

    Returns:
        A float array of the broadcast shape.

    Examples:
        >>> round(float(jaxops.nn.functional.log_loss(0.0, 1.0)), 3)
        9.21
    """
    epsilon = as_number(epsilon, "epsilon", minimum=0)
    return elementwise_loss(_log_loss, {"input": input, "label": label}, epsilon=epsilon)


@op
def sigmoid_focal_loss(
    logit: ArrayLike,
    label: ArrayLike,
    normalizer: ArrayLike | None = None,
    alpha: float = 0.25,
    gamma: float = 2.0,
    reduction: str = "sum",
    name: str | None = None,
) -> Array:
    """The cross entropy of `sigmoid(logit)`, times the probability of error to the power `gamma`.

    Args:
        logit: A real array.
        label: The true probabilities. They broadcast to or from `logit`, and get a gradient.
            A label of -100 has loss 0, and does not count in a mean.
        normalizer: None, or one number to divide by, such as the count of positives.
        alpha: Static. The weight of positives; negatives get `1 - alpha`.
        gamma: Static, and not negative.
        reduction: Static. "mean", which is NaN over nothing, "sum" or "none".

    Returns:
        A float scalar, or the losses in the broadcast shape.

    Examples:
        >>> round(float(jaxops.nn.functional.sigmoid_focal_loss([0.0], [1.0])), 4)
        0.0433
    """
    if normalizer is not None:
        normalizer = as_scalar(as_operand(normalizer, "normalizer"), "normalizer")
    alpha, gamma = as_number(alpha, "alpha"), as_number(gamma, "gamma", minimum=0)
    operands = {"logit": logit, "label": label, "normalizer": normalizer}
    return elementwise_loss(
        _focal, operands, reduction=as_reduction(reduction), alpha=alpha, gamma=gamma
    )
