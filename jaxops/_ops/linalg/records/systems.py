"""Records of the LU and Cholesky factors, and of the ops that are built on them."""

import dataclasses
from typing import Any

import numpy as np

from jaxops._core.records import B, Call, Record, Refusal, floats, integers, regular


def _lu(x: Any, pivot: bool = True, get_infos: bool = False) -> Any:
    packed, size = x * 1.0, min(x.shape[-2:])
    pivots, infos = np.zeros((*x.shape[:-2], size), int), np.zeros(x.shape[:-2], int)
    for item in np.ndindex(x.shape[:-2]):
        a = packed[item]
        for k in range(size):
            row = k + np.argmax(abs(a[k:, k].real) + abs(a[k:, k].imag)) if pivot else k
            a[[k, row]], pivots[item][k] = a[[row, k]], row + 1
            if a[k, k] == 0:
                infos[item] = infos[item] or k + 1
            else:
                a[k + 1 :, k] /= a[k, k]
                a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return (packed, pivots, infos)[: 2 + get_infos]


def _lu_unpack(x: Any, y: Any) -> Any:
    rows, size = x.shape[-2], y.shape[-1]
    permutation = np.zeros((*y.shape[:-1], rows, rows)) + np.eye(rows)
    for *item, k in np.ndindex(y.shape):
        row = y[(*item, k)] - 1
        permutation[tuple(item)][:, [k, row]] = permutation[tuple(item)][:, [row, k]]
    return permutation, np.tril(x[..., :size], -1) + np.eye(rows, size), np.triu(x[..., :size, :])


def _lu_solve(b: Any, lu: Any, pivots: Any, trans: str = "N") -> Any:
    permutation, lower, upper = _lu_unpack(lu, pivots)
    a = permutation @ lower @ upper
    return np.linalg.solve({"N": a, "T": a.mT, "C": a.mT.conj()}[trans.upper()], b)


def _solve(x: Any, y: Any, left: bool = True) -> Any:
    x = x * 1.0 if left else x.mT * 1.0
    if y.ndim == 1 or (left and y.shape == x.shape[:-1]):
        return np.linalg.solve(x, y[..., None])[..., 0]
    return np.linalg.solve(x, y) if left else np.linalg.solve(x, y.mT).mT


def _factors(*shape: int) -> Any:
    """Packed factors whose U is far from singular."""
    return dataclasses.replace(
        regular(*shape), fill=lambda *args: regular(*shape).fill(*args)[..., ::-1, :]
    )


NOT_SQUARE = [
    Refusal(Call(floats(3, 0)), ValueError, "x must be square"),
    Refusal(Call(floats(3)), ValueError, "x must be at least 2-D"),
]
_COMPLEX = np.array([[2 + 1j, 1 - 1j], [0.5j, 3 - 2j]])

