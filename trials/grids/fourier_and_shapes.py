"""Fourier transforms, short-time transforms, and ops that place or pair elements."""

from collections.abc import Iterator

import numpy as np

from trials.calls import BOTH, Call, grid, normal, probabilities


def _complex(*shape: int) -> np.ndarray:
    return normal(*shape) + 1j * normal(*shape)


def _transforms() -> Iterator[Call]:
    for kind in ("fft", "ifft", "rfft", "irfft"):
        x = normal(3, 4, 5)
        yield from grid(f"fft.{kind}", x, n=[3, 8], axis=[1], norm=["ortho", "forward"])
        yield from grid(f"fft.{kind}2", x, s=[None, [6, 3]], axes=[[2, 0]], norm=["forward"])
        yield from grid(f"fft.{kind}n", normal(2, 3, 2, 3, 4), s=[None, [4, 1, 2, 5]])
    yield from grid("fft.irfftn", _complex(3, 4, 5), s=[None, [2, 7]], axes=[[2, 1]])
    for name in ("fftshift", "ifftshift"):
        yield from grid(f"fft.{name}", normal(3, 4, 5), axes=[None, -1, [2, 0]])
    for name in ("fftfreq", "rfftfreq"):
        yield from grid(f"fft.{name}", n=[5, 6], d=[-0.3], dtype=["float64"])


def _short_time() -> Iterator[Call]:
    x, window = normal(2, 23), probabilities(5)
    for size in (7, 8):
        yield from grid(
            "signal.stft", x, size, 3, 5, window, pad_mode=["reflect", "constant"], onesided=BOTH
        )
    yield from grid("signal.stft", x[0], 8, hop_length=[None, 11], center=BOTH, normalized=[True])
    yield from grid("signal.stft", _complex(23), 8, 2, 5, window=[None, window])
    yield from grid(
        "signal.istft", _complex(2, 5, 6), 8, 3, 5, window, normalized=BOTH, length=[None, 9]
    )
    yield from grid(
        "signal.istft", _complex(8, 6), 8, center=BOTH, onesided=[False], return_complex=BOTH
    )
    yield from grid(
        "signal.istft",
        _complex(7, 6),
        7,
        2,
        5,
        _complex(5),
        onesided=[False],
        return_complex=[True],
    )


def _shapes() -> Iterator[Call]:
    x = normal(3, 4, 5)
    yield from grid("kron", x, y=[normal(2), normal(2, 1, 3, 2)])
    forms = [0, [0, 1], [[1], [1, 0]], [[0, 2]], [[-1, 0], [2, 0], [1]]]
    yield from grid("tensordot", x, normal(3, 4, 1), axes=forms)
    yield from grid("diag_embed", x, offset=[-1, 2], dim1=[0, -1], dim2=[2])
    for name in ("tril_indices", "triu_indices"):
        yield from grid(name, 4, col=[2, 6], offset=[-2, 1], dtype=["int32"])
    yield from grid("index_fill", x, np.array([2, -3]), axis=[0, -1], value=[0.5])
    masks = [probabilities(*shape) < 0.5 for shape in ((3, 4, 5), (4, 1), (2, 1, 1, 5))]
    yield from grid("masked_scatter", x, mask=masks, value=[normal(11, 11)])
    yield from grid("slice_scatter", x, normal(2, 4, 2), [2, 0], [-4, 0], [9, 3], [2, 2])
    yield from grid("slice_scatter", x, normal(3, 2, 5), [1], [3], [0], [-2])
    yield from grid("rot90", x, k=[-1, 2, 5], axes=[[0, 1], [-1, 0]])
    yield from grid("unflatten", x, axis=[1, -2], shape=[[2, -1], [1, 4, 1]])


CALLS = [*_transforms(), *_short_time(), *_shapes()]
WITHOUT_GRADIENT = {"diag_embed": {0}}
