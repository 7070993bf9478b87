"""A convolution as matrix products: one for each tap, batched over the groups."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.dtypes import cast, widen
from jaxops._core.sharding import vary_like
from jaxops._core.sizes import is_static
from jaxops._numerics.sums import product, total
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
    sum_in_runs,
)

# If a matrix product has fewer rows or columns than this, XLA may add its terms one by one.
_NARROW = 4
# From this many terms on, a product is clear of the bug in `workarounds.unfused`.
_WIDE = 8


def can_run(form: Form, *, conv: Convolution) -> bool:
    """Whether the responses or the filters are wanted, at static sizes."""
    return form.images is not None and has_static_sizes(form, conv)


def by_taps(form: Form, *, conv: Convolution) -> Array:
    """The form's derivative by its responses or its filters. It holds one tap's pixels at once."""
    (batch, channels, filters), groups = sizes_of(form, conv), conv.groups
    windows, shape = conv.windows, missing_shape(form, conv)
    inner = windows._replace(axes=tuple(range(2, len(shape))))
    images = padded(_by_group(form.images, windows, groups), inner)
    taps = np.array(list(all_taps(windows)), np.int32)

    def pixels(tap: Array) -> Array:
        return read_tap(images, inner, jnp.unstack(tap))

    if form.filters is None:
        responses = _by_group(form.responses, windows, groups)
        found = lax.map(lambda tap: _filters_at_tap(pixels(tap), responses, conv.precision), taps)
        return cast(found.transpose(1, 3, 2, 0).reshape(shape), form.dtype)

    def add_tap(sums: Array, item: Any) -> tuple[Array, None]:
        tap, matrices = item
        if channels == 1:  # As an elementwise product, it fuses with the slice and the sum.
            return sums + pixels(tap) * jnp.expand_dims(matrices, inner.axes), None
        rows = lax.collapse(pixels(tap), 1, images.ndim - 1)
        terms = jnp.einsum("grc,gcm->grm", rows, matrices, precision=conv.precision)
        return sums + terms.reshape(sums.shape), None

    weights = widen(form.filters).reshape(groups, filters, channels, -1).transpose(3, 0, 2, 1)
    zeros = vary_like(jnp.zeros((groups, batch, *windows.counts, filters), images.dtype), form)
    found = sum_in_runs(add_tap, zeros, (taps, weights))
    found = jnp.moveaxis(found, (0, -1), (windows.channel, windows.channel + 1))
    return cast(found.reshape(shape), form.dtype)


def _by_group(x: Array, windows: Windows, groups: int) -> Array:
    """Images as (groups, N, *spatial, channels of a group), in at least float32."""
    axis = windows.channel
    return jnp.moveaxis(split_axis(widen(x), axis, groups), (axis, axis + 1), (0, -1))


def _filters_at_tap(pixels: Array, responses: Array, precision: str) -> Array:
    """The sum of the outer products of each pixel's channels, for arrays from `_by_group`."""
    pair, multiply = (pixels, responses), functools.partial(jnp.einsum, precision=precision)
    if min(x.shape[-1] for x in pair) >= _NARROW:
        return multiply("grc,grm->gcm", *(lax.collapse(x, 1, x.ndim - 1) for x in pair))
    count = -(-math.prod(pixels.shape[2:-1]) // MAX_TERMS)

    def by_chunks(*pair: Array) -> Array:
        chunks = (in_chunks(lax.collapse(x, 2, x.ndim - 1), 2, count) for x in pair)
        return total(multiply("gnkrc,gnkrm->gnkcm", *chunks), (1, 2))

    # Fused with the slicing of the tap, the chunks take five times as long.
    return materialised(by_chunks, *pair)


def is_pointwise(form: Form, *, conv: Convolution) -> bool:
    """Whether `by_images` applies: the filters have one tap, and the channels come first."""
    return can_run(form, conv=conv) and conv.windows.taps == 1 and conv.windows.channel == 1


def by_images(form: Form, *, conv: Convolution) -> Array:
    """A pointwise convolution as a product for each image and group, with no transposition."""
    (batch, channels, filters), groups = sizes_of(form, conv), conv.groups
    windows, pixels = conv.windows, math.prod(conv.windows.counts)
    images = read_tap(padded(widen(form.images), windows), windows, next(all_taps(windows)))
    images = images.reshape(batch, groups, channels, pixels)

    def apply(weights: Array, images: Array) -> Array:
        weights = jnp.broadcast_to(weights, (batch, *weights.shape))
        return jnp.einsum("ngmc,ngcp->ngmp", weights, images, precision=conv.precision)

    if form.filters is None:
        responses = widen(form.responses).reshape(batch, groups, filters, pixels)
        by_image = jnp.einsum("ngmp,ngcp->ngmc", responses, images, precision=conv.precision)
        found = total(by_image, (0,))
    else:
        found = materialised(apply, widen(form.filters).reshape(groups, filters, channels), images)
    return cast(found.reshape(missing_shape(form, conv)), form.dtype)


def is_matrix_product(form: Form, *, conv: Convolution) -> bool:
    """Whether `at_once` applies: each pixel is a window, and the channels come last."""
    axes, sizes = conv.windows.axes, sizes_of(form, conv)
    is_wide = is_static(conv.groups, *sizes[1:]) and min(sizes[1:]) >= _WIDE
    return conv.windows.are_pixels and is_wide and axes[0] == 1


def at_once(form: Form, *, conv: Convolution) -> Array:
    """Any of the form's derivatives as one matrix product, batched if there are several groups."""
    shape, channel = missing_shape(form, conv), conv.windows.channel
    is_grouped = conv.groups > 1

    def by_group(x: Array, axis: int) -> Array:
        return split_axis(x, axis, conv.groups) if is_grouped else x

    def multiplying(summed: Any, groups: tuple[int, int]) -> Callable[[Array, Array], Array]:
        batch = [(axis,) if is_grouped else () for axis in groups]
        return lambda x, y: lax.dot_general(x, y, (summed, (batch[0], batch[1])), conv.precision)

    if form.filters is None:
        pixels = tuple(range(channel))
        return product(
            multiplying((pixels, pixels), (channel, channel)),
            by_group(form.responses, channel),
            by_group(form.images, channel),
            terms=math.prod(form.images.shape[:-1]),
            results=math.prod(shape),
        ).reshape(shape)
    rows = by_group(form.responses if form.images is None else form.images, channel)
    matrices = by_group(form.filters.reshape(form.filters.shape[:2]), 0)
    summed = (rows.ndim - 1,), (matrices.ndim - (2 if form.images is None else 1),)
    found = multiplying(summed, (channel, 0))(rows, matrices)
    return jnp.moveaxis(found, 0, channel).reshape(shape) if is_grouped else found
