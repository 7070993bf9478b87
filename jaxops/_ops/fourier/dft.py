"""Transforms over the last axes of an array, on top of XLA's FFT.

As in XLA, an inverse transform divides by the number of points, and a forward one does not.
"""

import functools
import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.broadcasting import with_rank
from jaxops._core.dtypes import DType, accumulation_dtype, is_complex, real_dtype
from jaxops._core.sizes import Shape
from jaxops._numerics.workarounds import row_major_fft, unsplit_fft
from jaxops._ops.fourier.linear import linear_map

# The most axes that one call of XLA's FFT takes.
_MAX_AXES = 3


def complex_dtype(dtype: DType) -> DType:
    """The dtype of a spectrum of inexact values. Half types have no complex dtype of their own."""
    return np.promote_types(accumulation_dtype(dtype), np.complex64)


def resized(x: Array, sizes: Shape) -> Array:
    """`x` with its last axes cut to `sizes`, or padded at the end with zeros."""
    shape = (*x.shape[: x.ndim - len(sizes)], *sizes)
    padding = [(0, new - old, 0) for new, old in zip(shape, x.shape, strict=True)]
    return x if shape == x.shape else lax.pad(x, np.zeros((), x.dtype), padding)


def scaled(x: Array, factor: Any) -> Array:
    """`x` times a real number, or a real vector along its last axis."""
    if np.ndim(factor) == 0 and factor == 1:
        return x
    factor = with_rank(jnp.asarray(factor, real_dtype(x.dtype)), x.ndim)
    # A complex product is slower, and would make NaN of an infinity.
    return lax.complex(x.real * factor, x.imag * factor) if is_complex(x.dtype) else x * factor


def complex_dft(x: Array, rank: int, *, inverse: bool, skip: int = 0) -> Array:
    """The transform of complex `x` over its last `rank` axes, except the last `skip` of them."""
    fft = functools.partial(row_major_fft, kind=lax.FftType.IFFT) if inverse else unsplit_fft
    axes = range(-rank, -skip)
    for stop in range(len(axes), 0, -_MAX_AXES):
        group = axes[max(stop - _MAX_AXES, 0) : stop]
        last = range(-len(group), 0)
        x = jnp.moveaxis(x, group, last)
        transform = functools.partial(fft, lengths=x.shape[-len(group) :])
        x = jnp.moveaxis(linear_map(transform, transform, x), last, group)  # It is symmetric.
    return x


def real_dft(x: Array, rank: int) -> Array:
    """The transform of real `x` over its last `rank` axes, with n // 2 + 1 bins along the last."""
    lengths = x.shape[-rank:][-_MAX_AXES:]

    def transpose(g: Array) -> Array:
        return _irfft(scaled(g.conj(), math.prod(lengths) / _multiplicity(lengths[-1])), lengths)

    spectrum = linear_map(functools.partial(_rfft, lengths=lengths), transpose, x)
    return complex_dft(spectrum, rank, inverse=False, skip=len(lengths))


def inverse_real_dft(x: Array, lengths: tuple[int, ...]) -> Array:
    """The inverse of `real_dft`, for a signal whose last axes have `lengths`."""
    rank, lengths = len(lengths), lengths[-_MAX_AXES:]

    def transpose(g: Array) -> Array:
        return scaled(_rfft(g, lengths).conj(), _multiplicity(lengths[-1]) / math.prod(lengths))

    x = complex_dft(x, rank, inverse=True, skip=len(lengths))
    return linear_map(functools.partial(_irfft, lengths=lengths), transpose, x)


def _multiplicity(length: int) -> np.ndarray:
    """How often each bin of a half spectrum occurs in the whole: 2, or 1 if it mirrors itself."""
    return np.where(2 * np.arange(length // 2 + 1) % length == 0, 1, 2)


def _rfft(x: Array, lengths: tuple[int, ...]) -> Array:
    return row_major_fft(x, lax.FftType.RFFT, lengths)


def _irfft(x: Array, lengths: tuple[int, ...]) -> Array:
    return lax.platform_dependent(
        x,
        cpu=lambda x: row_major_fft(x, lax.FftType.IRFFT, lengths),
        default=functools.partial(irfft_of_any_spectrum, lengths=lengths),
    )


def irfft_of_any_spectrum(x: Array, lengths: tuple[int, ...]) -> Array:
    """XLA's inverse real transform, after zeroing the imaginary parts that it should ignore.

    No real signal has them, but a cotangent or a network's output does. At some lengths cuFFT mixes
    them into the result: https://github.com/pytorch/pytorch/issues/154496
    """
    x = complex_dft(x, len(lengths), inverse=True, skip=1)
    is_paired = with_rank(jnp.asarray(_multiplicity(lengths[-1]) == 2), x.ndim)
    x = lax.complex(x.real, jnp.where(is_paired, x.imag, 0))
    return row_major_fft(x, lax.FftType.IRFFT, lengths[-1:])
