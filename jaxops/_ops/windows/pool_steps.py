"""The steps of max and average pooling. Their arrays have at least 32 bits, and may be empty."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.dispatch import Implementation
from jaxops._core.indices import size_like
from jaxops._core.sharding import vary_like
from jaxops._core.sizes import is_static
from jaxops._core.steps import is_unsharded, merge_batch_axes, step
from jaxops._native.calls import native
from jaxops._ops.windows import native as kernels
from jaxops._ops.windows.geometry import Windows
from jaxops._ops.windows.xla import maxima, means
from jaxops._steps.along_axis import gather, scatter

# On smaller arrays XLA's own windows are quick enough, and they compile soonest.
_FEW_TERMS = 2**14
_FEW_CHANNELS, _MAX_OVERLAP = 8, 200


def _is_large(x: Array, *, windows: Windows, **_: Any) -> bool:
    shape = windows.result_shape(x.shape[0], x.shape[windows.channel])
    return math.prod(filter(is_static, (*shape, windows.taps))) >= _FEW_TERMS


def _kernel_is_faster(x: Array, *, windows: Windows, **_: Any) -> bool:
    """A kernel's vectors run along the channels, and it reads a pixel once for each window.

    Unless windows overlap, moving the channels last would take longer than XLA's whole pool.
    """
    overlap = math.prod(-(-w.kernel // w.stride) for w in windows.along)
    least = 2 if windows.channel == 1 else 1
    has_channels = x.shape[windows.channel] >= _FEW_CHANNELS
    return _is_large(x, windows=windows) and has_channels and least <= overlap <= _MAX_OVERLAP


def _flattened(x: Array, windows: Windows) -> Array:
    return lax.collapse(x, windows.axes[0], windows.axes[-1] + 1)


def _spread_by_scatter(g: Array, indices: Array, *, windows: Windows) -> Array:
    axis, shape = windows.axes[0], windows.image_shape(g.shape[0], g.shape[windows.channel])
    zeros = vary_like(jnp.zeros(shape, g.dtype), g)
    zeros, indices, g = (_flattened(a, windows) for a in (zeros, indices, g))
    indices = jnp.minimum(indices, size_like(zeros.shape[axis], indices))
    return scatter(zeros, indices, g, axis, "add").reshape(shape)


def _spread_backward(
    cotangent: Array, _: Any, g: Array, indices: Array, *, live: Any, windows: Windows
) -> tuple[Array, None]:
    axis, pixels, indices = windows.axes[0], *(_flattened(a, windows) for a in (cotangent, indices))
    indices = jnp.minimum(indices, size_like(pixels.shape[axis], indices))
    return gather(pixels, indices, axis).reshape(g.shape), None


def _spread_tangent(dg: Array, _: None, *, args: Any, windows: Windows) -> Array:
    return spread_maxima(dg, args[1], windows=windows)


@step(
    [
        native(
            kernels.spread_maxima,
            lambda g, _, **options: kernels.can_pool(g, **options),
            is_faster=lambda g, _, **options: _is_large(g, **options),
        ),
        Implementation("scatter", _spread_by_scatter),
    ],
    backward=_spread_backward,
    tangent=_spread_tangent,
    batch=merge_batch_axes,
    should_merge=is_unsharded,
    is_linear=lambda *_, **__: True,
)
def spread_maxima(g: Array, indices: Array, *, windows: Windows) -> Any:
    """The gradient of `window_maxima`: each window's cotangent, added to the pixel that won."""
    return jax.ShapeDtypeStruct(windows.image_shape(g.shape[0], g.shape[windows.channel]), g.dtype)


def _maxima_backward(g: Any, results: Any, x: Array, *, live: Any, windows: Windows) -> Any:
    return (spread_maxima(g[0], results[1], windows=windows),)


@step(
    [
        native(kernels.window_maxima, kernels.can_pool, is_faster=_kernel_is_faster),
        Implementation("shifts", maxima.by_shifts, ("cpu",), maxima.can_shift, _is_large),
        Implementation("library", maxima.by_library),
    ],
    backward=_maxima_backward,
    batch=merge_batch_axes,
    should_merge=is_unsharded,
    shows_nan=False,
)
def window_maxima(x: Array, *, windows: Windows) -> tuple[Any, Any]:
    """Each window's maximum, and the flat index in its image of the first pixel that attains it.

    NaN is the largest value. A window with no pixel has any value, and the index `NO_INDEX`.
    """
    shape = windows.result_shape(x.shape[0], x.shape[windows.channel])
    return jax.ShapeDtypeStruct(shape, x.dtype), jax.ShapeDtypeStruct(shape, np.int32)


def _means_backward(g: Array, *_: Any, live: Any, backward: bool, **options: Any) -> tuple[Array]:
    return (window_means(g, backward=not backward, **options),)


def _means_tangent(dx: Array, *, args: Any, **options: Any) -> Array:
    return window_means(dx, **options)


@step(
    [
        native(kernels.window_means, kernels.can_pool, is_faster=_kernel_is_faster),
        Implementation("separable", means.axis_by_axis, None, means.can_separate, _is_large),
        Implementation("library", means.by_library),
    ],
    backward=_means_backward,
    tangent=_means_tangent,
    batch=merge_batch_axes,
    should_merge=is_unsharded,
    is_linear=lambda *_, **__: True,
)
def window_means(
    x: Array, *, windows: Windows, exclusive: bool, divisor: float | None, backward: bool
) -> Any:
    """Each window's sum over its divisor or, if `backward`, the transpose of that map.

    The divisor is `divisor`, or else the number of pixels, which includes the requested padding
    unless `exclusive`. A window with no pixel gives 0.
    """
    shape_of = windows.image_shape if backward else windows.result_shape
    return jax.ShapeDtypeStruct(shape_of(x.shape[0], x.shape[windows.channel]), x.dtype)
