"""The short-time Fourier transform and its inverse."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.arguments import (
    ArrayLike,
    IntLike,
    as_array,
    as_flag,
    as_int,
    as_option,
    as_size,
    is_readable,
)
from jaxops._core.asserts import assert_axis_size, assert_rank, assert_real, assert_shape
from jaxops._core.axes import check_not_empty
from jaxops._core.dtypes import (
    DType,
    accumulation_dtype,
    cast,
    common_float_dtype,
    is_complex,
    real_dtype,
)
from jaxops._core.errors import error, op
from jaxops._core.sizes import Size, check_result_size, is_static, surely_less
from jaxops._core.staging import compiled
from jaxops._numerics.replication import broadcast_product
from jaxops._ops.fourier.dft import (
    complex_dft,
    complex_dtype,
    inverse_real_dft,
    real_dft,
    resized,
    scaled,
)
from jaxops._ops.fourier.envelope import check_envelope, synthesis_weights
from jaxops._ops.fourier.framing import frame, overlap_add
from jaxops._ops.fourier.sharding import over_batch_shards


def _frame_sizes(n_fft: Any, hop_length: Any, win_length: Any) -> tuple[int, int, int]:
    """The three static sizes, with their defaults filled in."""
    size = as_size(as_int(n_fft, "n_fft"), "n_fft", minimum=1)
    if hop_length is None and size < 4:
        raise error(
            ValueError, f"hop_length defaults to n_fft // 4, which is 0 for {size}. Pass it."
        )
    hop = size // 4 if hop_length is None else as_int(hop_length, "hop_length")
    width = size if win_length is None else as_int(win_length, "win_length")
    if not 0 < width <= size:
        raise error(ValueError, f"win_length must be from 1 to n_fft, {size}, got {width}.")
    return size, as_size(hop, "hop_length", minimum=1), width


def _as_window(window: ArrayLike | None, width: int) -> Array:
    """The window, by default of ones. Those are bools, which never widen the signal's dtype."""
    array = as_array(np.ones(width, bool) if window is None else window, "window")
    assert_shape(array, "window", (width,), "to match win_length, which defaults to n_fft")
    return array


def _margins(width: int, size: int) -> tuple[int, int]:
    """The zeros before and after a window that centre it in a frame."""
    return (size - width) // 2, (size - width + 1) // 2


