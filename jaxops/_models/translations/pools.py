"""Pools, and their inverses. One of a single spatial axis is saved with two."""

import math
from typing import Any

import numpy as np
from jax import Array

import jaxops
from jaxops._core.sizes import Shape, check_result_size, is_static
from jaxops._models.layouts import (
    CHANNELS_LAST,
    FORMATS_AND_PADDINGS,
    format_for,
    spatial_axes,
    spatial_sizes,
    window_margins,
)
from jaxops._models.operands import Sizes, Tensor
from jaxops._models.registry import translates
from jaxops.nn import functional as F

_POOLS = {**FORMATS_AND_PADDINGS, "pooling_type": ("max", "avg")}


@translates("pool2d", "pool3d", accepts=_POOLS)
def pool(
    x: Tensor,
    window: Sizes = (),
    *,
    kernel_size: Shape = (),
    strides: Shape,
    paddings: Shape,
    ceil_mode: bool,
    exclusive: bool,
    data_format: str,
    pooling_type: str,
    global_pooling: bool,
    adaptive: bool,
    padding_algorithm: str,
) -> Any:
    """The window is an operand in 2-D. In an adaptive pool, it is the size of the result."""
    kernel_size = window or kernel_size
    sizes, data_format = spatial_sizes(x, data_format), format_for(x, data_format)
    # A global pool's window is the whole image, which `adaptive` reads as the result's size.
    if global_pooling:
        kernel_size = sizes if adaptive else (1,) * len(sizes)
    if global_pooling or adaptive:
        return _adaptive_pool(x, kernel_size, pooling_type, data_format)
    margins = window_margins(sizes, kernel_size, strides, paddings, padding_algorithm)
    options: dict[str, Any] = {
        "kernel_size": kernel_size,
        "stride": strides,
        "ceil_mode": ceil_mode,
        "data_format": data_format,
    }
    if pooling_type == "max":
        return (F.max_pool3d if x.ndim == 5 else F.max_pool2d)(x, padding=margins, **options)
    average = F.avg_pool3d if x.ndim == 5 else F.avg_pool2d
    if exclusive or margins[::2] == margins[1::2]:
        return average(x, padding=margins, exclusive=exclusive, **options)
    # Paddle's divisor counts as much padding after an axis as there is before it.
    counted = [size + 2 * before for size, before in zip(sizes, margins[::2], strict=True)]
    shape = (1, *counted, 1) if data_format in CHANNELS_LAST else (1, 1, *counted)
    beyond = [margin for after in margins[1::2] for margin in (0, after)]
    counts = average(jaxops.ones(shape, x.dtype), padding=beyond, divisor_override=1, **options)
    sums = average(x, padding=margins, divisor_override=1, **options)
    axes, ends = list(spatial_axes(x, data_format)), spatial_sizes(sums, data_format)
    return jaxops.divide(sums, jaxops.slice(counts, axes, [0] * len(axes), ends))


def _adaptive_pool(x: Any, sizes: Shape, pooling_type: str, data_format: str) -> Any:
    if pooling_type == "avg":
        average = F.adaptive_avg_pool3d if x.ndim == 5 else F.adaptive_avg_pool2d
        return average(x, sizes, data_format)
    maximum: Any = F.adaptive_max_pool3d if x.ndim == 5 else F.adaptive_max_pool2d
    if data_format in CHANNELS_LAST:
        return jaxops.moveaxis(maximum(jaxops.moveaxis(x, -1, 1), sizes), 1, -1)
    return maximum(x, sizes)


@translates(
    "lp_pool2d",
    ignores=["exclusive"],
    accepts={**_POOLS, "pooling_type": ["lp"], "global_pooling": [False], "adaptive": [False]},
)
def lp_pool2d(
    x: Tensor,
    *,
    kernel_size: Shape,
    strides: Shape,
    paddings: Shape,
    ceil_mode: bool,
    data_format: str,
    padding_algorithm: str,
    norm_type: float,
) -> Any:
    """The root of each window's sum of powers. It takes no absolute values."""
    sizes, data_format = spatial_sizes(x, data_format), format_for(x, data_format)
    margins = window_margins(sizes, kernel_size, strides, paddings, padding_algorithm)
    if norm_type == math.inf:
        return F.max_pool2d(x, kernel_size, strides, margins, False, ceil_mode, data_format)
    powers = jaxops.pow(x, norm_type)
    sums = F.avg_pool2d(powers, kernel_size, strides, margins, ceil_mode, True, 1, data_format)
    return jaxops.pow(sums, 1 / norm_type)


