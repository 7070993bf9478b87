"""The maximum of each window and its index, in XLA."""

import functools
import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.axes import Axes
from jaxops._core.dtypes import extreme_identity, is_inexact
from jaxops._core.indices import size_like
from jaxops._core.sharding import vary_like
from jaxops._core.sizes import MAX_AXIS
from jaxops._numerics.workarounds import from_ordered_bits, materialised, ordered_bits
from jaxops._ops.windows.geometry import Windows
from jaxops._ops.windows.xla.taps import all_taps, padded, read_tap, reduce_windows

NO_INDEX = np.int32(MAX_AXIS)
# More slices than this take too long to compile.
_MAX_SLICES = 32


def keys_of(x: Array) -> Array:
    """Integers that sort like `x`, because XLA's maximum of many floats can lose a NaN."""
    return ordered_bits(jnp.where(x == 0, 0, x) if is_inexact(x.dtype) else x, "max")


def pixel_indices(x: Array, axes: Axes) -> Array:
    """Each element's flat index in its image."""
    indices = lax.broadcasted_iota(jnp.int32, x.shape, axes[0])
    for axis in axes[1:]:
        indices *= size_like(x.shape[axis], indices)
        indices += lax.broadcasted_iota(jnp.int32, x.shape, axis)
    return vary_like(indices, x)


def first_largest(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
    """The (key, index) pair with the larger key; on a tie, the one with the smaller index."""
    # With symbolic sizes, a reducer cannot call `jnp.where`.
    a_wins = (a[0] > b[0]) | ((a[0] == b[0]) & (a[1] < b[1]))
    return lax.select(a_wins, a[0], b[0]), lax.select(a_wins, a[1], b[1])


def by_library(x: Array, *, windows: Windows) -> tuple[Array, Array]:
    """The maxima and their indices, as separate reductions so that XLA can drop an unused one."""
    keys, indices = keys_of(x), pixel_indices(x, windows.axes)
    start = extreme_identity(keys.dtype, "max")
    argmax = reduce_windows((keys, indices), (start, NO_INDEX), first_largest, windows)[1]
    return from_ordered_bits(reduce_windows(keys, start, lax.max, windows), x.dtype), argmax


def can_shift(x: Array, *, windows: Windows) -> bool:
    """Whether `by_shifts` applies. Only for floats is the padding's key below every pixel's."""
    return is_inexact(x.dtype) and windows.is_static and windows.taps <= _MAX_SLICES


def by_shifts(x: Array, *, windows: Windows) -> tuple[Array, Array]:
    """The same from a slice for each tap, which XLA fuses into a vectorised loop."""
    keys = keys_of(x)
    lowest = extreme_identity(keys.dtype, "max")
    sizes = [w.size for w in windows.along]
    pitches = [math.prod(sizes[i + 1 :]) for i in range(len(sizes))]

    def of_padded(keys: Array) -> tuple[Array, Array]:
        taps = {tap: read_tap(keys, windows, tap) for tap in all_taps(windows)}
        best = functools.reduce(lax.max, taps.values())
        offsets = jnp.zeros(best.shape, np.int32)
        for tap, candidate in reversed(taps.items()):
            offsets = jnp.where(candidate == best, np.int32(np.dot(tap, pitches)), offsets)
        for axis, w, pitch in zip(*windows, pitches, strict=True):
            starts = lax.broadcasted_iota(np.int32, best.shape, axis) * w.stride - w.before
            offsets += starts * pitch
        return from_ordered_bits(best, x.dtype), jnp.where(best == lowest, NO_INDEX, offsets)

    return materialised(of_padded, padded(keys, windows, lowest))
