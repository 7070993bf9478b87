"""Ties, NaN and derivatives in `topk`."""

import jax
import numpy as np
import pytest

import jaxops
from tests.helpers import (
    assert_close,
    chosen,
    f32,
    grad_of_sum,
    nan,
    needs_kernels,
    normal,
    spec,
    with_gradients,
)

pytestmark = pytest.mark.sampled


def test_topk_gives_tied_gradient_to_the_chosen():
    assert_close(grad_of_sum(lambda x: jaxops.topk(x, 1)[0], f32([3, 3, 1])), [1, 0, 0])


def test_topk_takes_nan_of_either_sign_as_largest():
    x = f32([1, -nan, 3, nan])
    assert jaxops.topk(x, 3)[1].tolist() == [1, 3, 2]
    assert jaxops.topk(x, 2, largest=False)[1].tolist() == [0, 2]


@pytest.mark.parametrize("largest", [False, True])
def test_topk_ranks_nan_beyond_infinity_and_ties_the_zeros(largest):
    x = f32([nan, np.inf, 0, -0.0, -np.inf, 0, -nan])
    want = [0, 6, 1, 2, 3, 5, 4] if largest else [4, 2, 3, 5, 1, 0, 6]
    assert jaxops.topk(x, 7, largest=largest)[1].tolist() == want


def test_topk_of_the_lowest_integer():
    assert jaxops.topk(np.int8([0, -128, 127]), 2, largest=False)[0].tolist() == [-128, 0]


def test_the_jacobian_in_forward_mode():
    x = normal(2, 40)
    order = np.argsort(-x)[:, :3] + [[0], [40]]
    found = jax.jit(jax.jacfwd(lambda x: jaxops.topk(x, 3)[0]))(x)
    assert_close(found, np.eye(80)[order].reshape(2, 3, 2, 40))


@needs_kernels
def test_a_kernel_clears_the_gradient():
    assert "scatter_add.native" in chosen(
        with_gradients(lambda x: jaxops.topk(x, 50)[0]), spec(256, 50_000)
    )
