"""Records of the SVD, eigenvalues and QR, and of the ops that are built on them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxops._core.records import B, Call, Drawn, Record, Refusal, floats
from jaxops._ops.linalg import decompositions
from jaxops._ops.linalg.records.systems import NOT_SQUARE

_NOT_A_MATRIX = NOT_SQUARE[1]
_LOW_RANK = np.array([[1.0, 2, 3], [2, 4, 6], [1, 0, 1], [3, 4, 7]])


def separated(*shape: int) -> Drawn:
    """Matrices whose singular values, and eigenvalues, are far from 0 and from each other."""
    steps = np.eye(shape[-2], shape[-1]) * (2 + 1.5 * np.arange(shape[-1]))
    return Drawn(shape, lambda *args: floats().fill(*args) / 4 + steps)


def with_nan(function: Callable[..., Any]) -> Callable[..., Any]:
    """A reference whose results are NaN if `x` holds one, which LAPACK would refuse."""

    def reference(x: Any, *args: Any, **options: Any) -> Any:
        results = function(np.nan_to_num(x * 1.0), *args, **options)
        poison = np.nan if np.isnan(x).any() else 0
        return [r + poison for r in results] if isinstance(results, tuple) else results + poison

    return reference


def _unsigned(*results: Any) -> tuple[Any, ...]:
    """The values, and the squared magnitudes of the vectors, whose signs are free."""
    rank = max(x.ndim for x in results)
    return tuple((x * x.conj()).real if x.ndim == rank else x for x in results)


def _triangle(x: Any, triangle: str = "L") -> Any:
    """The Hermitian matrices that a triangle describes."""
    lower = np.tril(x * 1.0 if triangle.upper() == "L" else x.mT.conj() * 1.0)
    return lower + np.tril(lower, -1).mT.conj()


def _eigh(x: Any, triangle: str = "L") -> Any:
    return with_nan(lambda a: _unsigned(*np.linalg.eigh(a)))(_triangle(x, triangle))


def _qr(x: Any, mode: Any = "reduced") -> Any:
    return np.linalg.qr(x, mode) if mode == "r" else tuple(np.linalg.qr(x, mode))


def _pinv(x: Any, rcond: float = 1e-15, hermitian: bool = False) -> Any:
    return with_nan(np.linalg.pinv)(_triangle(x) if hermitian else x, rcond)


def _matrix_rank(
    x: Any, tol: Any = None, hermitian: bool = False, atol: Any = 0, rtol: Any = None
) -> Any:
    values = np.linalg.svdvals(np.nan_to_num(_triangle(x) if hermitian else x * 1.0))
    rtol = 1e-6 if rtol is None else rtol
    least = np.maximum(atol, rtol * values.max(-1, initial=0)) if tol is None else np.asarray(tol)
    return (values > least[..., None]).sum(-1)


def _lstsq(x: Any, y: Any, rcond: float = 1e-6, driver: str = "gelsy", size: int = 0) -> Any:
    out, nothing = _pinv(x, rcond) @ y, np.zeros(0)
    residuals = (abs(x @ out - y) ** 2).sum(-2) if size or driver == "gels" else nothing
    rank = nothing if driver == "gels" else _matrix_rank(x, rtol=rcond)
    return out, residuals, rank, np.linalg.svdvals(x) if driver in ("gelsd", "gelss") else nothing


_EIGH_REFUSALS = [*NOT_SQUARE, Refusal(Call(floats(2, 2), "X"), ValueError, "UPLO must be one of")]
# Enough matrices for several calls of LAPACK.
_MANY = 300

RECORDS = [
    Record(
        "linalg.svd",
        with_nan(lambda x, full_matrices=False: _unsigned(*np.linalg.svd(x, full_matrices))),
        Call(separated(B, 6, 5)),
        [Call(separated(2, 3)), Call(separated(3, 2), True), Call(floats(2, 0), True)],
        [_NOT_A_MATRIX],
        adapter=lambda *args: _unsigned(*decompositions.svd(*args)),
        large=[Call(separated(_MANY, 5, 5))],
    ),
    Record(
        "linalg.svdvals",
        with_nan(np.linalg.svdvals),
        Call(separated(B, 2, 3)),
        [Call(floats(2, 1, 3, 1))],
        [_NOT_A_MATRIX],
        large=[Call(separated(_MANY, 5, 5))],
    ),
    Record(
        "linalg.eigh",
        _eigh,
        Call(separated(B, 5, 5)),
        [Call(separated(2, 2), "u"), Call(floats(0, 0))],
        _EIGH_REFUSALS,
        adapter=lambda *args: _unsigned(*decompositions.eigh(*args)),
        large=[Call(separated(_MANY, 5, 5))],
    ),
    Record(
        "linalg.eigvalsh",
        lambda x, triangle="L": _eigh(x, triangle)[0],
        Call(separated(B, 2, 2), "U"),
        [Call(floats(3, 3))],
        _EIGH_REFUSALS,
        large=[Call(separated(_MANY, 5, 5))],
    ),
    Record(
        "linalg.qr",
        with_nan(_qr),
        Call(separated(B, 6, 5)),
        [Call(separated(2, 3), "r"), Call(separated(3, 2), "complete")],
        [_NOT_A_MATRIX, Refusal(Call(floats(2, 2), "raw"), ValueError, "mode must be one of")],
        large=[Call(separated(_MANY, 5, 5))],
    ),
    Record(
        "linalg.pinv",
        _pinv,
        Call(separated(B, 6, 5)),
        [Call(separated(2, 3), 0.75), Call(floats(5, 5), 0.3, True)],
        [
            _NOT_A_MATRIX,
            Refusal(Call(floats(2, 3), hermitian=True), ValueError, "x must be square"),
            Refusal(Call(floats(3, 2, 2), floats(2)), ValueError, "rcond"),
        ],
        large=[Call(separated(_MANY, 5, 5))],
    ),
    Record(
        "linalg.lstsq",
        _lstsq,
        Call(separated(B, 6, 5), floats(B, 6, 2)),
        [
            Call(separated(6, 5), floats(2, 6, 1), driver="gels"),
            Call(separated(6, 5), floats(6, 2), 0.35, "gelsd", size=2),
        ],
        [
            Refusal(Call(floats(3, 2), floats(4, 1)), ValueError, "but needs 3"),
            Refusal(Call(floats(3, 2), floats(3)), ValueError, "y must be at least 2-D"),
            Refusal(Call(floats(2, 2), floats(2, 1), None, "qr"), ValueError, "driver must be"),
            Refusal(Call(floats(2, 2), floats(2, 1), size=2), ValueError, "size must be 0, or 1"),
        ],
        large=[Call(separated(_MANY, 5, 5), floats(_MANY, 5, 1))],
    ),
    Record(
        "linalg.matrix_rank",
        _matrix_rank,
        Call(separated(B, 2, 3)),
        [
            Call(_LOW_RANK),
            Call(separated(3, 3), np.array([1.0, 2.75]), True),
            Call(separated(2, 3, 3), atol=np.array([1.0, 4.25]), rtol=0.55),
        ],
        [
            _NOT_A_MATRIX,
            Refusal(Call(floats(2, 2), 0.1, rtol=0.1), ValueError, "tol excludes atol and rtol"),
            Refusal(Call(floats(3, 2, 2), floats(2)), ValueError, "cannot broadcast"),
        ],
        large=[Call(separated(_MANY, 5, 5))],
    ),
]
