"""Resizing images."""

from typing import Any

import numpy as np
from jax import Array

import jaxops
from jaxops._core.sizes import Shape, check_result_size, is_static
from jaxops._models.layouts import FORMATS, format_for, spatial_axes, spatial_sizes
from jaxops._models.operands import Numbers, Sizes, Tensor
from jaxops._models.registry import translates
from jaxops.nn import functional as F

_METHODS = ("nearest", "linear", "bilinear", "bicubic", "trilinear")


def _register(*names: str, antialias: bool) -> None:
    @translates(*names, accepts={**FORMATS, "interp_method": _METHODS, "align_mode": (0, 1)})
    def interpolate(
        x: Tensor,
        out_size: Sizes,
        size_tensor: Sizes,
        scale_tensor: Numbers,
        *,
        data_format: str,
        out_d: int,
        out_h: int,
        out_w: int,
        scale: tuple[float, ...],
        interp_method: str,
        align_corners: bool,
        align_mode: int,
    ) -> Array:
        """The first that is given counts: sizes or factors as operands, then as attributes."""
        old, data_format = spatial_sizes(x, data_format), format_for(x, data_format)
        sizes = size_tensor or out_size
        factors: Any = scale_tensor or scale
        if sizes or not factors or min(factors) <= 0:
            sizes, factors = sizes or (out_d, out_h, out_w)[-len(old) :], None
        else:
            factors = list(factors) * len(old) if len(factors) == 1 else list(factors)
        if is_static(*old):
            sizes = sizes or tuple(int(n * f) for n, f in zip(old, factors or (), strict=True))
        if sizes and is_static(*old, *sizes) and not antialias:
            if interp_method == "nearest":
                return _nearest(x, sizes, factors, align_corners, data_format)
            if interp_method in ("bilinear", "bicubic") and not align_corners and old != sizes:
                x, factors = _shrink_to_start(x, sizes, factors, interp_method, data_format)
        return F.interpolate(
            *(x, None if factors else sizes, factors, interp_method, align_corners, align_mode),
            data_format=data_format,
            antialias=antialias,
        )


_register(*(f"{method}_interp" for method in _METHODS), antialias=False)
_register("interp_antialias", antialias=True)


def _nearest(x: Any, sizes: Shape, factors: Any, align_corners: bool, data_format: str) -> Any:
    """Paddle finds each pixel in float32, which can give a neighbour of the exact one."""
    olds = spatial_sizes(x, data_format)
    if olds == sizes or min(*olds, *sizes) < 1:
        return F.interpolate(x, sizes, data_format=data_format)
    check_result_size(sizes)
    pixels, is_exact = [], True
    for old, new, factor in zip(olds, sizes, factors or [None] * len(olds), strict=True):
        step = 1 / factor if factor else old / new
        step = (old - 1) / max(new - 1, 1) if align_corners else step
        places = (np.float32(step) * np.arange(new, dtype=np.float32)).astype(float)
        pixels.append(np.minimum((places + align_corners / 2).astype(np.int32), old - 1))
        is_exact &= np.array_equal(pixels[-1], np.arange(new) * old // new)
    if is_exact:
        return F.interpolate(x, sizes, data_format=data_format)
    for axis, index in zip(spatial_axes(x, data_format), pixels, strict=True):
        x = jaxops.gather(x, index, axis)
    return x


def _shrink_to_start(
    x: Any, sizes: Shape, factors: Any, method: str, data_format: str
) -> tuple[Any, Any]:
    """Keep only the pixels that Paddle reads for an axis of size 1: it samples at the start."""
    for i, axis in enumerate(spatial_axes(x, data_format)):
        if sizes[i] == 1 and x.shape[axis] > 1:
            taps = [0, 0, 0, 1] if method == "bicubic" else [0]
            x = jaxops.gather(x, np.array(taps), axis)
            factors = factors and [*factors[:i], 1 / len(taps), *factors[i + 1 :]]
    return x, factors
