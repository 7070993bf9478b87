"""Layer norm and RMS norm."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxops.nn import functional as F
from tests.helpers import assert_close, f32, inf, nan, normal, on, run


@on("native", "plain")
def test_a_large_mean():
    assert_close(F.layer_norm([10000.0, 10002], 2), [-1, 1])


@on("native", "plain")
def test_extreme_rows_do_not_affect_the_others():
    x = f32([[1e4], [1e6], [0], [0], [nan]]) + f32([[1], [0.1], [1e30], [1], [1]]) * normal(5, 768)
    x[4, 1:] = 0
    wide = x.astype(float)
    want = (wide - wide.mean(1, keepdims=True)) / np.sqrt(wide.var(1, keepdims=True) + 1e-5)
    assert_close(run(lambda x: F.layer_norm(x, 768), x), want, 1e-5, 1e-5)


@on("native", "plain")
def test_constant_rows_that_are_computed_give_zeros():
    assert not run(lambda x: F.layer_norm(x * 1.37, 7, epsilon=0), np.full((4, 7), 0.3, "f")).any()


@on("native", "plain")
def test_layer_norm_is_transposable_in_its_weight():
    x = f32([[1, 3], [8, 4], [5, 9]])
    transpose = jax.linear_transpose(lambda w: F.layer_norm(x, 2, w, epsilon=0), f32([0, 0]))
    assert_close(jax.jit(transpose)(np.ones_like(x))[0], [-1, 1])


@on("native", "plain")
def test_rms_norm_of_extreme_rows_and_of_zeros():
    sizes = f32([[1e-30], [1e30], [0]])

    def both(x):
        results, pullback = jax.vjp(lambda x: F.rms_norm(x, 2, eps=0), x)
        return *results, pullback((jnp.eye(3, 2)[jnp.zeros(3, int)], jnp.zeros(3)))[0]

    y, factor, gradient = jax.jit(both)(sizes * f32([[1, -7]]))
    assert_close(y, [[0.2, -1.4], [0.2, -1.4], [0, 0]])
    assert_close(factor, [2e29, 2e-31, inf])
    assert_close(gradient, np.array([[2e29], [2e-31], [0]]) * [0.98, 0.14])


@on("native", "plain")
def test_the_factor_of_rms_norm_is_float32_for_a_half_type():
    y, factor = F.rms_norm(np.full((1, 2), 6e4, np.float16), 2)
    assert (y.dtype, factor.dtype) == (np.float16, np.float32)
    assert_close(y, [[1, 1]])
    assert_close(factor, [1 / 6e4])


@pytest.mark.exhaustive
@on("native", "plain")
def test_gradients_inside_five_vmaps():
    x, weight, g = (
        normal(3, 2, 2, 2, 8, 8, 8),
        normal(8, seed=1),
        normal(3, 2, 2, 2, 8, 8, 8, seed=2),
    )

    def gradient(x, g):
        return jax.vjp(lambda x: F.layer_norm(x, 8, weight), x)[1](g)[0]

    for _ in range(5):
        gradient = jax.vmap(gradient)
    rstd = (x.astype(float).var(-1, keepdims=True) + 1e-5) ** -0.5
    z, h = (x - x.mean(-1, keepdims=True)) * rstd, g * weight
    want = (h - h.mean(-1, keepdims=True) - z * (h * z).mean(-1, keepdims=True)) * rstd
    assert_close(run(gradient, x, g), want, atol=1e-4)
