"""Matrix norms, the Cholesky factor and the trace; also `lerp` and views of an array."""

from collections.abc import Iterator

import numpy as np

from trials.calls import BOTH, Call, grid, normal


def _matrices() -> Iterator[Call]:
    x = normal(3, 4, 4)
    for op in ("norm", "linalg.norm"):
        orders = [None, "fro", 1, -1, 2, -2, np.inf, -np.inf]
        yield from grid(op, x, p=orders, axis=[None, 1, [2, 0]], keepdim=BOTH)
    yield from grid("norm", x, p=[0, 0.5, 3], axis=[None, -1])
    yield from grid("norm", x, p=["nuc"], axis=[[1, 2]], keepdim=BOTH)
    yield from grid("cholesky", x @ x.mT + np.eye(4), upper=BOTH)
    yield from grid("trace", x, offset=[0, 1, -2, 9], axis1=[0, -1], axis2=[1])
    yield from grid("lerp", x, normal(4), weight=[0.25, normal(4, 1)])
    yield from grid("view_as", x, np.zeros((6, 8), np.int64))
    yield from grid("as_complex", normal(3, 2))
    yield from grid("as_real", normal(3) + 1j * normal(3))


CALLS = [*_matrices()]
WITHOUT_GRADIENT = {"lerp": {"weight"}}
