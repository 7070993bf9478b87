"""Records of the elementwise losses."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxops._core.records import (
    REAL_ONLY,
    B,
    Call,
    Record,
    Refusal,
    between,
    flags,
    floats,
    integers,
)
from jaxops._ops.losses.records.common import probabilities, reduce, signs


def _loss(
    name: str,
    formula: Callable[..., Any],
    typical: Call,
    *samples: Call,
    reduction: str | None = "mean",
    refusals: Sequence[Refusal] = (),
) -> Record:
    def reference(*args: Any, reduction: str = reduction or "none", **options: Any) -> Any:
        losses = formula(*(x * 1.0 for x in args), **options)
        return losses.sum() / len(losses) if reduction == "batchmean" else reduce(losses, reduction)

    given = typical.arguments[0]
    refusals = [
        *refusals,
        Refusal(Call(given[0], floats(0), *given[2:]), ValueError, "of shape (0,)"),
    ]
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


def _poisson(
    x: Any, label: Any, log_input: bool = True, full: bool = False, epsilon: float = 1e-8
) -> Any:
    losses = np.exp(x) - label * x if log_input else x - label * np.log(x + epsilon)
    stirling = label * np.log(label) - label + np.log(2 * np.pi * label) / 2
    return losses + np.where(full & (label > 1), stirling, 0)


def _gaussian(x: Any, label: Any, variance: Any, full: bool = False, epsilon: float = 1e-6) -> Any:
    variance = np.maximum(variance, epsilon)
    variance = variance[..., None] if variance.ndim < x.ndim else variance
    return (np.log(variance) + (x - label) ** 2 / variance + full * np.log(2 * np.pi)) / 2


_PAIR = Call(floats(B, 3), floats(3))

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
        Call(probabilities(B, 3), probabilities(B, 3)),
        Call(probabilities(2, 3), flags(2, 3), floats(3), reduction="none"),
    ),
    _loss(
        "binary_cross_entropy_with_logits",
        _bce_with_logits,
        Call(floats(B, 3), probabilities(B, 3)),
        Call(
            np.array([0.0, 30, -30]),
            probabilities(2, 3),
            floats(3),
            pos_weight=floats(3),
            reduction="none",
        ),
    ),
    _loss(
        "log_loss",
        lambda p, t, epsilon=1e-4: -t * np.log(p + epsilon) - (1 - t) * np.log(1 - p + epsilon),
        Call(probabilities(B, 1), probabilities(B, 1)),
        Call(np.array([0.0, 1]), 1, epsilon=0.1),
        reduction=None,
    ),
    _loss(
        "sigmoid_focal_loss",
        _focal,
        Call(floats(B, 3), probabilities(B, 3)),
        Call(np.array([0.0, 3, -3]), flags(3), floats(1), alpha=0.6, gamma=0.5, reduction="mean"),
        reduction="sum",
    ),
    _loss(
        "kl_div",
        _divergence,
        Call(floats(B, 3), probabilities(B, 3)),
        Call(floats(2, 3), floats(2, 3), log_target=True, reduction="batchmean"),
    ),
    _loss(
        "label_smooth",
        lambda x, prior=None, epsilon=0.1: (
            (1 - epsilon) * x + epsilon * (1 / x.shape[-1] if prior is None else prior)
        ),
        Call(probabilities(B, 3)),
        Call(probabilities(2, 3), probabilities(1, 3), epsilon=0.5),
        reduction=None,
    ),
    _loss(
        "soft_margin_loss",
        lambda x, label: np.logaddexp(0, -label * x),
        Call(floats(B, 3), signs(B, 3)),
        Call(np.array([0.0, 100, -100]), floats(2, 3), reduction="none"),
    ),
    _loss(
        "hinge_embedding_loss",
        lambda x, label, margin=1: np.select(
            [label == 1, label == -1], [x, np.maximum(0, margin - x)]
        ),
        Call(floats(B, 3), signs(B, 3)),
        Call(floats(9), integers(9, low=-1, below=2), margin=1.5, reduction="none"),
    ),
    _loss(
        "poisson_nll_loss",
        _poisson,
        Call(floats(B, 3), between(0, 4, B, 3)),
        Call(floats(9), integers(9, below=6), full=True, reduction="none"),
        Call(between(0, 4, 9), between(0, 4, 9), log_input=False, full=True, epsilon=0.5),
        refusals=[Refusal(Call(floats(2), floats(2), epsilon=0), ValueError, "must be positive")],
    ),
    _loss(
        "gaussian_nll_loss",
        _gaussian,
        Call(floats(B, 3), floats(3), between(1, 3, B, 3)),
        Call(floats(4, 3), floats(4, 3), between(0, 2, 4), full=True, epsilon=1, reduction="none"),
        refusals=[
            Refusal(Call(floats(2, 3), floats(3), floats(3)), ValueError, "(2, 1) or (2,)"),
            Refusal(Call(floats(2), floats(2), [1, -1]), ValueError, "must not be negative"),
        ],
    ),
]
