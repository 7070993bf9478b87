"""Records of the ops that join arrays, split them or slice them."""

from typing import Any

import numpy as np

from jaxops._core.records import B, Call, Record, Refusal, floats


def _split(x: Any, sections: Any, axis: int = 0) -> Any:
    if isinstance(sections, int):
        return np.split(x, sections, axis)
    sizes = [x.shape[axis] - sum(sections) - 1 if n == -1 else n for n in sections]
    return np.split(x, np.cumsum(sizes)[:-1], axis)


def _unstack(x: Any, axis: int = 0, num: int | None = None) -> Any:
    return list(np.moveaxis(x, axis, 0))


def _slices(x: Any, axes: Any, *bounds: Any) -> tuple[slice, ...]:
    ranges = {axis % x.ndim: slice(*each) for axis, *each in zip(axes, *bounds, strict=True)}
    return tuple(ranges.get(axis, slice(None)) for axis in range(x.ndim))


def _slice(x: Any, *bounds: Any) -> Any:
    return x[_slices(x, *bounds)]


def _slice_scatter(x: Any, value: Any, *bounds: Any) -> Any:
    result = x.copy()
    result[_slices(x, *bounds)] = value
    return result


_CONCAT = Record(
    "concat",
    np.concatenate,
    Call([floats(B, 3), floats(2, 3)]),
    [Call([floats(2, 0), floats(2, 3)], -1)],
    [
        Refusal(Call([floats(2, 3), floats(2, 0)]), ValueError, "size 0 along axis 1, but needs 3"),
        Refusal(Call([floats(2, 3), floats(3)]), ValueError, "x[1] must be 2-D"),
        Refusal(Call([floats()]), ValueError, "at least 1-D"),
    ],
)

RECORDS = [
    Record(
        "stack",
        np.stack,
        Call([floats(B, 3), floats(B, 3)], -1),
        [Call([floats(), floats()]), Call([floats(2)])],
        [
            Refusal(Call([floats(2), floats(0)]), ValueError, "x[1] must have shape (2,)"),
            Refusal(Call([]), ValueError, "at least one"),
        ],
    ),
    _CONCAT,
    _CONCAT.alias("cat"),
    Record(
        "hstack",
        np.hstack,
        Call([floats(B, 2), floats(B, 1)]),
        [Call([floats(2), floats(), floats(0)])],
        [
            Refusal(
                Call([floats(2, 1), floats(3, 1)]), ValueError, "size 3 along axis 0, but needs 2"
            )
        ],
    ),
    Record(
        "vstack",
        np.vstack,
        Call([floats(B, 3), floats(3)]),
        [Call([floats(), floats(1)])],
        [Refusal(Call([floats(2), floats(3)]), ValueError, "size 3 along axis 1, but needs 2")],
    ),
    Record(
        "split",
        _split,
        Call(floats(B, 5), [2, -1, 0], 1),
        [Call(floats(4, 2), 2)],
        [
            Refusal(Call(floats(5), 2), ValueError, "positive divisor"),
            Refusal(Call(floats(5), [2, 2]), ValueError, "add up to 4"),
            Refusal(Call(floats(5), [6, -1]), ValueError, "add up to 6"),
        ],
    ),
    Record(
        "chunk",
        np.split,
        Call(floats(B, 4), 2, 1),
        [Call(floats(0, 2), 3)],
        [Refusal(Call(floats(5), 2), ValueError, "positive divisor of 5")],
    ),
    Record(
        "unbind",
        _unstack,
        Call(floats(B, 2), 1),
        [Call(floats(0, 2))],
        [Refusal(Call(floats(2), 1), ValueError, "axis 1 is out of range")],
    ),
    Record(
        "unstack",
        _unstack,
        Call(floats(B, 2), -1, 2),
        [Call(floats(3))],
        [Refusal(Call(floats(3), 0, 2), ValueError, "to give num arrays")],
    ),
    Record(
        "slice",
        _slice,
        Call(floats(B, 5), [0, -1], [1, -4], [2**31, -1]),
        [Call(floats(4), [0], [3], [1]), Call(floats(4), [0], [-9], [9])],
        [
            Refusal(Call(floats(2), [0], [0, 1], [1]), ValueError, "starts must hold one number"),
            Refusal(Call(floats(2), [0, -1], [0, 0], [1, 1]), ValueError, "twice"),
        ],
    ),
    Record(
        "strided_slice",
        _slice,
        Call(floats(B, 5), [0, 1], [0, 9], [-1, 0], [2, -3]),
        [Call(floats(4), [0], [-1], [-9], [-1]), Call(floats(4), [0], [-9], [1], [-1])],
        [Refusal(Call(floats(2), [0], [0], [1], [0]), ValueError, "strides must not hold 0")],
    ),
    Record(
        "slice_scatter",
        _slice_scatter,
        Call(floats(B, 6), floats(B, 2), [-1], [9], [0], [-3]),
        [
            Call(floats(3, 4), floats(2), [0, 1], [1, -3], [9, 3], [1, 1]),
            Call(floats(3), floats(), [0], [2], [1], [1]),
        ],
        [
            Refusal(
                Call(floats(4), floats(3), [0], [0], [4], [2]), ValueError, "cannot expand value"
            ),
            Refusal(Call([1, 2], 0.5, [0], [0], [1], [1]), TypeError, "cannot be written into"),
        ],
    ),
]
