"""Calls of the kernels of convolutions and pools, which take channels last along three axes."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._core.dtypes import accumulation_dtype, cast, widen
from jaxops._core.sizes import MAX_AXIS, Shape, is_static
from jaxops._native import library
from jaxops._native.calls import call, is_native_float
from jaxops._numerics.sums import total
from jaxops._ops.windows.form import (
    Convolution,
    Epilogue,
    Form,
    has_static_sizes,
    missing_shape,
    sizes_of,
    terms_per_result,
)
from jaxops._ops.windows.geometry import WindowAxis, Windows
from jaxops._ops.windows.xla.means import divisors_of
from jaxops._ops.windows.xla.taps import MAX_TERMS

_AXES = 3
_UNIT = WindowAxis(size=1, kernel=1, stride=1, dilation=1, before=0, after=0, count=1)
# A convolution adds blocks of terms one by one, so a longer sum would lose digits.
_MAX_SUM = 2**22
_MIN_PLANE = 512
# The width of a panel in `products/product.h`. The kernel refuses any other.
_PANEL_BYTES = {"portable": 32, "avx2": 64, "avx512": 256}
# XLA does not fold constants that are much larger.
_MAX_FOLDED = 2**24


def _options(windows: Windows) -> dict[str, Any]:
    along = (*(_UNIT,) * (_AXES - len(windows.along)), *windows.along)
    names = "kernel", "stride", "dilation", "before"
    return {f"{name}{i}": int(getattr(w, name)) for i, w in enumerate(along, 1) for name in names}


def _stored_shape(shape: Shape, windows: Windows) -> Shape:
    sizes = [shape[axis] for axis in windows.axes]
    return (shape[0], *(1,) * (_AXES - len(sizes)), *sizes, shape[windows.channel])


def _transposed(matrices: Array) -> Array:
    items, rows, columns = matrices.shape
    if 1 in (rows, columns):
        return matrices.mT
    result = jax.ShapeDtypeStruct((items, columns, rows), matrices.dtype)
    return call("transpose_matrices", result, matrices)


def _stored(x: Array, windows: Windows) -> Array:
    """Images as the kernels take them."""
    shape, x = _stored_shape(x.shape, windows), widen(x)
    return (_transposed(x.reshape(*x.shape[:2], -1)) if windows.channel == 1 else x).reshape(shape)


def _restored(x: Array, shape: Shape, windows: Windows) -> Array:
    """The inverse of `_stored`, but for the dtype."""
    if windows.channel == 1:
        x = _transposed(x.reshape(x.shape[0], -1, x.shape[-1]))
    return x.reshape(shape)


def can_convolve(form: Form, *_: Any, conv: Convolution, **__: Any) -> bool:
    """Whether the kernels take these operands."""
    is_real = is_native_float(accumulation_dtype(form.dtype))
    if not (is_real and has_static_sizes(form, conv)):
        return False
    return conv.windows.taps <= MAX_AXIS and terms_per_result(form, conv) <= _MAX_SUM


def has_planes(form: Form, conv: Convolution) -> bool:
    """Whether it is pointwise with channels first, and each channel's plane is large."""
    pixels = math.prod(conv.windows.counts)
    fits = pixels >= max(_MIN_PLANE, *sizes_of(form, conv)[1:])
    return conv.windows.are_pixels and conv.windows.channel == 1 and conv.groups == 1 and fits


def _product(left: Array, right: Array, *, transposes_right: bool, precision: str) -> Array:
    """`left @ right` or `left @ right.T`, as a pointwise convolution or its transpose.

    The rows of `left` are the pixels of one image, and `right` holds the filters.
    """
    pixels, filters = left[None], right[..., None]
    form = Form(pixels, filters, None) if transposes_right else Form(None, filters, pixels)
    line = _UNIT._replace(size=len(left), count=len(left))
    return convolve(form, conv=Convolution(Windows((1,), (line,)), 1, precision))


def _by_planes(form: Form, conv: Convolution) -> Array:
    """A matrix product for each image, which needs no transposition.

    With channels first, an image is a matrix that has a row for each channel's plane.
    """
    images, filters, responses = jax.tree.map(lambda x: widen(x).reshape(*x.shape[:2], -1), form)
    product = functools.partial(
        _product, transposes_right=filters is None, precision=conv.precision
    )
    if filters is None:
        return total(jax.vmap(product)(responses, images), (0,))
    matrix = filters.squeeze(2)
    matrix, planes = (matrix, images) if responses is None else (matrix.T, responses)
    return jax.vmap(product, (None, 0))(matrix, planes)


