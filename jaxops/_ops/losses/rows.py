"""The cross entropy of each row of scores. The class axis stays, with size 1.

Scores are "logits", "probabilities" or their "logs". Hard labels have been through `resolve_label`,
so one that is out of range equals the number of classes, and gives NaN. `peak` is a row's maximum.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.indices import size_like
from jaxops._core.recomputing import recomputed
from jaxops._core.rules import gradient_rule
from jaxops._numerics import elementary, sums
from jaxops._numerics.division import average
from jaxops._numerics.extremes import exp_minus_max, subtract_max
from jaxops._numerics.workarounds import block_fma
from jaxops._ops.losses.common import apply_weight, safe_log
from jaxops._steps.along_axis import gather, read_checked
from jaxops._steps.softmax import softmax, stop_gradient_max


def soft_label_losses(scores: Array, label: Array, axis: int, kind: str) -> Array:
    """The cross entropy with labels that are distributions over the classes."""
    logs = softmax(scores, axis=axis, log=True) if kind == "logits" else safe_log(label, scores)
    return -sums.total(apply_weight(label, logs), (axis,), keepdims=True)


def hard_label_losses(
    scores: Array, label: Array, is_counted: Array, axis: int, kind: str, smoothing: float
) -> Array:
    """The cross entropy with class indices, optionally smoothed. Ignored rows are not read."""
    if kind == "logits":
        peak = jnp.where(is_counted, stop_gradient_max(scores, axis), 0)
        others, label_logit = _split_off_label(scores, peak, label, is_counted, axis=axis)
        loss, log_total = _loss_from_split(others, -subtract_max(block_fma(label_logit), peak))
    else:
        picked = jnp.where(is_counted, read_checked(scores, label, axis=axis), 1)
        loss = -(picked if kind == "logs" else elementary.log(picked))
    if smoothing:

        @recomputed
        def of_uniform_label(scores: Array) -> Array:
            scores = jnp.where(is_counted, scores, 1)
            class_losses = (
                log_total - subtract_max(block_fma(scores), peak)
                if kind == "logits"
                else -elementary.log(scores)
            )
            return average(class_losses, (axis,))

        uniform_loss = of_uniform_label(scores)
        loss = apply_weight(jnp.full_like(loss, 1 - smoothing), loss) + smoothing * uniform_loss
    # A checked read poisons the loss of an out-of-range label, and its gradient only if it is used,
    # so that the caller can still mask it.
    if kind == "logits":
        is_out_of_range = label >= size_like(scores.shape[axis], label)
        loss = read_checked(loss, is_out_of_range.astype(label.dtype), axis=axis)
    return jnp.where(is_counted, loss, 0)


def _loss_from_split(others: Array, gap: Array) -> tuple[Array, Array]:
    """The loss, and log(sum(exp(x - peak))). `gap` is the peak minus the label's logit."""
    total = others + jnp.exp(-gap)
    log_total = jnp.log(jnp.where(total == 0, 1, total))
    # Near the peak, adding the label's term would round the others away, in the gradient too.
    is_near = gap < 1
    near = jnp.log1p(others * jnp.exp(jnp.where(is_near, gap, 0)))
    far = jnp.where(total == 0, jnp.inf, gap + log_total)
    return jnp.where(is_near, near, far), log_total


def _terms(
    x: Array, peak: Array, label: Array, is_counted: Array, axis: int
) -> tuple[Array, Array]:
    is_label = lax.broadcasted_iota(label.dtype, x.shape, axis) == label
    # The `where` also blocks FMA fusion into `x`. One `block_fma` for all uses would store `x`.
    return is_label, exp_minus_max(jnp.where(is_label | ~is_counted, -jnp.inf, x), peak)


def _split_off_label_backward(
    cotangents: Any, _: Any, x: Array, peak: Array, label: Array, is_counted: Array, *, axis: int
) -> tuple[Array | None, ...]:
    is_label, terms = _terms(x, peak, label, is_counted, axis)
    d_label_logit = jnp.where(is_counted, cotangents[1], 0)
    return jnp.where(is_label, d_label_logit, terms * cotangents[0]), None, None, None


@gradient_rule(_split_off_label_backward)
def _split_off_label(
    x: Array, peak: Array, label: Array, is_counted: Array, *, axis: int
) -> tuple[Array, Array]:
    """The sum of exp(x - peak) over all classes but the label's, and the label's logit."""
    others = _terms(x, peak, label, is_counted, axis)[1].sum(axis, keepdims=True)
    return others, jnp.where(is_counted, gather(x, label, axis), 0)
