"""Where the obvious formula is inexact, or has no derivative."""

import jax
import numpy as np
import pytest

import jaxops
from tests.helpers import assert_close, f32, grad_of_sum, nan, run


@pytest.mark.parametrize(
    ("op", "base", "most"), [(jaxops.log2, 2.0, 126), (jaxops.log10, 10.0, 10)]
)
def test_the_logarithm_of_a_power_is_whole(op, base, most):
    exponents = np.arange(most + 1)
    assert_close(run(op, f32(base**exponents)), exponents, 0)
    assert_close(op(f32([0, np.inf, -1])), [-np.inf, np.inf, nan])


def test_derivatives_are_accurate_and_do_not_overflow():
    near_one = f32(1 - 2**-20)
    assert_close(grad_of_sum(jaxops.asin, near_one), (1 - float(near_one) ** 2) ** -0.5)
    assert_close(grad_of_sum(jaxops.expm1, -20.0), np.exp(-20))
    assert_close(grad_of_sum(jaxops.reciprocal, 1e-19), -1e38)


def test_kinks():
    assert grad_of_sum(jaxops.abs, 0.0) == 0
    assert_close(grad_of_sum(lambda x: jaxops.clip(x, 0, 1), f32([-1, 0, 1, 2])), [0, 1, 1, 0])
    assert_close(grad_of_sum(jaxops.nan_to_num, f32([nan, np.inf, 1])), [0, 0, 1])


def test_halves_round_to_even():
    assert jaxops.round([0.5, 1.5, -2.5]).tolist() == [0, 2, -2]
    assert jax.jit(lambda x: jaxops.round(x, 30))(f32(1e20)) == f32(1e20)
