"""Overflow, cancellation and operands computed in the same jit, compiled as for users."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from tests.helpers import assert_close, f32, grad_of_sum, inf, lowered, nan, normal, run, spec

pytestmark = pytest.mark.sampled


@pytest.mark.parametrize(
    ("op", "x", "value", "gradient"),
    [
        (jaxops.std, [1e19, -1e19] * 4, 1e19 * (8 / 7) ** 0.5, [56**-0.5, -(56**-0.5)] * 4),
        (jaxops.std, [1e-25, -1e-25] * 4, 1e-25 * (8 / 7) ** 0.5, [56**-0.5, -(56**-0.5)] * 4),
        (jaxops.std, [3e38, 1e38], 2**0.5 * 1e38, [0.5**0.5, -(0.5**0.5)]),
        (jaxops.var, [1e18, -1e18] * 500, 1e39 / 999, [2e18 / 999, -2e18 / 999] * 500),
        (jaxops.var, [2**24, 2**24 + 2], 2, [-2, 2]),
        (jaxops.mean, [2e38, 3e38], 2.5e38, [0.5, 0.5]),
        (jaxops.nanmean, [2e38, nan, 3e38], 2.5e38, [0.5, 0, 0.5]),
        (jaxops.prod, [1e20, 1e20, 0], 0, [0, 0, inf]),
        (jaxops.prod, [1e30, 1e30, 1e-30, 1e-30], 1, [1e-30, 1e-30, 1e30, 1e30]),
        (jaxops.prod, [1e-30, 1e30, 1e-30, -1e30], -1, [-1e30, -1e-30, -1e30, 1e-30]),
        (jaxops.prod, [1e-30, 1e-30], 0, [1e-30, 1e-30]),
        (jaxops.prod, [-inf, 2], -inf, [2, -inf]),
        (jaxops.prod, [inf, 0], nan, [0, inf]),
        (jaxops.logsumexp, [0, -20], 2.0611536e-9, [1, 2.0611536e-9]),
    ],
)
def test_an_answer_that_fits_is_not_lost(op, x, value, gradient):
    got = run(jax.value_and_grad(op), f32(x))
    assert_close(got[0], value)
    assert_close(got[1], gradient)


def test_only_the_items_that_need_it_are_rescaled():
    x = f32([[2e38, 3e38], [1e-36, 3e-36]])
    assert_close(jaxops.mean(x, 1), [2.5e38, 2e-36])
    assert_close(jax.vmap(jaxops.std)(x), [0.5**0.5 * 1e38, 2**0.5 * 1e-36])


@pytest.mark.parametrize("op", [jaxops.mean, jaxops.std, jaxops.prod, jaxops.logsumexp])
def test_a_fallback_stays_a_branch_under_vmap(op):
    assert "stablehlo.case" in lowered(jax.vmap(op), spec(8, 100))


def test_gradient_of_a_variance_with_an_outlier_first():
    x = normal(10**6)
    x[0] = 1e6
    want = 2 * (x - x.mean(dtype=float)) / (x.size - 1)
    assert_close(grad_of_sum(jaxops.var, x), want, rtol=1e-4, atol=1e-11)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_no_zero_variance_is_lost(dtype):
    rows = jnp.asarray(normal(50, 1).repeat(16, 1), dtype)
    value, gradient = run(
        jax.value_and_grad(lambda a: jaxops.std(a * 1.37, 1).astype(np.float32).sum()), rows
    )
    assert (value, abs(gradient).max()) == (0, 0)


def test_logsumexp_of_large_computed_operands():
    x = f32(normal(32, 1).repeat(2, 1) * 1e10)
    assert_close(
        run(jax.grad(lambda x: jaxops.logsumexp(x * 1.37, 1).sum()), x), np.full((32, 2), 1.37 / 2)
    )


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_max_loses_no_gradient_where_the_gradient_shares_work_with_the_operand(dtype):
    def loss(x, shift):
        return jaxops.max((x * x * 0.7 + x) * x + shift, 1).astype(np.float32).sum()

    x = jnp.asarray(normal(500, 64), dtype)
    by_shift = run(jax.grad(loss, (0, 1)), x, jnp.zeros_like(x))[1]
    assert_close(np.asarray(by_shift, float).sum(1), np.ones(500), rtol=0.01)
