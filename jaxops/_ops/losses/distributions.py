"""`kl_div` and `label_smooth`, which work on probability distributions."""

from __future__ import annotations

import jax
import jax.numpy as jnp
from jax import Array

from jaxops._core.arguments import ArrayLike, as_flag, as_fraction, as_option
from jaxops._core.asserts import assert_min_rank
from jaxops._core.broadcasting import check_expands
from jaxops._core.errors import op
from jaxops._core.scalars import number_like
from jaxops._numerics import elementary
from jaxops._numerics.division import average_by
from jaxops._ops.losses.common import apply_weight, as_operand, elementwise_loss
from jaxops._ops.losses.reduction import REDUCTIONS, reduced


def _divergence(log_q: Array, label: Array, *, reduction: str, log_target: bool) -> Array:
    is_absent = label == -jnp.inf if log_target else label <= 0
    label, log_q = jnp.where(is_absent, 1, label), jnp.where(is_absent, 0, log_q)
    p, log_p = (jnp.exp(label), label) if log_target else (label, elementary.log(label))
    losses = jnp.where(is_absent, 0, apply_weight(p, log_p - log_q))
    if reduction != "batchmean":
        return reduced(losses, reduction)
    return average_by(jnp.sum, number_like(losses.shape[0] if losses.ndim else 1, losses), losses)


@op
def kl_div(
    input: ArrayLike,
    label: ArrayLike,
    reduction: str = "mean",
    log_target: bool = False,
    name: str | None = None,
) -> Array:
    """`label * (log(label) - input)`, the terms of the Kullback-Leibler divergence.

    Args:
        input: Logarithms of probabilities.
        label: The true probabilities, which broadcast to or from `input`. Where one is 0 or less,
            the term and its gradients are 0 whatever `input` holds.
        reduction: Static. "mean", "sum", "none", or "batchmean" for the sum divided by the size of
            the first axis.
        log_target: Static. Whether `label` holds logarithms too.

    Returns:
        A float scalar, or the terms in the broadcast shape.

    Examples:
        >>> float(jaxops.nn.functional.kl_div([-2.0, -jnp.inf], [1.0, 0.0], "sum"))
        2.0
    """
    reduction = as_option(reduction, "reduction", (*REDUCTIONS, "batchmean"))
    log_target = as_flag(log_target, "log_target")
    return elementwise_loss(
        _divergence, {"input": input, "label": label}, reduction=reduction, log_target=log_target
    )


def _smoothed(label: Array, prior: Array, *, epsilon: float) -> Array:
    return (1 - epsilon) * label + epsilon * prior


@op
def label_smooth(
    label: ArrayLike,
    prior_dist: ArrayLike | None = None,
    epsilon: float = 0.1,
    name: str | None = None,
) -> Array:
    """`(1 - epsilon) * label + epsilon * prior_dist`.

    Args:
        label: Distributions over the last axis, such as `one_hot` gives; possibly empty.
        prior_dist: A distribution that broadcasts to `label`, and gets a gradient. By default it is
            uniform.
        epsilon: Static, from 0 to 1.

    Returns:
        A float array of the shape of `label`.

    Examples:
        >>> jaxops.nn.functional.label_smooth([1.0, 0.0], epsilon=0.5).tolist()
        [0.75, 0.25]
    """
    label, epsilon = as_operand(label, "label"), as_fraction(epsilon, "epsilon")
    assert_min_rank(label, "label", 1)
    prior = as_operand(
        1.0 / jax.core.max_dim(label.shape[-1], 1) if prior_dist is None else prior_dist,
        "prior_dist",
    )
    if prior.shape == (1, *label.shape):  # Paddle's prior is a row, even for a single label.
        prior = prior[0]
    check_expands(prior.shape, label.shape, "prior_dist")
    return elementwise_loss(_smoothed, {"label": label, "prior_dist": prior}, epsilon=epsilon)
