"""A convolution with few terms for each result, such as a depthwise one, as a sum of slices.

XLA fuses the slices into one vectorised loop. Its own grouped convolution on CPU is a scalar loop,
which is about a hundred times as slow.
"""

import functools
import math
import operator
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.dtypes import cast, widen
from jaxops._core.sizes import with_size
from jaxops._numerics.sums import total
from jaxops._numerics.workarounds import materialised
from jaxops._ops.windows.form import Convolution, Form, has_static_sizes, missing_shape, sizes_of
from jaxops._ops.windows.geometry import Windows
from jaxops._ops.windows.xla.taps import (
    MAX_TERMS,
    all_taps,
    in_chunks,
    padded,
    read_tap,
    split_axis,
)

# More slices than this take too long to compile.
_MAX_SLICES = 64


def can_run(form: Form, *, conv: Convolution) -> bool:
    """Whether the responses or the filters are wanted, and there are few enough slices."""
    if form.images is None or not has_static_sizes(form, conv):
        return False
    return sizes_of(form, conv).channels * conv.windows.taps <= _MAX_SLICES


def convolve(form: Form, *, conv: Convolution) -> Array:
    """The form's derivative by its responses or its filters."""
    images, windows, groups = widen(form.images), conv.windows, conv.groups
    (_, channels, filters), shape = sizes_of(form, conv), missing_shape(form, conv)
    # The innermost axis is the one that is vectorised, so it must not be a group's few channels.
    channel = windows.channel if channels == filters == 1 else 1
    inner = windows if channel != 1 else windows._replace(axes=tuple(range(2, images.ndim)))
    images = padded(jnp.moveaxis(images, windows.channel, channel), inner)
    if form.responses is None:
        weights = widen(form.filters).reshape(groups, filters, -1).transpose(2, 0, 1)
        found = materialised(functools.partial(_responses, windows=inner), images, weights)
        return cast(jnp.moveaxis(found, channel, windows.channel), form.dtype)
    responses = jnp.moveaxis(widen(form.responses), windows.channel, channel)
    dots = functools.partial(_filters_by_image, windows=inner, groups=groups)
    return cast(total(materialised(dots, images, responses), (0,)).reshape(shape), form.dtype)


def _slices(images: Array, windows: Windows, groups: int) -> list[Array]:
    """For each channel of a group and each tap, what it reads, with size 1 for the filters."""
    axis = windows.channel
    taps = [split_axis(read_tap(images, windows, t), axis, groups) for t in all_taps(windows)]
    channels = range(images.shape[axis] // groups)
    return [lax.slice_in_dim(tap, c, c + 1, axis=axis + 1) for c in channels for tap in taps]


def _responses(images: Array, weights: Array, *, windows: Windows) -> Array:
    axis, (_, groups, filters) = windows.channel, weights.shape
    shape = with_size(with_size((1,) * (images.ndim + 1), axis, groups), axis + 1, filters)
    pairs = zip(_slices(images, windows, groups), jnp.unstack(weights), strict=True)
    found = functools.reduce(operator.add, (pixels * w.reshape(shape) for pixels, w in pairs))
    return lax.collapse(found, axis, axis + 2)


def _filters_by_image(images: Array, responses: Array, *, windows: Windows, groups: int) -> Array:
    """Each image's share, of shape (N, groups, filters, slices), from one pass over both arrays."""
    responses = split_axis(responses, windows.channel, groups)
    terms = [pixels * responses for pixels in _slices(images, windows, groups)]
    return _stacked_sums(terms, [axis + (axis > windows.channel) for axis in windows.axes])


def _stacked_sums(terms: list[Array], axes: list[int]) -> Array:
    """Each array's sum over adjacent `axes`, along a new last axis.

    A reduction of several arrays adds term by term, so a long one goes in chunks.
    """
    first, *rest = axes
    rows, per_row = terms[0].shape[first], math.prod(terms[0].shape[axis] for axis in rest)
    if per_row > MAX_TERMS:
        return total(_stacked_sums(terms, rest), (first,))
    if rows * per_row > MAX_TERMS:
        count = -(-rows // (MAX_TERMS // per_row))
        chunks = [in_chunks(x, first, count) for x in terms]
        return total(_stacked_sums(chunks, [axis + 1 for axis in axes]), (first,))

    def add(a: Sequence[Array], b: Sequence[Array]) -> list[Array]:
        return list(map(lax.add, a, b))

    return jnp.stack(lax.reduce(terms, [np.zeros((), terms[0].dtype)] * len(terms), add, axes), -1)
