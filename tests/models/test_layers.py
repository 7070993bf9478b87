"""Layers in training, and the ops that Paddle's CPU build cannot export, against NumPy."""

import functools
import types

import jax
import numpy as np
import pytest

from jaxops._models.translations import attention, layers, normalisation
from tests.helpers import assert_close
from tests.models.saved import load, numbered

AS_SAVED = types.SimpleNamespace(training=False)


@functools.cache
def trained():
    """The first input, the outputs as saved, and the outputs and buffers in training."""
    model, answers = load("layers_training")
    step = functools.partial(model.apply, training=True, return_buffers=True)
    inputs = numbered(answers, "input")
    outputs, buffers = jax.jit(step)(model.params, *inputs, key=jax.random.key(0))
    return inputs[0], numbered(answers, "output"), jax.tree.map(np.asarray, outputs), buffers


def normal(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


def test_batch_norm_trains_and_moves_its_statistics():
    x, _, outputs, buffers = trained()
    mean, variance = x.mean((0, 1)), x.var((0, 1))
    assert_close(outputs[2], (x - mean) / np.sqrt(variance + 1e-5), atol=1e-5)
    new_mean, new_variance = (buffers[name] for name in sorted(buffers))
    assert_close(new_mean, 0.25 * mean, atol=1e-6)
    assert_close(new_variance, 0.75 + 0.25 * variance, atol=1e-6)


def test_each_dropout_draws_its_own_mask():
    x, _, (*_, upscaled, downscaled), _ = trained()
    for y, factor in ((upscaled, 2), (downscaled, 1)):
        assert 0 < np.count_nonzero(y) < y.size
        assert_close(y, np.where(y == 0, 0, factor * x))
    # One draw against both rates would drop at 0.25 only what it drops at 0.5.
    assert ((downscaled == 0) & (upscaled != 0)).any()


def test_a_recurrent_layer_drops_between_its_layers():
    _, saved, outputs, _ = trained()
    assert np.abs(outputs[1] - saved[1]).max() > 1e-3
    assert not outputs[1][1, 1:].any()


def test_batch_norm_passes_on_one_value_for_each_channel():
    x, mean, variance = normal(1, 3), np.zeros(3), np.ones(3)
    options = {"momentum": 0.9, "epsilon": 1e-5, "data_format": "NCHW", "run": AS_SAVED}
    flags = {"is_test": True, "use_global_stats": False, "trainable_statistics": True}
    results = normalisation.batch_norm(x, mean, variance, None, None, **options, **flags)
    for got, want in zip(results, (x, mean, variance), strict=True):
        np.testing.assert_array_equal(got, want)


def attended(q, k, v, visible, scale):
    weights = np.exp(np.einsum("bqhd,bkhd->bhqk", q, k) * scale) * visible
    return np.einsum("bhqk,bkhd->bqhd", weights / weights.sum(-1, keepdims=True), v)


@pytest.mark.exhaustive
def test_fused_attention_aligns_its_causal_mask():
    q, k, v = normal(1, 2, 2, 4), normal(1, 3, 2, 4), normal(1, 3, 2, 5)
    options = {"causal": True, "is_test": True, "run": AS_SAVED}
    got = attention.flash_attn(q, k, v, None, None, dropout=0.5, **options)
    assert_close(got, attended(q, k, v, np.tri(2, 3, 1), 0.5), atol=1e-5)
    absent = [None] * 7
    got = attention.memory_efficient_attention(q, k, v, *absent, dropout_p=0.5, scale=2, **options)
    assert_close(got, attended(q, k, v, np.tri(2, 3), 2), atol=1e-5)


@pytest.mark.exhaustive
def test_linear_transposes_its_weight():
    x, weight, bias = normal(2, 3), normal(4, 3), normal(4)
    got = layers.linear(x, weight, bias, transpose_weight=True)
    assert_close(got, x @ weight.T + bias, atol=1e-5)


@pytest.mark.exhaustive
def test_spectral_norm_divides_by_the_largest_singular_value():
    weight, u, v = normal(3, 2) * [3, 1], normal(2), normal(3)
    got = normalisation.spectral_norm(weight, u, v, dim=1, power_iters=10, eps=1e-12)
    assert_close(got, weight / np.linalg.norm(weight, 2), atol=1e-5)
