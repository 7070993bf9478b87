"""Fourier transforms, and the frames of a signal."""

from typing import Any

import jax

import jaxops
from jaxops import fft
from jaxops._core.axes import as_axis
from jaxops._core.sizes import Size, surely_less
from jaxops._models.operands import Tensor
from jaxops._models.registry import translates

# The norm with which a transform in the other direction has the same factor.
_OPPOSITE = {"backward": "forward", "forward": "backward", "ortho": "ortho"}
_NORMS = {"normalization": tuple(_OPPOSITE)}


@translates("fft_c2c", accepts=_NORMS)
def fft_c2c(x: Tensor, *, axes: tuple[int, ...], normalization: str, forward: bool) -> Any:
    """A whole spectrum, or its inverse."""
    return (fft.fftn if forward else fft.ifftn)(x, None, axes, normalization)


@translates("fft_r2c", accepts=_NORMS)
def fft_r2c(
    x: Tensor, *, axes: tuple[int, ...], normalization: str, forward: bool, onesided: bool
) -> Any:
    """One side of an inverse transform is `ihfft`."""
    if not onesided:
        return fft_c2c(x, axes=axes, normalization=normalization, forward=forward)
    if forward:
        return fft.rfftn(x, None, axes, normalization)
    return jaxops.conj(fft.rfftn(x, None, axes, _OPPOSITE[normalization]))


@translates("fft_c2r", accepts=_NORMS)
def fft_c2r(
    x: Tensor, *, axes: tuple[int, ...], normalization: str, forward: bool, last_dim_size: int = 0
) -> Any:
    """Forward, it is `hfft`. A size of 0 means the even one."""
    sizes = [x.shape[as_axis(axis, x.ndim)] for axis in axes[:-1]]
    s = [*sizes, last_dim_size] if last_dim_size else None
    if forward:
        return fft.irfftn(jaxops.conj(x), s, axes, _OPPOSITE[normalization])
    return fft.irfftn(x, s, axes, normalization)


@translates("fft_c2c_grad", accepts=_NORMS)
def fft_c2c_grad(grad: Tensor, *, axes: tuple[int, ...], normalization: str, forward: bool) -> Any:
    """The other direction, with the same factor."""
    return fft_c2c(grad, axes=axes, normalization=_OPPOSITE[normalization], forward=not forward)


@translates("fft_c2r_grad", accepts=_NORMS, ignores=["last_dim_size"])
def fft_c2r_grad(grad: Tensor, *, axes: tuple[int, ...], normalization: str, forward: bool) -> Any:
    """One side of the other direction. A frequency counts twice if its mirror image is left out."""
    options: dict[str, Any] = {"normalization": _OPPOSITE[normalization], "forward": not forward}
    side = fft_r2c(grad, axes=axes, onesided=True, **options)
    axis = as_axis(axes[-1], grad.ndim)
    frequencies = jax.lax.broadcasted_iota("int32", side.shape, axis)
    is_mirrored = (frequencies > 0) & (2 * frequencies < grad.shape[axis])
    return jaxops.where(is_mirrored, jaxops.scale(side, 2), side)


@translates("stft")
def stft(
    x: Tensor, window: Tensor, *, n_fft: int, hop_length: int, normalized: bool, onesided: bool
) -> Any:
    """The program has padded the signal and the window."""
    return jaxops.signal.stft(
        x, n_fft, hop_length, window=window, center=False, normalized=normalized, onesided=onesided
    )


def _samples(count: Size, length: Size, hop: int, axis: int) -> Any:
    """Each frame's places in the signal: (count, length) for axis 0, and else the transpose."""
    starts, steps = jaxops.arange(count) * hop, jaxops.arange(length)
    rows, columns = (starts, steps) if axis == 0 else (steps, starts)
    return jaxops.add(jaxops.unsqueeze(rows, 1), columns)


_FRAMING = {"axis": (0, -1), "hop_length": range(1, 2**31)}


@translates("frame", accepts=_FRAMING)
def frame(x: Tensor, *, frame_length: int, hop_length: int, axis: int) -> Any:
    """The axis becomes two, of which the outermost of the result counts the frames."""
    length = x.shape[axis]
    if surely_less(length, frame_length):
        raise ValueError(f"the signal has {length} samples, but a frame needs {frame_length}.")
    samples = _samples((length - frame_length) // hop_length + 1, frame_length, hop_length, axis)
    return jaxops.unflatten(jaxops.gather(x, jaxops.flatten(samples), axis), axis, samples.shape)


@translates("overlap_add", accepts=_FRAMING)
def overlap_add(x: Tensor, *, hop_length: int, axis: int) -> Any:
    """The transpose of `frame`."""
    count, length = x.shape[:2] if axis == 0 else x.shape[:-3:-1]
    total = (count - 1) * hop_length + length
    shape = (total, *x.shape[2:]) if axis == 0 else (*x.shape[:-2], total)
    values = jaxops.flatten(x, 0, 1) if axis == 0 else jaxops.flatten(x, -2)
    samples = jaxops.flatten(_samples(count, length, hop_length, axis))
    return jaxops.index_add(jaxops.zeros(shape, x.dtype), samples, axis, values)
