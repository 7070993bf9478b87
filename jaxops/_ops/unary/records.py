"""Records of the unary maths."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import special  # type: ignore[import-untyped]

from jaxops._core.records import (
    REAL_ONLY,
    UNORDERED,
    B,
    Call,
    Record,
    Refusal,
    between,
    floats,
    integers,
)

_NOT_AN_ARRAY = Refusal(Call("one"), TypeError, "x must be an array")
_SPECIAL_VALUES = Call(np.array([np.nan, np.inf, -np.inf, 0, 1]))
_ALL_BRANCHES = Call(np.array([-23.5, -2.25, -0.3, 0.2, 1, 4.5, 12]))


def _unary(
    name: str,
    reference: Callable[..., Any],
    *samples: Call,
    domain: tuple[float, float] | None = None,
    refuses: Mapping[str, str] | None = None,
    refusals: Sequence[Refusal] = (),
    **more: Any,
) -> Record:
    return Record(
        name,
        lambda x, *args: reference(x * 1.0, *args),
        Call(between(*domain, B, 3) if domain else floats(B, 3)),
        samples,
        [_NOT_AN_ARRAY, *refusals],
        refuses or {},
        **more,
    )


_TANH = _unary("tanh", np.tanh)
NO_COMPLEX_DTYPE = dict.fromkeys(
    ("bool", "int32", "bfloat16", "float16", "complex64"), "no complex dtype has such parts"
)

RECORDS = [
    _unary("abs", np.abs, Call(np.zeros(1))),
    *(
        _unary(name, getattr(np, name))
        for name in (
            "sign",
            "square",
            "reciprocal",
            "exp",
            "expm1",
            "sin",
            "cos",
            "tan",
            "sinh",
            "cosh",
            "real",
            "imag",
            "conj",
            "logical_not",
        )
    ),
    *(
        _unary(name, getattr(np, name), domain=(0.5, 2))
        for name in ("sqrt", "log", "log1p", "log2", "log10")
    ),
    _unary("rsqrt", lambda x: 1 / np.sqrt(x), domain=(0.5, 2)),
    _unary("asin", np.arcsin, domain=(-0.9, 0.9)),
    _unary("acos", np.arccos, domain=(-0.9, 0.9)),
    _unary("atan", np.arctan),
    _unary("asinh", np.arcsinh),
    _unary("acosh", np.arccosh, Call(np.array([-2 + 1j, -0.5 - 1j])), domain=(1.5, 3)),
    _unary("atanh", np.arctanh, domain=(-0.9, 0.9)),
    _unary("angle", np.angle, Call(np.array([-2 + 1j, 1 - 3j]))),
    _unary("neg", np.negative, refuses={"bool": "truth values have no sign"}),
    _TANH,
    _TANH.alias("nn.functional.tanh"),
    _unary("erf", np.vectorize(math.erf, [float]), refuses=REAL_ONLY),
    _unary("erfinv", special.erfinv, domain=(-0.9, 0.9), refuses=REAL_ONLY),
    _unary(
        "logit",
        lambda x, eps=None: special.logit(np.clip(x, eps, 1 - eps) if eps else x),
        Call(np.array([-1, 0.1, 0.4, 0.9, 1]), 0.2),
        domain=(0.1, 0.9),
        refuses=REAL_ONLY,
        refusals=[Refusal(Call(0.5, 0.6), ValueError, "between 0 and 0.5")],
    ),
    *(
        _unary(name, reference, _ALL_BRANCHES, domain=(0.5, 3), refuses=REAL_ONLY)
        for name, reference in (("lgamma", special.gammaln), ("digamma", special.digamma))
    ),
    *(
        _unary(name, getattr(special, name), _ALL_BRANCHES, refuses=REAL_ONLY)
        for name in ("i0", "i0e", "i1", "i1e")
    ),
    *(_unary(name, getattr(np, name), _SPECIAL_VALUES) for name in ("isnan", "isinf", "isfinite")),
    *(_unary(name, getattr(np, name), refuses=UNORDERED) for name in ("floor", "ceil")),
    dataclasses.replace(
        _unary("trunc", np.trunc, refuses=UNORDERED),
        refusals=[Refusal(Call("one"), TypeError, "input must be an array")],
    ),
    _unary("frac", lambda x: np.modf(x)[0], refuses=UNORDERED),
    _unary(
        "round",
        np.round,
        Call(floats(4), 1),
        Call(np.array([15, 25, -35, 26]), -1),
        refuses=UNORDERED,
        refusals=[Refusal(Call(1.0, 0.5), TypeError, "decimals must be an integer")],
    ),
    _unary(
        "nan_to_num",
        lambda x, *values: np.nan_to_num(x, True, *values),
        Call(np.array([np.nan, np.inf, -np.inf, 1]), 2, 3, -4),
        exceptions={"transpose": "what it replaces depends on the values"},
    ),
    Record(
        "clip",
        lambda x, min=None, max=None: np.clip(x * 1.0, min, max),
        Call(floats(B, 3), -1, 1.25),
        [
            Call(floats(4, 1), floats(3)),
            Call(floats(4), None, floats()),
            Call(integers(4, below=9), 2, 5),
            Call(floats(2)),
        ],
        [
            Refusal(Call(floats(2), 2, 1), ValueError, "min must be at most max"),
            Refusal(Call(floats(2), floats(3)), ValueError, "cannot broadcast"),
        ],
        UNORDERED,
    ),
    Record(
        "as_real",
        lambda x: np.stack([x.real, x.imag], -1),
        Call(floats(B, 3)),
        [],
        [_NOT_AN_ARRAY],
    ),
    Record(
        "as_complex",
        lambda x: x[..., 0] + 1j * x[..., 1],
        Call(floats(B, 2)),
        [],
        [Refusal(Call(floats(3)), ValueError, "needs 2")],
        NO_COMPLEX_DTYPE,
    ),
]
