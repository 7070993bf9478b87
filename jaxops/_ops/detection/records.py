"""Records of the detection ops. The NumPy references take one box, or one sample, at a time."""

import math
from typing import Any

import numpy as np

from jaxops._core.records import (
    REAL_ONLY,
    B,
    Call,
    Drawn,
    Record,
    Refusal,
    between,
    floats,
    integers,
)


def boxes(*shape: int, reach: float = 2, longest: float = 5) -> Drawn:
    """Boxes that start between 0 and `reach`, with sides from 1 to `longest`."""

    def fill(rng: np.random.Generator, shape: tuple[int, ...], tied: bool) -> Any:
        halves = (*shape[:-1], 2)
        start = between(0, reach).fill(rng, halves, tied)
        return np.concatenate([start, start + between(1, longest).fill(rng, halves, tied)], -1)

    return Drawn((*shape, 4), fill)


def _iou(box: Any, others: Any) -> Any:
    sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
    shared = np.maximum(sides, 0).prod(1)
    return shared / ((box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(1) - shared)


def nms(
    boxes: Any,
    iou_threshold: float = 0.3,
    scores: Any = None,
    category_idxs: Any = None,
    categories: Any = (0,),
    top_k: int | None = None,
    size: int | None = None,
) -> Any:
    boxes = np.asarray(boxes, float)
    labels = np.zeros(len(boxes)) if category_idxs is None else category_idxs
    ranks = np.zeros(len(boxes)) if scores is None else np.asarray(scores, float)
    kept: list[int] = []
    left = np.lexsort((-ranks, ~np.isnan(ranks)))
    left = left[np.isin(labels[left], categories)]
    while len(left) and len(kept) not in (top_k, size):
        best, left = left[0], left[1:]
        kept.append(best)
        is_close = _iou(boxes[best], boxes[left]) > iou_threshold
        left = left[~(is_close & (labels[left] == labels[best]))]
    return np.array(kept + [-1] * (0 if size is None else size - len(kept)), int)


def _bilinear(image: Any, y: float, x: float) -> Any:
    """A point of each channel of an image that is 0 beyond its edges."""
    if math.isnan(y + x):
        return np.full(len(image), np.nan)
    value = np.zeros(len(image))
    for i in (math.floor(y), math.floor(y) + 1):
        for j in (math.floor(x), math.floor(x) + 1):
            if 0 <= i < image.shape[1] and 0 <= j < image.shape[2]:
                value += (1 - abs(y - i)) * (1 - abs(x - j)) * image[:, i, j]
    return value


def roi_align(
    x: Any,
    boxes: Any,
    boxes_num: Any,
    output_size: Any,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = True,
) -> Any:
    bins, sizes = np.broadcast_to(output_size, 2), np.array(x.shape[2:])
    result = np.zeros((len(boxes), x.shape[1], *bins))
    owners = np.repeat(np.arange(len(x)), boxes_num)
    for pooled, box, owner in zip(result, np.asarray(boxes, float), owners, strict=True):
        if not np.isfinite(box).all():
            pooled[:] = np.nan
            continue
        start, end = box.reshape(2, 2)[:, ::-1] * spatial_scale - aligned / 2
        length = (end - start if aligned else np.maximum(end - start, 1)) / bins
        grid = np.full(2, sampling_ratio) if sampling_ratio > 0 else np.ceil(length).astype(int)
        for i, j, *sample in np.ndindex(*bins, *np.maximum(grid, 0)):
            point = start + length * ([i, j] + (np.array(sample) + 0.5) / grid)
            if (point >= -1).all() and (point <= sizes).all():
                pooled[:, i, j] += _bilinear(x[owner], *point.clip(0, sizes - 1)) / grid.prod()
    return result


def deform_conv2d(
    x: Any,
    offset: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    deformable_groups: int = 1,
    groups: int = 1,
    mask: Any = None,
) -> Any:
    taps = (len(x), deformable_groups, *weight.shape[2:])
    windows = offset.shape[2:]
    offset = np.asarray(offset, float).reshape(*taps, 2, *windows)
    mask = np.ones(taps + windows) if mask is None else mask.reshape(taps + windows)
    read = np.zeros((*x.shape[:2], *weight.shape[2:], *windows))
    channels = np.split(np.arange(x.shape[1]), deformable_groups)
    for n, group, a, b, i, j in np.ndindex(*mask.shape):
        point = np.multiply([i, j], stride) - padding + np.multiply([a, b], dilation)
        value = _bilinear(x[n, channels[group]], *(point + offset[n, group, a, b, :, i, j]))
        read[n, channels[group], a, b, i, j] = value * mask[n, group, a, b, i, j]
    pairs = zip(np.split(read, groups, 1), np.split(weight, groups), strict=True)
    y = np.concatenate([np.einsum("ncabij,mcab->nmij", *pair) for pair in pairs], 1)
    return y if bias is None else y + bias[:, None, None]


def box_coder(
    prior_box: Any,
    prior_box_var: Any,
    target_box: Any,
    code_type: str = "encode_center_size",
    box_normalized: bool = True,
    axis: int = 0,
) -> Any:
    extra, variances = 1 - box_normalized, 1.0 if prior_box_var is None else prior_box_var
    priors, variances = prior_box * 1.0, np.broadcast_to(variances, prior_box.shape)
    if axis:
        priors, variances = priors[:, None], variances[:, None]
    size = priors[..., 2:] - priors[..., :2] + extra
    centre = priors[..., :2] + size / 2
    if code_type == "encode_center_size":
        low, high = np.split(target_box[:, None] * 1.0, 2, -1)
        codes = [((low + high) / 2 - centre) / size, np.log(abs((high - low + extra) / size))]
        return np.concatenate(codes, -1) / variances
    shift, growth = np.split(1.0 * target_box * variances, 2, -1)
    middle, half = centre + shift * size, np.exp(growth) * size / 2
    return np.concatenate([middle - half, middle + half - extra], -1)


_IMAGE, _FILTERS, _OFFSETS = floats(1, 2, 3, 3), floats(2, 2, 2, 2), floats(1, 8, 2, 2)
_ONE_EACH = integers(B, low=1, below=2)
_TWO_AND_ONE = np.array([2, 0, 1], np.int32)
_DECODE = "decode_center_size"

RECORDS = [
    Record(
        "vision.ops.nms",
        nms,
        Call(boxes(B), 0.3, floats(B), size=6),
        [Call(boxes(12), 0.2, floats(12), integers(12, below=3), [2, 0], 4, size=5)],
        [
            Refusal(Call(floats(3, 5), size=2), ValueError, "the four numbers of a box"),
            Refusal(Call(boxes(3), 0.3, floats(2), size=2), ValueError, "scores must have shape"),
            Refusal(Call(boxes(3), -0.1, size=2), ValueError, "iou_threshold must be at least 0"),
            Refusal(
                Call(boxes(3), 0.3, None, integers(3, below=2)), ValueError, "needs categories"
            ),
            Refusal(Call(boxes(3), 0.3, None, floats(3), [0]), TypeError, "an integer dtype"),
        ],
        large=[Call(boxes(700, reach=40), 0.3, floats(700), size=600)],
        refuses=REAL_ONLY,
    ),
    Record(
        "vision.ops.roi_align",
        roi_align,
        Call(floats(B, 2, 4, 5), boxes(B), _ONE_EACH, (1, 2)),
        [Call(floats(3, 1, 3, 4), between(-3, 9, 3, 4), _TWO_AND_ONE, 2, 0.5, 2, False)],
        [
            Refusal(Call(floats(3, 3), boxes(1), [1], 2), ValueError, "x must be 4-D"),
            Refusal(Call(_IMAGE, boxes(2), [1, 1], 2), ValueError, "each image of x a count"),
            Refusal(Call(_IMAGE, boxes(2), [3], 2), ValueError, "add up to the 2 rows"),
            Refusal(Call(_IMAGE, boxes(1), [1], 0), ValueError, "output_size must be at least 1"),
        ],
        large=[Call(floats(2, 2, 9, 12), boxes(90, reach=6, longest=9), [50, 40], 7)],
        refuses=REAL_ONLY,
    ),
    Record(
        "vision.ops.deform_conv2d",
        deform_conv2d,
        Call(floats(B, 2, 2, 3), floats(B, 4, 2, 2), floats(3, 2, 1, 2)),
        [
            Call(
                floats(1, 4, 3, 4),
                floats(1, 16, 2, 2),
                floats(2, 2, 2, 2),
                floats(2),
                [2, 1],
                [1, 0],
                [1, 2],
                2,
                2,
                floats(1, 8, 2, 2),
            )
        ],
        [
            Refusal(Call(_IMAGE, floats(1, 8, 3, 3), _FILTERS), ValueError, "(1, 8, 2, 2)"),
            Refusal(Call(_IMAGE, _OFFSETS, _FILTERS, mask=_OFFSETS), ValueError, "mask must have"),
            Refusal(Call(_IMAGE, _OFFSETS, _FILTERS, floats(3)), ValueError, "bias must have"),
            Refusal(Call(_IMAGE, _OFFSETS, _FILTERS, groups=2), ValueError, "does not fit"),
            Refusal(Call(_IMAGE, _OFFSETS, _FILTERS, deformable_groups=3), ValueError, "divide"),
        ],
        refuses=REAL_ONLY,
    ),
    Record(
        "vision.ops.box_coder",
        box_coder,
        Call(boxes(3), between(0.5, 2, 3, 4), boxes(B)),
        [
            Call(boxes(2), None, boxes(3), box_normalized=False),
            Call(boxes(2), floats(2, 4), floats(2, 3, 4), _DECODE, False, 1),
            Call(boxes(2), [0.1, 0.1, 0.2, 0.2], floats(3, 2, 4), _DECODE),
        ],
        [
            Refusal(Call(boxes(3), floats(2, 4), boxes(1)), ValueError, "prior_box_var must have"),
            Refusal(Call(boxes(3), None, boxes(3), _DECODE), ValueError, "target_box must be 3-D"),
            Refusal(Call(boxes(3), None, boxes(3, 2), _DECODE), ValueError, "since axis is 0"),
            Refusal(Call(boxes(3), None, boxes(3), axis=2), ValueError, "axis must be 0 or 1"),
        ],
        refuses=REAL_ONLY,
    ),
]
