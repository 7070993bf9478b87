"""Cutting a signal into overlapping frames, and adding frames up into a signal.

Each is the other's transpose. Frames are copied as whole slices, and added as a few shifted arrays,
so neither pass of either scatters.
"""

import functools
import operator

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.sizes import Size
from jaxops._ops.fourier.dft import resized
from jaxops._ops.fourier.linear import linear_map

# The most arrays that one round of an overlap-add sums. It bounds the program's size at tiny hops.
_MAX_PIECES = 8


def frame(x: Array, size: int, hop: int) -> Array:
    """All whole frames of a signal (..., length), as an array of shape (..., count, size)."""
    length = x.shape[-1]
    cut = functools.partial(_cut, size=size, hop=hop, count=(length - size) // hop + 1)
    return linear_map(cut, functools.partial(_add, hop=hop, length=length), x)


def overlap_add(frames: Array, hop: int) -> Array:
    """The sum of frames (..., count, size) that start `hop` samples apart."""
    count, size = frames.shape[-2:]
    add = functools.partial(_add, hop=hop, length=(count - 1) * hop + size)
    return linear_map(add, functools.partial(_cut, size=size, hop=hop, count=count), frames)


def _cut(x: Array, *, size: int, hop: int, count: Size) -> Array:
    def at(start: Array) -> Array:
        return lax.dynamic_slice_in_dim(x, start, size, -1, allow_negative_indices=False)

    return jax.vmap(at, out_axes=-2)(hop * lax.iota(np.int32, count))


def _add(frames: Array, *, hop: int, length: Size) -> Array:
    while frames.shape[-1] > hop:
        frames = _folded(frames, hop)
    rows = resized(frames, (hop,))
    return resized(rows.reshape(*rows.shape[:-2], rows.shape[-2] * hop), (length,))


def _folded(frames: Array, hop: int) -> Array:
    """More and shorter frames with the same overlap-add.

    Each frame is cut into pieces of `step` hops, and piece i goes to the frame `i * step` later.
    """
    step = -(-frames.shape[-1] // (hop * _MAX_PIECES))
    pieces = jnp.split(frames, np.arange(step * hop, frames.shape[-1], step * hop), axis=-1)

    def shifted(i: int, piece: Array) -> Array:
        rows = (i * step, (len(pieces) - 1 - i) * step)
        columns = (0, step * hop - piece.shape[-1])
        return jnp.pad(piece, [*[(0, 0)] * (piece.ndim - 2), rows, columns])

    return functools.reduce(operator.add, (shifted(*each) for each in enumerate(pieces)))
