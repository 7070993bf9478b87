"""Lengths and angles, and their first and second derivatives, at every scale."""

import jax
import numpy as np
import pytest
from jax import lax

import jaxops
from tests.helpers import assert_close, f32, grad_of_sum, in_ci, inf, nan, run

SCALES = [1e-30, 1e-15, 1, 1e10, 1e15, 1e30, 7e37]
POINTS = f32([[a * s, b * s] for s in SCALES for a, b in ((3, 4), (-1, 1e-4), (0, -2))])


def length(x, y):
    r = np.hypot(x, y)
    return r, [x / r, y / r], np.array([[y * y, -x * y], [-x * y, x * x]]) / r**3


def angle(x, y):
    square, difference = x * x + y * y, y * y - x * x
    hessian = np.array([[2 * x * y, difference], [difference, -2 * x * y]]) / square**2
    return np.arctan2(y, x), [-y / square, x / square], hessian


@pytest.mark.parametrize(
    ("function", "reference"),
    [
        (jaxops.hypot, length),
        (lambda x, y: jaxops.angle(lax.complex(x, y)), angle),
        in_ci(lambda x, y: jaxops.abs(lax.complex(x, y)), length),
        in_ci(lambda x, y: jaxops.atan2(y, x), angle),
    ],
    ids=["hypot", "angle", "abs", "atan2"],
)
def test_derivatives_hold_at_every_scale_and_vanish_at_the_origin(function, reference):
    def of_point(point):
        return function(*point)

    def all_orders(point):
        return of_point(point), jax.grad(of_point)(point), jax.hessian(of_point)(point)

    results = run(jax.vmap(all_orders, out_axes=-1), np.vstack([POINTS, f32([0, 0])]))
    for got, want in zip(results, reference(*POINTS.T.astype(float)), strict=True):
        got, want = np.asarray(got), np.asarray(want)
        fits = (abs(want) < 3e38).reshape(-1, len(POINTS)).all(0)
        assert_close(got[..., :-1][..., fits], want[..., fits], 3e-6, 3e-38)
        assert not got[..., -1].any()


def test_hypot_at_and_beyond_the_largest_float():
    x, y = f32([3e38, -inf, 1, inf]), f32([3e38, 1, nan, nan])
    assert_close(jaxops.hypot(x, y), [inf, inf, nan, nan])
    assert_close(grad_of_sum(jaxops.hypot, x[:3], y[:3]), [0.5**0.5, -1, nan])


def test_polar_of_many_turns():
    angles = f32([1e4, 1e9, -3e38])
    assert_close(run(jaxops.polar, f32(2), angles), 2 * np.exp(1j * angles.astype(float)))
