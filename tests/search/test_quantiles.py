"""Quantiles at infinities, at the limits of float32, and on long axes."""

import re
from fractions import Fraction

import jax
import numpy as np
import pytest

import jaxops
from jaxops._ops.search.quantiles import _position
from tests.helpers import assert_close, f32, grad_of_sum, inf, nan, normal, run, spec

METHODS = ("linear", "lower", "higher", "nearest", "midpoint")


def test_every_method_with_a_static_and_a_traced_q():
    x, q = normal(11), [0, 0.1, 0.25, 0.3, 0.33, 0.75, 1]

    @jax.jit
    def both(x, traced):
        return [[jaxops.quantile(x, a, interpolation=m) for a in (q, traced)] for m in METHODS]

    for method, found in zip(METHODS, both(x, f32(q)), strict=True):
        assert_close(found, [np.quantile(x.astype(float), q, method=method)] * 2)


def test_infinities_nan_and_overflow():
    """NumPy gives NaN for several of these: numpy/numpy#21091."""
    rows = {
        (1, inf, inf): [1, inf, inf, inf, inf],
        (-inf, -inf, 2): [-inf, -inf, -inf, -inf, 2],
        (1, 3, inf): [1, 2, 3, inf, inf],
        (-inf, inf, inf): [-inf, nan, inf, inf, inf],
        (1, -nan, 3): [nan] * 5,
        (-3e38, 2e38, 3e38): [-3e38, -5e37, 2e38, 2.5e38, 3e38],
    }
    x, q = f32(list(rows)), [0, 0.25, 0.5, 0.75, 1]
    found = run(lambda x: [jaxops.quantile(x, q, 1, False, m).T for m in ("linear", "midpoint")], x)
    assert_close(found, [list(rows.values())] * 2)
    want = [[0.5, 0.5, 0]] * 4 + [[0, 1, 0], [0.5, 0.5, 0]]
    assert_close(grad_of_sum(lambda x: jaxops.quantile(x, 0.25, 1), x), want)


def test_an_element_is_returned_exactly():
    x = f32([[0.1] * 4, [-0.0] * 4])
    assert np.asarray(jaxops.quantile(x, 0.37, 1))[0] == x[0, 0]
    assert np.signbit(jaxops.quantile(x, 0.37, 1, interpolation="lower")).tolist() == [False, True]


def test_the_slope_by_q_and_a_traced_q_out_of_range():
    value_and_slope = jax.jit(jax.vmap(jax.value_and_grad(jaxops.quantile, 1), (None, 0)))
    values, slopes = value_and_slope(f32([5, 0, 1]), f32([0, 0.25, 1, 1.5, -0.1, nan]))
    assert_close(values, [0, 0.5, 5, nan, nan, nan])
    assert_close(slopes, [2, 2, 8, nan, nan, nan])


def test_the_value_alone_sorts_no_indices():
    program = jax.jit(lambda x: jaxops.quantile(x, [0.1, 0.9])).lower(spec(100)).compile()
    assert re.findall(r"= (.*?\]).* sort\(", program.as_text()) == ["s32[100]"]


def test_positions_on_long_axes_are_exact():
    q = f32([*np.random.default_rng(0).uniform(0.01, 1, 200), 0.5, 1 - 2**-24, 1])
    for last in (2**24 + 1, 50_000_001, 2**31 - 2):
        whole, fraction = jax.jit(_position)(q, np.int32(last))
        want = [divmod(Fraction(float(share)) * last, 1) for share in q]
        assert whole.tolist() == [w for w, _ in want]
        assert_close(fraction, [float(f) for _, f in want], atol=1e-6)


@pytest.mark.exhaustive
def test_an_axis_of_twenty_million():
    def both(q):
        x = (jax.numpy.arange(20_000_004) - 17_500_000).astype(np.float32)
        return jaxops.quantile(x, 0.9), jaxops.quantile(x, q)

    assert_close(run(both, f32(0.875)), [500_002.7, 2.625], 1e-7)


def test_a_long_axis_of_float16():
    """A position in float16 would overflow: numpy/numpy#31487."""
    x = np.float16(np.arange(70_001) >= 52_500)
    assert jaxops.quantile(x, np.float16([0.7495, 0.75])).tolist() == [0, 1]