def _panels(filters: Array, conv: Convolution) -> Array | None:
    """A matrix of constant filters as the kernel would pack it, or None to let the kernel do so.

    XLA folds these operations, so the filters are packed once, while the program compiles.
    """
    width = _PANEL_BYTES[str(library.instruction_set)] // filters.dtype.itemsize
    fits = conv.groups == 1 and len(filters) >= width and filters.size <= _MAX_FOLDED
    if not (conv.has_constant_filters and fits):
        return None
    filters = jnp.pad(filters, ((0, -len(filters) % width), (0, 0)))
    return filters.reshape(-1, width, filters.shape[1]).mT


def convolve(
    form: Form, epilogue: Epilogue | None = None, *, conv: Convolution, activation: str = "none"
) -> Array:
    """The form's derivative by its missing factor. That by the filters can have no epilogue."""
    windows, shape, dtype = conv.windows, missing_shape(form, conv), accumulation_dtype(form.dtype)
    if epilogue is None and has_planes(form, conv):
        return cast(_by_planes(form, conv).reshape(shape), form.dtype)
    options = {**_options(windows), "groups": int(conv.groups)}
    images = [_stored(x, windows) for x in (form.images, form.responses) if x is not None]
    if form.filters is None:
        result = jax.ShapeDtypeStruct((shape[0], math.prod(shape[1:])), dtype)
        return cast(call("filter_gradient", result, *images, **options).reshape(shape), form.dtype)
    epilogue = epilogue or Epilogue()
    scale, shift, residual = epilogue
    filters = widen(form.filters).reshape(len(form.filters), -1)
    panels = None if form.images is None else _panels(filters, conv)
    found = call(
        "convolve",
        jax.ShapeDtypeStruct(_stored_shape(shape, windows), dtype),
        *images,
        filters if panels is None else panels,
        *jax.tree.map(widen, (scale, shift)),
        None if residual is None else _stored(residual, windows),
        **options,
        **{name: x is not None for name, x in epilogue._asdict().items()},
        transposed=form.images is None,
        packed=panels is not None,
        activation=activation,
    )
    return cast(_restored(found, shape, windows), form.dtype)


def can_pool(x: Array, *, windows: Windows, **_: Any) -> bool:
    """Whether the kernels take these images and windows."""
    if not (is_native_float(x.dtype) and windows.is_static and is_static(*x.shape) and x.size):
        return False
    return windows.taps <= MAX_TERMS and math.prod(w.size for w in windows.along) < MAX_AXIS


def window_maxima(x: Array, *, windows: Windows) -> tuple[Array, Array]:
    """The step of that name."""
    shape = windows.result_shape(x.shape[0], x.shape[windows.channel])
    types = [jax.ShapeDtypeStruct(_stored_shape(shape, windows), t) for t in (x.dtype, np.int32)]
    maxima, indices = call("window_maxima", types, _stored(x, windows), **_options(windows))
    if windows.channel == 1:  # The kernel that transposes takes only floats.
        indices = jnp.moveaxis(indices, -1, 1)
    return _restored(maxima, shape, windows), indices.reshape(shape)


def spread_maxima(g: Array, indices: Array, *, windows: Windows) -> Array:
    """The step of that name. With channels first, each plane is an image of one channel."""
    shape = windows.image_shape(g.shape[0], g.shape[windows.channel])
    items, channels = math.prod(shape[: windows.axes[0]]), math.prod(shape[windows.axes[-1] + 1 :])
    result = jax.ShapeDtypeStruct(
        (items, math.prod(shape) // (items * channels), channels), g.dtype
    )
    arrays = (a.reshape(items, -1, channels) for a in (g, indices))
    return call("spread_maxima", result, *arrays).reshape(shape)


def window_means(x: Array, *, windows: Windows, backward: bool, **options: Any) -> Array:
    """The step of that name."""
    shape_of = windows.image_shape if backward else windows.result_shape
    shape = shape_of(x.shape[0], x.shape[windows.channel])
    divisors = jnp.broadcast_to(
        divisors_of(windows, x.dtype, **options), windows.result_shape(1, 1)
    )
    found = call(
        "window_means",
        jax.ShapeDtypeStruct(_stored_shape(shape, windows), x.dtype),
        _stored(x, windows),
        divisors.ravel(),
        **_options(windows),
        transposed=backward,
    )
    return _restored(found, shape, windows)
