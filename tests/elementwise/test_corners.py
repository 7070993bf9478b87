"""Edge cases of division, powers, `atan2`, maxima and minima."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from tests.helpers import assert_close, f32, grad_of_sum, normal, run

pytestmark = pytest.mark.sampled


def test_integer_division_by_zero():
    with pytest.raises(ValueError, match="divide: y holds 0"):
        jaxops.divide([1, 2], [1, 0], rounding_mode="floor")


def test_floor_of_float_quotients_at_zeros_and_infinities():
    x, y = np.meshgrid(*[f32([-np.inf, -7, -0.0, 0, 0.1, 1, np.inf, np.nan])] * 2)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(run(jaxops.floor_divide, x, y), x // y)


def test_scalar_that_does_not_fit_a_half_type():
    assert jaxops.divide(np.float16(1024), 2.0**17) == 2.0**-7


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("op", [jaxops.maximum, jaxops.minimum])
def test_no_tie_is_lost_between_a_computed_and_a_given_operand(op, dtype):
    x = jnp.asarray(normal(64), dtype)
    gradient = run(jax.grad(lambda y, x: op(x + 0.37, y).astype(np.float32).sum()), x + 0.37, x)
    assert_close(gradient, np.full(64, 0.5))


def test_a_zero_divisor_poisons_only_its_own_entries_of_the_jacobian():
    by_x, by_y = jax.jacrev(jaxops.divide, (0, 1))(f32([1, 6]), f32([0, 2]))
    assert_close(by_x[:, 1], [0, 0.5])
    assert_close(by_y[:, 1], [0, -1.5])
    assert not np.isfinite([by_x[:, 0], by_y[:, 0]]).any()


def test_powers_of_zero():
    by_base, by_exponent = grad_of_sum(jaxops.pow, f32([0, 0]), f32([0, 2]), argnums=(0, 1))
    assert_close(by_base, [0, 0])
    assert_close(by_exponent, [0, 0])
    assert grad_of_sum(lambda x: jaxops.pow(x, 0.0), 0.0) == 0


@pytest.mark.parametrize(("size", "derivative"), [(1e-22, 5e21), (1e22, 5e-23), (0, 0)])
def test_the_gradient_of_atan2_is_accurate_at_any_magnitude(size, derivative):
    assert_close(
        grad_of_sum(jaxops.atan2, f32(size), f32(size), argnums=(0, 1)), [derivative, -derivative]
    )


def test_the_gradient_of_a_remainder_uses_the_exact_quotient():
    assert grad_of_sum(jaxops.remainder, f32(1), f32(0.1), argnums=1) == -9


def test_an_ignored_nan_gets_no_gradient():
    x, y = f32([np.nan, 1, 2]), f32([3, np.nan, 2])
    assert_close(jaxops.fmax(x, y), [3, 1, 2])
    assert_close(grad_of_sum(jaxops.fmin, x, y), [0, 1, 0.5])


def test_integer_powers_read_the_whole_exponent():
    x, y = np.int32([2, 3, -1, -1, 2]), np.int32([64, 65, -3, 2**30, -1])
    assert jaxops.pow(x, y).tolist() == [0, pow(3, 65, 2**32), -1, 1, 0]


def test_a_remainder_of_zero_has_the_sign_of_the_divisor():
    assert np.signbit(jaxops.remainder([-6.0, 6.0], [3.0, -3.0])).tolist() == [False, True]


@pytest.mark.parametrize(("op", "valid"), [(jaxops.floor_divide, 3), (jaxops.remainder, 1)])
def test_a_traced_integer_divisor_of_zero_gives_the_highest_value(op, valid):
    assert jax.jit(op)(np.int32([7, 7]), np.int32([2, 0])).tolist() == [valid, 2**31 - 1]