RECORDS = [
    Record(
        "linalg.lu",
        _lu,
        Call(regular(B, 3, 3), get_infos=True),
        [
            Call(floats(5, 3)),
            Call(floats(2, 2, 5)),
            Call(floats(1, 1)),
            Call(_factors(2, 4, 3), False),
            Call(np.array([[1.0, 2], [2, 4]]), True, True),
            Call(floats(2, 0, 3), True, True),
        ],
        NOT_SQUARE[1:],
    ),
    Record(
        "linalg.lu_unpack",
        _lu_unpack,
        Call(floats(B, 4, 3), integers(B, 3, low=1, below=5)),
        [Call(floats(2, 4), integers(2, low=1, below=3)), Call(floats(3, 0), integers(0, below=1))],
        [
            Refusal(Call(floats(2, 2), np.array([0, 1])), IndexError, "y holds 0"),
            Refusal(Call(floats(2, 2), [1]), ValueError, "y must have shape (2,)"),
        ],
    ),
    Record(
        "linalg.lu_solve",
        _lu_solve,
        Call(floats(B, 3, 2), _factors(B, 3, 3), integers(B, 3, low=1, below=4)),
        [
            Call(floats(2, 3, 1), _factors(3, 3), integers(3, low=1, below=4), "t"),
            Call(floats(2, 1), _COMPLEX, np.array([[2, 2], [1, 2]]), "C"),
        ],
        [
            Refusal(
                Call(floats(2, 1), floats(2, 2), np.array([3, 2])), IndexError, "pivots holds 3"
            ),
            Refusal(
                Call(floats(3, 1), floats(2, 2), [1, 2]),
                ValueError,
                "size 3 along axis -2, but needs 2",
            ),
            Refusal(
                Call(floats(2, 1), floats(2, 2), [1]), ValueError, "pivots of shape (1,) has size 1"
            ),
        ],
        exceptions={"range": "with huge entries in L, substitution overflows as a product does"},
    ),
    Record(
        "linalg.solve",
        _solve,
        Call(regular(B, 3, 3), floats(B, 3, 2)),
        [
            Call(regular(2, 3, 3), floats(2, 3)),
            Call(regular(2, 5, 5), floats(5)),
            Call(regular(3, 3), floats(4, 2, 3), False),
            Call(regular(2, 1, 2, 2), floats(3, 2, 1)),
        ],
        [
            Refusal(
                Call(floats(2, 2), floats(3, 1)), ValueError, "size 3 along axis -2, but needs 2"
            ),
            Refusal(Call(floats(2, 0), floats(2, 2)), ValueError, "x must be square"),
        ],
    ),
    Record(
        "linalg.inv",
        lambda x: np.linalg.inv(x * 1.0),
        Call(regular(B, 3, 3)),
        [Call(floats(1, 1)), Call(floats(0, 0))],
        NOT_SQUARE,
    ),
    Record(
        "linalg.det",
        lambda x: np.linalg.det(x * 1.0),
        Call(regular(B, 4, 4)),
        [*(Call(floats(n, n)) for n in (0, 1, 2, 3)), Call(np.diag([0.0, 1, 2, 3, 4]))],
        NOT_SQUARE,
    ),
    Record(
        "linalg.slogdet",
        lambda x: np.stack(np.linalg.slogdet(x * 1.0)),
        Call(regular(B, 3, 3)),
        [Call(floats(0, 0)), Call(_COMPLEX)],
        NOT_SQUARE,
    ),
]


def _cholesky(x: Any, upper: bool = False) -> Any:
    x = np.tril(x.mT.conj() if upper else x) * 1.0
    lower = np.full_like(x, np.nan)
    for item in np.ndindex(x.shape[:-2]):
        if np.isfinite(x[item]).all() and (np.linalg.eigvalsh(x[item]) > 0).all():
            lower[item] = np.linalg.cholesky(x[item])
    return lower.mT.conj() if upper else lower


def _triangular_solve(
    x: Any, y: Any, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> Any:
    t = (np.triu if upper else np.tril)(x * 1.0)
    t = np.where(np.eye(t.shape[-1], dtype=bool), 1, t) if unitriangular else t
    return np.linalg.solve(t.mT if transpose else t, y)


def _cholesky_solve(x: Any, y: Any, upper: bool = False) -> Any:
    root = np.triu(y * 1.0) if upper else np.tril(y * 1.0).mT.conj()
    return np.linalg.solve(root.mT.conj() @ root, x)


_CHOLESKY = Record(
    "linalg.cholesky",
    _cholesky,
    Call(_factors(B, 3, 3)),
    [Call(_factors(4, 4), True), Call(floats(0, 0))],
    NOT_SQUARE,
)

RECORDS += [
    next(record for record in RECORDS if record.op == "linalg.inv").alias("inverse"),
    _CHOLESKY,
    _CHOLESKY.alias("cholesky"),
    Record(
        "linalg.triangular_solve",
        _triangular_solve,
        Call(_factors(B, 3, 3), floats(B, 3, 2)),
        [
            Call(_factors(3, 3), floats(2, 3, 1), *flags)
            for flags in ((False,), (False, True, True), (True, False, True), (True, True))
        ],
        [
            Refusal(Call(floats(2, 3), floats(2, 1)), ValueError, "x must be square"),
            Refusal(Call(floats(2, 2), floats(3, 1)), ValueError, "but needs 2"),
        ],
    ),
    Record(
        "linalg.cholesky_solve",
        _cholesky_solve,
        Call(floats(B, 3, 2), _factors(B, 3, 3)),
        [Call(floats(2, 1), _COMPLEX, True)],
        [
            Refusal(Call(floats(2, 1), floats(2, 3)), ValueError, "y must be square"),
            Refusal(Call(floats(2), floats(2, 2)), ValueError, "x must be at least 2-D"),
        ],
    ),
]
