"""Operands computed inside jit, and long sums, on every implementation at full optimisation."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops._core.dispatch import prefer
from jaxops._ops.distances.steps import distances
from tests.helpers import assert_close, case_for, f32, names_of, normal, run

pytestmark = pytest.mark.sampled


@pytest.fixture(autouse=True, params=list(map(case_for, names_of(distances))))
def _implementation(request):
    with prefer(request.param):
        yield


def test_max_norm_gradient_with_computed_operands():
    p, q = normal(40, 16), normal(40, 16, seed=1)
    got = run(jax.grad(lambda p, q: jaxops.cdist(p * 1.37, q * 1.37, np.inf).sum()), p, q)
    differences = (p * f32(1.37))[:, None] - q * f32(1.37)
    is_largest = abs(differences) == abs(differences).max(-1, keepdims=True)
    assert_close(got, 1.37 * (np.sign(differences) * is_largest).sum(1), atol=1e-5)


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_equal_computed_points_have_zero_distance(dtype):
    def diagonal(p, q):
        return jnp.trace(jaxops.cdist(p * 1.37, q * 1.37)).astype(np.float32)

    p = jnp.asarray(normal(40, 16), dtype)
    value, gradient = run(jax.value_and_grad(diagonal), p, p)
    assert (value, abs(gradient).max()) == (0, 0)


def test_very_wide_points():
    zeros, tenths = np.zeros((1, 150_528), np.float32), np.full((1, 150_528), 0.1, np.float32)
    assert_close(jaxops.cdist(zeros, tenths, 1), [[15_052.8]], rtol=1e-4)
    assert_close(jaxops.cdist(zeros, tenths), [[0.1 * 150_528**0.5]], rtol=1e-4)


@pytest.mark.exhaustive
def test_the_gradient_of_one_point_among_millions():
    others = np.tile(f32([[3, 4]]), (4 * 10**6, 1))
    gradient = jax.jit(jax.grad(lambda x, y: jaxops.cdist(x, y).sum()))(
        np.zeros((1, 2), np.float32), others
    )
    assert_close(gradient, [[-0.6 * 4e6, -0.8 * 4e6]], rtol=1e-4)
