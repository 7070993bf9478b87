"""Fusions and the channels-last layout happen, and do not show.

`test_fixtures.py` compares the values and gradients of the `fused_` models with Paddle's.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxops._models import channels_last, fused_attention, fused_convolutions
from tests.helpers import assert_close, exported, normal, spec
from tests.models.saved import load, numbered
from tests.models.written import Writer


@pytest.fixture
def calls(monkeypatch):
    """`calls(owner, name)` is a list that gets the arguments of each later call."""

    def watch(owner, name):
        found, function = [], getattr(owner, name)

        def watched(*args, **options):
            found.append((args, options))
            return function(*args, **options)

        monkeypatch.setattr(owner, name, watched)
        return found

    return watch


def trace(name, batch=2, **options):
    model, _ = load(name)
    jax.eval_shape(lambda x: model(x, **options), spec(batch, 4, 4, 4))


def epilogues(found):
    """For each convolution, whether it has a scale, a shift and a residual, and its activation."""
    return [(*(x is not None for x in args[1]), options["activation"]) for args, options in found]


def test_a_convolution_takes_in_what_follows_it(calls):
    found = calls(fused_convolutions, "convolve_as")
    trace("fused_network")
    assert epilogues(found) == [
        (True, True, False, "hardswish"),
        (True, True, True, "relu"),
        (False, True, False, "none"),
    ]


def test_batch_statistics_are_not_folded(calls):
    found = calls(fused_convolutions, "convolve_as")
    trace("fused_network", training=True, return_buffers=True)
    assert epilogues(found) == [(False, True, False, "none")] * 3


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("batch", [2, *jax.export.symbolic_shape("b")], ids=str)
def test_only_the_output_is_transposed_back(calls, training, batch):
    found = calls(channels_last.ChannelsLast, "plain")
    trace("fused_network", batch, training=training, return_buffers=False)
    assert len(found) == 1


@pytest.mark.parametrize(
    ("name", "training", "count"),
    [("fused_attention", False, 4), ("fused_attention", True, 3), ("fused_no_attention", False, 0)],
)
def test_attention_is_found_unless_it_drops_weights(calls, name, training, count):
    found = calls(fused_attention, "scaled_dot_product_attention")
    trace(name, training=training, key=jax.random.key(0))
    assert len(found) == count


def test_export_with_a_symbolic_batch():
    model, answers = load("fused_layouts")
    function = exported(model, ("b, 4, 4, 4", np.float32))
    for got, want in zip(function(answers["input 0"]), numbered(answers, "output"), strict=True):
        assert_close(got, want, atol=1e-5)


def test_a_dense_layer_takes_in_its_bias_residual_and_activation(tmp_path, calls):
    w = Writer()
    x, matrix, bias = w.input("x"), w.input("matrix"), w.input("bias", shape=[-1])
    y = w.op("matmul", x, matrix, transpose_x=False, transpose_y=False)
    model = w.load(tmp_path, w.op("relu", w.op("add", x, w.op("add", y, bias))))
    x, matrix, bias, g = (normal(*[64] * n, seed=i) for i, n in enumerate((2, 2, 1, 2)))
    found = calls(fused_convolutions, "convolve_as")

    def both(*inputs):
        y, pull_back = jax.vjp(lambda *inputs: model(*inputs)[0], *inputs)
        return y, *pull_back(g)

    want = np.maximum(x.astype(float) @ matrix + bias + x, 0)
    passed = g * (want > 0)
    wanted = want, passed @ matrix.T + passed, x.T @ passed, passed.sum(0)
    for got, want in zip(jax.jit(both)(x, matrix, bias), wanted, strict=True):
        assert_close(got, want, atol=1e-4)
    assert epilogues(found) == [(False, True, True, "relu")]


def convolution(w, x, filters):
    options = {"strides": [1, 1], "paddings": [0, 0], "dilations": [1, 1], "groups": 1}
    return w.op("conv2d", x, filters, padding_algorithm="EXPLICIT", data_format="NCHW", **options)


@pytest.mark.parametrize(("code", "dtype"), [("f16", jnp.float16), ("bf16", jnp.bfloat16)])
def test_half_precision(tmp_path, calls, code, dtype):
    w = Writer()
    x, filters = (w.input(name, code, [-1] * 4) for name in ("x", "filters"))
    one = w.weight("one", [4])
    options = {"is_test": True, "use_global_stats": True, "trainable_statistics": False}
    options |= {"momentum": 0.9, "epsilon": 3.0, "data_format": "NCHW"}
    y = w.op("batch_norm", convolution(w, x, filters), one, one, one, one, **options)
    scores = w.op("matmul", x, x, transpose_x=False, transpose_y=True)
    z = w.op("matmul", w.op("softmax", scores, axis=-1), x, transpose_x=False, transpose_y=False)
    model = w.load(tmp_path, w.op("relu", w.op("add", y, x)), z)
    inputs = normal(2, 4, 3, 5, dtype=dtype), normal(4, 4, 1, 1, seed=1, dtype=dtype)
    found = calls(fused_convolutions, "convolve_as")

    x, filters = (a.astype(float) for a in inputs)
    y = (np.einsum("nchw,mc->nmhw", x, filters[..., 0, 0]) - 1) / 2 + 1
    weights = np.exp(x @ x.swapaxes(2, 3))
    wanted = np.maximum(y + x, 0), weights / weights.sum(-1, keepdims=True) @ x
    for got, want in zip(jax.jit(model)(*inputs), wanted, strict=True):
        assert got.dtype == dtype
        assert_close(got, want, atol=float(jnp.finfo(dtype).eps) * abs(want).max())
    assert epilogues(found) == [(True, True, True, "relu")]


@pytest.mark.parametrize(
    ("filters", "follow", "message"),
    [
        ((6, 4, 1, 1), lambda w, y, x: y, r"op conv2d .*\(2, 3, 5, 7\)"),
        ((6, 3, 1, 1), lambda w, y, x: w.op("add", y, x), r"op add .*\(2, 6, 5, 7\)"),
        (
            (3, 3, 2, 1),
            lambda w, y, x: w.op("concat", w.op("0.combine", y, x), w.integers(1)),
            r"op concat .*\(2, 3, 4, 7\)",
        ),
        (
            (3, 3, 1, 1),
            lambda w, y, x: w.op("concat", w.op("0.combine", y, x), w.integers(4)),
            r"op concat .*axis",
        ),
    ],
)
def test_errors_have_the_shapes_and_axes_of_the_program(tmp_path, filters, follow, message):
    w = Writer()
    x = w.input("x", shape=[-1] * 4)
    y = convolution(w, x, w.weight("filters", filters))
    model = w.load(tmp_path, follow(w, y, x))
    with pytest.raises(ValueError, match=message):
        jax.eval_shape(model, spec(2, 3, 5, 7))
