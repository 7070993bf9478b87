"""`roi_align`: features of a fixed size from boxes of any size."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.arguments import (
    ArrayLike,
    IntLike,
    IntsLike,
    as_array,
    as_flag,
    as_int,
    as_number,
    as_real_array,
    is_readable,
)
from jaxops._core.asserts import assert_rank, assert_shape
from jaxops._core.axes import check_not_empty
from jaxops._core.dtypes import cast, float_dtype, widen_to_float
from jaxops._core.errors import error, op, op_name
from jaxops._core.faults import poisoning, raise_if_checking, report
from jaxops._core.indices import as_integers, signed, size_like
from jaxops._core.sizes import Shape, Size, check_result_size, is_static
from jaxops._core.staging import compiled
from jaxops._numerics.workarounds import block_fma, exact_divide
from jaxops._ops.detection.bins import Regions
from jaxops._ops.detection.operands import as_boxes
from jaxops._ops.detection.pooling import pool_regions
from jaxops._ops.images.operands import per_axis
from jaxops._ops.shape.runs import runs_and_ranks


@op
@poisoning
def roi_align(
    x: ArrayLike,
    boxes: ArrayLike,
    boxes_num: ArrayLike,
    output_size: IntsLike,
    spatial_scale: float = 1.0,
    sampling_ratio: IntLike = -1,
    aligned: bool = True,
    name: str | None = None,
) -> Array:
    """Divide each box into bins, and average bilinear samples of its image over each bin.

    A sample up to a pixel beyond the outer pixels reads the nearest of them, and one further out is
    0. Unlike in Paddle, the boxes get gradients too. No array holds all the samples.

    Args:
        x: Images, of shape (N, C, H, W). N and C may be 0.
        boxes: (x1, y1, x2, y2), of shape (R, 4), in the order of their images. R may be 0. A box
            that is not finite gives NaN.
        boxes_num: How many boxes each image has, of shape (N,). They must add up to R. If traced
            counts are wrong, the result is NaN; but inside `check_indices(False)` the boxes that
            are left over are padding, and give 0.
        output_size: Static. The bins along each axis: one number, or (height, width).
        spatial_scale: Static. The factor from the boxes' coordinates to pixels of `x`.
        sampling_ratio: Static. The number of samples along each axis of a bin. If it is 0 or less,
            that number is the bin's size in pixels, rounded up. With `aligned`, an empty or
            inverted box then gives 0.
        aligned: Static. If True, pixel i has its centre at i + 0.5. If False, its centre is at i,
            and a box counts as at least one pixel wide and high.

    Returns:
        A float array of shape (R, C, height, width).

    Examples:
        >>> x = jnp.arange(16.0).reshape(1, 1, 4, 4)
        >>> jaxops.vision.ops.roi_align(x, [[0, 0, 4, 2]], [1], (1, 2)).tolist()
        [[[[2.5, 4.5]]]]
    """
    x, boxes = as_real_array(x, "x", "it is defined for real numbers"), as_boxes(boxes, "boxes")
    assert_rank(x, "x", 4)
    check_not_empty(x.shape, (2, 3), "x", "sampling")
    counts = _as_counts(boxes_num, x.shape[0], np.shape(boxes)[0])
    bins = per_axis(output_size, "output_size", 2)
    check_result_size((np.shape(boxes)[0], x.shape[1], *bins))
    return _roi_align(
        x,
        boxes,
        counts,
        bins=bins,
        scale=as_number(spatial_scale, "spatial_scale", minimum=0),
        ratio=max(as_int(sampling_ratio, "sampling_ratio"), 0),
        aligned=as_flag(aligned, "aligned"),
    )


def _as_counts(boxes_num: ArrayLike, images: Size, total: Size) -> Array:
    """Check that `boxes_num` adds up to `total`: at once if it is concrete, or at run time."""
    given = as_integers(boxes_num, "boxes_num")
    assert_shape(given, "boxes_num", (images,), "to give each image of x a count")
    fault = (
        f"boxes_num must hold counts that add up to the {total} rows of boxes, but their sum is "
        "{} and the least is {}."
    )
    if (is_readable(given) or images == 0) and is_static(total):
        values = np.asarray(given).tolist() if images != 0 else []
        if sum(values) != total or min(values, default=0) < 0:
            raise error(ValueError, fault.format(sum(values), min(values, default=0)))
        return as_array(given, "boxes_num")
    counts = as_array(given, "boxes_num")
    is_faulty, *numbers = _miscounts(counts, total=total)
    is_faulty = raise_if_checking(is_faulty, f"{op_name()}: {fault}", *numbers)
    report(lambda: is_faulty)
    return counts


def _within(counts: Array, total: Size) -> Array:
    """The counts as int32, clipped so that a sum passes `total` before it can wrap."""
    counts = signed(counts)
    return jnp.clip(counts, 0, size_like(total + 1, counts)).astype(jnp.int32)


@compiled
def _miscounts(counts: Array, *, total: Size) -> tuple[Array, Array, Array]:
    """Whether the counts are wrong, and their sum and minimum."""
    ends, counts = _within(counts, total).cumsum(dtype=jnp.int32), signed(counts)
    least = counts.min(initial=np.iinfo(counts.dtype).max)
    is_faulty = (least < 0) | (ends.max(initial=0) != size_like(total, ends))
    return is_faulty, counts.sum(dtype=counts.dtype), least


def _factors(starts: Array, lengths: Array) -> Array:
    """The `factors` of `pool_regions`: (1, 0, 0) along each axis, with the boxes' derivatives."""
    by_start, by_length = (part - lax.stop_gradient(part) for part in (starts, lengths))
    y, x = ([jnp.ones_like(starts[:, i]), by_start[:, i], by_length[:, i]] for i in (0, 1))
    return jnp.stack([a * b for a in y for b in x], 1).reshape(-1, 3, 3)


@compiled
def _roi_align(
    x: Array, boxes: Array, counts: Array, *, bins: Shape, scale: float, ratio: int, aligned: bool
) -> Array:
    dtype, total = float_dtype(x.dtype), boxes.shape[0]
    if 0 in (total, *x.shape):
        return jnp.zeros((total, x.shape[1], *bins), dtype)
    owners = runs_and_ranks(_within(counts, total), total)[0]
    boxes = jnp.where(owners[:, None] < 0, 0, widen_to_float(block_fma(boxes), dtype))
    corners = block_fma(boxes * scale) - (0.5 if aligned else 0)
    starts, ends = jnp.unstack(corners.reshape(total, 2, 2)[:, :, ::-1], axis=1)
    sizes = ends - starts
    sizes = sizes if aligned else jnp.where(sizes < 1, 1, sizes)
    # A true division: if 21 / 7 came out above 3, a bin would get four samples instead of three.
    lengths = exact_divide(sizes, jnp.array([bins]).astype(sizes.dtype))
    regions = Regions(owners, *lax.stop_gradient((starts, lengths)))
    pooled = pool_regions(
        regions,
        widen_to_float(x, dtype),
        _factors(starts, lengths),
        None,
        sizes=(x.shape[0], *x.shape[2:]),
        bins=bins,
        ratio=ratio,
    )
    return cast(pooled, dtype)
