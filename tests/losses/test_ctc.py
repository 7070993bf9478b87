"""`ctc_loss` on long inputs, at corners, with padding and with run-time faults."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

import jaxops
from jaxops._ops.losses.records.sequences import ctc_losses
from jaxops.nn import functional as F
from tests.helpers import assert_close, exported, inf, megabytes, nan, normal, run, spec


def losses_and_gradient(logits, *others, **options):
    losses, pull_back = jax.vjp(
        lambda x: F.ctc_loss(x, *others, reduction="none", **options), logits
    )
    return losses, pull_back(jnp.ones_like(losses))[0]


def by_enumeration(logits, label):
    """One sequence's loss and gradient, from every path of classes. The blank is 0."""
    probabilities, frames = special.softmax(logits.astype(float), 1), np.arange(len(logits))
    shares = np.zeros(logits.shape)
    for path in itertools.product(range(logits.shape[1]), repeat=len(logits)):
        if [c for c, _ in itertools.groupby(path) if c] == label:
            shares[frames, path] += probabilities[frames, path].prod()
    total = shares[0].sum()
    return (-np.log(total), probabilities - shares / total) if total else (inf, shares)


# Each label, with its number of frames.
ITEMS = [([1, 2], 5), ([1, 1], 3), ([1, 1], 2), ([], 4), ([2, 2, 1], 5), ([1, 2, 1], 2), ([2], 1)]
LABELS = np.array([label + [-7] * (3 - len(label)) for label, _ in ITEMS])
FRAMES, LENGTHS = np.array([(frames, len(label)) for label, frames in ITEMS]).T
compiled = jax.jit(losses_and_gradient, static_argnames=("zero_infinity", "norm_by_times"))


def padded_logits():
    logits = np.where((np.arange(5)[:, None] < FRAMES)[..., None], 3 * normal(5, 7, 3), nan)
    logits[1, 0, 1] = logits[0, 4, 0] = -inf
    return logits.astype(np.float32)


def expected(logits):
    losses, gradient = np.zeros(len(ITEMS)), np.zeros(logits.shape)
    for i, (label, frames) in enumerate(ITEMS):
        losses[i], gradient[:frames, i] = by_enumeration(logits[:frames, i], label)
    return losses, gradient


def test_repeats_empty_labels_masks_and_impossible_alignments_beside_nan_padding():
    logits = padded_logits()
    got, want = compiled(logits, LABELS, FRAMES, LENGTHS), expected(logits)
    assert np.isinf(want[0]).sum() == 2
    assert_close(got[0], want[0])
    assert_close(got[1], want[1], atol=1e-6)


def test_zero_infinity_changes_only_the_loss_and_norm_by_times_only_the_gradient():
    logits = padded_logits()
    got = compiled(logits, LABELS, FRAMES, LENGTHS, zero_infinity=True, norm_by_times=True)
    losses, gradient = expected(logits)
    assert_close(got[0], np.where(losses == inf, 0, losses))
    assert_close(got[1], gradient / FRAMES[:, None], atol=1e-6)


@pytest.mark.parametrize(
    ("argument", "at", "value"),
    [
        (0, (2, 0, 0), nan),
        (1, (0, 1), 3),
        (1, (0, 1), -1),
        (1, (0, 1), 0),
        (2, 0, 6),
        (2, 0, -1),
        (3, 0, 4),
        (3, 0, -1),
    ],
)
def test_a_nan_or_a_traced_fault_spoils_its_sequence_alone(argument, at, value):
    args = [padded_logits(), LABELS.copy(), FRAMES.copy(), LENGTHS.copy()]
    want = expected(args[0])
    args[argument][at] = value
    losses, gradient = map(np.asarray, compiled(*args))
    assert np.isnan(losses[0])
    assert_close(losses[1:], want[0][1:])
    assert_close(gradient[:, 1:], want[1][:, 1:], atol=1e-6)


@pytest.mark.exhaustive
def test_check_indices_names_a_traced_fault():
    loss, failures = jax.jit(F.ctc_loss), (jax.errors.JaxRuntimeError, ValueError)
    cases = {
        "labels holds 3": ([[3, 9]], [2], [1]),
        "labels holds the blank": ([[1, 0]], [2], [2]),
        "input_lengths holds 3": ([[1, 9]], [3], [1]),
    }
    with jaxops.check_indices():
        assert np.isfinite(loss(normal(2, 1, 3), *map(np.array, ([[1, 9]], [2], [1]))))
        for words, args in cases.items():
            with pytest.raises(failures, match=f"ctc_loss: {words}"):
                loss(normal(2, 1, 3), *map(np.array, args)).block_until_ready()


