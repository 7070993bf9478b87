"""Records of the ops that keep every element, in another shape or order."""

from typing import Any

import numpy as np

from jaxops._core.records import B, Call, Record, Refusal, flags, floats, integers


def _reshape(x: Any, shape: Any) -> Any:
    return x.reshape([x.shape[i] if n == 0 and x.size else n for i, n in enumerate(shape)])


def _flatten(x: Any, start_axis: int = 0, stop_axis: int = -1) -> Any:
    shape = x.shape or (1,)
    start, stop = start_axis % len(shape), stop_axis % len(shape) + 1
    return x.reshape(*shape[:start], np.prod(shape[start:stop]), *shape[stop:])


def _unflatten(x: Any, axis: int, shape: Any) -> Any:
    return np.take(x, np.arange(x.shape[axis]).reshape(shape), axis)


def _squeeze(x: Any, axis: Any = None) -> Any:
    return x.squeeze(None if axis is None else tuple(a for a in np.ravel(axis) if x.shape[a] == 1))


def _unsqueeze(x: Any, axis: Any) -> Any:
    for item in np.ravel(axis):
        x = np.expand_dims(x, item)
    return x


def _view(x: Any, shape_or_dtype: Any) -> Any:
    return (
        x.view(shape_or_dtype) if isinstance(shape_or_dtype, str) else _reshape(x, shape_or_dtype)
    )


RECORDS = [
    Record(
        "reshape",
        _reshape,
        Call(floats(B, 6), [-1, 2, 3]),
        [Call(floats(2, 3, 2), [0, -1]), Call(floats(), [1, 1]), Call(floats(1), [])],
        [
            Refusal(Call(floats(6), [4]), ValueError, "6 elements, not 4"),
            Refusal(Call(floats(6), [4, -1]), ValueError, "do not divide"),
            Refusal(Call(floats(6), [-1, -1]), ValueError, "only one size"),
            Refusal(Call(floats(6), [6, 0]), ValueError, "no axis at that place"),
            Refusal(Call(floats(0, 2), [2]), ValueError, "0 elements"),
        ],
    ),
    Record(
        "flatten",
        _flatten,
        Call(floats(2, B, 3), 1),
        [Call(floats()), Call(floats(2, 3, 2), 0, -2)],
        [Refusal(Call(floats(2, 3), 1, 0), ValueError, "must not come after")],
    ),
    Record(
        "unflatten",
        _unflatten,
        Call(floats(B, 6), -1, [-1, 3]),
        [Call(floats(4, 2), 0, [2, 1, 2])],
        [
            Refusal(Call(floats(0, 6), 1, [4, -1]), ValueError, "must multiply to 6"),
            Refusal(Call(floats(0), 0, [0, -1]), ValueError, "not beside a 0"),
            Refusal(Call(floats(1), 0, [-1, -1]), ValueError, "one -1"),
        ],
    ),
    Record(
        "squeeze",
        _squeeze,
        Call(floats(1, B, 3, 1), [0, 2, -1]),
        [Call(floats(1, 2, 1)), Call(floats())],
        [Refusal(Call(floats(1, 3), 2), ValueError, "axis 2 is out of range")],
    ),
    Record(
        "unsqueeze",
        _unsqueeze,
        Call(floats(B, 3), [-1, 0]),
        [Call(floats(), 0), Call(floats(2), [0, 0])],
        [Refusal(Call(floats(3), 2), ValueError, "axis 2 is out of range")],
    ),
    Record(
        "transpose",
        np.transpose,
        Call(floats(B, 2, 3), [-1, 0, 1]),
        [Call(floats(), [])],
        [Refusal(Call(floats(2, 3), [0, 0]), ValueError, "each axis")],
    ),
    Record(
        "t",
        np.transpose,
        Call(floats(B, 3)),
        [Call(floats(2))],
        [Refusal(Call(floats(1, 1, 1)), ValueError, "input must be")],
    ),
    Record(
        "permute",
        np.transpose,
        Call(floats(B, 3, 2), [2, 0, -2]),
        [],
        [Refusal(Call(floats(2, 2), [0, 0]), ValueError, "dims must name each axis")],
    ),
    Record(
        "moveaxis",
        np.moveaxis,
        Call(floats(B, 3, 2), [0, 1], [-1, 0]),
        [Call(floats(2, 3), 0, 1)],
        [Refusal(Call(floats(2, 2), [0, 0], [0, 1]), ValueError, "distinct axes")],
    ),
    Record(
        "flip",
        lambda x, axis: np.flip(x, tuple(np.ravel(axis).astype(int))),
        Call(floats(B, 3), [0, -1]),
        [Call(floats(2), [])],
        [Refusal(Call(floats(2), 1), ValueError, "axis 1 is out of range")],
    ),
    Record(
        "roll",
        np.roll,
        Call(floats(B, 3), [2, -4], [0, 1]),
        [Call(floats(2, 3), 7), Call(floats(2, 3), integers(2, low=-9, below=9), [1, 1])],
        [Refusal(Call(floats(2, 2), [1, 1], 0), ValueError, "one number for each axis")],
    ),
    Record(
        "rot90",
        np.rot90,
        Call(floats(B, 3)),
        [Call(floats(2, 3, 4), -1, [-1, 0]), Call(floats(2, 3), 6)],
        [Refusal(Call(floats(2, 2), 1, [1, -1]), ValueError, "two distinct axes")],
    ),
    Record(
        "view",
        _view,
        Call(floats(B, 4), [-1, 2]),
        [Call(floats(2, 4), [0, 2, -1]), Call(integers(2, 2, low=-9, below=9), "uint8")],
        [
            Refusal(Call(floats(3), [2]), ValueError, "3 elements"),
            Refusal(Call(flags(3), "int16"), ValueError, "holds 3 bytes"),
        ],
    ),
    Record(
        "view_as",
        lambda x, other: x.reshape(other.shape),
        Call(floats(B, 4), flags(2, B, 2)),
        [],
        [Refusal(Call(floats(3), floats(2)), ValueError, "as many elements")],
    ),
]
