"""The exponential at large norms, chains of products, and covariances."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg

from jaxops import linalg
from jaxops._ops.linalg.steps.exponential import exponential
from tests.helpers import assert_close, f32, inf, megabytes, names_of, normal, on, run, spec

E = np.e


@pytest.mark.sampled
@on(*names_of(exponential))
def test_exponentials_keep_each_entry_at_large_norms(implementation):
    cases = [
        ([[1, 1e12], [0, -1]], [[E, 1e12 * np.sinh(1)], [0, 1 / E]]),
        ([[-1e20, 0], [1e20, 1]], [[0, 0], [E, E]]),
        ([[-50, 1], [0, -50]], np.exp(-50) * np.array([[1, 1], [0, 1]])),
        (
            [[0, 1e10], [-1e-10, 0]],
            [[np.cos(1), 1e10 * np.sin(1)], [-1e-10 * np.sin(1), np.cos(1)]],
        ),
        ([[-3e38, 1e38], [1e38, -3e38]], np.zeros((2, 2))),
        ([[88, 0], [0, 0]], [[np.exp(88), 0], [0, 1]]),
        ([[1000, 0], [0, 1]], [[inf, 0], [0, E]]),
        ([[1e6, -1e6], [-1e6, 1e6]], [[inf, -inf], [-inf, inf]]),
        (np.zeros((2, 2)), np.eye(2)),
    ]
    a, want = (np.array([case[i] for case in cases] * 3, float) for i in (0, 1))
    assert_close(run(linalg.matrix_exp, f32(a)), want, rtol=2e-5)


def test_exponentials_and_their_gradients_are_scipys():
    a = normal(5, 5, 5, dtype=float)
    a[1], a[2], a[3] = 0, 30 * (a[2] - a[2].T), -1e6 * a[3] @ a[3].T
    a[4] = scipy.linalg.block_diag([[-0.06, -1.4e9, -1.2e19], [1e-12, 0, 0], [0, 1e-12, 0]], 0, 1)
    weights = normal(5, 5, 5, seed=1, dtype=float)

    def both(a):
        result, pullback = jax.vjp(linalg.matrix_exp, a)
        return result, pullback(weights)[0]

    with jax.enable_x64(True):
        results, gradients = map(np.asarray, jax.jit(both)(a))
    assert_close(results[:4], scipy.linalg.expm(a[:4]), rtol=1e-11, atol=1e-13)
    for i in range(4):
        blocks = np.block([[a[i].T, weights[i]], [0 * a[i], a[i].T]])
        assert_close(gradients[i], scipy.linalg.expm(blocks)[:5, 5:], atol=1e-11)
    # SciPy is accurate for the last only after a change of units.
    units = np.array([1, 1e-10, 1e-20, 1, 1])
    balanced = scipy.linalg.expm(a[4] * units / units[:, None])
    assert_close(results[4], balanced / units * units[:, None], rtol=1e-12)


@pytest.mark.exhaustive
def test_third_derivative_of_the_exponential():
    a = normal(5, 5) / 2

    def along(t):
        return linalg.matrix_exp(t * a)[0, 1]

    want = (a @ a @ a @ scipy.linalg.expm(a.astype(float)))[0, 1]
    assert_close(jax.jit(jax.grad(jax.grad(jax.grad(along))))(1.0), want, rtol=1e-4)


def test_a_chain_is_multiplied_in_the_cheapest_order():
    tall, wide = spec(10_000, 8), spec(8, 10_000)
    assert megabytes(linalg.multi_dot, [tall, wide, tall, wide, spec(10_000)]) < 1


def test_a_chain_of_float16_is_rounded_once():
    large, small = np.float16([[300]]), np.float16([[1 / 256]])
    assert_close(linalg.multi_dot([small, large, large]), np.float16([[90_000 / 256]]))


def test_covariance_at_a_large_mean_and_extreme_scales():
    x = normal(4, 50) * f32([[1], [1e18], [1e-18], [0]]) + f32([[1e6], [0], [0], [3e38]])
    got = np.asarray(run(linalg.cov, x))
    assert_close(got, np.cov(x.astype(float) - x[:, :1]), rtol=1e-4)
    assert (got == got.T).all()


@pytest.mark.exhaustive
def test_covariance_of_millions_of_observations():
    x = np.tile(f32([[0.1, 0.7, 1.3], [0.3, 0.2, 1.9]]), 1_000_001)
    assert_close(run(linalg.cov, x), np.cov(x.astype(float)), rtol=1e-4)


def test_covariance_where_one_observation_has_nearly_all_the_weight():
    x, weights = f32([1, 2, 4]), f32([[1e-7, 1, 1e-8], [1, 1e-12, 1e-12], [41, 0, 0]])
    got = jax.jit(jax.vmap(lambda a: linalg.cov(x, aweights=a)))(weights)
    # Half the squared distance from the heavy observation, averaged over the light ones.
    assert_close(got, [(10 * 1 + 4) / 11 / 2, (1 + 9) / 2 / 2, np.nan])


def test_bad_weights_that_are_traced_give_nan():
    f = f32([[1, 2, 1], [1, -1, 3], [1, 0.5, 1], [0, 0, 0], [1, 2, 1]])
    a = f32([[1, 1, 1]] * 4 + [[1, -0.1, 1]])
    got = jax.jit(jax.vmap(lambda f, a: linalg.cov(jnp.arange(3.0), True, True, f, a)))(f, a)
    assert_close(got, [2 / 3, *[np.nan] * 4])
