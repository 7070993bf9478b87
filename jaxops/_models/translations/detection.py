"""Boxes: priors, decoding, and pooling and convolving at given places."""

import math
from typing import Any

import numpy as np

import jaxops
from jaxops._core.dtypes import accumulation_dtype
from jaxops._models.detached import Detached
from jaxops._models.operands import ShapeOnly, Tensor
from jaxops._models.registry import translates
from jaxops.nn import functional as F
from jaxops.vision import ops


@translates("roi_align")
def roi_align(
    x: Tensor,
    boxes: Detached,
    boxes_num: Tensor,
    *,
    pooled_height: int,
    pooled_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    aligned: bool,
) -> Any:
    """Without counts there must be one image."""
    counts = [boxes.shape[0]] if boxes_num is None else boxes_num
    bins = pooled_height, pooled_width
    return ops.roi_align(x, boxes, counts, bins, spatial_scale, sampling_ratio, aligned)


@translates("deformable_conv", ignores=["im2col_step"])
def deformable_conv(
    x: Tensor,
    offset: Tensor,
    weight: Tensor,
    mask: Tensor,
    *,
    strides: tuple[int, ...],
    paddings: tuple[int, ...],
    dilations: tuple[int, ...],
    deformable_groups: int,
    groups: int,
) -> Any:
    """The bias is added by another op."""
    window = strides, paddings, dilations
    return ops.deform_conv2d(x, offset, weight, None, *window, deformable_groups, groups, mask)


@translates("box_coder")
def box_coder(
    priors: Detached,
    variances: Detached,
    targets: Detached,
    *,
    code_type: str,
    box_normalized: bool,
    axis: int,
    variance: tuple[float, ...],
) -> Any:
    """The variances are an operand, an attribute, or neither."""
    given = (variance or None) if variances is None else variances
    return ops.box_coder(priors, given, targets, code_type, box_normalized, axis)


def _cells(height: Any, width: Any, dtype: Any) -> Any:
    """The column and the row of each cell of a grid, of shape (height, width, 2)."""
    rows, columns = jaxops.meshgrid(jaxops.arange(height), jaxops.arange(width))
    return jaxops.cast(jaxops.stack([columns, rows], -1), dtype)


def _pair(x: Any, y: Any, dtype: Any) -> Any:
    """Two numbers, which may be symbolic sizes."""
    return jaxops.to_tensor([x, y], dtype)


@translates("yolo_box", results=2)
def yolo_box(
    x: Detached,
    image_size: Tensor,
    *,
    anchors: tuple[int, ...],
    class_num: int,
    conf_thresh: float,
    downsample_ratio: int,
    clip_bbox: bool,
    scale_x_y: float,
    iou_aware: bool = False,
    iou_aware_factor: float = 0.5,
) -> Any:
    """The boxes in pixels and their scores for each class; zeros where the confidence is low."""
    count, dtype = len(anchors) // 2, accumulation_dtype(x.dtype)
    batch, _, height, width = x.shape
    wide = jaxops.cast(x, dtype)
    # With `iou_aware`, a channel for each anchor comes before all the others.
    heads = jaxops.unflatten(wide[:, count * iou_aware :], 1, [count, 5 + class_num])
    shift, growth, objectness, classes = jaxops.split(
        jaxops.moveaxis(heads, 2, -1), [2, 2, 1, class_num], -1
    )
    confidence = F.sigmoid(objectness)
    if iou_aware:
        quality = F.sigmoid(wide[:, :count, ..., None])
        confidence = confidence ** (1 - iou_aware_factor) * quality**iou_aware_factor

    pixels = jaxops.cast(jaxops.flip(image_size, 1), dtype).reshape(batch, 1, 1, 1, 2)
    stride = jaxops.divide(pixels, _pair(width, height, dtype))
    shift = jaxops.scale(F.sigmoid(shift), scale_x_y, (1 - scale_x_y) / 2)
    centre = jaxops.add(shift, _cells(height, width, dtype))
    priors = np.reshape(anchors, (count, 1, 1, 2)) / (2 * downsample_ratio)
    half = jaxops.multiply(jaxops.exp(growth), priors.astype(dtype))
    low, high = (centre - half) * stride, (centre + half) * stride
    if clip_bbox:
        low, high = jaxops.maximum(low, 0), jaxops.minimum(high, pixels - 1)

    is_unsure = jaxops.less_than(confidence, conf_thresh)
    return tuple(
        jaxops.cast(jaxops.flatten(jaxops.where(is_unsure, 0, y), 1, 3), x.dtype)
        for y in (jaxops.concat([low, high], -1), confidence * F.sigmoid(classes))
    )


def _prior_sizes(
    min_sizes: tuple[float, ...],
    max_sizes: tuple[float, ...],
    aspect_ratios: tuple[float, ...],
    flip: bool,
    squares_first: bool,
) -> list[tuple[float, float]]:
    """The width and height of each prior of a cell."""
    if min(min_sizes + max_sizes + aspect_ratios) <= 0 or len(max_sizes) not in (0, len(min_sizes)):
        raise ValueError("sizes and ratios must be positive, with one max size for each min size.")
    ratios = [1.0]
    for ratio in aspect_ratios:
        if all(abs(ratio - known) >= 1e-6 for known in ratios):
            ratios += [ratio, 1 / ratio] if flip else [ratio]
    sizes = []
    for i, side in enumerate(min_sizes):
        own = [(side * math.sqrt(ratio), side / math.sqrt(ratio)) for ratio in ratios]
        if max_sizes:
            larger = math.sqrt(side * max_sizes[i])
            own.insert(1 if squares_first else len(own), (larger, larger))
        sizes += own
    return sizes


@translates("prior_box", results=2)
def prior_box(
    features: ShapeOnly,
    image: ShapeOnly,
    *,
    min_sizes: tuple[float, ...],
    max_sizes: tuple[float, ...],
    aspect_ratios: tuple[float, ...],
    variances: tuple[float, ...],
    flip: bool,
    clip: bool,
    step_w: float,
    step_h: float,
    offset: float,
    min_max_aspect_ratios_order: bool,
) -> Any:
    """Boxes as shares of the image, and their variances, of shape (H, W, priors, 4)."""
    dtype, (height, width) = accumulation_dtype(features.dtype), features.shape[2:]
    pixels = _pair(image.shape[3], image.shape[2], dtype)
    has_steps = step_w and step_h
    step = _pair(step_w, step_h, dtype) if has_steps else pixels / _pair(width, height, dtype)
    centre = jaxops.multiply(_cells(height, width, dtype)[:, :, None] + offset, step)
    sizes = _prior_sizes(min_sizes, max_sizes, aspect_ratios, flip, min_max_aspect_ratios_order)
    half = np.divide(sizes, 2).astype(dtype)
    corners = [jaxops.divide(jaxops.add(centre, side), pixels) for side in (-half, half)]
    boxes = jaxops.cast(jaxops.concat(corners, -1), features.dtype)
    spread = jaxops.expand(jaxops.to_tensor(variances, features.dtype), boxes.shape)
    return jaxops.clip(boxes, 0, 1) if clip else boxes, spread
