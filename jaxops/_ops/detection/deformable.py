"""`deform_conv2d`: a convolution whose taps are moved by learnt offsets."""

from __future__ import annotations

import functools

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, IntLike, IntsLike, as_real_array, as_size
from jaxops._core.asserts import assert_rank, assert_shape
from jaxops._core.dtypes import DType, cast, common_dtype, float_dtype, widen_to_float
from jaxops._core.errors import error, op
from jaxops._core.indices import size_like
from jaxops._core.sizes import check_result_size
from jaxops._core.staging import compiled
from jaxops._numerics.piecewise import clamp
from jaxops._numerics.replication import replicate
from jaxops._numerics.sums import product
from jaxops._numerics.workarounds import block_fma
from jaxops._ops.images.blending import blend
from jaxops._ops.images.operands import per_axis
from jaxops._ops.windows.geometry import WindowAxis, window_axes

_REAL = "it is defined for real numbers alone"
# An offset of this size leaves any image, and still fits an int32.
_FAR = 2.0**30


@op
def deform_conv2d(
    x: ArrayLike,
    offset: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: IntsLike = 1,
    padding: IntsLike = 0,
    dilation: IntsLike = 1,
    deformable_groups: IntLike = 1,
    groups: IntLike = 1,
    mask: ArrayLike | None = None,
    name: str | None = None,
) -> Array:
    """`conv2d` in which each tap of each window reads at an offset, by bilinear interpolation.

    The images are 0 beyond their edges. Where an offset is a whole number, as when offsets are
    initialised to 0, its gradient is the slope towards the next pixel. The batch and the channels
    may be empty.

    Args:
        x: Images, of shape (N, C, H, W).
        offset: In pixels, of shape (N, deformable_groups * height * width * 2, h, w), where (h, w)
            is the result's size. Each tap has a pair, with y first. NaN gives NaN.
        weight: Filters, of shape (M, C / groups, height, width).
        bias: None, or an array of shape (M,).
        stride: Static. One step, or one for each spatial axis.
        padding: Static. One size, or one for each spatial axis.
        dilation: Static. The distance between a filter's taps; one, or one for each axis.
        deformable_groups: Static. The number of groups of channels that have their own offsets.
        groups: Static. The number of independent groups into which both C and M are divided.
        mask: None, or a factor for each tap (version 2 of the layer), of shape
            (N, deformable_groups * height * width, h, w).

    Returns:
        Float images of shape (N, M, h, w). Offsets of a wider dtype do not widen them.

    Examples:
        >>> x, weight = jnp.array([[[[2.0, 4.0]]]]), jnp.ones((1, 1, 1, 1))
        >>> half_right = jnp.array([[[[0.0, 0.0]], [[0.5, 0.5]]]])
        >>> jaxops.vision.ops.deform_conv2d(x, half_right, weight).tolist()
        [[[[3.0, 2.0]]]]
    """
    x, weight = as_real_array(x, "x", _REAL), as_real_array(weight, "weight", _REAL)
    assert_rank(x, "x", 4)
    assert_rank(weight, "weight", 4)
    groups, channels = as_size(groups, "groups", minimum=1), x.shape[1]
    filters, kernel = weight.shape[0], weight.shape[2:]
    if weight.shape[1] * groups != channels or filters % groups != 0 or 0 in kernel:
        raise error(
            ValueError,
            f"weight of shape {weight.shape} does not fit the {channels} channels of x, of shape "
            f"{x.shape}, in {groups} groups: expected (a multiple of groups, channels / groups, "
            "a height and a width of at least 1).",
        )
    fields = as_size(deformable_groups, "deformable_groups", minimum=1)
    if channels % fields != 0:
        raise error(
            ValueError, f"deformable_groups must divide the {channels} channels of x, got {fields}."
        )
    steps = per_axis(stride, "stride", 2), per_axis(dilation, "dilation", 2)
    margins = [(size, size) for size in per_axis(padding, "padding", 2, minimum=0)]
    windows = window_axes(x.shape[2:], kernel, *steps, margins)
    taps, counts = fields * kernel[0] * kernel[1], tuple(w.count for w in windows)
    each = f"for each image, deformable group, tap of a {kernel} filter and window"
    offset = as_real_array(offset, "offset", _REAL)
    assert_shape(offset, "offset", (x.shape[0], 2 * taps, *counts), f"to hold a pair {each}")
    if mask is not None:
        mask = as_real_array(mask, "mask", _REAL)
        assert_shape(mask, "mask", (x.shape[0], taps, *counts), f"to hold a factor {each}")
    if bias is not None:
        bias = as_real_array(bias, "bias", _REAL)
        assert_shape(bias, "bias", (filters,), "to give each filter one")
    check_result_size((x.shape[0], filters, *counts))
    dtype = float_dtype(common_dtype(x, weight, *([] if bias is None else [bias])))
    return _deform(x, offset, weight, bias, mask, windows=windows, groups=groups, dtype=dtype)


