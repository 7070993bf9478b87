"""Norms and cosines at extremes, with answers worked by hand."""

import dataclasses

import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops import linalg
from jaxops.nn import functional
from tests.helpers import assert_close, f32, grad_of_sum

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
