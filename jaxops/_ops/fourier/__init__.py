"""Discrete Fourier transforms, and the short-time transform of a signal."""
