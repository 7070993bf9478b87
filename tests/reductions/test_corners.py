"""Edge cases of the reductions, against explicit expected values."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops import linalg
from tests.helpers import assert_close, exported, f32, grad_of_sum, inf, nan


@pytest.mark.parametrize(
    ("x", "value", "gradient"),
    [
        ([-inf, -inf], -inf, [0, 0]),
        ([-inf, 2], 2, [0, 1]),
        ([1e10, 1e10], 1e10, [0.5, 0.5]),
        ([inf, 1], inf, [1, 0]),
    ],
)
def test_logsumexp_at_extremes(x, value, gradient):
    assert_close(jaxops.logsumexp(f32(x)), value)
    assert_close(grad_of_sum(jaxops.logsumexp, f32(x)), gradient)


@pytest.mark.parametrize("value", [2, 0.1, 1e10])
@pytest.mark.parametrize("where", [None, [True] * 7])
def test_std_of_equal_values(value, where):
    x = f32([value] * 7)
    assert jaxops.std(x, where=where) == 0
    assert_close(grad_of_sum(lambda x: jaxops.std(x, where=where), x), np.zeros(7))


@pytest.mark.parametrize(("op", "want"), [(jaxops.max, -inf), (jaxops.amin, inf)])
def test_extreme_of_a_fully_masked_array(op, want):
    assert op(f32([1, nan]), where=False) == want
    assert_close(grad_of_sum(lambda x: op(x, where=False), f32([1, nan])), [0, 0])


def test_dtype_arguments():
    assert jaxops.sum([1.5, 1.5], dtype="int32").item() == 2
    assert jaxops.prod(np.int8([2, 3])).dtype == np.int8
    assert jaxops.mean(np.float16([6e4, 6e4]), dtype="FLOAT32").dtype == np.float32
    assert_close(linalg.vector_norm(np.float16([6e4, 6e4]), dtype=jnp.float32), 6e4 * 2**0.5)


def test_product_with_a_zero_over_a_symbolic_axis():
    gradient = exported(jax.grad(jaxops.prod), ("n", "float32"))
    assert_close(gradient(np.float32([2, 0, 3])), [0, 6, 0])
