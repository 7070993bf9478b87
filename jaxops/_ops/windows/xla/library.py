"""A convolution and its two gradients by XLA's own convolution, for any sizes and platform."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.sharding import vary_like
from jaxops._core.sizes import is_static
from jaxops._numerics.workarounds import with_wide_padding
from jaxops._ops.windows.form import Convolution, Form, missing_shape
from jaxops._ops.windows.xla.taps import pad_axis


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
