"""The ops of object detection, and the shuffles of pixels, channels and frames."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from trials.calls import BOTH, IMAGE, RNG, Answer, Call, grid, normal, probabilities

_FORMATS = ["NCHW", "NHWC"]


def _boxes(count: int, low: float, high: float, shortest: float, longest: float) -> np.ndarray:
    start = RNG.uniform(low, high, (count, 2))
    return np.concatenate([start, start + RNG.uniform(shortest, longest, (count, 2))], 1)


def _suppress(library: Any, boxes: Any, **options: Any) -> Any:
    """The kept indices as floats, padded with -1, since our calls are compiled."""
    if library.__name__ == "jaxops":
        return library.vision.ops.nms(boxes, size=len(boxes), **options) * 1.0
    kept = library.vision.ops.nms(boxes, **options).tolist()
    return library.to_tensor(kept + [-1] * (len(boxes) - len(kept)), "float64")


def _detection() -> Iterator[Call]:
    yield from grid(
        "vision.ops.roi_align",
        IMAGE,
        _boxes(7, -3, 6, 2.1, 12),
        np.array([3, 4], np.int32),
        output_size=[(3, 2)],
        spatial_scale=[1.0, 0.5],
        sampling_ratio=[-1, 1, 2],
        aligned=BOTH,
    )
    crowd, scores = _boxes(300, 0, 30, 3, 9), probabilities(300)
    yield from grid("vision.ops.nms", crowd, through=_suppress, iou_threshold=[0.0, 0.5])
    ranked = {"through": _suppress, "scores": [scores], "top_k": [None, 20]}
    yield from grid("vision.ops.nms", crowd, **ranked)
    labels = RNG.integers(0, 4, 300)
    yield from grid("vision.ops.nms", crowd, category_idxs=[labels], categories=[[3, 0]], **ranked)
    for fields, groups, stride, padding, dilation, windows in (
        (1, 1, 1, 1, 1, (7, 7)),
        (3, 2, [2, 1], 0, 1, (3, 5)),
        (2, 6, 2, [2, 1], [1, 3], (5, 3)),
    ):
        for offset in (2 * normal(2, 12 * fields, *windows), np.zeros((2, 12 * fields, *windows))):
            yield from grid(
                "vision.ops.deform_conv2d",
                *(IMAGE, offset, normal(6, 6 // groups, 3, 2), normal(6)),
                *(stride, padding, dilation, fields, groups),
                mask=[None, probabilities(2, 6 * fields, *windows)],
            )
    priors, targets = _boxes(3, 0, 9, 1, 5), _boxes(2, 0, 9, 1, 5)
    for variances in (probabilities(3, 4), [0.125, 0.25, 0.5, 0.75]):
        yield from grid("vision.ops.box_coder", priors, variances, targets, box_normalized=BOTH)
        yield from grid(
            "vision.ops.box_coder",
            *(priors, variances, normal(3, 3, 4), "decode_center_size"),
            box_normalized=BOTH,
            axis=[0, 1],
        )


def _shuffles() -> Iterator[Call]:
    yield from grid("F.pixel_shuffle", normal(2, 8, 3, 12), 2, data_format=_FORMATS)
    yield from grid("F.pixel_unshuffle", normal(2, 6, 9, 3), 3, data_format=_FORMATS)
    yield from grid("F.channel_shuffle", IMAGE, groups=[2, 3], data_format=_FORMATS)
    yield from grid(
        "F.temporal_shift",
        normal(6, 100, 1, 7),
        seg_num=[3],
        shift_ratio=[0.125, 0.29, 0.35, 0.49],
        data_format=_FORMATS,
    )


CALLS = [*_detection(), *_shuffles()]
WITHOUT_GRADIENT = {"roi_align": {1}, "nms": {0, "scores"}, "box_coder": {0, 1, 2}}


def departures(call: Call, _: Answer) -> dict[str, object]:
    """Why the two may differ on this call."""
    option = call.options.get
    return {
        "top_k without categories": option("top_k") and not option("categories"),
        "decoding in float64 with listed variances": call.op.endswith("box_coder")
        and isinstance(call.args[1], list)
        and call.args[2].ndim == 3,
    }
