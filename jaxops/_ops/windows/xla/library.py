"""A convolution and its two gradients by XLA's own convolution, for any sizes and platform."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.sharding import vary_like
from jaxops._numerics.workarounds import with_wide_padding
from jaxops._ops.windows.form import Convolution, Form, missing_shape


def convolve(form: Form, *, conv: Convolution) -> Array:
    """The form's derivative by its missing factor."""
    if form.responses is None:
        return _correlate(form.images, form.filters, conv)

    def of_missing(factor: Array) -> Array:
        images, filters = (factor if given is None else given for given in form[:2])
        return _correlate(images, filters, conv)

    example = vary_like(jnp.zeros(missing_shape(form, conv), form.dtype), form)
    return jax.linear_transpose(of_missing, example)(form.responses)[0]


def _correlate(images: Array, filters: Array, conv: Convolution) -> Array:
    axes, along = conv.windows
    # Leading padding beyond a filter's span is added explicitly, to work around an XLA bug.
    spanned = [jax.core.min_dim(w.before, w.span - 1) for w in along]
    for axis, w, before in zip(axes, along, spanned, strict=True):
        images = with_wide_padding(images, axis, w.before - before)
    layout = (0, conv.windows.channel, *axes)
    responses = lax.conv_general_dilated(
        images,
        filters,
        [w.stride for w in along],
        [(before, w.after) for before, w in zip(spanned, along, strict=True)],
        rhs_dilation=[w.dilation for w in along],
        dimension_numbers=lax.ConvDimensionNumbers(layout, tuple(range(images.ndim)), layout),
        feature_group_count=conv.groups,
        precision=conv.precision,
    )
    shape = conv.windows.result_shape(images.shape[0], filters.shape[0])
    return responses if responses.shape == shape else lax.slice(responses, (0,) * len(shape), shape)
