"""Multi-class classification losses: cross entropy and negative log likelihood.

A concrete label out of range raises IndexError. A traced one gives NaN; see `check_indices`.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._core.arguments import (
    ArrayLike,
    IntLike,
    as_array,
    as_flag,
    as_fraction,
    as_int,
    is_readable,
)
from jaxops._core.asserts import assert_min_rank, assert_shape
from jaxops._core.axes import as_axis, check_not_empty, reduced_shape
from jaxops._core.chunking import chunked_under_vmap
from jaxops._core.dtypes import cast, default_int, float_dtype, is_inexact, widen_to_float
from jaxops._core.errors import error, op
from jaxops._core.indices import as_index, as_integers, show_index_to_checkify, signed
from jaxops._core.scalars import number_like
from jaxops._core.sizes import with_size
from jaxops._core.staging import compiled
from jaxops._numerics import sums
from jaxops._numerics.workarounds import force_rounding
from jaxops._ops.activations.softmaxes import checked_softmax
from jaxops._ops.losses.common import apply_weight, as_operand
from jaxops._ops.losses.reduction import as_reduction, reduced
from jaxops._ops.losses.rows import hard_label_losses, soft_label_losses
from jaxops._steps.along_axis import gather, resolve_label


class _Options(NamedTuple):
    axis: int
    kind: str
    reduction: str = "none"
    smoothing: float = 0.0


def _as_scores(value: ArrayLike, name: str, axis: IntLike) -> tuple[Array, int]:
    scores = as_operand(value, name)
    assert_min_rank(scores, name, 1)
    return scores, as_axis(axis, scores.ndim)


def _as_class_weights(weight: ArrayLike | None, scores: Array, axis: int) -> Array | None:
    if weight is None:
        return None
    weights = as_operand(weight, "weight")
    assert_shape(weights, "weight", (scores.shape[axis],), "to give each class one")
    return weights


def _with_hard_labels(
    scores: Array,
    label: ArrayLike,
    weight: Array | None,
    ignored: IntLike,
    options: _Options,
    keeps_axis: bool,
) -> Array:
    if options.kind != "logs" and is_inexact(getattr(label, "dtype", default_int())):
        raise error(
            TypeError,
            "label must have an integer dtype, for class numbers, but it holds floats. For "
            "probabilities, pass soft_label=True.",
        )
    ids, axis, ignored = as_integers(label, "label"), options.axis, as_int(ignored, "ignore_index")
    shapes = [reduced_shape(scores.shape, (axis,), keepdim) for keepdim in (False, True)]
    if ids.shape not in shapes:
        raise error(
            ValueError,
            f"label must have shape {shapes[0]} or {shapes[1]} for scores of shape {scores.shape} "
            f"with classes along axis {axis}, got {ids.shape}.",
        )
    if 0 not in ids.shape:
        check_not_empty(scores.shape, (axis,), "the array of scores", "a class")
    limits = np.iinfo(ids.dtype)
    xp: Any = np if is_readable(ids) else jnp
    ids = xp.asarray(ids)
    is_counted = (
        ids != ids.dtype.type(ignored)
        if limits.min <= ignored <= limits.max
        else xp.ones(ids.shape, bool)
    )
    ids = as_index(xp.where(is_counted, ids, 0), "label", scores.shape[axis], "labels")
    losses = _hard(scores, ids, is_counted, weight, options=options)
    return losses if keeps_axis or options.reduction != "none" else losses.reshape(ids.shape)


@compiled
def _hard(scores: Array, label: Array, *others: Any, options: _Options) -> Array:
    show_index_to_checkify(signed(label), scores.shape[options.axis])  # Chunking would hide it.
    reads_all_scores = options.kind == "logits" or options.smoothing
    return (chunked_under_vmap()(_hard_losses) if reads_all_scores else _hard_losses)(
        scores, label, *others, options=options
    )


def _hard_losses(
    scores: Array, label: Array, is_counted: Array, weight: Array | None, *, options: _Options
) -> Array:
    axis, dtype = options.axis, float_dtype(scores.dtype)
    shape, classes = reduced_shape(scores.shape, (axis,), True), scores.shape[axis]
    label, is_counted = resolve_label(label, classes).reshape(shape), is_counted.reshape(shape)
    scores = widen_to_float(force_rounding(scores), dtype)
    if weight is not None:
        weight = cast(weight, scores.dtype)
        # An out-of-range label's loss is already NaN. A NaN weight would stop it being masked.
        label_weight = gather(weight, label.reshape(-1), 0, fill=1).reshape(shape)
        label_weight = (
            label_weight + options.smoothing * (weight.mean() - label_weight)
            if options.smoothing
            else label_weight
        )
        weight = jnp.where(is_counted, label_weight, 0)
        if options.kind == "probabilities":  # As in `safe_log`.
            scores = jnp.where((weight == 0) & (scores == 0), 1, scores)
    losses = hard_label_losses(scores, label, is_counted, axis, options.kind, options.smoothing)
    counted_weight = cast(is_counted, losses.dtype) if weight is None else weight
    return cast(reduced(apply_weight(weight, losses), options.reduction, counted_weight), dtype)


def _with_soft_labels(
    scores: Array, label: ArrayLike, weight: Array | None, options: _Options
) -> Array:
    label = as_operand(label, "label")
    assert_shape(label, "label", scores.shape, "to give each class a probability")
    return _soft(scores, label, weight, options=options)


@compiled
@chunked_under_vmap()
def _soft(scores: Array, label: Array, weight: Array | None, *, options: _Options) -> Array:
    axis, smoothing, dtype = options.axis, options.smoothing, float_dtype(scores.dtype)
    scores, label = widen_to_float(force_rounding(scores), dtype), widen_to_float(label, dtype)
    if smoothing:
        label = (1 - smoothing) * label + smoothing / number_like(label.shape[axis], label)
    losses = soft_label_losses(scores, label, axis, options.kind)
    if weight is not None:
        by_class = cast(weight, label.dtype).reshape(
            with_size((1,) * label.ndim, axis, weight.size)
        )
        weight = sums.total(label * by_class, (axis,), keepdims=True)
    return cast(reduced(apply_weight(weight, losses), options.reduction, weight), dtype)


@op
def cross_entropy(
    input: ArrayLike,
    label: ArrayLike,
    weight: ArrayLike | None = None,
    ignore_index: IntLike = -100,
    reduction: str = "mean",
    soft_label: bool = False,
    axis: IntLike = -1,
    use_softmax: bool = True,
    label_smoothing: float = 0.0,
    name: str | None = None,
) -> Array:
    """The negative log probability of the labels, at any magnitude and with no one-hot array.

    A logit of -inf masks its class. An ignored row is not read, so it may hold NaN.

    Args:
        input: Real logits, with the classes along `axis`.
        label: Class numbers, in the shape of `input` with the class axis left out or of size 1. A
            concrete one out of range raises IndexError, and a traced one gives NaN. With
            `soft_label`, probabilities in the shape of `input`.
        weight: None, or a factor for each class. A soft label's weight is `label @ weight`.
        ignore_index: Static. The class number of rows to leave out.
        reduction: Static. "sum", "none", or "mean", which divides by the summed weights, or the
            number, of the rows that are not ignored. If all are ignored it is 0.
        soft_label: Static. Whether `label` holds probabilities.
        axis: Static.
        use_softmax: Static. False takes `input` as probabilities.
        label_smoothing: Static. The fraction of each label to spread over all classes. If it is not
            0, floats count as soft labels and class numbers as hard ones, whatever `soft_label` is.

    Returns:
        A scalar, or the losses in the shape of `label`, in the dtype of `input`. Soft or smoothed
        losses keep the class axis, with size 1.

    Examples:
        >>> round(float(jaxops.nn.functional.cross_entropy([[1e8, 1e8, -jnp.inf]], [0])), 4)
        0.6931
    """
    scores, axis = _as_scores(input, "input", axis)
    weights, is_soft = _as_class_weights(weight, scores, axis), as_flag(soft_label, "soft_label")
    options = _Options(
        axis,
        "logits" if as_flag(use_softmax, "use_softmax") else "probabilities",
        as_reduction(reduction),
        as_fraction(label_smoothing, "label_smoothing"),
    )
    if options.smoothing:  # As in Paddle, the label's dtype and shape then decide if it is soft.
        given = as_array(label, "label")
        is_soft = is_inexact(given.dtype) or (
            given.shape == scores.shape and scores.shape[axis] != 1
        )
    if not is_soft:
        return _with_hard_labels(
            scores, label, weights, ignore_index, options, bool(options.smoothing)
        )
    if as_int(ignore_index, "ignore_index") >= 0:
        raise error(
            ValueError,
            "ignore_index names a class number, but the labels are soft; give such rows zeros "
            "instead.",
        )
    return _with_soft_labels(scores, label, weights, options)


@op
def softmax_with_cross_entropy(
    logits: ArrayLike,
    label: ArrayLike,
    soft_label: bool = False,
    ignore_index: IntLike = -100,
    numeric_stable_mode: bool = True,
    return_softmax: bool = False,
    axis: IntLike = -1,
    name: str | None = None,
) -> Array | tuple[Array, Array]:
    """The `cross_entropy` of each row, never reduced.

    Args:
        logits: A real array, with the classes along `axis`. It may have no rows.
        label: Class numbers or, with `soft_label`, probabilities; see `cross_entropy`.
        soft_label: Static.
        ignore_index: Static. The class number of rows whose loss is 0.
        numeric_stable_mode: Static. The result is stable either way.
        return_softmax: Static. Whether to also return the softmax, which is differentiable too.
        axis: Static.

    Returns:
        The losses, in the shape of `logits` with a class axis of size 1; or those and the softmax.

    Examples:
        >>> jaxops.nn.functional.softmax_with_cross_entropy([[0.0, 200.0]], [[0]]).tolist()
        [[200.0]]
    """
    scores, axis = _as_scores(logits, "logits", axis)
    as_flag(numeric_stable_mode, "numeric_stable_mode")
    if as_flag(soft_label, "soft_label"):
        losses = _with_soft_labels(scores, label, None, _Options(axis, "logits"))
    else:
        losses = _with_hard_labels(
            scores, label, None, ignore_index, _Options(axis, "logits"), True
        )
    if as_flag(return_softmax, "return_softmax"):
        return losses, checked_softmax(scores, axis, None, log=False)
    return losses


@op
def nll_loss(
    input: ArrayLike,
    label: ArrayLike,
    weight: ArrayLike | None = None,
    ignore_index: IntLike = -100,
    reduction: str = "mean",
    name: str | None = None,
) -> Array:
    """The negative of each label's log probability. Nothing else of `input` is read.

    Args:
        input: Logarithms of probabilities, of shape (N, C, ...).
        label: Class numbers, of shape (N, ...). A concrete one out of range raises IndexError, and
            a traced one gives NaN.
        weight: None, or a factor for each class.
        ignore_index: Static. The class number of rows to leave out.
        reduction: Static. "sum", "none", or "mean", which divides by the summed weights of the rows
            that are not ignored. It is 0 if all are, and NaN over nothing.

    Returns:
        A scalar, or the losses in the shape of `label`.

    Examples:
        >>> float(jaxops.nn.functional.nll_loss([[-1.0, -2.0], [-3.0, -4.0]], [1, -100]))
        2.0
    """
    scores = as_operand(input, "input")
    assert_min_rank(scores, "input", 2)
    options = _Options(1, "logs", as_reduction(reduction))
    return _with_hard_labels(
        scores, label, _as_class_weights(weight, scores, 1), ignore_index, options, False
    )