def test_a_confident_prediction_keeps_its_small_loss():
    logits = 20 * np.eye(3, dtype=np.float32)[[1, 0, 1, 2, 2], None]
    args = np.array([[1, 1, 2]]), np.array([5]), np.array([3])
    loss = F.ctc_loss(logits, *args, reduction="sum")
    assert_close(loss, by_enumeration(logits[:, 0], [1, 1, 2])[0], rtol=1e-4)
    assert 0 < loss < 1e-7


def test_thousands_of_frames_in_float32():
    logits = 3 * normal(4000, 2, 10)
    labels = np.random.default_rng(0).integers(1, 10, (2, 300))
    others = labels, np.array([4000, 3000]), np.array([300, 20])
    losses, gradient = map(np.asarray, run(losses_and_gradient, logits, *others))
    assert_close(losses, ctc_losses(logits.astype(float), *others), rtol=1e-6)
    # Rounding in the recursion shows as shares that do not add up to 1, and in any direction.
    assert abs(gradient.sum(2)).max() < 1e-5
    step = 1e-4 * normal(4000, 2, 10, seed=1, dtype=float)
    after, before = (ctc_losses(logits + sign * step, *others) for sign in (1, -1))
    assert_close((gradient * step).sum((0, 2)), (after - before) / 2, rtol=2e-5)


@pytest.mark.exhaustive
def test_an_export_takes_any_sizes():
    shapes = [("t, b, c", np.float32), ("b, n", np.int32), ("b", np.int32), ("b", np.int32)]
    logits, others = padded_logits(), (x.astype(np.int32) for x in (LABELS, FRAMES, LENGTHS))
    got = exported(losses_and_gradient, *shapes)(logits, *others)
    for found, want in zip(got, expected(logits), strict=True):
        assert_close(found, want, atol=1e-6)


@pytest.mark.exhaustive
def test_memory_is_a_few_copies_of_the_logits_or_of_the_lattice():
    def specs(time, batch, classes, longest):
        lengths = spec(batch, dtype=np.int32)
        return spec(time, batch, classes), spec(batch, longest, dtype=np.int32), lengths, lengths

    assert megabytes(losses_and_gradient, *specs(100, 32, 1000, 30)) < 32  # Logits take 13 MB.
    long = specs(1000, 8, 30, 200)  # A number for each frame and state takes 13 MB too.
    assert megabytes(F.ctc_loss, *long) < 20
    assert megabytes(losses_and_gradient, *long) < 60


@pytest.mark.parametrize("mask", [-1e4, -1e9, -1e30])
@pytest.mark.exhaustive
def test_labels_that_need_a_masked_class(mask):
    logits = padded_logits()
    is_masked = np.zeros(logits.shape, bool)
    is_masked[:, [0, 1, 4], 1] = is_masked[:, 4, 2] = is_masked[:2, 3, 0] = True
    is_masked &= np.isfinite(logits)
    # Beyond -60, the mask changes no share, and adds to the loss for each frame that needs it.
    losses, gradient = expected(np.where(is_masked, -60, logits))
    losses -= (mask + 60) * np.array([1, 2, 0, 2, 2, 0, 0])
    got = compiled(np.where(is_masked, np.float32(mask), logits), LABELS, FRAMES, LENGTHS)
    assert_close(got[0], losses)
    assert_close(got[1], gradient, atol=1e-6)


@pytest.mark.exhaustive
def test_masks_that_differ_by_less_than_the_loss_can_hold():
    """Both paths that spell [1, 2] without a blank cost 3e9, one of them 64 more."""
    logits = np.full((3, 1, 3), -inf, np.float32)
    logits[:, 0, 1:] = [[-1e9, -inf], [-1e9, -1e9 - 64], [-inf, -1e9]]
    logits = np.pad(logits, ((0, 0), (0, 0), (0, 1)))
    gradient = compiled(logits, np.array([[1, 2]]), np.array([3]), np.array([2]))[1]
    assert_close(gradient[:, 0], [[0, -1, 0, 1], [0, -1, 0, 1], [0, 0, -1, 1]], atol=1e-6)
