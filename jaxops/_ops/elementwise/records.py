"""Records of the elementwise ops."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxops._core.records import (
    REAL_ONLY,
    UNORDERED,
    B,
    Call,
    Record,
    Refusal,
    between,
    flags,
    floats,
    integers,
)
from jaxops._ops.unary.records import NO_COMPLEX_DTYPE

_SHAPE_MISMATCH = Refusal(
    Call(floats(2, 0), floats(3)), ValueError, "x of shape (2, 0) with y of shape (3,)"
)


def _broadcasting(
    name: str, reference: Any, *samples: Call, refuses: Mapping[str, str] | None = None
) -> Record:
    return Record(
        name,
        reference,
        Call(floats(B, 1), floats(3)),
        samples,
        [_SHAPE_MISMATCH],
        refuses or {},
    )


def _binary(
    name: str, reference: Any, *samples: Call, refuses: Mapping[str, str] | None = None
) -> Record:
    scalars = Call(floats(), floats()), Call(floats(2), 3)
    return _broadcasting(name, reference, *scalars, *samples, refuses=refuses)


def _divide(x: Any, y: Any, rounding_mode: str | None = None) -> Any:
    return x / y if rounding_mode is None else getattr(np, rounding_mode)(x / y)


def _scale(
    x: Any, scale: Any = 1.0, bias: Any = 0.0, bias_after_scale: bool = True, act: str | None = None
) -> Any:
    y = x * scale + bias if bias_after_scale else (x + bias) * scale
    return np.tanh(y) if act else np.trunc(y) if x.dtype.kind == "i" else y


def _pow(x: Any, y: Any) -> Any:
    power = np.power(x * 1.0, y)
    return np.trunc(power) if np.result_type(x, y).kind == "i" else power


_NEAR = np.array([1, 1.1, 2, np.nan, np.inf]), np.array([1, 1, 1, np.nan, np.inf])
_TIES_AND_NAN = Call(np.array([0, 1, 2, np.nan]), 1)
_NO_DIVISION = {**UNORDERED, "bool": "truth values do not divide"}
_MULTIPLY = _binary("multiply", np.multiply)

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
    _MULTIPLY,
    _MULTIPLY.alias("mul"),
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
    Record(
        "scale",
        _scale,
        Call(floats(B, 3), 3.0),
        [
            Call(floats(3), floats(), floats(), False),
            Call(floats(2), 2, 1, True, "tanh"),
            Call(np.array([10, -3]), 0.5),
        ],
        [
            Refusal(Call(floats(2), floats(2)), ValueError, "scale must be one number"),
            Refusal(Call(floats(2), act="fast"), ValueError, "act must be one of"),
        ],
        {"bool": "truth values have no scale"},
    ),
    _binary("floor_divide", np.floor_divide, refuses=_NO_DIVISION),
    _binary("remainder", np.remainder, refuses=_NO_DIVISION),
    _binary("fmax", np.fmax, Call(np.array([np.nan, 1]), floats(2)), refuses=UNORDERED),
    _binary("fmin", np.fmin, Call(floats(2), np.array([np.nan, 1])), refuses=UNORDERED),
    _binary("atan2", lambda x, y: np.arctan2(x * 1.0, y), refuses=REAL_ONLY),
    _binary("hypot", lambda x, y: np.hypot(x * 1.0, y), refuses=REAL_ONLY),
    _binary("logaddexp", lambda x, y: np.logaddexp(x * 1.0, y), refuses=REAL_ONLY),
    _binary(
        "heaviside",
        np.heaviside,
        Call(np.array([-1, 0, 2]), floats(3)),
        refuses={**UNORDERED, "bool": "truth values have no sign"},
    ),
    Record(
        "pow",
        _pow,
        Call(between(0.5, 2, B, 1), floats(3)),
        [
            Call(floats(3), 3),
            Call(between(1, 2, 3), -0.5),
            Call(np.array([2, 1, -1, 3]), np.array([-1, -2, -3, 2])),
        ],
        [_SHAPE_MISMATCH],
        {"bool": "truth values have no powers"},
    ),
    Record(
        "complex",
        lambda real, imag: real + 1j * imag,
        Call(floats(B, 1), floats(3)),
        [],
        [Refusal(Call(floats(2), floats(0)), ValueError, "cannot broadcast real")],
        NO_COMPLEX_DTYPE,
    ),
    Record(
        "polar",
        lambda abs, angle: abs * np.exp(1j * angle),
        Call(floats(B, 1), floats(3)),
        [Call(floats(2), floats(2))],
        [Refusal(Call(floats(2), floats(0)), ValueError, "cannot broadcast abs")],
        NO_COMPLEX_DTYPE,
    ),
    Record(
        "add_n",
        lambda inputs: functools.reduce(np.add, inputs) if isinstance(inputs, list) else inputs,
        Call([floats(B, 2)] * 3),
        [Call(floats(2, 2))],
        [
            Refusal(Call([floats(2), floats(1)]), ValueError, "inputs[1] must have shape (2,)"),
            Refusal(Call([]), ValueError, "at least one"),
        ],
    ),
    Record(
        "lerp",
        lambda x, y, weight: x + weight * (y * 1.0 - x),
        Call(floats(B, 1), floats(3), between(0, 1, 3)),
        [Call(floats(2), 1, 2.5)],
        [Refusal(Call(floats(2), 1, floats(3)), ValueError, "weight of shape (3,)")],
    ),
    Record(
        "masked_fill",
        lambda x, mask, value: np.where(mask, value, x),
        Call(floats(B, 1), flags(B, 3), floats()),
        [Call(integers(3, below=5), flags(3), 7.0)],
        [
            Refusal(Call(floats(2), floats(2), 0), TypeError, "mask must have dtype bool"),
            Refusal(Call(floats(2), flags(3), 0), ValueError, "cannot broadcast"),
            Refusal(Call(integers(2, below=2), flags(2), 0.5), TypeError, "cannot be written"),
        ],
    ),
    *(
        _broadcasting(name, getattr(np, name), _TIES_AND_NAN)
        for name in ("equal", "not_equal", "logical_and", "logical_or", "logical_xor")
    ),
    *(
        _broadcasting(
            name, getattr(np, name.removesuffix("_than")), _TIES_AND_NAN, refuses=UNORDERED
        )
        for name in ("less_than", "less_equal", "greater_than", "greater_equal")
    ),
    _broadcasting(
        "isclose",
        np.isclose,
        Call(*_NEAR, 0.2),
        Call(*_NEAR, 0, 0.01, True),
        Call(np.array([2**30 + 1]), 2**30, 0, 0.5),
    ),
    _broadcasting("allclose", np.allclose, Call(*_NEAR, 1), Call(*_NEAR, 1, 0, True)),
    Record(
        "equal_all",
        np.array_equal,
        Call(floats(B, 3), floats(B, 3)),
        [Call(np.ones(2), np.ones(2)), Call(np.ones(2), np.ones(1)), Call(*[_NEAR[0]] * 2)],
        [Refusal(Call(1, "one"), TypeError, "y must be an array")],
    ),
    Record(
        "bitwise_not",
        np.invert,
        Call(integers(B, 3, low=-99, below=99)),
        [Call(flags(4)), Call(np.array([0, 200], np.uint8))],
        [Refusal(Call(floats(2)), TypeError, "x must hold integers or bools")],
    ),
    *(
        Record(
            name,
            getattr(np, name),
            Call(integers(B, 1, low=-99, below=99), integers(3, low=-99, below=99)),
            [Call(flags(4), flags(4, 1)), Call(np.array([3, 200], np.uint8), 6)],
            [
                Refusal(Call(1, floats(2)), TypeError, "y must hold integers or bools"),
                Refusal(Call(flags(2), flags(3)), ValueError, "cannot broadcast"),
                Refusal(Call(np.ones(2, np.uint8), 256), ValueError, "does not fit uint8"),
            ],
        )
        for name in ("bitwise_and", "bitwise_or", "bitwise_xor")
    ),
]
