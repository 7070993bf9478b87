"""`interpolate` and `upsample`, which resize images."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxops._core.arguments import (
    ArrayLike,
    IntLike,
    IntsLike,
    as_flag,
    as_int,
    as_number,
    as_option,
)
from jaxops._core.asserts import assert_rank
from jaxops._core.axes import Axes, check_not_empty
from jaxops._core.dtypes import accumulation_dtype, cast, float_dtype
from jaxops._core.errors import error, op
from jaxops._core.scalars import number_like
from jaxops._core.sizes import Size, check_result_size, is_static
from jaxops._core.staging import compiled
from jaxops._numerics.division import average_by
from jaxops._ops.images.operands import as_images, per_axis, resized
from jaxops._ops.images.resampling import resize_axes
from jaxops._ops.images.taps import Resize

# Each mode's kind of taps, and the ranks that it takes.
_MODES = {
    "nearest": ("nearest", (3, 4, 5)),
    "linear": ("linear", (3,)),
    "bilinear": ("linear", (4,)),
    "trilinear": ("linear", (5,)),
    "bicubic": ("cubic", (4,)),
    "area": ("area", (3, 4, 5)),
}


@op
def interpolate(
    x: ArrayLike,
    size: IntsLike | None = None,
    scale_factor: ArrayLike | None = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: IntLike = 0,
    data_format: str | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    name: str | None = None,
) -> Array:
    """Resize the spatial axes. A NaN affects only the pixels that give it a non-zero weight.

    Args:
        x: Images with one to three spatial axes. The batch and the channels may be empty.
        size: Static. The new spatial sizes, or one for all. Give this or `scale_factor`.
        scale_factor: Static. One factor, or one for each spatial axis. The sizes are rounded down.
        mode: Static. "nearest", "area", or by rank "linear", "bilinear", "bicubic" or "trilinear".
        align_corners: Static. Whether the corner pixels' centres stay in place, rather than the
            image's edges. It is not for "nearest" or "area".
        align_mode: Static. For the linear modes without `align_corners`. Output pixel i reads the
            input at `(i + 0.5) * step - 0.5` if this is 0, and at `i * step` if it is 1. The step
            is the distance between neighbouring outputs, in input pixels.
        data_format: Static. "NCW", "NCHW" or "NCDHW" by default, or "NWC", "NHWC" or "NDHWC".
        recompute_scale_factor: Static. Whether the step follows from the rounded sizes, rather than
            from `scale_factor`.
        antialias: Static. Whether "bilinear" and "bicubic" widen their filter when they shrink.
            `align_corners` then sets only the step, as in Paddle, and the corners move.

    Returns:
        Images in the format of `x`. "nearest" keeps any dtype, and the others give floats.

    Examples:
        >>> jaxops.nn.functional.interpolate([[[0.0, 4.0]]], [4], mode="linear").tolist()
        [[[0.0, 1.0, 3.0, 4.0]]]
    """
    mode = as_option(mode, "mode", tuple(_MODES))
    (x, axes), (kind, ranks) = as_images(x, data_format, 3, 4, 5), _MODES[mode]
    assert_rank(x, f"x, in mode {mode!r},", *ranks)
    align_corners = as_flag(align_corners, "align_corners")
    antialias = as_flag(antialias, "antialias")
    if align_corners and kind in ("nearest", "area"):
        raise error(ValueError, f"align_corners has no meaning in mode {mode!r}.")
    if antialias and mode not in ("bilinear", "bicubic"):
        raise error(
            ValueError, f"antialias is for 'bilinear' and 'bicubic', not for mode {mode!r}."
        )
    if as_int(align_mode, "align_mode") not in (0, 1):
        raise error(ValueError, f"align_mode must be 0 or 1, got {align_mode}.")
    if (size is None) == (scale_factor is None):
        raise error(ValueError, "give exactly one of size and scale_factor.")
    recomputes = recompute_scale_factor is not None and as_flag(
        recompute_scale_factor, "recompute_scale_factor"
    )
    if recomputes and size is not None:
        raise error(ValueError, "recompute_scale_factor has no meaning when size is given.")
    if size is None:
        given = _as_factors(scale_factor, len(axes))
        sizes = tuple(
            _scaled(x.shape[axis], factor) for axis, factor in zip(axes, given, strict=True)
        )
    else:
        sizes = per_axis(size, "size", len(axes))
    is_unchanged = sizes == tuple(x.shape[axis] for axis in axes)
    follows_sizes = size is not None or recomputes or kind == "area" or is_unchanged
    factors = [None] * len(axes) if follows_sizes else given
    from_edge = kind == "linear" and as_int(align_mode, "align_mode") == 1
    resizes = (
        Resize(x.shape[axis], new, kind, align_corners, from_edge, antialias, factor)
        for axis, new, factor in zip(axes, sizes, factors, strict=True)
    )
    return checked_resize(x, axes, tuple(resizes))


def _as_factors(value: Any, count: int) -> list[Any]:
    is_list = isinstance(value, (list, tuple)) or getattr(value, "ndim", 0) > 0
    factors = [as_number(item, "scale_factor") for item in (value if is_list else [value] * count)]
    if len(factors) != count or not all(0 < factor < math.inf for factor in factors):
        raise error(
            ValueError,
            f"scale_factor must be one positive number or {count} of them, got {factors}.",
        )
    return factors


def _scaled(size: Size, factor: float) -> Size:
    if is_static(size):
        return int(size * factor)
    # With other factors, the rounding, or whether the size changes at all, depends on the size.
    if factor % 0.5 and not math.log2(factor).is_integer():
        raise error(
            ValueError,
            f"cannot scale the symbolic size {size} by {factor:g}: the factor must be a power of 2 "
            "or a multiple of 0.5. Pass size= instead.",
        )
    numerator, denominator = float(factor).as_integer_ratio()
    return jax.core.max_dim(size * numerator // denominator, 1)


def checked_resize(x: Array, axes: Axes, resizes: tuple[Resize, ...]) -> Array:
    """Resize `x`, after checking that neither it nor the result is empty or too large."""
    check_not_empty(x.shape, axes, "x", "resizing")
    shape = resized(x.shape, axes, [resize.new for resize in resizes])
    check_not_empty(shape, axes, "the result", "resizing")
    check_result_size(shape)
    return _resize(x, axes=axes, resizes=resizes)


@compiled
def _resize(x: Array, *, axes: Axes, resizes: tuple[Resize, ...]) -> Array:
    dtype = x.dtype if resizes[0].kind == "nearest" else float_dtype(x.dtype)
    shape = resized(x.shape, axes, [resize.new for resize in resizes])
    if 0 in shape:
        return jnp.zeros(shape, dtype)
    x = cast(x, accumulation_dtype(dtype))
    if all(r.kind == "area" and r.old % r.new == 0 for r in resizes):
        return cast(_block_means(x, axes, resizes).reshape(shape), dtype)
    return cast(resize_axes(x, axes, resizes), dtype)


def _block_means(x: Array, axes: Axes, resizes: Sequence[Resize]) -> Array:
    blocks = [size for r in resizes for size in (r.new, r.old // r.new)]
    count = number_like(math.prod(blocks[1::2]), x)

    def total(x: Array) -> Array:
        x = x.reshape(*x.shape[: axes[0]], *blocks, *x.shape[axes[-1] + 1 :])
        return x.sum(tuple(range(axes[0] + 1, axes[0] + len(blocks), 2)))

    return average_by(total, count, x)


@op
def upsample(
    x: ArrayLike,
    size: IntsLike | None = None,
    scale_factor: ArrayLike | None = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: IntLike = 0,
    data_format: str | None = None,
    name: str | None = None,
) -> Array:
    """`interpolate` under another name, without its last two options.

    Examples:
        >>> jaxops.nn.functional.upsample([[[[1, 2]]]], scale_factor=[1, 2]).tolist()
        [[[[1, 1, 2, 2]]]]
    """
    return interpolate(x, size, scale_factor, mode, align_corners, align_mode, data_format)
