"""The cross entropy of each row of scores. The class axis stays, with size 1.

Scores are "logits", "probabilities" or their "logs". A hard label is resolved: one that is out of
range equals the number of classes, and gives NaN.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.indices import size_like
from jaxops._core.rules import gradient_rule
from jaxops._core.scalars import number_like
from jaxops._numerics import sums
from jaxops._numerics.division import average
from jaxops._numerics.extremes import below, exp_below
from jaxops._numerics.workarounds import block_fma
from jaxops._ops.losses.body import log_beside, weigh
from jaxops._steps.along_axis import gather, read_checked
from jaxops._steps.softmax import peak_of, softmax


def against_soft_labels(scores: Array, label: Array, axis: int, kind: str) -> Array:
    """For a distribution over the classes."""
    logs = softmax(scores, axis=axis, log=True) if kind == "logits" else log_beside(label, scores)
    return -sums.total(weigh(label, logs), (axis,), keepdims=True)


def against_hard_labels(
    scores: Array, label: Array, is_counted: Array, axis: int, kind: str, smoothing: float
) -> Array:
    """For one class each, smoothed toward all. A row that does not count is not read."""
    if kind == "logits":
        peak = jnp.where(is_counted, peak_of(scores, axis), 0)
        others, own = _split(scores, peak, label, is_counted, axis=axis)
        loss, log_total = _from_split(others, -below(block_fma(own), peak))
    else:
        picked = jnp.where(is_counted, read_checked(scores, label, axis=axis), 1)
        loss = -(picked if kind == "logs" else jnp.log(picked))
    if smoothing:
        scores = jnp.where(is_counted, scores, 1)
        surprises = (
            log_total - below(block_fma(scores), peak) if kind == "logits" else -jnp.log(scores)
        )
        spread = average(surprises, None, number_like(scores.shape[axis], scores), (axis,))
        loss = weigh(jnp.full_like(loss, 1 - smoothing), loss) + smoothing * spread
    if kind == "logits":  # The loss is read as a bad label would read it, so it can be masked too.
        is_bad = label >= size_like(scores.shape[axis], label)
        loss = read_checked(loss, is_bad.astype(label.dtype), axis=axis)
    return jnp.where(is_counted, loss, 0)


def _from_split(others: Array, gap: Array) -> tuple[Array, Array]:
    """The loss and the log of the row's total, given how far the label lies below the peak."""
    total = others + jnp.exp(-gap)
    log_total = jnp.log(jnp.where(total == 0, 1, total))
    # Near the peak, the label's own term would round the others away, in the gradient too.
    is_near = gap < 1
    near = jnp.log1p(others * jnp.exp(jnp.where(is_near, gap, 0)))
    far = jnp.where(total == 0, jnp.inf, gap + log_total)
    return jnp.where(is_near, near, far), log_total


def _terms(
    x: Array, peak: Array, label: Array, is_counted: Array, axis: int
) -> tuple[Array, Array]:
    is_label = lax.broadcasted_iota(label.dtype, x.shape, axis) == label
    # The selection also settles `x`. Settling it for all its readers would make XLA store it.
    return is_label, exp_below(jnp.where(is_label | ~is_counted, -jnp.inf, x), peak)


def _split_backward(
    cotangents: Any, _: Any, x: Array, peak: Array, label: Array, is_counted: Array, *, axis: int
) -> tuple[Array | None, ...]:
    is_label, terms = _terms(x, peak, label, is_counted, axis)
    by_own = jnp.where(is_counted, cotangents[1], 0)
    return jnp.where(is_label, by_own, terms * cotangents[0]), None, None, None


@gradient_rule(_split_backward)
def _split(
    x: Array, peak: Array, label: Array, is_counted: Array, *, axis: int
) -> tuple[Array, Array]:
    """The sum of exp(x - peak) over the other classes, and the label's own logit."""
    others = _terms(x, peak, label, is_counted, axis)[1].sum(axis, keepdims=True)
    return others, jnp.where(is_counted, gather(x, label, axis), 0)