def _neighbours(offset: Array, window: WindowAxis, axis: int) -> list[tuple[Array, Array, Array]]:
    """The two pixels that each tap reads along an axis: index, whether it is inside, and weight.

    `offset` has shape (images, height, width, h, w).
    """
    tap, place = (lax.broadcasted_iota(np.int32, offset.shape, axis + i) for i in (1, 3))
    # The fraction comes from the offset alone, so a large image does not round it.
    whole = lax.stop_gradient(jnp.floor(offset))
    fraction = offset - whole
    low = place * window.stride + tap * window.dilation - size_like(window.before, tap)
    low += cast(whole, low.dtype)
    # A tap exactly one pixel before the image reads 0, and as in Paddle has no gradient either.
    is_near = (low >= 0) | (fraction > 0)
    return [
        (pixel, is_near & (pixel >= 0) & (pixel < size_like(window.size, low)), weight)
        for pixel, weight in ((low, 1 - fraction), (low + 1, fraction))
    ]


def _columns(x: Array, offset: Array, mask: Array | None, windows: tuple[WindowAxis, ...]) -> Array:
    """What the taps read, in the order (image, channel, tap, window)."""
    rows, columns = windows
    # Each deformable group is sampled as an image of its own.
    offset = offset.reshape(-1, rows.kernel, columns.kernel, 2, rows.count, columns.count)
    count, pixels = offset.shape[0], rows.size * columns.size
    along_y, along_x = jnp.unstack(clamp(offset, -_FAR, _FAR), axis=3)
    factor = 1 if mask is None else mask.reshape(along_y.shape)
    indices, weights = [], []
    in_row = _neighbours(along_x, columns, 1)
    for i, has_row, row_weight in _neighbours(along_y, rows, 0):
        for j, has_column, column_weight in in_row:
            flat = i * size_like(columns.size, i) + j
            indices.append(jnp.where(has_row & has_column, flat, size_like(pixels, flat)))
            weights.append(factor * row_weight * column_weight)
    at, by = (jnp.stack(parts, 1).reshape(count, 4, -1) for parts in (indices, weights))
    return blend(at, x.reshape(count, -1, pixels), by, None, pixels=pixels)


@compiled
def _deform(
    x: Array,
    offset: Array,
    weight: Array,
    bias: Array | None,
    mask: Array | None,
    *,
    windows: tuple[WindowAxis, ...],
    groups: int,
    dtype: DType,
) -> Array:
    wide = functools.partial(widen_to_float, dtype=dtype)
    batch, filters, counts = x.shape[0], weight.shape[0], offset.shape[2:]
    shape = (batch, filters, *counts)
    if 0 in (*x.shape, filters):
        y = wide(jnp.zeros(shape, dtype))
    else:
        mask = None if mask is None else wide(mask)
        columns = _columns(wide(x), wide(block_fma(offset)), mask, windows)
        matrices = wide(weight).reshape(groups, filters // groups, -1)
        y = product(
            functools.partial(jnp.einsum, "gmk,ngkp->ngmp"),
            matrices,
            columns.reshape(batch, groups, matrices.shape[2], -1),
            terms=matrices.shape[2],
            results=batch * matrices.shape[1] * counts[0] * counts[1],
        ).reshape(shape)
    if bias is not None:
        y += replicate(wide(bias).reshape(1, filters, 1, 1), shape=shape)
    return cast(y, dtype)
