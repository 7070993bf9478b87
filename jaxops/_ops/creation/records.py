"""Records of the ops that make arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxops._core.records import B, Call, Record, Refusal, between, floats, integers
from jaxops._ops.creation import conversion, filling, sequences

_NEGATIVE = Refusal(Call([2, -1]), ValueError, "shape[1] must be at least 0")
_NO_DTYPE = Refusal(Call([2], "real"), TypeError, "dtype must be a dtype")


def _shape_from_array(function: Callable[..., Any]) -> Callable[..., Any]:
    """Let an array as the first argument supply the shape and dtype, so the audit can vary them."""

    def call(shape: Any, *args: Any, **options: Any) -> Any:
        if hasattr(shape, "dtype"):
            return function(shape.shape, *args, dtype=shape.dtype)
        return function(shape, *args, **options)

    return call


def _constant(name: str, value: int) -> list[Record]:
    reference = _shape_from_array(lambda shape, dtype=None: np.full(shape, value))
    return [
        Record(
            name,
            reference,
            Call(floats(B, 3)),
            [Call([]), Call([2, 0], "int8"), Call(3)],
            [_NEGATIVE, _NO_DTYPE],
            adapter=_shape_from_array(getattr(filling, name)),
        ),
        Record(
            f"{name}_like",
            lambda x, dtype=None: np.full(x.shape, value),
            Call(floats(B, 3)),
            [Call(floats(), "bool")],
            [_NO_DTYPE],
        ),
    ]


def _size_from_array(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """Let an array as the argument `name` supply the length and dtype."""

    def call(*args: Any, **options: Any) -> Any:
        if hasattr(options.get(name), "dtype"):
            options |= {name: options[name].shape[0], "dtype": options[name].dtype}
        return function(*args, **options)

    return call


def _linspace(start: Any, stop: Any, num: int, dtype: Any = "float32") -> Any:
    values = np.linspace(start * 1.0, stop * 1.0, num)
    kind = np.dtype(dtype).kind
    return np.trunc(values) if kind == "i" else values != 0 if kind == "b" else values


def _convert(x: Any, dtype: Any = None) -> Any:
    return np.asarray(x, dtype)


RECORDS = [
    Record(
        "to_tensor",
        _convert,
        Call(floats(B, 3)),
        [Call([1, 2.5]), Call([[], []]), Call(3, "float16"), Call(floats(2), "int32")],
        [
            Refusal(Call([[1], [1, 2]]), TypeError, "evenly nested"),
            Refusal(Call(300, "int8"), ValueError, "data holds 300"),
            Refusal(Call(np.nan, "int32"), ValueError, "NaN"),
        ],
    ),
    Record(
        "cast",
        _convert,
        Call(floats(B, 3)),
        [Call(floats(3), "int8"), Call(integers(3, below=2), "bool"), Call(floats(2), "complex64")],
        [_NO_DTYPE],
        adapter=lambda x, dtype=None: conversion.cast(x, dtype or x.dtype),
    ),
    *_constant("zeros", 0),
    *_constant("ones", 1),
    *_constant("empty", 0),
    Record(
        "full",
        _shape_from_array(
            lambda shape, value, dtype=None: np.full(
                shape, np.float64(value) if isinstance(value, str) else value
            )
        ),
        Call(floats(B, 3), floats()),
        [Call([2], 3), Call([], True), Call([2], 1j), Call([1], "0.5")],
        [
            Refusal(Call([2], floats(2)), ValueError, "one number"),
            Refusal(Call([2], 256, dtype="uint8"), ValueError, "holds 256"),
            Refusal(Call([2**31], 0), ValueError, "limit"),
        ],
        adapter=_shape_from_array(filling.full),
    ),
    Record(
        "full_like",
        lambda x, value, dtype=None: np.full_like(x, value, dtype),
        Call(floats(B, 3), floats()),
        [Call(integers(2, below=3), 2.5), Call(floats(0), 1, "bool")],
        [Refusal(Call(floats(2), "one"), TypeError, "fill_value must be")],
    ),
    Record(
        "arange",
        _size_from_array(
            lambda start=0, end=None, step=1, dtype=None: np.arange(
                0 if end is None else start, start if end is None else end, step
            ),
            "end",
        ),
        Call(-2, end=floats(B), step=2),
        [
            Call(4),
            Call(5, 2),
            Call(2.5, -1, -0.75),
            Call(120, -128, -130, "int8"),
            Call(0, 4.5, 2, "int32"),
        ],
        [
            Refusal(Call(0, 1, 0), ValueError, "step must not be 0"),
            Refusal(Call(0, 2, 0.5, "int32"), TypeError, "cannot hold"),
            Refusal(Call(0, 200, 1, "int8"), ValueError, "holds 199"),
            Refusal(Call(np.inf), ValueError, "end must be finite"),
        ],
        {"bool": "truth values have no steps"},
        adapter=_size_from_array(sequences.arange, "end"),
    ),
    Record(
        "linspace",
        _size_from_array(_linspace, "num"),
        Call(between(0.5, 2), between(0.5, 2), num=floats(B)),
        [Call(-7, 9, 6, "int32"), Call(2, 3, 1), Call(0, 1, 0)],
        [Refusal(Call(0, 1, -2), ValueError, "num must be at least 0")],
        {"complex64": "its ends are real"},
        adapter=_size_from_array(sequences.linspace, "num"),
    ),
    Record(
        "eye",
        _size_from_array(
            lambda num_rows, num_columns=None, dtype=None: np.eye(num_rows, num_columns), "num_rows"
        ),
        Call(num_rows=floats(B), num_columns=3),
        [Call(2), Call(0)],
        [Refusal(Call(-1), ValueError, "num_rows must be at least 0")],
        adapter=_size_from_array(sequences.eye, "num_rows"),
    ),
]
