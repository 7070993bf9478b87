"""Layer normalisation and embeddings."""

import numpy as np
import pytest

from jaxops.nn import functional as F
from tests.helpers import assert_close, f32, grad_of_sum, nan, normal, run


def test_a_large_mean():
    assert_close(F.layer_norm([10000.0, 10002], 2), [-1, 1])


@pytest.mark.parametrize(("mean", "std"), [(1e4, 1), (1e6, 0.1), (0, 1e30)])
def test_extreme_rows_do_not_affect_the_others(mean, std):
    x = normal(3, 768)
    x[0], x[2, 0] = mean + std * x[0], nan
    wide = x.astype(float)
    want = (wide - wide.mean(1, keepdims=True)) / np.sqrt(wide.var(1, keepdims=True) + 1e-5)
    assert_close(run(lambda x: F.layer_norm(x, 768), x), want, 1e-5, 1e-5)


def test_constant_rows_that_are_computed_give_zeros():
    assert not run(lambda x: F.layer_norm(x * 1.37, 7, epsilon=0), np.full((4, 7), 0.3, "f")).any()


def test_a_gradient_by_frequency_and_none_for_padding():
    def rows(table):
        return F.embedding([0, 0, 0, 1, 2], table, padding_idx=-1, scale_grad_by_freq=True)

    table = f32([[1], [2], [nan]])
    assert_close(rows(table)[:, 0], [1, 1, 1, 2, 0])
    assert_close(grad_of_sum(rows, table)[:, 0], [1, 1, 0])


@pytest.mark.parametrize("max_norm", [0, 1])
def test_rows_are_rescaled_to_max_norm(max_norm):
    assert_close(
        F.embedding([0], [[3.0, 4]], max_norm=max_norm), [[0.6 * max_norm, 0.8 * max_norm]]
    )
