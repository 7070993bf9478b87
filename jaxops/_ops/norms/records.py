"""Records of the norms."""

from typing import Any

import numpy as np

from jaxops._core.records import B, Call, Record, Refusal, floats
from jaxops._ops.linalg.records.decompositions import separated, with_nan
from jaxops._ops.norms.lengths import PairwiseDistance

_ORDERS = (0, 0.5, 1, 3, np.inf)
_REAL_ONLY = {"complex64": "defined for real coordinates, as in Paddle"}


def _norm(x: Any, p: float = 2, axis: Any = None, keepdim: bool = False) -> Any:
    size = np.abs(x * 1.0)
    options: dict[str, Any] = {
        "axis": tuple(axis) if isinstance(axis, list) else axis,
        "keepdims": keepdim,
    }
    if p == -np.inf:
        return size.min(**options)
    if p == np.inf or not size.size:
        return size.max(initial=0, **options)
    return (size != 0).sum(**options) if p == 0 else (size**p).sum(**options) ** (1 / p)


def pairwise_distance(
    x: Any, y: Any, p: float = 2, epsilon: float = 1e-6, keepdim: bool = False
) -> Any:
    return _norm(x * 1.0 - y + epsilon, p, -1, keepdim)


def _normalize(x: Any, p: float = 2, axis: int = 1, epsilon: float = 1e-12) -> Any:
    return x / np.maximum(_norm(x, p, axis, True), epsilon)


def _cosine(x1: Any, x2: Any, axis: int = 1, eps: float = 1e-8) -> Any:
    x1, x2 = np.broadcast_arrays(x1, x2)
    return (_normalize(x1, 2, axis, eps) * _normalize(x2, 2, axis, eps)).sum(axis)


_PAIRWISE_REFUSALS = [
    Refusal(Call(floats(5), floats(0)), ValueError, "cannot broadcast"),
    Refusal(Call(floats(2, 0), floats(2, 0), -np.inf), ValueError, "p=-inf"),
    Refusal(Call(floats(2), floats(2), "fro"), TypeError, "p must be a real number"),
    Refusal(Call(floats(2), floats(2), np.nan), ValueError, "p must be a number"),
]

RECORDS = [
    Record(
        "nn.functional.pairwise_distance",
        pairwise_distance,
        Call(floats(B, 3), floats(3)),
        [
            *(Call(floats(2, 4), floats(2, 1), p, 0.1, True) for p in (*_ORDERS, -1, -np.inf)),
            Call(np.ones(3), np.ones(3), 2, 0),
            Call(floats(2, 0), floats(2, 0), -1),
        ],
        _PAIRWISE_REFUSALS,
    ),
    Record(
        "nn.PairwiseDistance",
        pairwise_distance,
        Call(floats(B, 3), floats(B, 3), 3, 0.01, True),
        [Call(floats(3), floats(3))],
        _PAIRWISE_REFUSALS,
        adapter=lambda x, y, *options: PairwiseDistance(*options)(x, y),
    ),
    Record(
        "linalg.vector_norm",
        _norm,
        Call(floats(B, 3), 2, 0),
        [
            *(Call(floats(2, 3, 2), p, [0, 2], True) for p in (1.5, -2)),
            Call(floats()),
            Call(np.zeros(3)),
            Call(np.array([2.0, -2, 1]), np.inf),
            *(Call(np.array([1 + 2j, -3 + 1j]), p) for p in (1, 3, np.inf)),
        ],
        [Refusal(Call(floats(0), -np.inf), ValueError, "p=-inf")],
    ),
    Record(
        "dist",
        lambda x, y, p=2: _norm(x * 1.0 - y, p),
        Call(floats(B, 3), floats(3)),
        [Call(floats(), floats(), 1), Call(floats(2, 1), floats(3), -np.inf)],
        _PAIRWISE_REFUSALS,
    ),
    Record(
        "nn.functional.normalize",
        _normalize,
        Call(floats(B, 3)),
        [Call(floats(3, 2), 1, 0), Call(floats(2, 3), 0), Call(floats(2, 3), 3, -1, 10.0)],
        [
            Refusal(Call(floats(3)), ValueError, "axis 1 is out of range"),
            Refusal(Call(floats(2, 2), epsilon=-1), ValueError, "epsilon must be at least 0"),
        ],
    ),
    Record(
        "nn.functional.cosine_similarity",
        _cosine,
        Call(floats(B, 3), floats(1, 3)),
        [
            Call(floats(4, 1, 3), floats(2, 3), 0),
            Call(floats(3), floats(3), 0, 10.0),
            Call(floats(2, 1), floats(2, 4), 1, 1.5),
        ],
        [Refusal(Call(floats(2, 3), floats(2, 0)), ValueError, "cannot broadcast x1")],
        refuses=_REAL_ONLY,
    ),
]


def _any_norm(x: Any, p: Any = None, axis: Any = None, keepdim: bool = False) -> Any:
    if p != "nuc" and not isinstance(axis, list):
        return _norm(x, 2 if p in (None, "fro") else p, axis, keepdim)
    axes = tuple(axis or (0, 1))
    if not x.size:
        return np.zeros(x.shape).sum(axes, keepdims=keepdim)
    poison = (x * 0.0).real.sum(axes, keepdims=keepdim)  # LAPACK refuses a NaN.
    return np.linalg.norm(np.nan_to_num(x * 1.0), 2 if p is None else p, axes, keepdim) + poison


_ANY_NORM = Record(
    "linalg.norm",
    _any_norm,
    Call(floats(B, 3, 2), None, [1, 2]),
    [
        Call(floats(3, 2)),
        Call(floats(3, 2), "nuc"),
        *(Call(floats(2, 2, 3), p, [2, 0], True) for p in ("fro", 1, -np.inf, -2)),
    ],
    [
        Refusal(Call(floats(2), "nuc"), ValueError, "two distinct axes"),
        Refusal(Call(floats(2, 2), 3, [0, 1]), ValueError, "use linalg.vector_norm"),
        Refusal(Call(floats(2, 0), -1, [0, 1]), ValueError, "empty along axis 1"),
    ],
)

RECORDS += [
    _ANY_NORM,
    _ANY_NORM.alias("norm"),
    Record(
        "linalg.matrix_norm",
        lambda x, p="fro", axis=(-2, -1), keepdim=False: _any_norm(x, p, list(axis), keepdim),
        Call(floats(B, 2, 2), "nuc"),
        [Call(floats(2, 3)), Call(floats(2, 2, 3), -np.inf, [2, 0], True)],
        [
            Refusal(Call(floats(2)), ValueError, "x must be at least 2-D"),
            Refusal(Call(floats(2, 2, 2), axis=[0, 1, 2]), ValueError, "axis must name two axes"),
            Refusal(Call(floats(2, 2), 3), ValueError, "p must be ±1"),
        ],
        large=[Call(separated(300, 5, 5), "nuc")],
    ),
    Record(
        "linalg.cond",
        with_nan(lambda x, p=None: np.linalg.cond(x, p) if x.size else np.zeros(x.shape[:-2])),
        Call(separated(B, 2, 3)),
        [Call(separated(2, 2), p) for p in ("nuc", "fro")],
        [
            Refusal(Call(floats(2)), ValueError, "x must be at least 2-D"),
            Refusal(Call(floats(2, 3), 1), ValueError, "x must be square"),
            Refusal(Call(floats(2, 2), 3), ValueError, "p must be ±1"),
        ],
        large=[Call(separated(300, 5, 5))],
    ),
]
