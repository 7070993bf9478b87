"""Records of the scans."""

from typing import Any

import numpy as np

from jaxops._core.records import UNORDERED, B, Call, Record, Refusal, between, floats


def _scanning(name: str, function: np.ufunc, axis_name: str, *samples: Call, **more: Any) -> Record:
    def reference(x: Any, axis: int | None = None) -> Any:
        is_logic = name == "cumprod" and x.dtype == bool
        return function.accumulate(
            (x.ravel() if axis is None else x) * (True if is_logic else 1.0), axis or 0
        )

    refusal = Refusal(Call(floats(2), 1), ValueError, f"{axis_name} 1 is out of range")
    return Record(
        name,
        reference,
        Call(floats(B, 3), 0),
        [Call(floats(2, 3)), *samples],
        [refusal],
        **more,
    )


RECORDS = [
    _scanning("cumsum", np.add, "axis"),
    _scanning(
        "cumprod",
        np.multiply,
        "dim",
        Call(np.array([2.0, 0, 8, 0, 3]), -1),
        large=[Call(between(0.99, 1.01, 40, 500), 1)],
    ),
    _scanning(
        "logcumsumexp",
        np.logaddexp,
        "axis",
        Call(np.array([-np.inf, -np.inf, 1, -np.inf, 2])),
        refuses=UNORDERED,
    ),
]
