"""Extreme operands and corners of the margin, likelihood and Dice losses."""

import functools

import jax
import numpy as np
import pytest
from scipy import special

from jaxops.nn import functional as F
from tests.helpers import assert_close, f32, inf, nan

TAIL = 2.0611536e-9  # exp(-20)
HALF_LOG = np.log(1e30) / 2
partial = functools.partial

# name: the loss, its first operand, its other ones, its sum, and its gradient
CASES = {
    "a wide margin": (F.soft_margin_loss, [20], [[1]], TAIL, [-TAIL]),
    "a wrong margin": (F.soft_margin_loss, [1e30, inf], [[-1, 1]], 1e30, [1, 0]),
    "a margin of 0": (F.soft_margin_loss, [0], [[1]], np.log(2), [-0.5]),
    "a label that counts for nothing": (F.hinge_embedding_loss, [nan, inf], [[0, -1]], 0, [0, 0]),
    "a label of NaN": (F.hinge_embedding_loss, [1], [[nan]], nan, [0]),
    "a zero vector": (F.cosine_embedding_loss, [0, 0], [[1, 2], [1]], 1, [0, 0]),
    "long vectors": (F.cosine_embedding_loss, [1e30, 0], [[0, 1e30], [1]], 1, [0, -1e-30]),
    "no counts at rate 0": (partial(F.poisson_nll_loss, full=True), [-inf], [[0]], 0, [0]),
    "an infinite rate": (F.poisson_nll_loss, [inf, 3e38], [[3, 3]], inf, [inf, inf]),
    "the same in full": (partial(F.poisson_nll_loss, full=True), [inf], [[3]], inf, [inf]),
    "the same as it is": (partial(F.poisson_nll_loss, log_input=False), [inf], [[3]], inf, [1]),
    "a wrong infinite logit": (F.sigmoid_focal_loss, [inf, -inf], [[0, 1]], inf, [0.75, -0.25]),
    "a wrong huge logit": (F.sigmoid_focal_loss, [3e38], [[0]], 2.25e38, [0.75]),
    "a delta of 0": (partial(F.smooth_l1_loss, delta=0), [inf], [[1]], 0, [0]),
    "no order": (partial(F.margin_ranking_loss, margin=2), [inf], [[1], [0]], 2, [0]),
    "a rate of 0": (
        partial(F.poisson_nll_loss, log_input=False),
        [0, 0],
        [[0, 2]],
        -2 * np.log(1e-8),
        [1, 1 - 2e8],
    ),
    "a square that overflows": (F.gaussian_nll_loss, [1e30], [[0], [1e30]], 5e29, [1]),
    "a variance of 0": (F.gaussian_nll_loss, [0], [[0], [0]], np.log(1e-6) / 2, [0]),
    "a traced negative variance": (F.gaussian_nll_loss, [0], [[0], [-1]], nan, [nan]),
    "the gradient of a variance": (
        lambda variance, x, **options: F.gaussian_nll_loss(x, 0, variance, **options),
        [1e30, 1e-9],
        [[2e15, 0]],
        HALF_LOG + 2 + np.log(1e-6) / 2,
        [-1.5e-30, 0],
    ),
}


def test_values_and_gradients():
    @jax.jit
    def compute(operands):
        return {
            name: jax.value_and_grad(partial(CASES[name][0], reduction="sum"))(*arrays)
            for name, arrays in operands.items()
        }

    found = compute({name: [f32(a) for a in (case[1], *case[2])] for name, case in CASES.items()})
    for name, (*_, value, gradient) in CASES.items():
        np.testing.assert_allclose(found[name][0], value, rtol=1e-5, err_msg=name)
        np.testing.assert_allclose(found[name][1], gradient, rtol=1e-5, err_msg=name)


def test_the_tangent_of_an_infinite_focal_loss():
    def losses(x):
        return F.sigmoid_focal_loss(x, f32([0, 1]), reduction="none")

    assert_close(jax.jvp(losses, [f32([inf, -inf])], [f32([1, 1])])[1], [0.75, -0.25])


@pytest.mark.parametrize("gamma", [0, 0.25, 0.5, 1.5])
def test_the_curvature_of_a_tiny_focal_loss(gamma):
    """This far out, the loss is exp(-(1 + gamma) * x) / 4."""
    x = f32([20, 30, 55, 80])
    curvature = jax.vmap(jax.hessian(lambda x: F.sigmoid_focal_loss(x, 1.0, gamma=gamma)))
    want = (1 + gamma) ** 2 * np.exp(-(1 + gamma) * np.float64(x)) / 4
    assert_close(jax.jit(curvature)(x), want, rtol=1e-4, atol=1e-37)


def test_a_large_count_near_its_rate():
    """Terms of 1e7 cancel to about 8."""
    counts, rates = f32([1e6, 1e6]), f32([1e6, 1.001e6])
    got = F.poisson_nll_loss(rates, counts, log_input=False, full=True, reduction="none")
    counts, rates = counts.astype(float), rates.astype(float)
    assert_close(got, rates - counts * np.log(rates) + special.gammaln(counts + 1), rtol=3e-4)


def test_a_traced_dice_label_out_of_range_gives_nan():
    loss = jax.jit(F.dice_loss)
    for label in (2, -1):
        assert np.isnan(loss(f32([[0.5, 0.5]]), np.array([[label]])))
