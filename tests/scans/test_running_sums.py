"""A running sum of weights is sorted, and level where a weight is 0."""

import jax
import numpy as np
import pytest

import jaxops
from jaxops._ops.scans.running_sums import prefix_sums
from tests.helpers import (
    assert_close,
    chosen,
    exported,
    f32,
    in_ci,
    inf,
    kernel_calls,
    megabytes,
    names_of,
    nan,
    needs_kernels,
    normal,
    on,
    run,
    spec,
    with_gradients,
)

on_each = on(*names_of(prefix_sums))


def weights(*shape):
    rng = np.random.default_rng(0)
    return f32(rng.random(shape) * (rng.random(shape) < 0.5))


def assert_monotone(sums, terms, axis):
    steps = np.diff(sums, axis=axis, prepend=0)
    assert (steps >= 0).all()
    assert (steps[terms == 0] == 0).all()
    assert_close(sums, np.cumsum(terms.astype(float), axis), 1e-6)


@on_each
@pytest.mark.parametrize(
    ("shape", "axis"), [((200, 1000), 1), in_ci((4097, 40), 0), in_ci((1_100_003,), 0)]
)
def test_a_sum_of_weights(shape, axis):
    x = weights(*shape)
    assert_monotone(run(lambda x: jaxops.cumsum(x, axis), x), x, axis)


@pytest.mark.parametrize("preference", ["auto", in_ci("xla")])
def test_weights_that_are_computed_in_the_same_jit(preference):
    def sums(y):
        return jax.vmap(jaxops.cumsum)(y * 1.37), jaxops.cumulative_trapezoid(y, dx=0.3)

    y = weights(50, 600)
    with jaxops.use_implementation(preference):
        scaled, integral = run(sums, y)
    assert_monotone(scaled, y * 1.37, 1)
    assert_monotone(integral, (y[:, 1:] + y[:, :-1]) * 0.15, 1)


@on_each
def test_an_infinity_or_nan_reaches_only_later_sums():
    x = np.ones((3, 300), np.float32)
    x[0, 16], x[1, 255], x[2, [40, 290]] = inf, nan, [inf, -inf]
    with np.errstate(invalid="ignore"):
        assert_close(jaxops.cumsum(x, 1), x.cumsum(1), 0)


@on_each
@pytest.mark.parametrize(("shape", "axis"), [((5, 1100), 1), in_ci((2, 530, 515), 1)])
def test_a_sum_and_its_transpose(shape, axis):
    x = normal(*shape)
    sums, (gradient,) = jax.jit(with_gradients(lambda x: jaxops.cumsum(x, axis)))(x)
    assert_close(sums, x.astype(float).cumsum(axis), 1e-6, 2e-5)
    later = np.flip(np.flip(np.asarray(sums, float), axis).cumsum(axis), axis)
    assert_close(gradient, later, 1e-6, 5e-3)


@on_each
@pytest.mark.parametrize("axis", [0, in_ci(1)])
def test_integers_wrap(axis):
    x = np.random.default_rng(0).integers(-(2**31), 2**31, (7, 601), np.int32)
    assert_close(jax.jit(lambda x: jaxops.cumsum(x, axis))(x), x.cumsum(axis, np.int32), 0)


@pytest.mark.exhaustive
@on_each
def test_a_long_sum_of_doubles():
    with jax.enable_x64():
        sums = jaxops.cumsum(np.full(1_000_001, 0.1))
    assert_close(sums, np.arange(1, 1_000_002) * 0.1, 1e-13)


@needs_kernels
def test_each_direction_is_one_pass():
    both = with_gradients(jax.vmap(jaxops.cumsum))
    assert chosen(both, spec(1024, 4096)) == {"prefix_sums.native"}
    assert kernel_calls(both, spec(1024, 4096)) == {"running_sum": 2}
    assert megabytes(both, spec(1024, 4096)) < 1


@pytest.mark.parametrize("shape", [(20, 1000), in_ci((2, 200_003)), in_ci((3, 1))], ids=str)
def test_a_sum_of_weights_along_a_symbolic_axis(shape):
    x = weights(*shape)
    assert_monotone(exported(lambda x: jaxops.cumsum(x, 1), ("b, n", np.float32))(x), x, 1)
