"""Activations far from 0, against float64."""

import jax
import numpy as np
import pytest
from scipy import special

from jaxops.nn import functional as F
from tests.helpers import assert_close, f32, grad_of_sum, inf, nan, run

pytestmark = pytest.mark.sampled


def normal_pdf(x):
    return np.exp(-x * x / 2) / np.sqrt(2 * np.pi)


def mish_derivative(x):
    gate = np.tanh(np.logaddexp(0, x))
    return gate + x * (1 - gate**2) * special.expit(x)


# op: its value, and its derivative
SMOOTH = {
    "sigmoid": (special.expit, lambda x: special.expit(x) * special.expit(-x)),
    "log_sigmoid": (special.log_expit, lambda x: special.expit(-x)),
    "tanh": (np.tanh, lambda x: np.cosh(x) ** -2),
    "softplus": (lambda x: np.logaddexp(0, x), special.expit),
    "softsign": (lambda x: x / (1 + abs(x)), lambda x: (1 + abs(x)) ** -2),
    "silu": (
        lambda x: x * special.expit(x),
        lambda x: special.expit(x) * (1 + x * special.expit(-x)),
    ),
    "mish": (lambda x: x * np.tanh(np.logaddexp(0, x)), mish_derivative),
    "gelu": (lambda x: x * special.ndtr(x), lambda x: special.ndtr(x) + x * normal_pdf(x)),
    "elu": (lambda x: np.where(x > 0, x, np.expm1(x)), lambda x: np.exp(np.minimum(x, 0))),
}
OTHERS = ["relu", "relu6", "leaky_relu", "selu", "hardswish", "hardsigmoid"]
ALL = {name: getattr(F, name) for name in [*SMOOTH, *OTHERS]} | {
    "gelu by tanh": lambda x: F.gelu(x, True)
}


def with_derivative(function):
    return lambda x: (function(x), jax.grad(lambda x: function(x).sum())(x))


@pytest.mark.parametrize("name", SMOOTH)
def test_the_tails_are_accurate(name):
    x = np.array([-40.0, -20, -9, -5, -1e-6, 1e-6, 5, 9, 20, 40])
    for got, reference in zip(run(with_derivative(ALL[name]), f32(x)), SMOOTH[name], strict=True):
        assert_close(got, reference(x), 3e-5, 1e-37)


def test_the_derivative_of_the_sigmoid_at_20():
    assert_close(grad_of_sum(F.sigmoid, 20.0), 2.0611536e-9)


@pytest.mark.parametrize("name", ALL)
def test_nothing_overflows_and_only_a_nan_gives_nan(name):
    x = f32([-1e4, 1e4, -3e38, 3e38, -100, -inf, inf, nan])
    values, derivatives = map(np.asarray, jax.jit(with_derivative(ALL[name]))(x))
    assert np.isfinite(values[:5]).all()
    assert np.isfinite(derivatives[:-1]).all()
    assert np.isnan(values).tolist() == [False] * 7 + [True]
