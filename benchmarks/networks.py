"""The layers that networks spend their time in: their options and inputs. Imports no framework."""

from typing import NamedTuple

import numpy as np

from benchmarks.sampling import Sampler, ids, normal

CHANNELS_LAST = ", channels last"


class Convolution(NamedTuple):
    """Its input has channels first here. It is padded to keep the size at stride 1."""

    shape: tuple[int, ...]
    filters: int
    kernel: int
    stride: int = 1
    dilation: int = 1
    groups: int = 1
    is_transposed: bool = False

    @property
    def rank(self) -> int:
        """The number of spatial axes."""
        return len(self.shape) - 2

    @property
    def options(self) -> dict[str, int]:
        """The keywords that jaxops and PyTorch share."""
        padding = self.dilation * (self.kernel - 1) // 2
        steps = {"stride": self.stride, "dilation": self.dilation}
        return steps | {"padding": padding, "groups": self.groups}

    @property
    def inputs(self) -> list[tuple[int, ...]]:
        """The shapes of the input, the weight and the bias."""
        whole, grouped = (self.filters, self.shape[1])[:: -1 if self.is_transposed else 1]
        weight = (whole, grouped // self.groups, *[self.kernel] * self.rank)
        return [self.shape, weight, (self.filters,)]


CONVOLUTIONS = {
    "depthwise 3 x 3, 8 x 96 x 56 x 56": Convolution((8, 96, 56, 56), 96, 3, groups=96),
    "depthwise 5 x 5 at stride 2, 8 x 240 x 28 x 28": Convolution(
        (8, 240, 28, 28), 240, 5, stride=2, groups=240
    ),
    "3 x 3 in 32 groups, 8 x 128 x 28 x 28": Convolution((8, 128, 28, 28), 128, 3, groups=32),
    "transposed 4 x 4 at stride 2, 8 x 64 x 28 x 28": Convolution(
        (8, 64, 28, 28), 64, 4, stride=2, is_transposed=True
    ),
    "1 x 1 to 256, 8 x 64 x 56 x 56": Convolution((8, 64, 56, 56), 256, 1),
    "3 x 3, 8 x 64 x 56 x 56": Convolution((8, 64, 56, 56), 64, 3),
    "3 x 3 at stride 2 to 128, 8 x 64 x 56 x 56": Convolution((8, 64, 56, 56), 128, 3, stride=2),
    "3 x 3, 8 x 256 x 14 x 14": Convolution((8, 256, 14, 14), 256, 3),
    "3 x 3 dilated by 6, 4 x 128 x 32 x 32": Convolution((4, 128, 32, 32), 128, 3, dilation=6),
    "7 x 7 at stride 2 to 64, 8 x 3 x 224 x 224": Convolution((8, 3, 224, 224), 64, 7, stride=2),
    "conv1d of width 5, 8 x 128 x 1000": Convolution((8, 128, 1000), 128, 5),
    "conv3d 3 x 3 x 3, 2 x 32 x 16 x 28 x 28": Convolution((2, 32, 16, 28, 28), 32, 3),
}

# For each title, the op and the shapes of its inputs, with channels first.
_ON_IMAGES: dict[str, tuple[str, list[tuple[int, ...]]]] = {
    **{title: (title, convolution.inputs) for title, convolution in CONVOLUTIONS.items()},
    "max_pool2d(3, 2, 1), 8 x 64 x 112 x 112": ("max_pool", [(8, 64, 112, 112)]),
    "avg_pool2d(3, 1, 1), 8 x 64 x 56 x 56": ("avg_pool", [(8, 64, 56, 56)]),
    "batch_norm in training, 16 x 64 x 56 x 56": ("batch_norm", [(16, 64, 56, 56), (64,), (64,)]),
    "group_norm, 32 groups, 8 x 128 x 56 x 56": ("group_norm", [(8, 128, 56, 56), (128,), (128,)]),
}


def _recurrent(gates: int, batch: int) -> list[Sampler]:
    """A sequence, and the two matrices and two biases of one layer."""
    shapes = [(gates * 256, 256)] * 2 + [(gates * 256,)] * 2
    return [normal(batch, 100, 256), *(normal(*shape, deviation=1 / 16) for shape in shapes)]


def _spectrum(*shape: int) -> Sampler:
    """Symmetric matrices whose eigenvalues are well apart, so that the vectors can be compared."""

    def sample(rng: np.random.Generator) -> np.ndarray:
        noise = normal(*shape, deviation=0.1)(rng)
        return noise + noise.mT + np.diag(np.arange(1, shape[-1] + 1, dtype=np.float32))

    return sample


def detections(count: int) -> np.ndarray:
    """Boxes in an image of 300 x 200, many of which overlap."""
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, [260, 160], (count, 2))
    return np.hstack([corners, corners + rng.uniform(8, 40, (count, 2))]).astype(np.float32)


