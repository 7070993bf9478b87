"""A convolution and its two gradients by XLA's own convolution, for any sizes and platform."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.dtypes import cast, widen
from jaxops._core.sharding import vary_like
from jaxops._core.sizes import is_static, with_size
from jaxops._numerics.workarounds import with_wide_padding
from jaxops._ops.windows.form import Convolution, Form, missing_shape, terms_per_result
from jaxops._ops.windows.xla.taps import MAX_RUN, MAX_TERMS, pad_axis, padded, sum_in_runs

# XLA's fast loop adds blocks of terms one by one, which keeps the digits of this many.
_MAX_BLOCKED_TERMS = 2**16


def has_long_sums(form: Form, conv: Convolution) -> bool:
    """Whether XLA would lose digits of the responses or the images, unless the taps are split."""
    taps = conv.windows.taps
    if not is_static(taps) or taps == 1:
        return False
    return taps > MAX_TERMS or terms_per_result(form, conv) > _MAX_BLOCKED_TERMS


def convolve(form: Form, *, conv: Convolution) -> Array:
    """The form's derivative by its missing factor."""
    if form.responses is None:
        correlate = _in_pieces if has_long_sums(form, conv) else _correlate
        return correlate(form.images, form.filters, conv)

    def of_missing(factor: Array) -> Array:
        images, filters = (factor if given is None else given for given in form[:2])
        return _correlate(images, filters, conv)

    example = vary_like(jnp.zeros(missing_shape(form, conv), form.dtype), form)
    return jax.linear_transpose(of_missing, example)(form.responses)[0]


def _in_pieces(images: Array, filters: Array, conv: Convolution) -> Array:
    """`_correlate` as a sum over pieces of the filters' longest axis, which keeps its digits."""
    windows, dtype = conv.windows, images.dtype
    images, filters = padded(widen(images), windows), widen(filters)
    longest = windows.kernel.index(max(windows.kernel))
    axis, w = windows.axes[longest], windows.along[longest]
    channels = filters.shape[1] if is_static(filters.shape[1]) else 1
    most_taps = min(MAX_RUN, MAX_TERMS // channels)
    length = max(most_taps * w.kernel // windows.taps, 1)

    def of_piece(first: Any, taps: int) -> Array:
        size = images.shape[axis] - (w.kernel - taps) * w.dilation
        pixels = lax.dynamic_slice_in_dim(images, first * w.dilation, size, axis)
        kernel = with_size(windows.kernel, longest, taps)
        along = tuple(
            each._replace(size=pixels.shape[at], kernel=own, before=0, after=0)
            for at, each, own in zip(*windows, kernel, strict=True)
        )
        piece = lax.dynamic_slice_in_dim(filters, first, taps, 2 + longest)
        return _correlate(pixels, piece, conv._replace(windows=windows._replace(along=along)))

    rest, shape = w.kernel % length, windows.result_shape(images.shape[0], filters.shape[0])
    found = sum_in_runs(
        lambda sums, item: (sums + of_piece(item[0], length), None),
        vary_like(jnp.zeros(shape, images.dtype), (images, filters)),
        [lax.iota(np.int32, w.kernel // length) * length],
    )
    return cast(found + of_piece(w.kernel - rest, rest) if rest else found, dtype)


def _correlate(images: Array, filters: Array, conv: Convolution) -> Array:
    (axes, along), margins = conv.windows, []
    for axis, w in zip(axes, along, strict=True):
        if is_static(w.before, w.after, w.span):
            # Leading padding beyond a filter's span is added explicitly, to work around an XLA bug.
            margins.append((min(w.before, w.span - 1), w.after))
            images = with_wide_padding(images, axis, w.before - margins[-1][0])
        else:  # JAX's convolution takes no symbolic padding.
            margins.append((0, 0))
            images = pad_axis(images, axis, w.before, w.after)
    layout = (0, conv.windows.channel, *axes)
    responses = lax.conv_general_dilated(
        images,
        filters,
        [w.stride for w in along],
        margins,
        rhs_dilation=[w.dilation for w in along],
        dimension_numbers=lax.ConvDimensionNumbers(layout, tuple(range(images.ndim)), layout),
        feature_group_count=conv.groups,
        precision=conv.precision,
    )
    shape = conv.windows.result_shape(images.shape[0], filters.shape[0])
    return responses if responses.shape == shape else lax.slice(responses, (0,) * len(shape), shape)
