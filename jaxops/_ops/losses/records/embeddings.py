"""Records of the losses that compare vectors."""

from typing import Any

import numpy as np

from jaxops._core.records import REAL_ONLY, B, Call, Record, Refusal, floats
from jaxops._ops.losses.records.common import reduce, signs
from jaxops._ops.norms.records import pairwise_distance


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
    return reduce(loss, reduction)


def _cosine(x: Any, y: Any, label: Any, margin: float = 0, reduction: str = "mean") -> Any:
    x, y = np.atleast_2d(x * 1.0, y * 1.0)
    norms = [np.maximum(np.linalg.norm(a, axis=1), 1e-8) for a in (x, y)]
    cosine = (x * y).sum(1) / (norms[0] * norms[1])
    return reduce(np.where(label == 1, 1 - cosine, np.maximum(cosine - margin, 0)), reduction)


RECORDS = [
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
    Record(
        "nn.functional.cosine_embedding_loss",
        _cosine,
        Call(floats(B, 3), floats(B, 3), signs(B)),
        [Call(floats(3), floats(3), np.array([-1]), -1.5, "none")],
        [
            Refusal(Call(floats(2, 3), floats(3), [1]), ValueError, "input2 must have shape"),
            Refusal(Call(floats(2, 3), floats(2, 3), signs(2, 1)), ValueError, "label must have"),
        ],
        REAL_ONLY,
    ),
]
