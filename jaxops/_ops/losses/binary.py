"""Losses on the chance of a yes or no."""

from __future__ import annotations

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

from jaxops._core.arguments import ArrayLike, as_number
from jaxops._core.errors import op
from jaxops._core.scalars import as_scalar
from jaxops._numerics.division import quotient
from jaxops._numerics.logistic import sigmoid_pair, softplus_pair
from jaxops._numerics.workarounds import block_fma
from jaxops._ops.losses.body import as_operand, elementwise_loss, log_beside, weigh
from jaxops._ops.losses.reduction import as_reduction, reduced

_LOG_FLOOR = -100.0  # Paddle's and PyTorch's, since a sigmoid often rounds to 0 or 1.
_IGNORED_LABEL = -100  # Paddle's, in the losses of logits.


def _floored(log: Callable[[Array], Array], x: Array, pole: float) -> Array:
    value = log(jnp.where(x == pole, 1, x))
    return jnp.where((x == pole) | (value < _LOG_FLOOR), _LOG_FLOOR, value)


def _of_chances(p: Array, label: Array, weight: Array | None, *, reduction: str) -> Array:
    losses = (label - 1) * _floored(jnp.log1p, -p, -1) - label * _floored(jnp.log, p, 0)
    return reduced(weigh(weight, losses), reduction)


def _unless_ignored(
    loss: Callable[..., Array], reduction: str, x: Array, label: Array, *factors: Array | None
) -> Array:
    """The reduced `loss(x, label, *factors)`. Nothing is read where the label is ignored."""
    counts = label != _IGNORED_LABEL
    x, label = jnp.where(counts, x, 0), jnp.where(counts, label, 0)
    losses = loss(x, label, *(a if a is None else jnp.where(counts, a, 1) for a in factors))
    return reduced(jnp.where(counts, losses, 0), reduction, counts.astype(x.dtype))


def _surprise(x: Array, label: Array, pos_weight: Array | None = None) -> Array:
    if_no, if_yes = softplus_pair(x)
    yes = label if pos_weight is None else label * pos_weight
    return weigh(yes, if_yes) + weigh(1 - label, if_no)


def _of_logits(
    x: Array, label: Array, weight: Array | None, pos_weight: Array | None, *, reduction: str
) -> Array:
    def weighted(x: Array, label: Array, weight: Array | None, pos_weight: Array | None) -> Array:
        return weigh(weight, _surprise(x, label, pos_weight))

    return _unless_ignored(weighted, reduction, x, label, weight, pos_weight)


def _of_padded_chances(p: Array, label: Array, *, epsilon: float) -> Array:
    yes, no = log_beside(label, p + epsilon), log_beside(1 - label, block_fma(1 - p) + epsilon)
    return -weigh(label, yes) - weigh(1 - label, no)


def _focal(
    x: Array, label: Array, normalizer: Array | None, *, reduction: str, alpha: float, gamma: float
) -> Array:
    def focused(x: Array, label: Array, normalizer: Array | None) -> Array:
        yes, no = sigmoid_pair(x)
        miss = label * no + (1 - label) * yes
        focus = jnp.where(miss == 0, float(gamma == 0), jnp.where(miss == 0, 1, miss) ** gamma)
        share = alpha * label + (1 - alpha) * (1 - label)
        losses = weigh(share * focus, _surprise(x, label))
        return losses if normalizer is None else quotient(losses, normalizer)

    return _unless_ignored(focused, reduction, x, label, normalizer)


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
    Given logits, `binary_cross_entropy_with_logits` needs no such floor.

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
    return elementwise_loss(_of_chances, operands, reduction=as_reduction(reduction))


@op
def binary_cross_entropy_with_logits(
    logit: ArrayLike,
    label: ArrayLike,
    weight: ArrayLike | None = None,
    reduction: str = "mean",
    pos_weight: ArrayLike | None = None,
    name: str | None = None,
) -> Array:
    """`binary_cross_entropy` of `sigmoid(logit)`, right at 0, in the tails and at infinity.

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
    return elementwise_loss(_of_logits, operands, reduction=as_reduction(reduction))


@op
def log_loss(
    input: ArrayLike, label: ArrayLike, epsilon: float = 1e-4, name: str | None = None
) -> Array:
    """`-label * log(input + epsilon) - (1 - label) * log(1 - input + epsilon)`.

    Args:
        input: Probabilities, possibly none.
        label: The true probabilities. They broadcast to or from `input`, and get a gradient.
        epsilon: Static.

    Returns:
        A float array of the broadcast shape.

    Examples:
        >>> round(float(jaxops.nn.functional.log_loss(0.0, 1.0)), 3)
        9.21
    """
    epsilon = as_number(epsilon, "epsilon", minimum=0)
    return elementwise_loss(_of_padded_chances, {"input": input, "label": label}, epsilon=epsilon)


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
    """The cross entropy of `sigmoid(logit)`, times the chance of a miss to the power `gamma`.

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