@translates("max_pool2d_with_index", "max_pool3d_with_index", results=2)
def max_pool_with_index(
    x: Tensor,
    *,
    kernel_size: Shape,
    strides: Shape,
    paddings: Shape,
    global_pooling: bool,
    adaptive: bool,
    ceil_mode: bool = False,
) -> Any:
    """The maxima, and their places in the flattened image."""
    if global_pooling:
        kernel_size, paddings = x.shape[2:], (0,) * (x.ndim - 2)
    if adaptive:
        resize = F.adaptive_max_pool3d if x.ndim == 5 else F.adaptive_max_pool2d
        return resize(x, kernel_size, return_mask=True)
    margins = window_margins(x.shape[2:], kernel_size, strides, paddings, "EXPLICIT")
    slide = F.max_pool3d if x.ndim == 5 else F.max_pool2d
    return slide(x, kernel_size, strides, margins, return_mask=True, ceil_mode=ceil_mode)


class _Fractions:
    """The numbers strictly between 0 and 1."""

    def __contains__(self, value: Any) -> bool:
        return isinstance(value, float) and 0 < value < 1


# A `random_u` of 0 asks for a draw, on which the sizes of the windows would depend.
@translates(
    "fractional_max_pool2d",
    "fractional_max_pool3d",
    ignores=["return_mask"],
    accepts={"random_u": _Fractions()},
    results=2,
)
def fractional_max_pool(
    x: Tensor, *, output_size: Shape, kernel_size: Shape, random_u: float
) -> tuple[Array, Array]:
    """The uneven windows are laid side by side, where a plain pool finds their maxima."""
    sizes = x.shape[2:]
    if not is_static(*sizes):
        raise ValueError(f"the image must have fixed sizes, got {sizes}.")
    axes = zip(sizes, output_size, kernel_size, strict=True)
    windows = [_fractional_windows(*axis, random_u) for axis in axes]
    pixels = np.ravel_multi_index(np.ix_(*(w.ravel() for w in windows)), sizes)
    tiled = jaxops.gather(jaxops.flatten(x, 2), pixels.ravel(), 2)
    slide: Any = F.max_pool3d if x.ndim == 5 else F.max_pool2d
    kernel = [w.shape[1] for w in windows]
    y, places = slide(jaxops.unflatten(tiled, 2, pixels.shape), kernel, return_mask=True)
    indices = jaxops.gather(pixels.ravel().astype(np.int32), jaxops.flatten(places))
    return y, jaxops.reshape(indices, y.shape)


def _fractional_windows(size: int, count: int, kernel: int, u: Any) -> np.ndarray:
    """A row of pixels for each window, in Paddle's float32. A short one repeats its last."""
    if not (0 <= kernel <= size and (kernel > 0) < count <= size):
        raise ValueError(f"an axis of size {size} has no {count} windows of size {kernel}.")
    single = np.float32
    step, u = single(size - kernel) / single(count - (kernel > 0)), single(u)
    if not kernel:
        least = size // count
        u *= min(single(least + 2) / step - 1, single(size + 1 - least) / step - (count - 1))
    edges = ((np.arange(count + 1, dtype=single) + u) * step).astype(int) - int(u * step)
    starts = edges[:-1, None]
    ends = np.minimum(starts + kernel if kernel else edges[1:, None], size)
    width = int((ends - starts).max())
    check_result_size((count * width,))
    return np.minimum(starts + np.arange(width), ends - 1)


@translates("unpool", accepts={"data_format": ["NCHW"]})
def unpool(
    x: Tensor, indices: Tensor, output_size: Sizes, *, ksize: Shape, strides: Shape, padding: Shape
) -> Array:
    """The inverse of a max pool."""
    return F.max_unpool2d(x, indices, ksize, strides, padding, output_size=output_size or None)


@translates(
    "unpool3d", ignores=["ksize", "strides", "paddings"], accepts={"data_format": ["NCDHW"]}
)
def unpool3d(x: Tensor, indices: Tensor, *, output_size: Shape) -> Array:
    """The windows only set `output_size`, which is always saved."""
    zeros = jaxops.zeros((*x.shape[:2], math.prod(output_size)), x.dtype)
    placed = jaxops.put_along_axis(zeros, jaxops.flatten(indices, 2), jaxops.flatten(x, 2), 2)
    return jaxops.unflatten(placed, 2, output_size)
