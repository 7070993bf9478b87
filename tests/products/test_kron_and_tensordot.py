"""kron and tensordot at high ranks, in half types and over empty axes."""

import jax
import numpy as np
import pytest

import jaxops
from tests.helpers import assert_close, grad_of_sum, megabytes, normal, run, spec, with_gradients


def test_gradient_of_kron_at_a_rank_that_crashes_a_fused_sum():
    x, y = normal(2, 3, 2, 3, 4), normal(3, 2, 4, 3, 2, seed=1)
    z, (by_x, by_y) = run(with_gradients(jaxops.kron), x, y)
    assert_close(z, np.kron(x, y))
    assert_close(by_x, x * np.square(y, dtype=float).sum())
    assert_close(by_y, y * np.square(x, dtype=float).sum())


def test_gradient_of_kron_is_summed_in_float32():
    assert grad_of_sum(lambda x: jaxops.kron(x, np.ones(4096, np.float16)), np.float16(1)) == 4096


def test_tensordot_sums_before_it_broadcasts():
    assert megabytes(lambda x, y: jaxops.tensordot(x, y, 1), spec(4096, 1), spec(4096, 8)) < 1


def test_tensordot_over_nothing_is_zero():
    for y in (np.ones((0, 1)), np.ones((1, 1))):
        assert jaxops.tensordot(np.ones((2, 0)), y, 1).tolist() == [[0], [0]]


def test_tensordot_reads_every_form_of_axes():
    x, y = normal(2, 3), normal(2, 3, seed=1)
    forms = [np.array([0]), np.array([[0], [0]]), [[], [-2]], [np.array([0])], [[0], [0], [1]]]
    for got in jax.jit(lambda x, y: [jaxops.tensordot(x, y, axes) for axes in forms])(x, y):
        assert_close(got, x.T @ y, atol=1e-6)
    assert jaxops.tensordot(x, y, []).shape == (2, 3, 2, 3)


@pytest.mark.parametrize("product", [jaxops.kron, lambda x, y: jaxops.tensordot(x, y, 1)])
def test_narrowed_integers_do_not_wrap(product):
    with pytest.raises(ValueError, match="does not fit int32"):
        product([2**20], [2**20])