def _in_format(shapes: list[tuple[int, ...]], suffix: str, times: int) -> list[Sampler]:
    (batch, channels, *sizes), *others = shapes
    item = (*sizes, channels) if suffix else (channels, *sizes)
    return [normal(batch * times, *item), *(normal(*shape) for shape in others)]


# For each title, the op and its inputs.
Layers = dict[str, tuple[str, list[Sampler]]]


def batched_layers(times: int) -> Layers:
    """The layers whose batch can grow, each with `times` the batch that its title gives."""
    rows, sequences, updates = 4096 * times, 32 * times, 500_000 * times
    tokens = normal(rows, 768)
    return {
        **{
            title + suffix: (op + suffix, _in_format(shapes, suffix, times))
            for title, (op, shapes) in _ON_IMAGES.items()
            for suffix in ("", CHANNELS_LAST)
        },
        "layer_norm, 4096 x 768": ("layer_norm_768", [tokens, normal(768), normal(768)]),
        "rms_norm, 4096 x 768": ("rms_norm", [tokens, normal(768)]),
        "attention, 4 x 512 x 12 x 64": ("full_attention", [normal(4 * times, 512, 12, 64)] * 3),
        "causal attention, 1 x 4096 x 8 x 64": (
            "causal_attention",
            [normal(times, 4096, 8, 64)] * 3,
        ),
        "embedding, 64 x 512 ids, 30,000 x 256": (
            "embedding",
            [normal(30_000, 256), ids(30_000, 64 * times, 512)],
        ),
        "take_along_axis, 512 of 4096 x 2048": ("take", [normal(rows, 2048), ids(2048, rows, 512)]),
        "put_along_axis, add, 4096 x 512": (
            "put_add",
            [*[normal(rows, 512)] * 2, ids(512, rows, 512)],
        ),
        "index_add, 500,000 rows of 64 into 50,000": (
            "index_add",
            [normal(50_000, 64), normal(updates, 64), ids(50_000, updates)],
        ),
        "sort, rows of 1024 x 2048": ("sort", [normal(1024 * times, 2048)]),
        "sort, 2,000,000": ("sort", [normal(2_000_000 * times)]),
        "topk, 50 of 256 x 50,000": ("top_50", [normal(256 * times, 50_000)]),
        "median, rows of 1024 x 2047": ("median", [normal(1024 * times, 2047)]),
        "cumsum, rows of 1024 x 4096": ("cumsum", [normal(1024 * times, 4096)]),
        "lstm of width 256, 32 x 100 x 256": ("lstm", _recurrent(4, sequences)),
        "gru of width 256, 32 x 100 x 256": ("gru", _recurrent(3, sequences)),
        "ctc_loss, 100 x 32 x 1,000": (
            "ctc_loss",
            [normal(100, sequences, 1000), ids(999, sequences, 30)],
        ),
        "dropout, 4096 x 768": ("dropout", [tokens]),
        "stft of 512, 16 x 160,000": ("stft", [normal(16 * times, 160_000)]),
        "rfft2, 32 x 32 x 64 x 64": ("rfft2", [normal(32 * times, 32, 64, 64)]),
    }


DECOMPOSITIONS: Layers = {
    "svd, 100,000 of 3 x 3": ("svd", [_spectrum(100_000, 3, 3)]),
    "eigh, 100,000 of 3 x 3": ("eigh", [_spectrum(100_000, 3, 3)]),
    "eigh, 20,000 of 8 x 8": ("eigh", [_spectrum(20_000, 8, 8)]),
    "qr, 20,000 of 8 x 8": ("qr", [_spectrum(20_000, 8, 8)]),
}
DETECTION: Layers = {
    "roi_align, 1,000 boxes of 7 x 7 in 256 x 200 x 300": ("roi_align", [normal(1, 256, 200, 300)]),
    "nms, 10,000 boxes": ("nms", [lambda _: detections(10_000), normal(10_000)]),
}
# Targets on a CPU, by op: the peer's time over ours where that is not 1, and temporary memory.
SPEEDUPS = {"svd": 5, "eigh": 5, "qr": 5, "sort": 1.5, "top_50": 1.5}
MEGABYTES = {"full_attention": 32, "causal_attention": 64}
