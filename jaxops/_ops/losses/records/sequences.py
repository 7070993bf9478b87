"""The record of `ctc_loss`."""

from typing import Any

import numpy as np

from jaxops._core.records import REAL_ONLY, B, Call, Record, Refusal, floats, integers
from jaxops._ops.losses.records.common import reduce


def ctc_losses(logits: Any, labels: Any, frames: Any, lengths: Any, blank: int = 0) -> Any:
    """Each sequence's loss, by Graves's forward recursion over the label with blanks put in."""
    logs = logits - np.logaddexp.reduce(logits * 1.0, axis=2, keepdims=True)
    losses = np.zeros(len(labels))
    for item, label in enumerate(labels):
        states = np.full(2 * lengths[item] + 1, blank)
        states[1::2] = label[: lengths[item]]
        may_skip = states != np.pad(states, (2, 0), constant_values=blank)[:-2]
        alpha = np.where(np.arange(len(states)) == 0, 0, -np.inf)
        for row in logs[: frames[item], item]:
            before = np.pad(alpha, (2, 0), constant_values=-np.inf)
            skipping = np.where(may_skip, before[:-2], -np.inf)
            alpha = np.logaddexp.reduce([alpha, before[1:-1], skipping]) + row[states]
        losses[item] = -np.logaddexp.reduce(alpha[-2:])
    return losses


def _ctc(*arrays: Any, blank: int = 0, reduction: str = "mean", zero_infinity: bool = False) -> Any:
    logits, labels, frames, lengths = arrays
    losses = ctc_losses(logits, labels, frames, lengths, blank)
    losses = np.where(zero_infinity & np.isinf(losses), 0, losses)
    return reduce(losses / np.maximum(lengths, 1) if reduction == "mean" else losses, reduction)


# Repeated classes, an empty label, no frames, and no alignment.
_CORNERS = (
    floats(5, 4, 3),
    np.array([[1, 1, 0], [-1, 2, 7], [0, 0, 0], [0, 0, 1]]),
    np.array([5, 2, 0, 3]),
    np.array([3, 0, 0, 3]),
)
_ONE = floats(2, 1, 3)

RECORDS = [
    Record(
        "nn.functional.ctc_loss",
        _ctc,
        Call(
            floats(5, B, 3),
            integers(B, 2, low=1, below=3),
            integers(B, low=3, below=6),
            integers(B, below=3),
        ),
        [Call(*_CORNERS, blank=2, reduction="none", zero_infinity=True)],
        [
            Refusal(Call(_ONE, [[3]], [2], [1]), IndexError, "labels holds 3"),
            Refusal(Call(_ONE, [[0]], [2], [1]), ValueError, "labels holds the blank"),
            Refusal(Call(_ONE, [[1]], [3], [1]), ValueError, "input_lengths holds 3"),
            Refusal(Call(_ONE, [[1]], [2], [-1]), ValueError, "label_lengths holds -1"),
            Refusal(Call(_ONE, [[1]], [2, 2], [1]), ValueError, "must have shape (1,)"),
            Refusal(Call(_ONE, [[1], [1]], [2], [1]), ValueError, "(time, batch, classes)"),
            Refusal(Call(_ONE, [[1]], [2], [1], 3), ValueError, "blank must be one of the 3"),
            Refusal(Call(_ONE, [[1.0]], [2], [1]), TypeError, "integer dtype"),
        ],
        REAL_ONLY,
        large=[
            Call(
                floats(600, 2, 20),
                integers(2, 100, low=1, below=20),
                np.array([600, 450]),
                np.array([100, 30]),
            )
        ],
    )
]
