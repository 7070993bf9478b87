"""Norms and cosines at extreme magnitudes, against closed-form answers."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops import linalg
from jaxops.nn import functional
from tests.helpers import assert_close, f32, grad_of_sum, normal, run

pytestmark = pytest.mark.sampled

HALVES = [jnp.bfloat16, jnp.float16]


def test_norm_of_float16_does_not_overflow():
    assert linalg.vector_norm(np.float16([300, 400])) == 500


def test_unit_vector_whose_norm_does_not_fit():
    assert_close(functional.normalize(f32([[3e38, 3e38]])), [[0.5**0.5] * 2])


@pytest.mark.parametrize("v", [[3e10, 4e10], [3e-6, 4e-6], [3e30, 4e30]])
def test_cosine_at_any_scale(v):
    assert_close(functional.cosine_similarity(f32(v), f32(v), axis=0), 1)


@pytest.mark.parametrize("dtype", [*HALVES, jnp.float32])
def test_zero_vectors(dtype):
    zero, one = jnp.zeros((1, 2), dtype), jnp.ones((1, 2), dtype)
    assert_close(functional.normalize(zero), [[0, 0]])
    assert_close(grad_of_sum(functional.normalize, zero), [[0, 0]])
    assert_close(functional.cosine_similarity(zero, one, eps=0), [0])
    assert_close(
        grad_of_sum(functional.cosine_similarity, zero, one, argnums=(0, 1)), [[[0, 0]]] * 2
    )


@pytest.mark.parametrize("p", [2, 3])
def test_norm_that_does_not_fit_has_zero_gradient(p):
    assert_close(grad_of_sum(lambda x: linalg.vector_norm(x, p), f32([3e38, 3e38])), [0, 0])


def test_pairwise_distance_layer_is_immutable():
    with pytest.raises(dataclasses.FrozenInstanceError):
        jaxops.nn.PairwiseDistance().p = 1


def test_a_cosine_is_at_most_one():
    v = normal(2000, 16)
    assert functional.cosine_similarity(v, v).max() == 1
    assert functional.cosine_similarity(v, -v).min() == -1


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_equal_computed_operands_have_zero_distance(dtype):
    def distances(a, b):
        a, b = a * 1.37, b * 1.37
        pairs = functional.pairwise_distance(a, b, epsilon=0).sum() + jaxops.dist(a, b, 1)
        return (pairs + functional.triplet_margin_loss(a, b, b, epsilon=0)).astype(np.float32)

    a = jnp.asarray(normal(50, 16), dtype)
    value, gradient = run(jax.value_and_grad(distances), a, a)
    assert (value, abs(gradient).max()) == (1, 0)


def test_max_norm_gradient_with_computed_operands():
    def norms(a, b, shift):
        return linalg.vector_norm(abs(a * 1.37 + b) + shift, np.inf, 1).sum()

    a, b = normal(500, 16), normal(500, 16, seed=1)
    assert_close(run(jax.grad(norms, (0, 2)), a, b, 0 * a)[1].sum(1), np.ones(500))
