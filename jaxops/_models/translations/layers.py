"""Dropout, recurrent layers, embeddings and the other ops behind single layers."""

import itertools
from typing import Any

from jax import Array

import jaxops
from jaxops._core.arguments import is_traced
from jaxops._core.sizes import surely_less
from jaxops._models.interpreter import Run
from jaxops._models.layouts import FORMATS, channel_format
from jaxops._models.operands import (
    MaybeKnown,
    OneSize,
    Tensor,
    Tensors,
    Unchanged,
    as_known,
    as_known_list,
)
from jaxops._models.registry import translates
from jaxops.nn import functional as F

_DROPOUT_MODES = {
    "upscale_in_train": "upscale_in_train",
    "downgrade_in_infer": "downscale_in_infer",
}


# The caller's key takes the place of every saved seed.
@translates("dropout", ignores=["seed", "fix_seed"], accepts={"mode": _DROPOUT_MODES})
def dropout(
    x: Tensor, _seed: Unchanged, p: MaybeKnown, *, is_test: bool, mode: str, run: Run
) -> Array:
    """Saving sets `is_test`, so training has to override it."""
    training = run.training or not is_test
    p = jaxops.reshape(p, []) if is_traced(p) else as_known(p, "p")
    draws = training and (is_traced(p) or 0 < p < 1)
    key = run.key() if draws else None
    return F.dropout(x, p, training=training, mode=_DROPOUT_MODES[mode], key=key)


@translates(
    "rnn",
    "rnn_",
    ignores=["input_size", "hidden_size", "seed"],
    accepts={"mode": ("LSTM", "GRU", "RNN_TANH", "RNN_RELU")},
    results=3,
    writes={},
)
def rnn(
    x: Tensor,
    states: Tensors,
    weights: Tensors,
    lengths: Tensor,
    dropout_state: Unchanged,
    *,
    dropout_prob: float,
    is_bidirec: bool,
    num_layers: int,
    mode: str,
    is_test: bool,
    run: Run,
) -> tuple[Array, Any, list[Array]]:
    """The outputs, Paddle's scratch space and the final states. Time comes first."""
    directions = ("", "_reverse") if is_bidirec else ("",)
    if len(weights) != 4 * num_layers * len(directions):
        raise ValueError(f"{len(weights)} weights do not fit {num_layers} layers.")
    parts = itertools.product(("weight", "bias"), range(num_layers), directions, ("ih", "hh"))
    names = (f"{kind}_{side}_l{layer}{direction}" for kind, layer, direction, side in parts)
    named = dict(zip(names, weights, strict=True))
    draws = (run.training or not is_test) and dropout_prob > 0 and num_layers > 1
    options: dict[str, Any] = {"time_major": True}
    if draws:
        options |= {"dropout": dropout_prob, "key": run.key()}
    if mode == "LSTM":
        y, pair = F.lstm(x, named, states, lengths, **options)
        return y, dropout_state, list(pair)
    if mode == "GRU":
        y, h = F.gru(x, named, states[0], lengths, **options)
    else:
        activation = mode.removeprefix("RNN_")
        y, h = F.simple_rnn(x, named, states[0], lengths, activation=activation, **options)
    return y, dropout_state, [h]


@translates("embedding", ignores=["sparse"])
def embedding(ids: Tensor, weight: Tensor, *, padding_idx: int) -> Array:
    """A `padding_idx` of -1 means none."""
    return F.embedding(ids, weight, None if padding_idx == -1 else padding_idx)


@translates("embedding_with_scaled_gradient")
def embedding_with_scaled_gradient(ids: Tensor, weight: Tensor, *, padding_idx: int) -> Array:
    """The same, with each row's gradient divided by the frequency of its id."""
    padding = None if padding_idx == -1 else padding_idx
    return F.embedding(ids, weight, padding, scale_grad_by_freq=True)


@translates("one_hot")
def one_hot(ids: Tensor, num_classes: OneSize) -> Array:
    """Always float32."""
    return F.one_hot(ids, num_classes)


@translates("sequence_mask")
def sequence_mask(lengths: Tensor, max_len: OneSize, *, out_dtype: str) -> Array:
    """A negative `max_len` means the longest length."""
    if surely_less(max_len, 0):
        max_len = int(max((0, *as_known_list(lengths, "the longest length"))))
    return F.sequence_mask(lengths, max_len, out_dtype)


@translates("linear_v2")
def linear(x: Tensor, weight: Tensor, bias: Tensor, *, transpose_weight: bool = False) -> Array:
    """What Paddle's GPU builds save in place of `matmul` and `add`."""
    return F.linear(x, jaxops.transpose(weight, [1, 0]) if transpose_weight else weight, bias)


@translates("bilinear")
def bilinear(x1: Tensor, x2: Tensor, weight: Tensor, bias: Tensor) -> Array:
    """A bilinear form for each output."""
    return F.bilinear(x1, x2, weight, bias)


@translates("prelu", accepts={**FORMATS, "mode": ("all", "channel", "element")})
def prelu(x: Tensor, alpha: Tensor, *, data_format: str, mode: str) -> Array:
    """One slope for all, for each channel, or for each element of an item."""
    slopes = jaxops.flatten(alpha) if alpha.ndim > 1 else alpha
    if mode == "element":
        return jaxops.reshape(F.prelu(jaxops.flatten(x, 1), slopes), x.shape)
    return F.prelu(x, slopes, channel_format(data_format))


@translates("maxout")
def maxout(x: Tensor, *, groups: int, axis: int) -> Array:
    """`groups` is the size of a group."""
    return F.maxout(x, groups, axis)
