"""Negative log likelihoods of Poisson and Gaussian distributions."""

from __future__ import annotations

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._core.arguments import ArrayLike, as_flag, as_number, is_readable
from jaxops._core.errors import error, op
from jaxops._core.surrogates import with_derivative_of
from jaxops._numerics import elementary
from jaxops._numerics.division import quotient
from jaxops._ops.losses.common import apply_weight, as_operand, elementwise_loss
from jaxops._ops.losses.reduction import as_reduction, reduced

_HALF_LOG_TAU = math.log(math.tau) / 2


def _rate_less(rate: Array, label: Array, logs: Array) -> Array:
    """`rate - label * logs`, where `logs` grows as log(rate). An infinite rate outgrows it."""

    def guarded(rate: Array, term: Array, outgrows: Array) -> Array:
        return jnp.where(outgrows, jnp.inf, rate - term)

    outgrows = (logs > 2 * math.log(jnp.finfo(rate.dtype).max)) & jnp.isfinite(label)
    term = apply_weight(label, logs)
    return with_derivative_of(lambda rate, term, _: rate - term, guarded, rate, term, outgrows)


def _poisson(
    x: Array, label: Array, *, reduction: str, log_input: bool, full: bool, epsilon: float
) -> Array:
    rate, log_rate = (jnp.exp(x), x) if log_input else (x, elementary.log(x + epsilon))
    if not full:
        return reduced(_rate_less(rate, label, log_rate), reduction)
    has_stirling = label > 1
    log_label = elementary.log(jnp.where(has_stirling, label, 1))
    log_ratio = log_rate - log_label
    far = _rate_less(rate, label, jnp.where(has_stirling, log_ratio + 1, log_rate))
    # Where the rate is near a large count, the terms cancel and leave only their rounding errors.
    is_near = has_stirling & (abs(log_ratio) < 1)
    small = jnp.where(is_near, log_ratio, 0)
    near = label * (jnp.expm1(small) - small) - (0 if log_input else epsilon)
    constant = jnp.where(has_stirling, log_label / 2 + _HALF_LOG_TAU, 0)
    return reduced(jnp.where(is_near, near, far) + constant, reduction)


@op
def poisson_nll_loss(
    input: ArrayLike,
    label: ArrayLike,
    log_input: bool = True,
    full: bool = False,
    epsilon: float = 1e-8,
    reduction: str = "mean",
    name: str | None = None,
) -> Array:
    """`rate - label * log(rate)`, the negative log likelihood of counts without its constant.

    Args:
        input: The logarithms of the rates.
        label: Counts, in an array that broadcasts to or from `input`, and gets a gradient too.
        log_input: Static. False takes `input` as the rates themselves.
        full: Static. Whether to add Stirling's approximation of `log(label!)` where `label > 1`.
            The sum stays accurate for large counts, where its terms nearly cancel.
        epsilon: Static and positive. It is added to the rates inside the logarithm, unless
            `log_input`.
        reduction: Static. "mean", which is NaN over nothing, "sum" or "none".

    Returns:
        A float scalar, or the losses in the broadcast shape.

    Examples:
        >>> loss = jaxops.nn.functional.poisson_nll_loss
        >>> loss([0.0, -jnp.inf], [3, 0], reduction="none").tolist()
        [1.0, 0.0]
    """
    epsilon = as_number(epsilon, "epsilon")
    if epsilon <= 0:
        raise error(ValueError, f"epsilon must be positive, got {epsilon:g}.")
    return elementwise_loss(
        _poisson,
        {"input": input, "label": label},
        reduction=as_reduction(reduction),
        log_input=as_flag(log_input, "log_input"),
        full=as_flag(full, "full"),
        epsilon=epsilon,
    )


def _gaussian(
    x: Array, label: Array, variance: Array, *, reduction: str, full: bool, epsilon: float
) -> Array:
    # A negative variance is left as it is, and gives NaN.
    variance = jnp.where((variance >= 0) & (variance < epsilon), epsilon, variance)
    # Halving and dividing before squaring keep every intermediate in range.
    half_score = quotient(x / 2 - label / 2, jnp.sqrt(variance))
    losses = elementary.log(variance) / 2 + 2 * jnp.square(half_score)
    return reduced(losses + _HALF_LOG_TAU if full else losses, reduction)


@op
def gaussian_nll_loss(
    input: ArrayLike,
    label: ArrayLike,
    variance: ArrayLike,
    full: bool = False,
    epsilon: float = 1e-6,
    reduction: str = "mean",
    name: str | None = None,
) -> Array:
    """`(log(variance) + (input - label)**2 / variance) / 2`, even where the square overflows.

    Args:
        input: The predicted means.
        label: A real array that broadcasts to or from `input`, and gets a gradient too.
        variance: The predicted variances: a scalar, or an array in the shape of `input`, whose last
            axis may be left out or have size 1. It gets a gradient, unlike in Paddle. A concrete
            one that is negative raises ValueError, and a traced one gives NaN.
        full: Static. Whether to add the constant `log(2 * pi) / 2`.
        epsilon: Static. A variance below it is replaced by it, and gets gradient 0.
        reduction: Static. "mean", which is NaN over nothing, "sum" or "none".

    Returns:
        A float scalar, or the losses in the broadcast shape.

    Examples:
        >>> jaxops.nn.functional.gaussian_nll_loss([1.0, 4.0], 1.0, 1.0, reduction="none").tolist()
        [0.0, 4.5]
    """
    x, variances = as_operand(input, "input"), as_operand(variance, "variance")
    rows = x.shape[:-1]
    if variances.shape not in (x.shape, rows, (*rows, 1), ()):
        raise error(
            ValueError,
            f"variance must be a scalar or have shape {x.shape}, {(*rows, 1)} or {rows} for input "
            f"of shape {x.shape}, got {variances.shape}.",
        )
    if is_readable(variance) and (values := np.asarray(variance))[values < 0].size:
        raise error(ValueError, f"variance must not be negative, got {values[values < 0][0]}.")
    return elementwise_loss(
        _gaussian,
        {
            "input": x,
            "label": label,
            "variance": variances[..., None] if 0 < variances.ndim < x.ndim else variances,
        },
        reduction=as_reduction(reduction),
        full=as_flag(full, "full"),
        epsilon=as_number(epsilon, "epsilon", minimum=0),
    )
