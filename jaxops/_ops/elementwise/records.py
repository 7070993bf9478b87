"""Records of the elementwise ops."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxops._core.records import UNORDERED, B, Call, Record, Refusal, flags, floats

_MISFIT = Refusal(
    Call(floats(2, 0), floats(3)), ValueError, "x of shape (2, 0) with y of shape (3,)"
)


def _binary(
    name: str, reference: Any, *samples: Call, refuses: Mapping[str, str] | None = None
) -> Record:
    calls = [Call(floats(), floats()), Call(floats(2), 3), *samples]
    return Record(
        name,
        reference,
        Call(floats(B, 1), floats(3)),
        calls,
        [_MISFIT],
        refuses or {},
        body="binary",
    )


def _divide(x: Any, y: Any, rounding_mode: str | None = None) -> Any:
    return x / y if rounding_mode is None else getattr(np, rounding_mode)(x / y)


RECORDS = [
    _binary(
        "add",
        lambda x, y, alpha=None: x + (y if alpha is None else alpha * y),
        Call(floats(2), floats(2), alpha=floats()),
    ),
    _binary(
        "subtract",
        lambda x, y, alpha=1: x - alpha * y,
        Call(floats(2), floats(2), alpha=0.5),
        refuses={"bool": "truth values have no difference"},
    ),
    _binary("multiply", np.multiply),
    _binary(
        "divide",
        _divide,
        *(Call(floats(9), 0.3, rounding_mode=mode) for mode in ("floor", "trunc")),
    ),
    _binary("maximum", np.maximum, Call(np.ones(2), np.ones(2)), refuses=UNORDERED),
    _binary("minimum", np.minimum, Call(np.ones(2), np.ones(2)), refuses=UNORDERED),
    Record(
        "where",
        np.where,
        Call(flags(B, 3), floats(B, 1), floats(3)),
        [Call(flags(), floats(), 0), Call(np.array([True, False]), floats(2), floats(2, 1))],
        [
            Refusal(Call(floats(2), 1, 0), TypeError, "condition must have dtype bool"),
            Refusal(Call(flags(2), floats(0), 0), ValueError, "cannot broadcast"),
        ],
    ),
]
