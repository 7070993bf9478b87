"""Decompositions, ranks, least squares and functions of matrices."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from trials.calls import BOTH, Call, grid, normal, probabilities


def _svd(library: Any, x: Any, **options: Any) -> tuple[Any, ...]:
    u, values, vh = library.linalg.svd(x, **options)
    size = values.shape[-1]
    return u[..., :size] @ vh[..., :size, :], values, u * u, vh * vh


def _eigh(library: Any, x: Any, **options: Any) -> tuple[Any, ...]:
    values, vectors = library.linalg.eigh(x, **options)
    return vectors * vectors, values


def _qr(library: Any, x: Any, mode: str) -> tuple[Any, ...]:
    """Paddle's gradient crashes unless the loss reads both factors, and has no other mode."""
    factors = library.linalg.qr(x, mode)
    q, r = library.linalg.qr(x)
    return q.sum() * r, *([factors] if mode == "r" else factors)


def _chain(library: Any, *arrays: Any) -> Any:
    return library.linalg.multi_dot(list(arrays))


def _calls() -> Iterator[Call]:
    square, tall, wide = normal(2, 3, 3), normal(5, 3), normal(2, 3, 4)
    symmetric = square[0] + square[0].T
    for x in (tall, wide):
        yield from grid("linalg.svd", x, through=_svd, full_matrices=BOTH)
        yield from grid("linalg.svdvals", x)
        yield from grid("linalg.qr", x, through=_qr, mode=["reduced", "complete", "r"])
        yield from grid("linalg.pinv", x, rcond=[1e-15, 0.6])
        yield from grid("linalg.cond", x, p=[None, -2])
        drivers = [None, "gels", "gelsd", "gelss"]
        yield from grid("linalg.lstsq", x, normal(*x.shape[:-1], 2), through=_lstsq, driver=drivers)
    yield from grid("linalg.lstsq", tall, normal(5, 2), rcond=[0.7], driver=["gels"])
    yield from grid("linalg.lstsq", tall.T, normal(3, 2), rcond=[0.7, -1.0], driver=["gelsd"])
    yield from grid("linalg.eigh", symmetric, through=_eigh, UPLO=["L", "U"])
    yield from grid("linalg.eigvalsh", symmetric, UPLO=["L", "U"])
    yield from grid("linalg.pinv", symmetric, rcond=[1e-15, 0.5], hermitian=[True])
    yield from grid(
        "linalg.matrix_rank", square, tol=[None, 1.0, np.array([0.1, 2])], hermitian=BOTH
    )
    yield from grid("linalg.matrix_rank", wide, atol=[None, 0.0, 1.5], rtol=[None, 0.5])
    yield from grid("linalg.matrix_power", square, n=[-3, -1, 0, 1, 6])
    for x in (square, 5 * square, normal(2, 1, 1)):
        yield from grid("linalg.matrix_exp", x)
    orders = ["fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf]
    yield from grid("linalg.matrix_norm", wide, p=orders, axis=[[2, 0]], keepdim=BOTH)
    yield from grid("linalg.cond", square, p=orders)
    weights = {"fweights": [None, np.array([1, 3, 0, 2])], "aweights": [None, probabilities(4)]}
    yield from grid("linalg.cov", normal(4, 4), rowvar=BOTH, ddof=BOTH, **weights)
    yield from grid("linalg.cov", normal(1, 4), rowvar=BOTH)
    for first, last in ((normal(5), normal(3)), (normal(2, 5), normal(3, 4))):
        yield from grid("linalg.multi_dot", first, tall, symmetric, last, through=_chain)


def _lstsq(library: Any, x: Any, y: Any, driver: str | None) -> Any:
    """Under `jit`, jaxops must be told that a tall system will have residuals."""
    needs_size = library.__name__ == "jaxops" and driver in ("gelsd", "gelss") and x.ndim == 2
    return library.linalg.lstsq(x, y, driver=driver, **({"size": 2} if needs_size else {}))


CALLS = [*_calls()]
WITHOUT_GRADIENT = {"lstsq": {0, 1}, "matrix_rank": {0, "tol"}}
