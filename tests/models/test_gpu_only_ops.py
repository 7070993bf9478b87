"""Translations of ops that Paddle's CPU build cannot run, against NumPy."""

import jax
import numpy as np
from scipy import special

from jaxops._models.registry import all_translations
from jaxops._models.translations import losses, reductions
from tests.helpers import assert_close

X = np.random.default_rng(0).uniform(-1, 1, (3, 4)).astype(np.float32)


def test_margin_cross_entropy():
    label, rows, logits = np.array([0, 3, 2]), np.arange(3), X.astype(float)
    logits[rows, label] = np.cos(1.25 * np.arccos(logits[rows, label]) + 0.5) - 0.125
    logs = special.log_softmax(4 * logits, 1)
    options = {"margin1": 1.25, "margin2": 0.5, "margin3": 0.125, "scale": 4.0}
    softmax, loss = jax.jit(lambda x: losses.margin_cross_entropy(x, label, **options))(X)
    assert_close(softmax, np.exp(logs))
    assert_close(loss, -logs[rows, label][:, None])


def test_var_and_std():
    assert_close(reductions.var(X, axis=(1,), keepdim=False, correction=2.0), X.var(1, ddof=2))
    assert_close(reductions.std(X, axis=(), keepdim=True, correction=0.0), X.std(keepdims=True))


def test_extremes_with_their_indices():
    table = all_translations()
    value, index = table["max_with_index"].function(X, -1, keepdim=False)
    np.testing.assert_array_equal(value, X.max(1))
    np.testing.assert_array_equal(index, X.argmax(1))
    value, index = table["min_with_index"].function(X, 0, keepdim=True)
    np.testing.assert_array_equal(value, X.min(0, keepdims=True))
    np.testing.assert_array_equal(index, X.argmin(0, keepdims=True))
