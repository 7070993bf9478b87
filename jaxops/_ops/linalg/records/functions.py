"""Records of matrix powers, the exponential, chains of products and covariances."""

import functools
from typing import Any

import numpy as np

from jaxops._core.records import B, Call, Record, Refusal, between, floats, integers, regular
from jaxops._ops.linalg.records.systems import NOT_SQUARE


def _matrix_exp(x: Any) -> Any:
    """Taylor's series, summed term by term, which is accurate at the small norms of the samples."""
    if not x.ndim:
        return np.exp(x)
    term = result = np.zeros_like(x * 1.0) + np.eye(x.shape[-1])
    for k in range(1, 100):
        term = term @ x / k
        result = result + term
    return result


def _cov(x: Any, rowvar: bool = True, ddof: bool = True, f: Any = None, a: Any = None) -> Any:
    return np.cov(x, rowvar=rowvar, ddof=int(ddof), fweights=f, aweights=a)


RECORDS = [
    Record(
        "linalg.matrix_power",
        lambda x, n: np.linalg.matrix_power(x * 1.0, n),
        Call(floats(B, 2, 2), 3),
        [Call(floats(2, 2), 0), Call(regular(3, 3), -2), Call(between(-0.5, 0.5, 5, 5), 6)],
        [
            *(r._replace(call=Call(*r.call.arguments[0], 2)) for r in NOT_SQUARE),
            Refusal(Call(floats(2, 2), 0.5), TypeError, "n must be an integer"),
        ],
    ),
    Record(
        "linalg.matrix_exp",
        _matrix_exp,
        Call(between(-0.5, 0.5, B, 5, 5)),
        [Call(floats()), Call(floats(2, 2))],
        NOT_SQUARE,
        large=[Call(between(-0.2, 0.2, 35, 16, 16))],
    ),
    Record(
        "linalg.multi_dot",
        lambda x: functools.reduce(np.matmul, x),
        Call([floats(B, 3), floats(3, 4), floats(4, 2)]),
        [Call([floats(3), floats(3)]), Call([floats(2), floats(2, 5), floats(5, 1), floats(1, 3)])],
        [
            Refusal(Call([floats(2, 2)]), ValueError, "at least two arrays"),
            Refusal(Call([floats(2, 3), floats(2, 3)]), ValueError, "but needs 3"),
            Refusal(Call([floats(2), floats(2), floats(2)]), ValueError, "x[1] must be 2-D"),
        ],
        large=[Call([floats(5000, 3), floats(3, 4), floats(4, 2)])],
    ),
    Record(
        "linalg.cov",
        _cov,
        Call(floats(3, B), True, False),
        [
            Call(floats(5)),
            Call(floats(6, 2), False, True, integers(6, low=1, below=4), between(0.5, 2, 6)),
        ],
        [
            Refusal(Call(floats(2, 2, 2)), ValueError, "x must be 1-D or 2-D"),
            Refusal(Call(floats(2, 3), aweights=floats(2)), ValueError, "must have shape (3,)"),
            Refusal(Call(floats(2), fweights=[1, 0.5]), ValueError, "must be whole numbers"),
            Refusal(Call(floats(2), aweights=[1, -1]), ValueError, "must not be negative"),
            Refusal(Call(floats(2), True, True, [1, 0], [0, 1]), ValueError, "weights sum to 0"),
        ],
        large=[Call(floats(3, 20_001))],
    ),
]
