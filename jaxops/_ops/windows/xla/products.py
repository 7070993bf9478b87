"""A convolution as matrix products: one for each tap, batched over the groups."""

import functools
import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.dtypes import cast, widen
from jaxops._core.sharding import vary_like
from jaxops._numerics.sums import total
from jaxops._numerics.workarounds import materialised
from jaxops._ops.windows.form import Convolution, Form, has_static_sizes, missing_shape, sizes_of
from jaxops._ops.windows.geometry import Windows
from jaxops._ops.windows.xla.taps import all_taps, padded, read_tap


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
    multiply = functools.partial(jnp.einsum, precision=conv.precision)

    def pixels(tap: Array) -> Array:
        return read_tap(images, inner, jnp.unstack(tap))

    def as_rows(x: Array) -> Array:
        return lax.collapse(x, 1, x.ndim - 1)

    if form.filters is None:
        responses = as_rows(_by_group(form.responses, windows, groups))
        found = lax.map(lambda tap: multiply("grc,grm->gcm", as_rows(pixels(tap)), responses), taps)
        return cast(found.transpose(1, 3, 2, 0).reshape(shape), form.dtype)

    def add_tap(sums: Array, item: Any) -> tuple[Array, None]:
        tap, matrices = item
        if channels == 1:  # As an elementwise product, it fuses with the slice and the sum.
            return sums + pixels(tap) * jnp.expand_dims(matrices, inner.axes), None
        return sums + multiply("grc,gcm->grm", as_rows(pixels(tap)), matrices).reshape(
            sums.shape
        ), None

    weights = widen(form.filters).reshape(groups, filters, channels, -1).transpose(3, 0, 2, 1)
    zeros = vary_like(jnp.zeros((groups, batch, *windows.counts, filters), images.dtype), form)
    found = lax.scan(add_tap, zeros, (taps, weights))[0]
    found = jnp.moveaxis(found, (0, -1), (windows.channel, windows.channel + 1))
    return cast(found.reshape(shape), form.dtype)


def _by_group(x: Array, windows: Windows, groups: int) -> Array:
    """Images as (groups, N, *spatial, channels of a group), in at least float32."""
    axis = windows.channel
    x = widen(x).reshape(*x.shape[:axis], groups, x.shape[axis] // groups, *x.shape[axis + 1 :])
    return jnp.moveaxis(x, (axis, axis + 1), (0, -1))


def is_pointwise(form: Form, *, conv: Convolution) -> bool:
    """Whether `by_images` applies: the filters have one tap, and the channels come first."""
    return can_run(form, conv=conv) and conv.windows.taps == 1 and conv.windows.channel == 1


def by_images(form: Form, *, conv: Convolution) -> Array:
    """A pointwise convolution as a product for each image and group, with no transposition."""
    (batch, channels, filters), groups = sizes_of(form, conv), conv.groups
    windows, pixels = conv.windows, math.prod(conv.windows.counts)
    images = read_tap(padded(widen(form.images), windows), windows, next(all_taps(windows)))
    images = images.reshape(batch, groups, channels, pixels)
    multiply = functools.partial(jnp.einsum, precision=conv.precision)

    def apply(weights: Array, images: Array) -> Array:
        weights = jnp.broadcast_to(weights, (batch, *weights.shape))
        return multiply("ngmc,ngcp->ngmp", weights, images)

    if form.filters is None:
        responses = widen(form.responses).reshape(batch, groups, filters, pixels)
        found = total(multiply("ngmp,ngcp->ngmc", responses, images), (0,))
    else:
        found = materialised(apply, widen(form.filters).reshape(groups, filters, channels), images)
    return cast(found.reshape(missing_shape(form, conv)), form.dtype)
