"""Ties, NaN and signed zeros in running maxima and minima."""

import jax
import numpy as np

import jaxops
from tests.helpers import f32, grad_of_sum, inf, nan


def test_the_latest_tie_or_nan_wins():
    x = f32([-inf, -inf, 0.0, -0.0, -1, inf, -nan, inf, nan, 2])
    high, low = jax.jit(lambda x: (jaxops.cummax(x), jaxops.cummin(-x)))(x)
    want = [0, 1, 2, 3, 3, 5, 6, 6, 8, 8]
    assert high[1].tolist() == low[1].tolist() == want
    assert np.asarray(high[0]).tobytes() == x[want].tobytes()
    np.testing.assert_array_equal(low[0], -x[want])


def test_the_element_at_the_index_gets_the_gradient():
    assert grad_of_sum(lambda x: jaxops.cummax(x)[0], f32([2, 1, 2, 0, 0])).tolist() == [
        2,
        0,
        3,
        0,
        0,
    ]


def test_integers_at_their_limits():
    x = np.uint32([2**31, 2**32 - 1, 0, 2**32 - 1])
    assert [a.tolist() for a in jaxops.cummin(x)] == [[2**31, 2**31, 0, 0], [0, 0, 2, 2]]
