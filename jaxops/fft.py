"""Discrete Fourier transforms."""

from jaxops._ops.fourier.complex_transforms import fft, fft2, fftn, ifft, ifft2, ifftn
from jaxops._ops.fourier.frequencies import fftfreq, fftshift, ifftshift, rfftfreq
from jaxops._ops.fourier.real_transforms import irfft, irfft2, irfftn, rfft, rfft2, rfftn

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]
