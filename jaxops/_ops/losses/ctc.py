"""The loss of connectionist temporal classification (CTC)."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._core.arguments import ArrayLike, IntLike, are_readable, as_array, as_flag, as_int
from jaxops._core.asserts import assert_axis_size, assert_rank
from jaxops._core.chunking import chunked_under_vmap
from jaxops._core.dtypes import cast, float_dtype, widen_to_float
from jaxops._core.errors import error, op, op_name
from jaxops._core.faults import raise_if_checking, raises_faults
from jaxops._core.indices import as_index, as_integers, signed, size_like
from jaxops._core.lengths import as_lengths, is_bad_length, is_within
from jaxops._core.rules import gradient_rule
from jaxops._core.sizes import Size, is_static, surely_less
from jaxops._core.staging import compiled
from jaxops._core.surrogates import with_derivative_of
from jaxops._numerics.sums import total
from jaxops._numerics.workarounds import force_rounding
from jaxops._ops.losses.alignments import alignment_losses
from jaxops._ops.losses.common import as_operand
from jaxops._ops.losses.reduction import as_reduction, reduced
from jaxops._steps.along_axis import gather, read_checked, scatter
from jaxops._steps.softmax import softmax


@op
def ctc_loss(
    log_probs: ArrayLike,
    labels: ArrayLike,
    input_lengths: ArrayLike,
    label_lengths: ArrayLike,
    blank: IntLike = 0,
    reduction: str = "mean",
    norm_by_times: bool = False,
    zero_infinity: bool = False,
    name: str | None = None,
) -> Array:
    """The negative log probability of each label, summed over all its alignments with the frames.

    It stays accurate in float32 over thousands of frames. A label may be empty. One that has no
    alignment, for example because it is longer than its input, has loss inf (Paddle gives 0) and
    gradient 0. Padding is not read, so it may hold NaN, or any class number.

    A concrete class or length that is out of range raises, and so does a blank inside a label. A
    traced one gives NaN in that sequence's loss.

    Args:
        log_probs: Logits of shape (time, batch, classes), of which the op takes the log-softmax. A
            logit of -inf, or a very low one such as -1e9, masks its class.
        labels: Class numbers, of shape (batch, longest).
        input_lengths: Each sequence's number of frames, from 0 to time. Its shape is (batch,).
        label_lengths: Each label's length, from 0 to longest. Its shape is (batch,).
        blank: Static. The class that stands for no output.
        reduction: Static. "sum", "none", or "mean", which first divides each loss by its label's
            length, or by 1 if that is 0. Over no sequences it is NaN.
        norm_by_times: Static. Whether to divide each gradient, but not the loss, by the number of
            frames.
        zero_infinity: Static. Whether an infinite loss counts as 0.

    Returns:
        A scalar, or the losses of shape (batch,), in the dtype of `log_probs`.

    Examples:
        >>> logits = jnp.zeros((2, 2, 2))  # Of the four paths, three spell [1] and none [1, 1].
        >>> labels = [[1, 0], [1, 1]]
        >>> losses = jaxops.nn.functional.ctc_loss(logits, labels, [2, 2], [1, 2], reduction="none")
        >>> [round(p, 4) for p in jnp.exp(-losses).tolist()]
        [0.75, 0.0]
    """
    logits, ids = as_operand(log_probs, "log_probs"), as_integers(labels, "labels")
    assert_rank(logits, "log_probs", 3)
    assert_rank(ids, "labels", 2)
    time, batch, classes = logits.shape
    assert_axis_size(ids, "labels", 0, batch, "to fit log_probs, which is (time, batch, classes)")
    blank = as_int(blank, "blank")
    if blank < 0 or surely_less(classes, blank + 1):
        raise error(
            ValueError, f"blank must be one of the {classes} classes of log_probs, got {blank}."
        )
    frames = as_lengths(input_lengths, "input_lengths", batch, time, "log_probs")
    lengths = as_lengths(label_lengths, "label_lengths", batch, ids.shape[1], "labels")
    known = np.asarray(label_lengths) if are_readable(label_lengths) else lengths
    return _ctc(
        logits,
        _as_labels(ids, known, classes, blank),
        frames,
        lengths,
        blank=blank,
        reduction=as_reduction(reduction),
        norm_by_times=as_flag(norm_by_times, "norm_by_times"),
        zero_infinity=as_flag(zero_infinity, "zero_infinity"),
    )


def _as_labels(ids: Any, lengths: Any, classes: Size, blank: int) -> Array:
    """The labels, checked up to their lengths. If either is traced, `_ctc` finds the faults."""
    message = f"labels holds the blank, {blank}, within the length of label {{}}."
    if are_readable(ids, lengths) and is_static(classes):
        ids, is_used = np.asarray(ids), np.arange(ids.shape[1]) < lengths[:, None]
        if (rows := np.nonzero(is_used & (ids == blank))[0]).size:
            raise error(ValueError, message.format(rows[0]))
        return as_index(np.where(is_used, ids, 0), "labels", classes, "labels")
    ids = as_array(ids, "labels")
    if not raises_faults() or 0 in ids.shape:
        return ids
    ids, is_used = signed(ids), is_within(jnp.asarray(lengths), ids.shape[1]).T
    has_blank = (is_used & (ids == blank)).any(1)
    flag = raise_if_checking(has_blank.any(), f"{op_name()}: {message}", has_blank.argmax())
    return jnp.where(flag, -1, as_index(jnp.where(is_used, ids, 0), "labels", classes, "labels"))


def _wide(logits: Array) -> Array:
    """Called inside the forward and backward rules, so that a scan saves only the original."""
    return widen_to_float(force_rounding(logits), float_dtype(logits.dtype))


def _logs_backward(
    g: Array, _: Array, logits: Array, columns: Array, is_frame: Array
) -> tuple[Array | None, ...]:
    g = jnp.where(is_frame, g, 0)
    probabilities = softmax(jnp.where(is_frame, _wide(logits), 0), axis=2, log=False)
    dense = probabilities * -total(g, (2,), keepdims=True)
    return cast(scatter(dense, columns, g, 2, "add"), logits.dtype), None, None


@gradient_rule(_logs_backward)
def _logs_of(logits: Array, columns: Array, is_frame: Array) -> Array:
    """Some columns of the log-softmax, and 0 for padding. The whole is not kept."""
    return jnp.where(is_frame, gather(softmax(_wide(logits), axis=2, log=True), columns, 2), 0)


@compiled
@chunked_under_vmap()
def _ctc(
    logits: Array,
    labels: Array,
    frames: Array,
    lengths: Array,
    *,
    blank: int,
    reduction: str,
    norm_by_times: bool,
    zero_infinity: bool,
) -> Array:
    dtype, (time, _, classes) = float_dtype(logits.dtype), logits.shape
    labels, frames, lengths = map(signed, (labels, frames, lengths))
    longest, limit = labels.shape[1], size_like(classes, labels)
    is_class = (labels >= 0) & (labels < limit) & (labels != blank)
    is_bad = (is_within(lengths, longest).T & ~is_class).any(1) | (blank >= limit)
    is_bad |= is_bad_length(frames, time) | is_bad_length(lengths, longest)

    columns = jnp.pad(jnp.where(is_class, labels, blank), ((0, 0), (1, 0)), constant_values=blank)
    is_frame = is_within(frames, time)[..., None]
    logs = _logs_of(logits, columns[None], is_frame)
    picked = jnp.where(is_frame, gather(_wide(logits), columns[None], 2), 0)
    losses = alignment_losses(logs, picked, columns != jnp.roll(columns, -1, 1), frames, lengths)
    if zero_infinity:
        losses = jnp.where(losses == jnp.inf, 0, losses)
    if norm_by_times:
        counts = cast(jnp.maximum(frames, 1), losses.dtype)
        losses = with_derivative_of(jnp.divide, lambda losses, _: losses, losses, counts)
    # A checked read poisons a loss, and its gradient only if it is used, so that it can be masked.
    losses = read_checked(losses[:, None], is_bad[:, None].astype(np.int32), axis=1)[:, 0]
    if reduction == "mean":
        losses /= cast(jnp.maximum(lengths, 1), losses.dtype)
    return cast(reduced(losses, reduction), dtype)
