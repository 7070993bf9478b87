"""The regions of two-stage detectors. Their number depends on values."""

import math
from typing import Any

import jax
import numpy as np
from jax import Array

import jaxops
from jaxops._core.arguments import keeping_concrete
from jaxops._core.dtypes import cast, common_float_dtype, widen_to_float
from jaxops._core.staging import compiled
from jaxops._models.detached import Concrete, Detached, as_concrete
from jaxops._models.overlaps import area, survivors
from jaxops._models.registry import translates

# A side grows by at most this logarithm.
_MAX_GROWTH = math.log(1000 / 16)


@translates("generate_proposals", results=3, accepts={"eta": (1.0,)})
def generate_proposals(
    scores: Detached,
    deltas: Detached,
    image_size: Detached,
    anchors: Detached,
    variances: Detached,
    *,
    pre_nms_top_n: int,
    post_nms_top_n: int,
    nms_thresh: float,
    min_size: float,
    pixel_offset: bool,
) -> Any:
    """Boxes, their scores and each image's count. An image without any gets one of zeros."""
    if nms_thresh <= 0:
        raise ValueError(f"nms_thresh must be positive, got {nms_thresh}.")
    rows, is_real = _proposals(
        scores,
        deltas,
        image_size,
        anchors,
        variances,
        limits=(pre_nms_top_n, post_nms_top_n),
        threshold=nms_thresh,
        min_size=max(min_size, 1),
        normalized=not pixel_offset,
    )
    is_kept = np.array(as_concrete(is_real, "the scores"))
    is_kept[:, 0] = True
    rows = jaxops.gather(jaxops.flatten(rows, 0, 1), np.flatnonzero(is_kept))
    return *jaxops.split(rows, [4, 1], 1), is_kept.sum(1, np.int32)


@compiled
def _proposals(
    scores: Array,
    deltas: Array,
    image_size: Array,
    anchors: Array,
    variances: Array,
    *,
    limits: tuple[int, int],
    threshold: float,
    min_size: float,
    normalized: bool,
) -> tuple[Array, Array]:
    """Rows of a box and its score, padded with zeros for each image, and which are real."""
    dtype, extra = common_float_dtype(scores, deltas), 0 if normalized else 1
    scores, deltas = (jaxops.flatten(jaxops.moveaxis(x, 1, -1), 1) for x in (scores, deltas))
    total = scores.shape[1]
    before, after = (jax.core.min_dim(most, total) if most > 0 else total for most in limits)
    anchors, variances = (jaxops.reshape(x, [total, 4]) for x in (anchors, variances))

    def of_image(scores: Array, deltas: Array, size: Array) -> tuple[Array, Array]:
        scores, places = jaxops.topk(widen_to_float(scores, dtype), before)
        priors, factors, codes = (
            widen_to_float(jaxops.gather(x, places), dtype)
            for x in (anchors, variances, jaxops.reshape(deltas, [total, 4]))
        )
        shift, growth = jaxops.split(codes * factors, 2, 1)
        codes = jaxops.concat([shift, jaxops.minimum(growth, _MAX_GROWTH)], 1)
        boxes = jaxops.vision.ops.box_coder(
            priors, None, codes[None], "decode_center_size", normalized
        )[0]
        last = jaxops.tile(cast(jaxops.flip(size[:2], 0), boxes.dtype), [2]) - extra
        boxes = jaxops.maximum(jaxops.minimum(boxes, last), 0)
        is_large = jaxops.all(boxes[:, 2:] - boxes[:, :2] + extra >= min_size, 1)
        ranks = jaxops.where(is_large, scores, -math.inf)
        kept = survivors(boxes[None], ranks[None], after, threshold, normalized)
        rows = jaxops.gather(jaxops.concat([boxes, scores[:, None]], 1), kept)
        return cast(jaxops.where(kept[:, None] >= 0, rows, 0), dtype), kept >= 0

    return jax.vmap(of_image)(scores, deltas, image_size)


@translates("distribute_fpn_proposals", results=3)
def distribute_fpn_proposals(
    boxes: Concrete,
    boxes_num: Concrete,
    *,
    min_level: int,
    max_level: int,
    refer_level: int,
    refer_scale: int,
    pixel_offset: bool,
) -> Any:
    """Each level's boxes, its counts by image, and each box's place when levels are joined."""
    counts = np.array([len(boxes)] if boxes_num is None else boxes_num)
    if counts.sum() != len(boxes) or (counts < 0).any():
        raise ValueError(f"the counts must add up to the {len(boxes)} boxes, got {counts}.")
    if not 0 <= max_level - min_level < 100:
        raise ValueError(f"there must be 1 to 100 levels, got {min_level} to {max_level}.")
    with keeping_concrete():
        low, high = jaxops.split(widen_to_float(jaxops.to_tensor(boxes)), 2, 1)
        side = jaxops.sqrt(area(low, high, not pixel_offset))
        levels = jaxops.floor(jaxops.log2(side / refer_scale + 1e-6) + refer_level)
    levels = np.clip(np.nan_to_num(np.asarray(levels), nan=min_level), min_level, max_level)
    members = [np.flatnonzero(levels == level) for level in range(min_level, max_level + 1)]
    owners = np.repeat(np.arange(len(counts)), counts)
    return (
        [jaxops.gather(boxes, own) for own in members],
        [np.bincount(owners[own], minlength=len(counts)).astype(np.int32) for own in members],
        np.argsort(np.concatenate(members)).astype(np.int32)[:, None],
    )
