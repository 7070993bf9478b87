"""The layers of networks in PyTorch."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.networks import CHANNELS_LAST, CONVOLUTIONS, Convolution

_Op = Callable[..., Any]


def _convolving(layer: Convolution) -> _Op:
    name = f"conv{'_transpose' * layer.is_transposed}{layer.rank}d"
    return lambda *xs: getattr(functional, name)(*xs, **layer.options)


def _channels_last(op: _Op) -> _Op:
    """PyTorch keeps the axes in their order, and takes the format from the strides."""
    return lambda x, *rest: op(x.movedim(-1, 1), *rest).movedim(1, -1)


def _recurrent(layer: _Op, has_cell: bool) -> _Op:
    def run(x: Tensor, *weights: Tensor) -> Tensor:
        start = x.new_zeros(1, len(x), 256)
        # Biases, one layer, no dropout, training, one direction, batch first.
        options = True, 1, 0.0, True, False, True
        return layer(x, (start, start) if has_cell else start, weights, *options)[0]

    return run


def _ctc_loss(logits: Tensor, labels: Tensor) -> Tensor:
    lengths = ([n] * len(labels) for n in (len(logits), labels.shape[1]))
    return functional.ctc_loss(logits.log_softmax(2), labels + 1, *lengths)


def _stft(x: Tensor) -> Tensor:
    window = torch.hann_window(512, periodic=False, device=x.device)
    return torch.view_as_real(torch.stft(x, 512, 160, window=window, return_complex=True))


def _orthogonal_factor(a: Tensor) -> Tensor:
    u, _, vh = torch.linalg.svd(a)
    return u @ vh


def _whitening(a: Tensor) -> Tensor:
    values, vectors = torch.linalg.eigh(a)
    return vectors * values.rsqrt()[:, None] @ vectors.mT


_ON_IMAGES: dict[str, _Op] = {
    **{title: _convolving(layer) for title, layer in CONVOLUTIONS.items()},
    "max_pool": lambda x: functional.max_pool2d(x, 3, 2, 1),
    "avg_pool": lambda x: functional.avg_pool2d(x, 3, 1, 1),
    "batch_norm": lambda x, *rest: functional.batch_norm(x, None, None, *rest, training=True),
    "group_norm": lambda x, *rest: functional.group_norm(x, 32, *rest),
}
OPS: dict[str, _Op] = {
    **_ON_IMAGES,
    **{name + CHANNELS_LAST: _channels_last(op) for name, op in _ON_IMAGES.items()},
    "layer_norm_768": lambda x, *rest: functional.layer_norm(x, [768], *rest),
    "rms_norm": lambda x, weight: functional.rms_norm(x, [768], weight, 1e-5),
    "lstm": _recurrent(torch.lstm, has_cell=True),
    "gru": _recurrent(torch.gru, has_cell=False),
    "ctc_loss": _ctc_loss,
    "dropout": lambda x: functional.dropout(x, 0.1),
    "stft": _stft,
    "rfft2": lambda x: torch.view_as_real(torch.fft.rfft2(x)),
    "put_add": lambda x, values, indices: x.scatter_add(1, indices, values),
    "index_add": lambda x, rows, indices: x.index_add(0, indices, rows),
    "top_50": lambda x: x.topk(50)[0],
    "median": lambda x: x.median(1)[0],
    "svd": _orthogonal_factor,
    "eigh": _whitening,
    "qr": lambda a: torch.linalg.qr(a)[0],
}
