"""A running sum of weights is sorted, and level where a weight is 0."""

import jax
import numpy as np
import pytest

import jaxops
from tests.helpers import assert_close, f32, in_ci, inf, nan, run


def weights(*shape):
    rng = np.random.default_rng(0)
    return f32(rng.random(shape) * (rng.random(shape) < 0.5))


def assert_monotone(sums, terms, axis):
    steps = np.diff(sums, axis=axis, prepend=0)
    assert (steps >= 0).all()
    assert (steps[terms == 0] == 0).all()
    assert_close(sums, np.cumsum(terms.astype(float), axis), 1e-6)


@pytest.mark.parametrize(
    ("shape", "axis"), [((200, 1000), 1), in_ci((4097, 40), 0), in_ci((1_100_003,), 0)]
)
def test_a_sum_of_weights(shape, axis):
    x = weights(*shape)
    assert_monotone(run(lambda x: jaxops.cumsum(x, axis), x), x, axis)


def test_weights_that_are_computed_in_the_same_jit():
    def sums(y):
        return jax.vmap(jaxops.cumsum)(y * 1.37), jaxops.cumulative_trapezoid(y, dx=0.3)

    y = weights(50, 600)
    scaled, integral = run(sums, y)
    assert_monotone(scaled, y * 1.37, 1)
    assert_monotone(integral, (y[:, 1:] + y[:, :-1]) * 0.15, 1)


def test_an_infinity_or_nan_reaches_only_later_sums():
    x = np.ones((3, 300), np.float32)
    x[0, 16], x[1, 255], x[2, [40, 290]] = inf, nan, [inf, -inf]
    with np.errstate(invalid="ignore"):
        assert_close(jaxops.cumsum(x, 1), x.cumsum(1), 0)
