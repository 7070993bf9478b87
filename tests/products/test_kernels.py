"""Products of many small matrices, on each implementation."""

import jax
import numpy as np
import pytest

import jaxops
from jaxops._steps.small_products import small_products
from tests.helpers import (
    assert_close,
    chosen,
    names_of,
    needs_kernels,
    normal,
    on,
    spec,
    with_gradients,
)


@on(*names_of(small_products))
@pytest.mark.parametrize(("rows", "depth", "columns"), [(3, 5, 7), (16, 16, 13)])
def test_values_and_gradients(rows, depth, columns):
    a, b = normal(2, 150, rows, depth), normal(2, 150, columns, depth, seed=1)
    step = with_gradients(lambda a, b: jaxops.matmul(a * 2, b, transpose_y=True))
    y, (da, db) = jax.jit(step)(a, b)
    a, b = 2 * a.astype(np.float64), b.astype(np.float64)
    want = a @ b.mT
    for got, wanted in zip((y, da, db), (want, 2 * want @ b, want.mT @ a), strict=True):
        assert_close(got, wanted, 0, 1e-6 * abs(wanted).max())


@needs_kernels
def test_many_small_matrices_take_the_kernel():
    step, x = with_gradients(jaxops.bmm), spec(20_000, 8, 8)
    assert chosen(step, x, x) == {"small_products.native"}
