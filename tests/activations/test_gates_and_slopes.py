"""Gated units, shrinkage, `prelu` and `maxout`, where the obvious formula fails."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit

from jaxops.nn import functional as F
from tests.helpers import (
    assert_close,
    f32,
    grad_of_sum,
    in_ci,
    inf,
    megabytes,
    nan,
    normal,
    run,
    spec,
    with_gradients,
)


def glu(gate, y):
    return F.glu(jnp.stack([y, gate]))[0]


def test_a_gate_keeps_its_digits_where_the_sigmoid_underflows():
    gate = f32([-150, -100, -41, -39, -5, 0, 5, 39, 41, 100, 150])
    y = np.full_like(gate, 1e35)

    def all_orders(unit):
        return jax.vmap(lambda *a: (unit(*a), jax.grad(unit)(*a), jax.grad(unit, 1)(*a)))

    results = run(lambda *a: [all_orders(unit)(*a) for unit in (glu, F.swiglu)], gate, y)
    x, y = gate.astype(float), y.astype(float)
    up, down = expit(x), expit(-x)
    assert_close(results[0], [y * up, y * up * down, up], 2e-6, 2e-38)
    assert_close(results[1], [y * x * up, y * up * (1 + x * down), x * up], 2e-6, 2e-38)


def test_infinite_gates():
    gate, y = f32([-inf, inf]), f32([2, 2])
    assert_close(F.swiglu(gate, y), [0, inf])
    assert_close(grad_of_sum(F.swiglu, gate, y), [0, 2])


def test_swiglu_stores_nothing_but_its_results():
    assert megabytes(with_gradients(F.swiglu), spec(1000, 1000), spec(1000, 1000)) < 1


def test_tanhshrink_does_not_cancel():
    x = f32([1e-12, -1e-4, 9e-3, 0.3, -0.99, 1.01, 9, 30])
    slope = jax.grad(F.tanhshrink)
    results = run(jax.vmap(lambda x: (F.tanhshrink(x), slope(x), jax.grad(slope)(x))), x)
    x = x.astype(float)
    value = np.where(abs(x) < 0.01, x**3 / 3 - 2 * x**5 / 15, x - np.tanh(x))
    assert_close(results, [value, np.tanh(x) ** 2, 2 * np.tanh(x) / np.cosh(x) ** 2], 2e-6)


def test_kinks_infinities_and_nan():
    x = f32([-inf, -0.5, 0, 0.5, inf, nan])
    # op: its values, and its gradients but for the NaN's
    cases = {
        F.hardshrink: ([-inf, 0, 0, 0, inf], [1, 0, 0, 0, 1]),
        F.softshrink: ([-inf, 0, 0, 0, inf], [1, 0, 0, 0, 1]),
        lambda x: F.hardtanh(x, -0.5, 0.5): ([-0.5, -0.5, 0, 0.5, 0.5], [0, 0, 1, 0, 0]),
        lambda x: F.thresholded_relu(x, 0, 7): ([7, 7, 7, 0.5, inf], [0, 0, 0, 1, 1]),
        lambda x: F.celu(x, 0.5): ([-0.5, np.expm1(-1) / 2, 0, 0.5, inf], [0, 1 / np.e, 1, 1, 1]),
        lambda x: F.prelu(x, 0.25): ([-inf, -0.125, 0, 0.5, inf], [0.25, 0.25, 0.25, 1, 1]),
    }
    results = jax.jit(lambda x: [jax.vmap(jax.value_and_grad(op))(x) for op in cases])(x)
    for (got, gradient), (values, slopes) in zip(results, cases.values(), strict=True):
        assert_close(got, [*values, nan])
        assert_close(gradient[:-1], slopes)


def test_maxout_shares_ties_and_keeps_nan():
    x = f32([2, 2, 1, nan, -inf, -inf]).reshape(1, 6, 1, 1)
    assert_close(F.maxout(x, 2).ravel(), [2, nan, -inf])
    assert_close(grad_of_sum(lambda x: F.maxout(x, 2), x).ravel()[:2], [0.5, 0.5])


@pytest.mark.parametrize(
    ("shape", "layout", "channels", "dtype", "rtol"),
    [
        ((16, 4, 128, 128), "NCHW", 4, "bfloat16", 4e-3),
        in_ci((16, 256, 256, 3), "NHWC", 3, "float32", 1e-4),
        in_ci((2**18, 8), "NC", 8, "float16", 1e-3),
        in_ci((16, 4, 256, 256), "NCHW", 1, "float32", 1e-4),
    ],
)
def test_the_weight_gradient_of_prelu_is_an_accurate_long_sum(shape, layout, channels, dtype, rtol):
    x, weight = normal(*shape).astype(dtype), np.full(channels, 0.25, dtype)

    def loss(weight, x):  # The cotangent is a broadcast, which XLA can sum wrongly.
        return F.prelu(x, weight, layout).astype("float32").sum() / 16

    terms = np.moveaxis(np.minimum(x.astype(float), 0), layout.index("C"), 0)
    got = run(jax.grad(loss), weight, x)
    assert got.dtype == dtype
    assert_close(got, terms.reshape(channels, -1).sum(1) / 16, rtol)
