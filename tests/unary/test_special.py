"""Values and two derivatives of the special functions, over the range of each dtype."""

import jax
import numpy as np
import pytest
from scipy import special

import jaxops
from tests.helpers import assert_close, f32, in_ci, inf, nan, run

WIDE, SMALL = np.geomspace(1e-18, 1e37, 40), np.geomspace(1e-6, 0.45, 12)
STEPS = np.arange(0.07, 25, 0.25)
GAMMA = [WIDE[3:-2], STEPS, 1 + SMALL, 1 - SMALL, 2 + SMALL, 2 - SMALL]
REFLECTED = [-STEPS, -3 + SMALL, -1 - SMALL, [-16.5, -1000.25]]
BESSEL = [WIDE[:13], STEPS, -STEPS, [60, 91.8, -91.8]]


def with_two_derivatives(function):
    def derivative(f):
        return jax.grad(lambda x: f(x).sum())

    return lambda x: (function(x), derivative(function)(x), derivative(derivative(function))(x))


def polygamma(order, x):
    """By the recurrence, so that it holds for negative `x` too."""
    count = 1024 * (x < 0)
    steps = np.arange(1024)[:, None]
    terms = np.where(steps < count, (x + steps) ** -(order + 1.0), 0).sum(0)
    return special.polygamma(order, x + count) - (-1) ** order * special.factorial(order) * terms


def log_gamma(x):
    """Near its zeros, where SciPy's loses digits, by a Taylor series."""
    k, zero = np.arange(1, 20)[:, None], np.where(x < 1.5, 1.0, 2.0)
    terms = (
        special.polygamma(k - 1, zero) * np.clip(x - zero, -0.1, 0.1) ** k / special.factorial(k)
    )
    return np.where(abs(x - zero) < 0.1, terms.sum(0), special.gammaln(x))


def scaled_bessel(order):
    """I(x) exp(-x) is the mean of cos(order t) exp(x (cos t - 1)) over t."""

    def reference(x):
        t = (np.arange(4000)[:, None] + 0.5) * np.pi / 4000
        rate = -2 * np.sin(t / 2) ** 2
        terms = np.cos(order * t) * np.exp(abs(x) * rate)
        return [np.sign(x) ** (order + n) * (terms * rate**n).mean(0) for n in range(3)]

    return reference


def erfinv(x):
    y = special.erfinv(x)
    slope = np.sqrt(np.pi) / 2 * np.exp(y * y)
    return y, slope, 2 * y * slope**2


def acosh(x):
    root = np.sqrt(x - 1) * np.sqrt(x + 1)
    return np.arccosh(x), 1 / root, -x / root**3


def atanh(x):
    slope = 1 / (1 - x) / (1 + x)
    return np.arctanh(x), slope, 2 * x * slope**2


def logit(x):
    slope = 1 / x / (1 - x)
    value = np.where(x < 0.25, np.log(x / (1 - x)), 2 * np.arctanh(2 * np.maximum(x, 0.25) - 1))
    return value, slope, (2 * x - 1) * slope**2


# op: its value and two derivatives, and where to compare them
CASES = {
    "lgamma": (lambda x: (log_gamma(x), polygamma(0, x), polygamma(1, x)), GAMMA),
    "digamma": (
        lambda x: [polygamma(order, x) for order in range(3)],
        [WIDE[5:], *GAMMA[1:], 1.4616321 + SMALL, 1.4616321 - SMALL],
    ),
    "i0": (lambda x: [special.ivp(0, x, n) for n in range(3)], BESSEL),
    "i1": (lambda x: [special.ivp(1, x, n) for n in range(3)], BESSEL),
    "i0e": (scaled_bessel(0), [WIDE[:17], STEPS, -STEPS]),
    "i1e": (scaled_bessel(1), [WIDE[12:17], STEPS[:5], STEPS[13:], -STEPS[13:]]),
    "erfinv": (erfinv, [WIDE[:13], 1 - SMALL, SMALL - 1]),
    "asinh": (
        lambda x: (np.arcsinh(x), (1 + x * x) ** -0.5, -x * (1 + x * x) ** -1.5),
        [WIDE, -WIDE, [3e38]],
    ),
    "acosh": (acosh, [1 + SMALL, WIDE[13:], [3e38]]),
    "atanh": (atanh, [WIDE[:13], 1 - SMALL, SMALL - 1, [0.413]]),
    "logit": (logit, [WIDE[:13], 1 - SMALL, 0.5 + SMALL, 0.5 - SMALL]),
}


