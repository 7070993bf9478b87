"""The matrix kernels at each unrolled size and at the largest, against float64 NumPy."""

import jax
import numpy as np
import pytest

from jaxops import linalg
from tests.helpers import assert_close, in_ci, normal, on


@on("native")
@pytest.mark.parametrize("dtype", [np.float32, in_ci(np.float64)])
@pytest.mark.parametrize(("batch", "size"), [(3001, 3), (2001, 4), (1001, 8), (37, 1), (37, 64)])
def test_batches_of_several_tasks(batch, size, dtype):
    # Orthogonal matrices are well conditioned, and pivot differently in each lane.
    a = (np.linalg.qr(normal(batch, size, size, dtype=float))[0] * (1 + 1 / size)).astype(dtype)
    b = normal(batch, size, 1, seed=1, dtype=dtype)

    @jax.jit
    def everything(a, b):
        x, solve_vjp = jax.vjp(linalg.solve, a, b)
        det, det_vjp = jax.vjp(linalg.det, a)
        slogdet_gradient = jax.grad(lambda a: linalg.slogdet(a)[1].sum())(a)
        return x, solve_vjp(b)[1], det, *det_vjp(det), slogdet_gradient, linalg.inv(a)

    with jax.enable_x64(dtype == np.float64):
        found = everything(a, b)
    # NumPy's determinant errs as much as ours in float64. But a.T @ a is a multiple of I + E for
    # a tiny E, whose determinant is 1 + trace(E).
    square = np.longdouble(1 + 1 / size) ** 2
    trace = (a.astype(np.longdouble) ** 2).sum((1, 2)) / square - size
    det = (np.sign(np.linalg.det(a)) * np.sqrt(square**size * (1 + trace))).astype(float)
    inverse = np.linalg.inv(a.astype(float))
    det_gradient = inverse.mT * det[:, None, None] ** 2
    wanted = inverse @ b, inverse.mT @ b, det, det_gradient, inverse.mT, inverse
    for got, want in zip(found, wanted, strict=True):
        assert_close(got, want, rtol=0, atol=100 * np.finfo(dtype).eps * abs(want).max())
