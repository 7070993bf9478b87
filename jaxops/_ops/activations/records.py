"""Records of the activations."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from jaxops._core.records import REAL_ONLY, UNORDERED, B, Call, Record, Refusal, floats

_TAILS = Call(np.array([-30.0, -7, -3.5, 0.1, 3.5, 7, 30]))


def _activation(
    name: str,
    reference: Callable[..., Any],
    *samples: Call,
    refusals: Sequence[Refusal] = (),
    refuses: Mapping[str, str] = REAL_ONLY,
) -> Record:
    return Record(
        f"nn.functional.{name}",
        lambda x, *args: reference(x * 1.0, *args),
        Call(floats(B, 3)),
        samples or [_TAILS],
        [Refusal(Call("one"), TypeError, "x must be an array"), *refusals],
        refuses,
    )


def _sigmoid(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


def _gelu(x: Any, approximate: Any = False) -> Any:
    if approximate:
        return x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2
    return x * np.vectorize(math.erfc, [float])(-x / np.sqrt(2)) / 2


def _elu(x: Any, alpha: float = 1.0) -> Any:
    return np.where(x > 0, x, alpha * np.expm1(x))


def _softplus(x: Any, beta: float = 1, threshold: float = 20) -> Any:
    return np.where(beta * x > threshold, x, np.logaddexp(0, beta * x) / beta)


def _log_softmax(x: Any, axis: int = -1) -> Any:
    return x * 1.0 - np.log(np.exp(x * 1.0).sum(axis if x.ndim else None, keepdims=True))


def _normalising(name: str, reference: Callable[..., Any]) -> Record:
    return Record(
        f"nn.functional.{name}",
        reference,
        Call(floats(B, 3)),
        [Call(floats()), Call(floats(3, 2), 0), Call(np.array([0.5, -np.inf, 1]))],
        [
            Refusal(Call(floats(2), 1), ValueError, "axis 1 is out of range"),
            Refusal(Call(floats(2), dtype="int32"), TypeError, "real float"),
        ],
        UNORDERED,
        large=[Call(floats(3, 50_000))],
    )


def _glu(x: Any, axis: int = -1) -> Any:
    first, second = np.split(x * 1.0, 2, axis)
    return first * _sigmoid(second)


def _swiglu(x: Any, y: Any = None) -> Any:
    x, y = np.split(x, 2, -1) if y is None else (x, y)
    return x * _sigmoid(x * 1.0) * y


def _prelu(x: Any, weight: Any, data_format: str = "NCHW") -> Any:
    if weight.size > 1 and data_format[1] == "C":
        weight = weight.reshape(-1, *[1] * (x.ndim - 2))
    return np.where(x > 0, x * 1.0, x * 1.0 * weight)


def _maxout(x: Any, groups: int, axis: int = 1) -> Any:
    return np.maximum.reduceat(x, np.arange(0, x.shape[axis], groups), axis)


_SILU = _activation("silu", lambda x: x * _sigmoid(x))

RECORDS = [
    _activation("sigmoid", _sigmoid, refuses={}),
    _activation("log_sigmoid", lambda x: -np.logaddexp(0, -x)),
    _activation("relu", lambda x: np.maximum(x, 0)),
    _activation("relu6", lambda x: np.clip(x, 0, 6)),
    _SILU,
    _SILU.alias("nn.functional.swish"),
    _activation("mish", lambda x: x * np.tanh(np.logaddexp(0, x))),
    _activation("softsign", lambda x: x / (1 + abs(x))),
    _activation("hardswish", lambda x: x * np.clip(x + 3, 0, 6) / 6),
    _activation(
        "hardsigmoid",
        lambda x, slope=0.1666667, offset=0.5: np.clip(slope * x + offset, 0, 1),
        Call(floats(9), 0.7, 0.2),
    ),
    _activation(
        "leaky_relu", lambda x, slope=0.01: np.where(x > 0, x, slope * x), Call(floats(5), 3)
    ),
    _activation("elu", _elu, Call(floats(5), 0.3)),
    _activation(
        "selu",
        lambda x, scale=1.0507009873554805, alpha=1.6732632423543772: scale * _elu(x, alpha),
        Call(floats(5), 2, 0.3),
    ),
    _activation(
        "gelu",
        _gelu,
        _TAILS,
        Call(floats(5), "Tanh"),
        refusals=[Refusal(Call(1.0, "fast"), ValueError, "approximate must be one of")],
    ),
    _activation(
        "softplus",
        _softplus,
        _TAILS,
        Call(floats(9), 2, 2.5),
        refusals=[Refusal(Call(1.0, 0), ValueError, "beta must not be 0")],
    ),
    _activation(
        "celu",
        lambda x, alpha=1.0: alpha * np.expm1(np.minimum(x, 0) / alpha) + np.maximum(x, 0),
        Call(floats(5), 0.3),
        Call(floats(5), -2),
        refusals=[Refusal(Call(1.0, 0), ValueError, "alpha must not be 0")],
    ),
    _activation(
        "hardtanh",
        lambda x, min=-1.0, max=1.0: np.clip(x, min, max),
        Call(floats(9), -1.5, 0.75),
        refusals=[Refusal(Call(1.0, 2, 1), ValueError, "min must be at most max")],
    ),
    _activation(
        "thresholded_relu",
        lambda x, threshold=1.0, value=0.0: np.where(x <= threshold, value, x),
        Call(floats(9), -1, 3),
    ),
    _activation(
        "hardshrink",
        lambda x, threshold=0.5: x * (abs(x) > threshold),
        Call(floats(9), 1.25),
    ),
    _activation(
        "softshrink",
        lambda x, threshold=0.5: x - np.clip(x, -threshold, threshold),
        Call(floats(9), 1.25),
        refusals=[Refusal(Call(1.0, -1), ValueError, "threshold must be at least 0")],
    ),
    _activation("tanhshrink", lambda x: x - np.tanh(x)),
    Record(
        "nn.functional.glu",
        _glu,
        Call(floats(B, 4)),
        [Call(floats(2, 3), 0)],
        [
            Refusal(Call(floats(2, 3)), ValueError, "needs an even size"),
            Refusal(Call(floats(2), 1), ValueError, "axis 1 is out of range"),
        ],
        REAL_ONLY,
    ),
    Record(
        "nn.functional.swiglu",
        _swiglu,
        Call(floats(B, 3), floats(B, 3)),
        [Call(floats(2, 4))],
        [
            Refusal(Call(floats(2, 3), floats(3)), ValueError, "y must have shape (2, 3)"),
            Refusal(Call(floats()), ValueError, "x must be at least 1-D"),
        ],
        REAL_ONLY,
    ),
    Record(
        "nn.functional.prelu",
        _prelu,
        Call(floats(B, 3, 2), floats(3)),
        [Call(floats(2, 2, 3), floats(3), "NLC"), Call(floats(5), floats(1))],
        [
            Refusal(Call(floats(2, 3), floats(2)), ValueError, "weight must have shape (3,)"),
            Refusal(Call(floats(3), floats(3)), ValueError, "must be at least 2-D"),
            Refusal(Call(floats(2, 3), floats(1, 3)), ValueError, "weight must be 0-D or 1-D"),
            Refusal(Call(floats(2), 1, "CHW"), ValueError, "data_format must be one of"),
        ],
        UNORDERED,
    ),
    Record(
        "nn.functional.maxout",
        _maxout,
        Call(floats(B, 4, 1, 2), 2),
        [Call(floats(1, 2, 1, 6), 3, -1), Call(floats(1, 18, 1, 2), 9)],
        [
            Refusal(Call(floats(1, 4, 2), 2), ValueError, "x must be 4-D"),
            Refusal(Call(floats(1, 4, 1, 1), 3), ValueError, "groups must divide the 4 channels"),
            Refusal(Call(floats(1, 4, 1, 1), 0), ValueError, "groups must be at least 1"),
            Refusal(Call(floats(1, 4, 2, 1), 2, 2), ValueError, "axis must be 1, or 3"),
        ],
        UNORDERED,
    ),
    _normalising("softmax", lambda *args: np.exp(_log_softmax(*args))),
    _normalising("log_softmax", _log_softmax),
]