@op
def stft(
    x: ArrayLike,
    n_fft: IntLike,
    hop_length: IntLike | None = None,
    win_length: IntLike | None = None,
    window: ArrayLike | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    name: str | None = None,
) -> Array:
    """The short-time Fourier transform: the spectra of overlapping, windowed frames of a signal.

    Unlike in Paddle, the signal may be shorter than `n_fft` if its padding makes up for that.

    Args:
        x: Real or complex signals of shape (T,) or (B, T). B may be 0. T may be symbolic, if it is
            constrained to be long enough.
        n_fft: Static. The length of a frame.
        hop_length: Static. The distance between frames, by default `n_fft // 4`.
        win_length: Static. The length of the window, by default `n_fft`. A shorter one is centred
            in the frame, between zeros.
        window: A vector of `win_length` that multiplies each frame, by default ones. It gets a
            gradient.
        center: Static. Whether to pad each end of the signal by `n_fft // 2`, so that frame t is
            centred on sample `t * hop_length`.
        pad_mode: Static. That padding: "reflect", or "constant" for zeros.
        normalized: Static. Whether to divide by the square root of `n_fft`.
        onesided: Static. Whether to keep only the first `n_fft // 2 + 1` bins. That needs a real
            signal and window, and is then the default.

    Returns:
        Spectra of shape (bins, frames) or (B, bins, frames), where `frames` is
        `1 + (padded length - n_fft) // hop_length`. Half types and integers give complex64.

    Examples:
        >>> jaxops.signal.stft(jnp.ones((2, 1600)), 400, 160, window=jnp.hanning(400)).shape
        (2, 201, 11)
    """
    x = as_array(x, "x")
    assert_rank(x, "x", 1, 2)
    size, hop, width = _frame_sizes(n_fft, hop_length, win_length)
    window = _as_window(window, width)
    reflect = as_option(pad_mode, "pad_mode", ("reflect", "constant")) == "reflect"
    pad, length = size // 2 if as_flag(center, "center") else 0, x.shape[-1]
    least = pad + 1 if pad and reflect else max(size - 2 * pad, 1)
    if not surely_less(least - 1, length):
        advice = "Pad it" if is_static(length) else f"Add the constraint '{length} >= {least}'"
        raise error(
            ValueError,
            f"x of shape {x.shape} needs at least {least} samples for n_fft={size} with this "
            f"center and pad_mode. {advice}.",
        )
    dtype = accumulation_dtype(common_float_dtype(x, window))
    onesided = not is_complex(dtype) if onesided is None else as_flag(onesided, "onesided")
    if onesided and is_complex(dtype):
        raise error(ValueError, "onesided must be False or None, since x or window is complex.")
    check_result_size((*x.shape[:-1], size, (length + 2 * pad - size) // hop + 1))
    return over_batch_shards(
        _analyse,
        tuple(range(x.ndim - 1)),
        x,
        window,
        size=size,
        # Any longer hop also gives one frame, but its gradient would be padded to that length.
        hop=min(hop, length + 2 * pad) if is_static(length) else hop,
        pad=pad,
        reflect=reflect,
        normalized=as_flag(normalized, "normalized"),
        onesided=onesided,
        dtype=dtype,
    )


@compiled
def _analyse(
    x: Array,
    window: Array,
    *,
    size: int,
    hop: int,
    pad: int,
    reflect: bool,
    normalized: bool,
    onesided: bool,
    dtype: DType,
) -> Array:
    window = jnp.pad(cast(window, dtype), _margins(window.size, size))
    frames = frame(_padded(cast(x, dtype), pad, reflect), size, hop)
    frames = broadcast_product(frames, scaled(window, size**-0.5 if normalized else 1))
    if onesided:
        return real_dft(frames, 1).mT
    return complex_dft(cast(frames, complex_dtype(dtype)), 1, inverse=False).mT


def _padded(x: Array, pad: int, reflect: bool) -> Array:
    if not (pad and reflect):
        return jnp.pad(x, [*[(0, 0)] * (x.ndim - 1), (pad, pad)])
    before, after = (
        jnp.flip(lax.slice_in_dim(x, start, start + pad, axis=-1), -1)
        for start in (1, x.shape[-1] - 1 - pad)
    )
    return jnp.concatenate([before, x, after], -1)


@op
def istft(
    x: ArrayLike,
    n_fft: IntLike,
    hop_length: IntLike | None = None,
    win_length: IntLike | None = None,
    window: ArrayLike | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool = True,
    length: IntLike | None = None,
    return_complex: bool = False,
    name: str | None = None,
) -> Array:
    """The inverse of `stft`, given the same options.

    The windowed frames are added up, and divided by the same sum of the squared window. If that is
    0 at a sample, as at the start of a Hann window without `center`, the signal is lost there. A
    concrete window then raises ValueError. A traced window or a symbolic size makes the whole
    result NaN, or raises inside `check_indices()`.

    Args:
        x: Complex spectra of shape (bins, frames) or (B, bins, frames). Only B may be 0.
        n_fft: Static. The length of a frame. Unlike in Paddle, it may be odd.
        hop_length: Static. By default `n_fft // 4`, and at most `win_length`.
        win_length: Static. By default `n_fft`.
        window: A vector of `win_length`, by default ones. It gets a gradient.
        center: Static. Whether to remove the `n_fft // 2` samples of padding from each end.
        normalized: Static. Whether the spectra were divided by the square root of `n_fft`.
        onesided: Static. Whether there are `n_fft // 2 + 1` bins, and not `n_fft`.
        length: Static. The signal's length. Pass it to recover a signal whose length is not a
            multiple of the hop. Unlike in Paddle, zeros fill what the frames do not reach.
        return_complex: Static. Whether the signal is complex, which needs `onesided=False`.
            Otherwise only the first `n_fft // 2 + 1` bins are read.

    Returns:
        Signals of shape (length,) or (B, length). By default `length` is
        `(frames - 1) * hop_length + n_fft`, less the padding.

    Examples:
        >>> x, window = jnp.arange(10.0), jnp.hanning(8)
        >>> spectra = jaxops.signal.stft(x, 8, 3, window=window)
        >>> y = jaxops.signal.istft(spectra, 8, 3, window=window, length=10)
        >>> bool(jnp.allclose(x, y, atol=1e-5))
        True
    """
    x = as_array(x, "x")
    assert_rank(x, "x", 2, 3)
    if not is_complex(x.dtype):
        raise error(TypeError, f"x must be complex, got {x.dtype}. A magnitude needs a phase too.")
    size, hop, width = _frame_sizes(n_fft, hop_length, win_length)
    if hop > width:
        raise error(ValueError, f"hop_length must be at most win_length, {width}, got {hop}.")
    weights = _as_window(window, width)
    onesided, is_real = as_flag(onesided, "onesided"), not as_flag(return_complex, "return_complex")
    if is_real:
        assert_real(weights, "window", "a complex one needs return_complex=True")
    elif onesided:
        raise error(ValueError, "return_complex=True needs all the bins, and onesided=False.")
    bins = size // 2 + 1 if onesided else size
    assert_axis_size(x, "x", -2, bins, f"for n_fft={size} and onesided={onesided}")
    check_not_empty(x.shape, (x.ndim - 1,), "x", "a signal")
    start, reach = size // 2 if as_flag(center, "center") else 0, (x.shape[-1] - 1) * hop + size
    samples = reach - 2 * start if length is None else as_size(length, "length", minimum=0)
    check_result_size((*x.shape[:-2], samples))
    stop = jax.core.min_dim(start + samples, reach)
    if is_readable(window) and is_static(x.shape[-1], stop):
        host = np.ones(width) if window is None else np.asarray(window)
        host = host.astype(complex if is_complex(host.dtype) else float)
        check_envelope(np.pad(host, _margins(width, size)), hop, x.shape[-1], start, stop)
    return over_batch_shards(
        _synthesise,
        tuple(range(x.ndim - 2)),
        x,
        weights,
        size=size,
        hop=hop,
        span=(start, stop),
        samples=samples,
        normalized=as_flag(normalized, "normalized"),
        is_real=is_real,
        dtype=common_float_dtype(x, weights),
    )


@compiled
def _synthesise(
    x: Array,
    window: Array,
    *,
    size: int,
    hop: int,
    span: tuple[int, Size],
    samples: Size,
    normalized: bool,
    is_real: bool,
    dtype: DType,
) -> Array:
    spectra, dtype = cast(x, dtype).mT, real_dtype(dtype) if is_real else dtype
    if samples == 0:
        return jnp.zeros((*x.shape[:-2], 0), dtype)
    count = x.shape[-1]
    if is_static(count, span[1]):  # Later frames start beyond the result.
        count = min(count, -(-span[1] // hop))
        spectra = spectra[..., :count, :]
    if is_real:
        frames = inverse_real_dft(resized(spectra, (size // 2 + 1,)), (size,))
    else:
        frames = complex_dft(spectra, 1, inverse=True)
    window = jnp.pad(cast(window, dtype), _margins(window.size, size))
    window, gains = synthesis_weights(window, hop, count, *span)
    signal = lax.slice_in_dim(overlap_add(broadcast_product(frames, window), hop), *span, axis=-1)
    signal = broadcast_product(signal, scaled(gains, size**0.5 if normalized else 1))
    return resized(signal, (samples,))
