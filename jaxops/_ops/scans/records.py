"""Records of the scans."""

from typing import Any

import numpy as np

from jaxops._core.records import UNORDERED, B, Call, Drawn, Record, Refusal, between, floats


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


def _running_extreme(name: str, pick: Any) -> Record:
    def reference(x: Any, axis: int | None = None) -> Any:
        x, axis = (x.ravel(), 0) if axis is None else (x, axis)
        values = pick.accumulate(x, axis)
        attains = (x == values) | np.isnan(x)
        return values, np.maximum.accumulate(np.indices(x.shape)[axis] * attains, axis)

    # Values so far apart that finite differences do not change their order.
    spaced = Drawn((200, 50), lambda rng, shape, _: 1 + rng.random(shape).argsort(0) / shape[0])
    return Record(
        name,
        reference,
        Call(floats(B, 3), 0),
        [Call(floats(2, 3))],
        [
            Refusal(Call(floats(2), 1), ValueError, "axis 1 is out of range"),
            Refusal(Call(floats(2), dtype="int8"), TypeError, "'int32' or 'int64'"),
        ],
        UNORDERED,
        large=[Call(spaced, 0)],
    )


def _diff(x: Any, n: int = 1, axis: int = -1, **ends: Any) -> Any:
    return np.diff(x, n, axis, **ends)


def _integrating(name: str, add_up: Any) -> Record:
    def reference(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
        y = np.moveaxis(y * 1.0, axis, -1)
        if x is not None:
            dx = np.diff(np.moveaxis(x, axis, -1) * 1.0 if x.ndim > 1 else x * 1.0)
        return add_up((y[..., 1:] + y[..., :-1]) / 2 * dx, axis)

    rising = Drawn((B,), lambda rng, shape, tied: np.arange(shape[0]) // (1 + tied) / 4 + 0.5)
    return Record(
        name,
        reference,
        Call(floats(B, 3), rising, axis=0),
        [Call(floats(2, 4), dx=floats()), Call(floats(2, 1, 4), floats(3, 4))],
        [
            Refusal(Call(floats(2), floats(2), 0.5), ValueError, "only one"),
            Refusal(Call(floats(4), floats(2)), ValueError, "needs 4 to match axis 0"),
            Refusal(Call(floats(4), floats(2, 4)), ValueError, "must be a vector"),
            Refusal(Call(floats(3, 4), floats(2, 4)), ValueError, "cannot broadcast"),
            Refusal(Call(floats(3), dx=floats(2)), ValueError, "dx must be one number"),
            Refusal(Call(floats()), ValueError, "at least 1-D"),
        ],
        large=[Call(between(1, 2, 2**16, 3), dx=between(1, 2), axis=0)],
    )


RECORDS = [
    _scanning("cumsum", np.add, "axis", Call(floats(2, 19), 1), large=[Call(floats(9, 600), 1)]),
    _running_extreme("cummax", np.maximum),
    _running_extreme("cummin", np.minimum),
    Record(
        "diff",
        _diff,
        Call(floats(B, 3), 2, 0, prepend=floats(1, 3)),
        [Call(floats(2, 7), 5, append=floats()), Call(floats(2), 3)],
        [
            Refusal(Call(floats(2), 0), ValueError, "n must be at least 1"),
            Refusal(Call(floats(2), 1, 1), ValueError, "axis 1 is out of range"),
            Refusal(Call(floats(3, 4), append=floats(2, 1)), ValueError, "shape (3, 1)"),
            Refusal(Call(floats()), ValueError, "at least 1-D"),
        ],
    ),
    _integrating("trapezoid", lambda areas, _: areas.sum(-1)),
    _integrating("cumulative_trapezoid", lambda a, axis: np.moveaxis(a.cumsum(-1), -1, axis)),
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