@pytest.mark.sampled
@pytest.mark.parametrize(("dtype", "rtol"), [("float32", 4e-6), in_ci("float64", 1e-12)])
@pytest.mark.parametrize("name", CASES)
def test_values_and_derivatives_keep_their_digits(name, dtype, rtol):
    reference, points = CASES[name]
    x = np.concatenate(points).astype(dtype)
    with jax.enable_x64(dtype == "float64"):
        results = run(with_two_derivatives(getattr(jaxops, name)), x)
    for got, want in zip(results, reference(x.astype(float)), strict=True):
        assert_close(got, want, rtol, 2e-38 if dtype == "float32" else 0)


def test_gamma_functions_of_negative_numbers():
    x = f32(np.concatenate(REFLECTED))
    results = jax.jit(lambda x: (jaxops.lgamma(x), *with_two_derivatives(jaxops.digamma)(x)))(x)
    x = x.astype(float)
    wanted = special.gammaln(x), *(polygamma(order, x) for order in range(3))
    for got, want in zip(results, wanted, strict=True):
        assert_close(got, want, 2e-6, 1e-6)


def test_poles_and_ends():
    ends = {
        "lgamma": ([0, -0.0, -3, 1, 2, inf, -inf, -1e30], [inf, inf, inf, 0, 0, inf, inf, inf]),
        "digamma": ([0, -0.0, -3, inf, -inf], [-inf, inf, nan, inf, nan]),
        "i0": ([0, 92, inf, -inf], [1, inf, inf, inf]),
        "i1": ([0, 92, -inf], [0, inf, -inf]),
        "i0e": ([0, inf, -inf], [1, 0, 0]),
        "erfinv": ([1, -1, 2, -inf], [inf, -inf, nan, nan]),
        "atanh": ([1, -1, 2, inf], [inf, -inf, nan, nan]),
        "logit": ([0, -0.0, 1, 0.5, -1, 2], [-inf, -inf, inf, 0, nan, nan]),
        "angle": ([-0.0, -inf, inf], [0, np.float32(np.pi), 0]),
        "frac": ([-2.75, 1e30, inf], [-0.75, 0, nan]),
    }
    inputs = {name: f32([*x, nan]) for name, (x, _) in ends.items()}
    got = jax.jit(lambda xs: {name: getattr(jaxops, name)(x) for name, x in xs.items()})(inputs)
    for name, (_, want) in ends.items():
        np.testing.assert_array_equal(got[name], [*want, nan], name)


def test_odd_functions_keep_the_sign_of_zero():
    ops = jaxops.asinh, jaxops.atanh, jaxops.erfinv, jaxops.i1, jaxops.i1e, jaxops.trunc
    results = jax.jit(lambda x: [op(x) for op in ops])(f32([0.0, -0.0]))
    assert np.signbit(results).tolist() == [[False, True]] * len(ops)


def test_bessel_derivatives_at_zero():
    # https://github.com/jax-ml/jax/issues/40627 and 40628
    assert_close(jax.jit(with_two_derivatives(jaxops.i0))(f32(0)), [1, 0, 0.5], 0)
    assert jax.jit(jax.grad(jaxops.i0e))(0.0) == 0


def test_logit_clips_both_ends_alike():
    value, slope, _ = jax.jit(with_two_derivatives(lambda x: jaxops.logit(x, 1e-8)))(
        f32([-1, 0, 1, 2])
    )
    assert_close(value, np.log(1e8) * np.array([-1, -1, 1, 1]))
    assert not slope.any()


def test_complex_inverses_in_every_quadrant_and_on_both_sides_of_their_cuts():
    parts = [-1e30, -2, -0.5, -0.0, 0, 0.5, 2, 1e30]
    z = np.array([complex(a, b) for a in parts for b in parts] + [1 + 1e-25j])
    # The derivative, from the result, so that it lies on the same branch.
    cases = {
        jaxops.asinh: (np.arcsinh(z), 1 / np.cosh(np.arcsinh(z))),
        jaxops.acosh: (np.arccosh(z), 1 / np.sinh(np.arccosh(z))),
        jaxops.atanh: (np.arctanh(z), 1 / (1 - z) / (1 + z)),
    }
    results = run(
        lambda z: [jax.vmap(jax.value_and_grad(op, holomorphic=True))(z) for op in cases],
        z.astype("complex64"),
    )
    for got, want in zip(results, cases.values(), strict=True):
        assert_close(got, want, 2e-6, 1e-37)
