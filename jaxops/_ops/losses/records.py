"""Records of the losses."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxops._core.records import (
    REAL_ONLY,
    B,
    Call,
    Drawn,
    Record,
    Refusal,
    between,
    flags,
    floats,
    integers,
)
from jaxops._ops.norms.records import pairwise_distance


def _reduce(losses: Any, reduction: str) -> Any:
    return losses if reduction == "none" else getattr(np, reduction)(losses)


def _loss(
    name: str,
    formula: Callable[..., Any],
    typical: Call,
    *samples: Call,
    reduction: str | None = "mean",
) -> Record:
    def reference(*args: Any, reduction: str = reduction or "none", **options: Any) -> Any:
        losses = formula(*(x * 1.0 for x in args), **options)
        return (
            losses.sum() / len(losses) if reduction == "batchmean" else _reduce(losses, reduction)
        )

    given = typical.arguments[0]
    refusals = [Refusal(Call(floats(2), floats(0), *given[2:]), ValueError, "of shape (0,)")]
    if reduction:
        refusals.append(
            Refusal(Call(*given, reduction="avg"), ValueError, "reduction must be one of")
        )
    return Record(f"nn.functional.{name}", reference, typical, samples, refusals, REAL_ONLY)


def _huber(x: Any, y: Any, delta: float = 1, is_huber: bool = True) -> Any:
    d = abs(x - y)
    return np.where(d < delta, d * d / 2, delta * (d - delta / 2)) / (1 if is_huber else delta)


def _bce(p: Any, label: Any, weight: Any = 1) -> Any:
    return -weight * (
        label * np.maximum(np.log(p), -100) + (1 - label) * np.maximum(np.log1p(-p), -100)
    )


def _bce_with_logits(x: Any, label: Any, weight: Any = 1, pos_weight: Any = 1) -> Any:
    return weight * (pos_weight * label * np.logaddexp(0, -x) + (1 - label) * np.logaddexp(0, x))


def _focal(x: Any, label: Any, normalizer: Any = 1, alpha: float = 0.25, gamma: float = 2) -> Any:
    p = 1 / (1 + np.exp(-x))
    p_correct, alpha_weight = (
        p * label + (1 - p) * (1 - label),
        alpha * label + (1 - alpha) * (1 - label),
    )
    return alpha_weight * (1 - p_correct) ** gamma * _bce_with_logits(x, label) / normalizer


def _divergence(x: Any, label: Any, log_target: bool = False) -> Any:
    p = np.exp(label) if log_target else label
    return np.where(p <= 0, 0, p * (np.log(p) - x))


def _cross_entropy(
    x: Any,
    label: Any,
    weight: Any = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    soft_label: bool = False,
    axis: int = -1,
    use_softmax: bool = True,
    label_smoothing: float = 0,
) -> Any:
    shape, x = label.shape, np.moveaxis(x * 1.0, axis, -1)
    logs = x - np.log(np.exp(x).sum(-1, keepdims=True)) if use_softmax else np.log(x)
    is_counted, classes = np.ones(x.shape[:-1], bool), x.shape[-1]
    if soft_label:
        label = np.moveaxis(label, axis, -1)
    else:
        is_counted = label.reshape(is_counted.shape) != ignore_index
        label = label.reshape(*is_counted.shape, 1) == np.arange(classes)
    label = (1 - label_smoothing) * label + label_smoothing / classes
    row_weights = is_counted * (1 if weight is None else label @ weight)
    losses = np.where(is_counted, -np.where(label == 0, 0, label * logs).sum(-1) * row_weights, 0)
    if reduction == "none":
        return (
            np.expand_dims(losses, axis) if soft_label or label_smoothing else losses.reshape(shape)
        )
    if reduction == "mean" and losses.size:
        return losses.sum() / (row_weights.sum() or 1)
    return _reduce(losses, reduction)


def _softmax_with_cross_entropy(
    x: Any, label: Any, soft_label: bool = False, return_softmax: bool = False
) -> Any:
    losses = _cross_entropy(x, label, reduction="none", soft_label=soft_label)
    return (losses, np.exp(x) / np.exp(x).sum(-1, keepdims=True)) if return_softmax else losses


def _nll_loss(
    x: Any, label: Any, weight: Any = None, ignore_index: int = -100, reduction: str = "mean"
) -> Any:
    weight = np.ones(x.shape[1]) if weight is None else weight
    return _cross_entropy(
        np.exp(x * 1.0), label, weight, ignore_index, reduction, axis=1, use_softmax=False
    )


def _probabilities(*shape: int) -> Drawn:
    return between(0.1, 0.9, *shape)


_PAIR = Call(floats(B, 3), floats(3))
_SOME_IGNORED = np.array([2, -100, 0, 1])
_BAD_LABELS = [
    Refusal(Call(floats(1, 3), np.array([3])), IndexError, "label holds 3"),
    Refusal(Call(floats(1, 3), np.array([-1])), IndexError, "label holds -1"),
    Refusal(Call(floats(2, 3), [0]), ValueError, "label must have shape (2,)"),
    Refusal(Call(floats(2, 3), floats(2)), TypeError, "integer dtype"),
]


def _triplet(
    a: Any,
    near: Any,
    far: Any,
    margin: float = 1,
    p: float = 2,
    swap: bool = False,
    reduction: str = "mean",
) -> Any:
    negative = np.minimum(
        pairwise_distance(a, far, p), pairwise_distance(near, far, p) if swap else np.inf
    )
    loss = np.maximum(pairwise_distance(a, near, p) - negative + margin, 0)
    return loss if reduction == "none" else getattr(np, reduction)(loss)


RECORDS = [
    _loss("mse_loss", lambda x, y: (x - y) ** 2, _PAIR, Call(floats(3), 1, reduction="sum")),
    _loss("square_error_cost", lambda x, y: (x - y) ** 2, _PAIR, reduction=None),
    _loss(
        "l1_loss",
        lambda x, y: abs(x - y),
        _PAIR,
        Call(floats(2, 3), floats(2, 1), reduction="none"),
    ),
    _loss(
        "smooth_l1_loss",
        _huber,
        _PAIR,
        Call(floats(9), floats(9), delta=2, is_huber=False, reduction="none"),
    ),
    _loss(
        "margin_ranking_loss",
        lambda x, y, label, margin=0: np.maximum(0, margin - label * (x - y)),
        Call(floats(B, 3), floats(3), np.array([1, -1, 1])),
        Call(floats(5), floats(5), floats(5), margin=0.5),
    ),
    _loss(
        "binary_cross_entropy",
        _bce,
        Call(_probabilities(B, 3), _probabilities(B, 3)),
        Call(_probabilities(2, 3), flags(2, 3), floats(3), reduction="none"),
    ),
    _loss(
        "binary_cross_entropy_with_logits",
        _bce_with_logits,
        Call(floats(B, 3), _probabilities(B, 3)),
        Call(
            np.array([0.0, 30, -30]),
            _probabilities(2, 3),
            floats(3),
            pos_weight=floats(3),
            reduction="none",
        ),
    ),
    _loss(
        "log_loss",
        lambda p, t, epsilon=1e-4: -t * np.log(p + epsilon) - (1 - t) * np.log(1 - p + epsilon),
        Call(_probabilities(B, 1), _probabilities(B, 1)),
        Call(np.array([0.0, 1]), 1, epsilon=0.1),
        reduction=None,
    ),
    _loss(
        "sigmoid_focal_loss",
        _focal,
        Call(floats(B, 3), _probabilities(B, 3)),
        Call(np.array([0.0, 3, -3]), flags(3), floats(1), alpha=0.6, gamma=0.5, reduction="mean"),
        reduction="sum",
    ),
    _loss(
        "kl_div",
        _divergence,
        Call(floats(B, 3), _probabilities(B, 3)),
        Call(floats(2, 3), floats(2, 3), log_target=True, reduction="batchmean"),
    ),
    _loss(
        "label_smooth",
        lambda x, prior=None, epsilon=0.1: (
            (1 - epsilon) * x + epsilon * (1 / x.shape[-1] if prior is None else prior)
        ),
        Call(_probabilities(B, 3)),
        Call(_probabilities(2, 3), _probabilities(1, 3), epsilon=0.5),
        reduction=None,
    ),
    Record(
        "nn.functional.cross_entropy",
        _cross_entropy,
        Call(floats(B, 3), integers(B, below=3)),
        [
            Call(floats(4, 3), _SOME_IGNORED),
            Call(floats(4, 3), _SOME_IGNORED, _probabilities(3), label_smoothing=0.25),
            Call(
                _probabilities(2, 3, 4),
                integers(2, 1, 4, below=3),
                None,
                2,
                "none",
                axis=1,
                use_softmax=False,
            ),
            Call(
                floats(3, 2),
                _probabilities(3, 2),
                _probabilities(3),
                soft_label=True,
                axis=0,
                label_smoothing=0.25,
            ),
        ],
        [
            *_BAD_LABELS,
            Refusal(Call(floats(2, 3), floats(2, 3)), TypeError, "soft_label=True"),
            Refusal(Call(floats(1, 0), [-100]), ValueError, "empty along axis 1"),
            Refusal(Call(floats(1, 3), [0], floats(2)), ValueError, "weight must have shape (3,)"),
            Refusal(
                Call(floats(2), floats(2), None, 1, soft_label=True), ValueError, "labels are soft"
            ),
        ],
        REAL_ONLY,
        large=[Call(floats(8, 50_000), integers(8, below=50_000))],
    ),
    Record(
        "nn.functional.softmax_with_cross_entropy",
        _softmax_with_cross_entropy,
        Call(floats(B, 3), _probabilities(B, 3), True),
        [Call(floats(4, 3), _SOME_IGNORED[:, None], return_softmax=True)],
        _BAD_LABELS,
        REAL_ONLY,
    ),
    Record(
        "nn.functional.nll_loss",
        _nll_loss,
        Call(floats(B, 3), integers(B, below=3)),
        [
            Call(floats(4, 3), _SOME_IGNORED),
            Call(floats(2, 3, 4), integers(2, 4, below=3), _probabilities(3), 1),
        ],
        _BAD_LABELS,
        REAL_ONLY,
    ),
    Record(
        "nn.functional.triplet_margin_loss",
        _triplet,
        Call(floats(B, 3), floats(B, 3), floats(B, 3)),
        [
            Call(floats(6, 3), floats(6, 3), floats(6, 3), 0.5, 1, swap=True, reduction="none"),
            Call(floats(3), floats(3), floats(3), 5, reduction="sum"),
        ],
        [
            Refusal(Call(floats(2, 3), floats(3), floats(2, 3)), ValueError, "positive must have"),
            Refusal(Call(floats(3), floats(3), floats(3), -1), ValueError, "margin must be"),
        ],
    ),
]
