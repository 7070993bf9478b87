"""The layers of networks in jaxops, and as the obvious JAX code where there is some."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

import jaxops
from benchmarks.networks import CHANNELS_LAST, CONVOLUTIONS, Convolution, detections
from jaxops.nn import functional as F

_Op = Callable[..., Any]
_Pair = tuple[_Op, _Op | None]


def _format(rank: int, is_last: bool) -> str:
    axes = {1: "L", 2: "HW", 3: "DHW"}[rank]
    return f"N{axes}C" if is_last else f"NC{axes}"


def _by_channel(values: Array, like: Array, is_last: bool) -> Array:
    return values if is_last else values.reshape(-1, *[1] * (like.ndim - 2))


def _convolving(layer: Convolution, is_last: bool) -> _Pair:
    layout, options = _format(layer.rank, is_last), layer.options

    def plain(x: Array, weight: Array, bias: Array) -> Array:
        strides, dilations = ([options[name]] * layer.rank for name in ("stride", "dilation"))
        axes, padding = layout.strip("NC"), options["padding"]
        if layer.is_transposed:
            pads = [(layer.kernel - 1 - padding,) * 2] * layer.rank
            layouts = layout, f"OI{axes}", layout
            y = lax.conv_transpose(x, weight, strides, pads, dilations, layouts, True)
        else:
            pads, layouts = [(padding, padding)] * layer.rank, (layout, f"OI{axes}", layout)
            y = lax.conv_general_dilated(
                x, weight, strides, pads, None, dilations, layouts, layer.groups
            )
        return y + _by_channel(bias, y, is_last)

    op = getattr(F, f"conv{layer.rank}d{'_transpose' * layer.is_transposed}")
    return partial(op, **options, data_format=layout), plain


def _standardised(x: Array, axes: Any) -> Array:
    return (x - x.mean(axes, keepdims=True)) * lax.rsqrt(x.var(axes, keepdims=True) + 1e-5)


def _on_images(is_last: bool) -> dict[str, _Pair]:
    layout = _format(2, is_last)

    def spatial(value: Any, other: Any) -> tuple[Any, ...]:
        return tuple(value if axis in "HW" else other for axis in layout)

    def pool(x: Array, start: float, combine: _Op, stride: int) -> Array:
        window, strides, pads = spatial(3, 1), spatial(stride, 1), spatial((1, 1), (0, 0))
        return lax.reduce_window(x, start, combine, window, strides, pads)

    def affine(x: Array, weight: Array, bias: Array) -> Array:
        return x * _by_channel(weight, x, is_last) + _by_channel(bias, x, is_last)

    def batch_norm(x: Array, *rest: Array) -> Array:
        running = jnp.zeros(64), jnp.ones(64)
        return F.batch_norm(x, *running, *rest, True, data_format=layout, return_statistics=False)

    def group_norm(x: Array, *rest: Array) -> Array:
        shape, axes = ((len(x), -1, 32, 4), (1, 3)) if is_last else ((len(x), 32, -1), 2)
        return affine(_standardised(x.reshape(shape), axes).reshape(x.shape), *rest)

    all_but_channels = tuple(i for i, axis in enumerate(layout) if axis != "C")
    return {
        **{title: _convolving(layer, is_last) for title, layer in CONVOLUTIONS.items()},
        "max_pool": (
            lambda x: F.max_pool2d(x, 3, 2, 1, data_format=layout),
            lambda x: pool(x, -jnp.inf, lax.max, 2),
        ),
        "avg_pool": (
            lambda x: F.avg_pool2d(x, 3, 1, 1, exclusive=False, data_format=layout),
            lambda x: pool(x, 0.0, lax.add, 1) / 9,
        ),
        "batch_norm": (
            batch_norm,
            lambda x, *rest: affine(_standardised(x, all_but_channels), *rest),
        ),
        "group_norm": (lambda x, *rest: F.group_norm(x, 32, 1e-5, *rest, layout), group_norm),
    }


def _named(weights: tuple[Array, ...]) -> dict[str, Array]:
    names = "weight_ih_l0", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0"
    return dict(zip(names, weights, strict=True))


def _lstm(x: Array, w_ih: Array, w_hh: Array, b_ih: Array, b_hh: Array) -> Array:
    def step(state: tuple[Array, Array], x: Array) -> tuple[Any, Array]:
        i, f, g, o = jnp.split(x @ w_ih.T + b_ih + state[0] @ w_hh.T + b_hh, 4, 1)
        cell = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
        hidden = jax.nn.sigmoid(o) * jnp.tanh(cell)
        return (hidden, cell), hidden

    return lax.scan(step, (jnp.zeros((len(x), 256)),) * 2, x.swapaxes(0, 1))[1].swapaxes(0, 1)


def _ctc_loss(logits: Array, labels: Array) -> Array:
    lengths = (jnp.full(len(labels), n) for n in (len(logits), labels.shape[1]))
    return F.ctc_loss(logits, labels + 1, *lengths)


def _optax_ctc_loss(logits: Array, labels: Array) -> Array:
    logits = logits.swapaxes(0, 1)
    losses = optax.ctc_loss(logits, jnp.zeros(logits.shape[:2]), labels + 1, 0.0 * labels)
    return losses.mean() / labels.shape[1]


def _orthogonal_factor(svd: _Op, matmul: _Op, a: Array) -> Array:
    u, _, vh = svd(a)
    return matmul(u, vh)


def _whitening(eigh: _Op, matmul: _Op, a: Array) -> Array:
    values, vectors = eigh(a)
    return matmul(vectors * lax.rsqrt(values)[:, None], vectors.mT)


def _in_both(function: _Op, name: str) -> _Pair:
    ours, plain = (partial(function, getattr(xp.linalg, name), xp.matmul) for xp in (jaxops, jnp))
    return ours, plain


_HANN = np.hanning(512).astype(np.float32)

# op: (jaxops, plain JAX)
OPS: dict[str, _Pair] = {
    **_on_images(is_last=False),
    **{name + CHANNELS_LAST: pair for name, pair in _on_images(is_last=True).items()},
    "layer_norm_768": (
        lambda x, *rest: F.layer_norm(x, 768, *rest),
        lambda x, weight, bias: _standardised(x, 1) * weight + bias,
    ),
    "rms_norm": (
        lambda x, weight: F.rms_norm(x, [768], weight)[0],
        lambda x, weight: x * lax.rsqrt(jnp.square(x).mean(1, keepdims=True) + 1e-5) * weight,
    ),
    "lstm": (lambda x, *weights: F.lstm(x, _named(weights))[0], _lstm),
    "gru": (lambda x, *weights: F.gru(x, _named(weights))[0], None),
    "ctc_loss": (_ctc_loss, _optax_ctc_loss),
    "dropout": (
        lambda x: F.dropout(x, 0.1, key=jax.random.key(0)),
        lambda x: jnp.where(jax.random.bernoulli(jax.random.key(0), 0.9, x.shape), x / 0.9, 0),
    ),
    "stft": (lambda x: jaxops.as_real(jaxops.signal.stft(x, 512, 160, window=_HANN)), None),
    "rfft2": (
        lambda x: jaxops.as_real(jaxops.fft.rfft2(x)),
        lambda x: jaxops.as_real(jnp.fft.rfft2(x)),
    ),
    "top_50": (lambda x: jaxops.topk(x, 50)[0], lambda x: lax.top_k(x, 50)[0]),
    "svd": _in_both(_orthogonal_factor, "svd"),
    "eigh": _in_both(_whitening, "eigh"),
    "qr": _in_both(lambda qr, _, a: qr(a)[0], "qr"),
    "roi_align": (
        lambda x: jaxops.vision.ops.roi_align(x, detections(1000), [1000], 7, sampling_ratio=2),
        None,
    ),
    "nms": (lambda boxes, scores: jaxops.vision.ops.nms(boxes, 0.5, scores, size=1000), None),
}
