"""The short-time Fourier transform and its inverse."""

from jaxops._ops.fourier.short_time import istft, stft

__all__ = ["istft", "stft"]
