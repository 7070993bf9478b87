"""Records of the losses that take class numbers."""

from typing import Any

import numpy as np

from jaxops._core.records import REAL_ONLY, B, Call, Record, Refusal, floats, integers
from jaxops._ops.losses.records.common import probabilities, reduce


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
    return reduce(losses, reduction)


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


def _dice(x: Any, label: Any, epsilon: float = 1e-5) -> Any:
    axes, one_hot = tuple(range(1, x.ndim)), 1.0 * (label == np.arange(x.shape[-1]))
    return np.mean(1 - 2 * (x * one_hot).sum(axes) / ((x + one_hot).sum(axes) + epsilon))


_SOME_IGNORED = np.array([2, -100, 0, 1])
_BAD_LABELS = [
    Refusal(Call(floats(1, 3), np.array([3])), IndexError, "label holds 3"),
    Refusal(Call(floats(1, 3), np.array([-1])), IndexError, "label holds -1"),
    Refusal(Call(floats(2, 3), [0]), ValueError, "label must have shape (2,)"),
    Refusal(Call(floats(2, 3), floats(2)), TypeError, "integer dtype"),
]


RECORDS = [
    Record(
        "nn.functional.cross_entropy",
        _cross_entropy,
        Call(floats(B, 3), integers(B, below=3)),
        [
            Call(floats(4, 3), _SOME_IGNORED),
            Call(floats(4, 3), _SOME_IGNORED, probabilities(3), label_smoothing=0.25),
            Call(
                probabilities(2, 3, 4),
                integers(2, 1, 4, below=3),
                None,
                2,
                "none",
                axis=1,
                use_softmax=False,
            ),
            Call(
                floats(3, 2),
                probabilities(3, 2),
                probabilities(3),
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
        Call(floats(B, 3), probabilities(B, 3), True),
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
            Call(floats(2, 3, 4), integers(2, 4, below=3), probabilities(3), 1),
        ],
        _BAD_LABELS,
        REAL_ONLY,
    ),
    Record(
        "nn.functional.dice_loss",
        _dice,
        Call(probabilities(B, 2, 3), integers(B, 2, 1, below=3)),
        [Call(probabilities(4, 3), integers(4, 1, below=3), 0.5)],
        [
            Refusal(Call(floats(1, 3), np.array([[3]])), IndexError, "label holds 3"),
            Refusal(Call(floats(2, 3), [0, 1]), ValueError, "label must have shape (2, 1)"),
            Refusal(Call(floats(2, 3), floats(2, 1)), TypeError, "integer dtype"),
        ],
        REAL_ONLY,
        largest=1e37,
    ),
]
