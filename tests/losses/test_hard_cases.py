"""Masked, ignored, large and infinite scores."""

import jax
import numpy as np
import pytest
from scipy import special

from jaxops.nn import functional as F
from tests.helpers import assert_close, f32, inf, megabytes, nan, normal, run, spec, with_gradients

pytestmark = pytest.mark.sampled

TAIL = 2.0611536e-9  # exp(-20)


def soft(x, label):
    return F.cross_entropy(x, label, soft_label=True)


with_logits = F.binary_cross_entropy_with_logits
# name: the loss, its scores, its labels, its value, and its gradient
CASES = {
    "a masked class": (F.cross_entropy, [[0, -inf]], [0], 0, [[0, 0]]),
    "a masked class with soft labels": (soft, [[0, -inf]], [[1.0, 0]], 0, [[0, 0]]),
    "an ignored row": (F.cross_entropy, [[nan, nan]], [-100], 0, [[0, 0]]),
    "an ignored row of logs": (F.nll_loss, [[nan, nan]], [-100], 0, [[0, 0]]),
    "an ignored row with smoothing and weights": (
        lambda x, label: F.cross_entropy(x, label, [1, 2], label_smoothing=0.1),
        [[nan, inf]],
        [-100],
        0,
        [[0, 0]],
    ),
    "a target of 0": (F.kl_div, [-inf, 0], [0.0, 1], 0, [0, -0.5]),
    "large logits": (F.cross_entropy, [[1e8, 1e8]], [0], np.log(2), [[-0.5, 0.5]]),
    "large logits with soft labels": (soft, [[1e8, 1e8]], [[1.0, 0]], np.log(2), [[-0.5, 0.5]]),
    "no clamp": (F.cross_entropy, [[0, -100]], [1], 100, [[1, -1]]),
    "a class that is all but certain": (F.cross_entropy, [[20, 0]], [0], TAIL, [[-TAIL, TAIL]]),
    "the same with soft labels": (soft, [[20, 0]], [[1.0, 0]], TAIL, [[-TAIL, TAIL]]),
    "a logit of 0": (with_logits, 0, 0.0, np.log(2), 0.5),
    "infinite logits": (with_logits, [inf, -inf], [1.0, 0], 0, [0, 0]),
    "a confident logit": (with_logits, 20, 1.0, TAIL, -TAIL),
    "an ignored logit": (with_logits, [0, nan], [0.0, -100], np.log(2), [0.5, 0]),
    "an ignored focal logit": (
        lambda x, label: F.sigmoid_focal_loss(x, label, gamma=0.5),
        [-2, nan],
        [-100.0, -100],
        0,
        [0, 0],
    ),
    "a focal logit of 0": (
        F.sigmoid_focal_loss,
        0,
        0.0,
        0.1875 * np.log(2),
        0.1875 * (np.log(2) + 0.5),
    ),
    "infinite focal logits": (
        lambda x, label: F.sigmoid_focal_loss(x, label, gamma=0.5),
        [inf, -inf],
        [1.0, 0],
        0,
        [0, 0],
    ),
    "probabilities of 0 and 1": (F.binary_cross_entropy, [0, 1], [0.0, 1], 0, [0.5, -0.5]),
    "a probability of 1 without epsilon": (lambda p, t: F.log_loss(p, t, 0), 1, 1.0, 0, -1),
    "probability 0 in a class of weight 0": (
        lambda p, t: F.cross_entropy(p, t, [0, 1], use_softmax=False),
        [[0, 1]],
        [0],
        0,
        [[0, 0]],
    ),
    "an infinite focal loss of weight 0": (
        lambda x, t: F.sigmoid_focal_loss(x, t, alpha=0),
        -inf,
        1.0,
        0,
        0,
    ),
    "a mean that fits": (F.mse_loss, [2e19, 0], [0.0, 0], 2e38, [2e19, 0]),
    "no difference": (F.l1_loss, 1, 1.0, 0, 0),
}


@pytest.mark.parametrize("case", CASES)
def test_value_and_gradient(case):
    loss, scores, label, value, gradient = CASES[case]
    got = jax.jit(jax.value_and_grad(loss))(f32(scores), np.array(label))
    assert_close(got[0], value)
    assert_close(got[1], gradient)


def test_ignored_labels_do_not_count_in_a_mean():
    x = np.zeros((2, 2), np.float32)
    assert_close(F.cross_entropy(x, [0, -100]), np.log(2))
    assert_close(F.cross_entropy(np.zeros((8, 3)), [0, 1, *[-100] * 6]), np.log(3))
    assert_close(with_logits(x[0], [1.0, -100], weight=[2, nan], pos_weight=[1, nan]), np.log(4))
    assert_close(F.sigmoid_focal_loss(x[0], [1.0, -100], reduction="mean"), np.log(2) / 16)
    assert_close(F.cross_entropy(x, [0, 1], ignore_index=1), np.log(2))
    assert_close(F.nll_loss(x - 1, [0, -100]), 1)


def test_a_teacher_with_a_masked_class_gets_a_finite_gradient():
    x = f32([[0, 1, -inf]])
    gradient = jax.grad(lambda teacher: soft(x, F.softmax(teacher)))(x)
    assert_close(gradient, np.array([[1, -1, 0]]) * special.expit(1) * special.expit(-1))


def test_many_classes_with_computed_scores():
    x, label = 4 * normal(16, 50_000), np.arange(16) * 3000
    value, gradient = run(jax.value_and_grad(lambda x: F.cross_entropy(x * 1.37, label)), x)
    logs = special.log_softmax(x.astype(float) * 1.37, 1)
    assert_close(value, -logs[np.arange(16), label].mean())
    assert_close(gradient, (np.exp(logs) - (label[:, None] == np.arange(50_000))) * 1.37 / 16, 1e-4)


def test_hard_labels_make_no_array_of_the_scores_size():
    step = with_gradients(F.cross_entropy)
    assert megabytes(step, spec(512, 50_000), spec(512, dtype=np.int32)) < 10  # Scores take 102 MB.


@pytest.mark.parametrize("smoothing", [0, 0.1])
def test_large_logits_that_are_computed(smoothing):
    x = np.full((4, 16), 1.234e8, np.float32)
    loss = run(lambda x: F.cross_entropy(x * 1.37, [0, 1, 2, 3], label_smoothing=smoothing), x)
    assert_close(loss, np.log(16))


@pytest.mark.parametrize(
    "loss",
    [
        *(with_logits, F.binary_cross_entropy, F.sigmoid_focal_loss, F.log_loss, F.kl_div),
        *(F.mse_loss, F.l1_loss, F.smooth_l1_loss, F.square_error_cost),
        lambda x, label: F.margin_ranking_loss(x, x, label),
        lambda x, weight: with_logits(x, x, weight),
    ],
)
def test_a_column_against_a_vector_is_refused(loss):
    column = f32([[0.9], [0.1]])
    with pytest.raises(ValueError, match=r"shape \(2, 1\) and \w+ of shape \(2,\) would each grow"):
        loss(column, [1.0, 0.0])
    assert_close(loss(column, [1.0]), loss(column, [[1.0], [1.0]]))
