"""Records of the Fourier ops. The short-time references work on one frame at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxops._core.records import REAL_ONLY, B, Call, Record, Refusal, between, complexes, floats
from jaxops._ops.fourier import frequencies

# An inverse transform is a plain sum before it is divided by the number of points.
_LARGEST = 1e35
_REAL_DTYPES = ("bool", "int32", "bfloat16", "float16", "float32", "float64")


def _transform(name: str, typical: Call, samples: list[Call], *refusals: Refusal) -> Record:
    def reference(x: Any, *args: Any) -> Any:
        if name[-1] == "n" and len(args) == 1:  # NumPy wants axes beside s.
            args = (*args, range(-len(args[0]), 0))
        return getattr(np.fft, name)(x * 1.0, *args)

    return Record(
        f"fft.{name}",
        reference,
        typical,
        samples,
        refusals,
        REAL_ONLY if name.startswith("rfft") else {},
        largest=_LARGEST,
        widens_half=not name.startswith("irfft"),
    )


def _transforms(kind: str) -> list[Record]:
    one_bin = Refusal(Call(floats(1)), ValueError, "has one bin along axis 0")
    return [
        _transform(
            kind,
            Call(floats(B, 5)),
            [Call(floats(4, 2), 7, 0, "ortho"), Call(floats(6), 4, -1, "forward")],
            Refusal(Call(floats(3), 0), ValueError, "n must be at least 1"),
            Refusal(Call(floats(2, 0)), ValueError, "empty along axis 1"),
            Refusal(Call(floats(3), norm="none"), ValueError, "norm must be one of"),
            *([one_bin] if kind == "irfft" else []),
        ),
        _transform(
            f"{kind}2",
            Call(floats(B, 2, 3)),
            [Call(floats(4, 2, 3), [2, 5], [2, 0], "ortho")],
            Refusal(Call(floats(3)), ValueError, "at least 2-D"),
            Refusal(Call(floats(2, 2, 2), None, [0, 1, 2]), ValueError, "axes must hold 2"),
        ),
        _transform(
            f"{kind}n",
            Call(floats(B, 2, 3), [3, 5]),
            [Call(floats(2, 3, 2, 3, 2), None, None, "forward")],
            Refusal(Call(floats(2, 2), None, [1, -1]), ValueError, "names an axis twice"),
            Refusal(Call(floats(2, 2), [2], [0, 1]), ValueError, "one length for each"),
            Refusal(Call(floats(2), [2, 2]), ValueError, "s must hold 1 to 1 entries"),
        ),
    ]


def _length_from_array(function: Callable[..., Any]) -> Callable[..., Any]:
    """Let an array as `n` supply the length and dtype, so that the audit can vary them."""
    return lambda n, d=1.0, dtype=None: (
        function(n.shape[0], d, n.dtype) if hasattr(n, "dtype") else function(n, d, dtype)
    )


def _frequencies(name: str) -> Record:
    def reference(n: int, d: float, dtype: Any) -> Any:
        if n == 0:
            raise ValueError("no bins")
        return getattr(np.fft, name)(n, d)

    return Record(
        f"fft.{name}",
        _length_from_array(reference),
        Call(floats(B), 0.3),
        [Call(1), Call(5, -2)],
        [Refusal(Call(4, 0), ValueError, "d must be finite and not 0")],
        dict.fromkeys(("bool", "int32", "complex64"), "frequencies are real fractions"),
        adapter=_length_from_array(getattr(frequencies, name)),
    )


def _window(window: Any, win_length: int | None, n_fft: int) -> Any:
    window = np.ones(win_length or n_fft) if window is None else window * 1.0
    before = (n_fft - len(window)) // 2
    return np.pad(window, (before, n_fft - len(window) - before))


def stft(
    x: Any,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Any = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
) -> Any:
    """The reference for stft."""
    window, pad = _window(window, win_length, n_fft), n_fft // 2 if center else 0
    mode: Any = pad_mode
    x = np.pad(x, [*[(0, 0)] * (x.ndim - 1), (pad, pad)], mode)
    starts = range(0, x.shape[-1] - n_fft + 1, hop_length or n_fft // 4)
    frames = np.stack([x[..., start : start + n_fft] * window for start in starts], -1)
    spectra = np.fft.fft(frames, axis=-2, norm="ortho" if normalized else None)
    is_halved = np.isrealobj(frames) if onesided is None else onesided
    return spectra[..., : n_fft // 2 + 1, :] if is_halved else spectra


def istft(
    x: Any,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Any = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool = True,
    length: int | None = None,
    return_complex: bool = False,
) -> Any:
    """The reference for istft."""
    window, hop = _window(window, win_length, n_fft), hop_length or n_fft // 4
    inverse: Any = np.fft.ifft if return_complex else np.fft.irfft
    frames = inverse(x, n_fft, -2, "ortho" if normalized else None)
    reach, pad = (x.shape[-1] - 1) * hop + n_fft, n_fft // 2 if center else 0
    signal, envelope = np.zeros((*x.shape[:-2], reach), frames.dtype), np.zeros(reach, window.dtype)
    for t in range(x.shape[-1]):
        signal[..., t * hop : t * hop + n_fft] += frames[..., t] * window
        envelope[t * hop : t * hop + n_fft] += window**2
    length = reach - 2 * pad if length is None else length
    signal = signal[..., pad : pad + length] / envelope[pad : pad + length]
    return np.pad(signal, [*[(0, 0)] * (signal.ndim - 1), (0, length - signal.shape[-1])])


RECORDS = [
    *(record for kind in ("fft", "ifft", "rfft", "irfft") for record in _transforms(kind)),
    *map(_frequencies, ("fftfreq", "rfftfreq")),
    *(
        Record(
            f"fft.{name}",
            getattr(np.fft, name),
            Call(floats(B, 3)),
            [Call(floats(2, 5), -1)],
            [Refusal(Call(floats(2), [1]), ValueError, "axes entry 1 is out of range")],
        )
        for name in ("fftshift", "ifftshift")
    ),
    Record(
        "signal.stft",
        stft,
        Call(floats(B, 7), 4, 2, window=floats(4)),
        [
            Call(floats(9), 5, 2, 2, floats(2), True, "constant", True, False),
            Call(floats(2, 10), 3, 4, center=False),
        ],
        [
            Refusal(Call(floats(4), 8), ValueError, "needs at least 5 samples"),
            Refusal(Call(floats(7), 8, center=False), ValueError, "needs at least 8 samples"),
            Refusal(
                Call(floats(9), 8, window=floats(6)), ValueError, "window must have shape (8,)"
            ),
            Refusal(Call(floats(9), 4, 1, 5), ValueError, "win_length must be from 1 to n_fft"),
            Refusal(Call(floats(9), 3), ValueError, "hop_length defaults to"),
            Refusal(Call(np.ones(9, complex), 4, onesided=True), ValueError, "onesided must be"),
        ],
        widens_half=True,
    ),
    Record(
        "signal.istft",
        istft,
        Call(complexes(B, 3, 3), 4, 2),
        [
            Call(complexes(B, 3, 3), 4, 2, window=between(1.3, 2, 4)),
            Call(complexes(3, 2), 5, 2, 5, floats(5), center=False, normalized=True, length=9),
            Call(complexes(2, 4, 3), 4, 1, 3, onesided=False, return_complex=True),
        ],
        [
            Refusal(Call(complexes(3, 3), 4, 1, 2, center=False), ValueError, "to 0 at sample 0"),
            Refusal(Call(complexes(3, 3), 4, 3, 2), ValueError, "hop_length must be at most"),
            Refusal(Call(complexes(4, 3), 4), ValueError, "needs 3 for n_fft=4"),
            Refusal(Call(complexes(3, 3), 4, return_complex=True), ValueError, "onesided=False"),
        ],
        dict.fromkeys(_REAL_DTYPES, "a spectrogram without phases has no inverse"),
        largest=_LARGEST,
    ),
]
