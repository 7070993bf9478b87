"""Dot products that are cut into blocks."""

import numpy as np
import pytest

import jaxops
from jaxops.nn import functional as F
from tests.helpers import assert_close, normal, run

pytestmark = pytest.mark.sampled


@pytest.mark.parametrize("length", [2048, 2049, 4096, 5000])
def test_blocks_and_what_is_left_over(length):
    x, y = (abs(normal(3, length, seed=seed)).astype(float) for seed in range(2))
    assert_close(run(jaxops.dot, x, y), (x * y).sum(1))
    want = x @ y.T / np.outer(np.linalg.norm(x, axis=1), np.linalg.norm(y, axis=1))
    assert_close(run(lambda x, y: F.cosine_similarity(x[:, None], y, 2), x, y), want)


def test_one_vector_against_many():
    x, y = normal(20_000, 1, 3), normal(1, 2, 3, seed=1)
    want = (x * y).sum(2) / np.linalg.norm(x, axis=2) / np.linalg.norm(y, axis=2)
    assert_close(run(lambda x, y: F.cosine_similarity(x, y, 2), x, y), want, atol=1e-6)


def test_millions_of_equal_terms():
    x = np.full(10**7, 0.1, np.float32)
    assert_close(run(jaxops.dot, x, x), 1e5, rtol=1e-4)
