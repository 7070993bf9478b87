"""Non-maximum suppression.

The ops with classes give rows of (class, score, x1, y1, x2, y2), each row's index among the boxes,
and each image's number of rows. They compute a fixed number of rows for each image. The
padding, with class and index -1 and zeros otherwise, is dropped unless the counts are traced.
"""

import math
from typing import Any

import jax
import numpy as np
from jax import Array, lax

import jaxops
from jaxops._core.arguments import is_traced
from jaxops._core.dtypes import cast, common_float_dtype, widen_to_float
from jaxops._core.sizes import Size
from jaxops._core.staging import compiled
from jaxops._models.detached import Concrete, Detached, as_concrete
from jaxops._models.interpreter import Run
from jaxops._models.operands import Tensor
from jaxops._models.overlaps import iou, survivors
from jaxops._models.registry import translates

# Paddle puts these between a result and the model's output.
_COPIES = ("assign", "scale")


@translates("nms")
def nms(boxes: Concrete, *, threshold: float) -> Any:
    """The program has sorted the boxes."""
    return jaxops.vision.ops.nms(boxes, threshold)


@translates("multiclass_nms3", results=3, accepts={"nms_eta": (1.0,)})
def multiclass_nms(
    boxes: Detached,
    scores: Detached,
    boxes_num: Tensor,
    *,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    nms_threshold: float,
    normalized: bool,
    background_label: int,
    run: Run,
) -> Any:
    """Greedy, within each class. The rows of an image are in the order of their classes."""
    _check_shapes(boxes, scores, boxes_num)
    found = _multiclass_nms(
        boxes,
        scores,
        boxes_num,
        selection=(score_threshold, nms_top_k, background_label),
        keep_top_k=keep_top_k,
        threshold=nms_threshold,
        normalized=normalized,
    )
    return _without_padding(*found, run=run)


@translates("matrix_nms", results=3)
def matrix_nms(
    boxes: Detached,
    scores: Detached,
    *,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    post_threshold: float,
    use_gaussian: bool,
    gaussian_sigma: float,
    background_label: int,
    normalized: bool,
    run: Run,
) -> Any:
    """Better boxes of a class lower the scores of those that they overlap. The best come first."""
    _check_shapes(boxes, scores, None)
    found = _matrix_nms(
        boxes,
        scores,
        selection=(score_threshold, nms_top_k, background_label),
        keep_top_k=keep_top_k,
        threshold=post_threshold,
        sigma=gaussian_sigma if use_gaussian else None,
        normalized=normalized,
    )
    return _without_padding(*found, run=run)


def _check_shapes(boxes: Any, scores: Any, boxes_num: Any) -> None:
    is_known_form = scores.ndim == 3 or (scores.ndim == 2 and boxes_num is not None)
    if not is_known_form or boxes.shape != (scores.shape[0], scores.shape[-1], 4):
        raise ValueError(
            "boxes and scores must have shapes (N, M, 4) and (N, C, M), or with counts (M, C, 4) "
            f"and (M, C), got {boxes.shape} and {scores.shape}."
        )


def _without_padding(rows: Array, index: Array, counts: Array, *, run: Run) -> tuple[Array, ...]:
    """Padding may stay in an output, but an op that read it would take it for boxes."""
    if is_traced(index) and _are_only_outputs(run):
        return rows, index, counts
    kept = np.flatnonzero(np.asarray(as_concrete(index, "the scores")) >= 0)
    return jaxops.gather(rows, kept), jaxops.gather(index, kept), counts


def _are_only_outputs(run: Run) -> bool:
    body, padded = run.frame.plan.program.body, {x.id for x in run.op.results[:2]}
    for op in body.walk():
        if any(padded.intersection(block.results) for block in op.blocks):
            return False
        if padded.intersection(op.operands):
            if op.name not in _COPIES:
                return False
            padded.add(op.results[0].id)
    return True


def _candidates(
    boxes: Array, scores: Array, threshold: float, most: int, background: int
) -> tuple[Array, Array, Array]:
    """The best boxes of each class (N, C, K, 4), their scores and their places.

    `boxes` broadcasts to (N, C, M, 4). A box that is left out has the score -inf.
    """
    dtype = common_float_dtype(boxes, scores)
    boxes, scores = widen_to_float(boxes, dtype), widen_to_float(scores, dtype)
    if scores.shape[2] == 0:  # The searches need something to look at.
        boxes = jaxops.zeros([1, 1, 1, 4], boxes.dtype)
        scores = jaxops.full([*scores.shape[:2], 1], -math.inf, scores.dtype)
    _, classes, count = scores.shape
    is_wanted = jaxops.logical_and(
        scores > threshold, jaxops.arange(classes)[:, None] != background
    )
    count = count if most < 0 else jax.core.min_dim(count, most)
    scores, places = jaxops.topk(jaxops.where(is_wanted, scores, -math.inf), count)
    return jaxops.take_along_axis(boxes, places[..., None], 2), scores, places


def _results(
    boxes: Array, scores: Array, index: Array, chosen: Array, dtype: Any
) -> tuple[Array, Array, Array]:
    """`chosen` (N, k) counts through the classes and their candidates, and is -1 for padding."""
    is_real, chosen = (chosen >= 0)[..., None], jaxops.maximum(chosen, 0)[..., None]
    labels = jaxops.where(is_real, chosen // scores.shape[2], -1)
    scores, boxes, index = (
        jaxops.where(is_real, jaxops.take_along_axis(jaxops.flatten(x, 1, 2), chosen, 1), fill)
        for x, fill in ((scores[..., None], 0), (boxes, 0), (index[..., None], -1))
    )
    rows = jaxops.concat([cast(x, dtype) for x in (labels, scores, boxes)], -1)
    index, counts = jaxops.cast(index, "int32"), jaxops.sum(is_real, [1, 2], "int32")
    return jaxops.flatten(rows, 0, 1), jaxops.flatten(index, 0, 1), counts


def _in_batch(places: Array, count: Size) -> Array:
    """Indices among the boxes of all images, of which each has `count`."""
    return places + jaxops.arange(places.shape[0])[:, None, None] * count


@compiled
def _multiclass_nms(
    boxes: Array,
    scores: Array,
    boxes_num: Array | None,
    *,
    selection: tuple[float, int, int],
    keep_top_k: int,
    threshold: float,
    normalized: bool,
) -> tuple[Array, Array, Array]:
    dtype, count = common_float_dtype(boxes, scores), scores.shape[-1]
    if scores.ndim == 3 or boxes_num is None:
        boxes, scores, places = _candidates(boxes[:, None], scores, *selection)
        index = _in_batch(places, count)
        within_class = jaxops.expand(jaxops.arange(places.shape[2]), places.shape)
    else:
        # The boxes of all images come joined, and each class has its own.
        row = jaxops.arange(scores.shape[0], dtype=boxes_num.dtype)
        owners = jaxops.searchsorted(jaxops.cumsum(boxes_num), row, right=True)
        is_own = jaxops.equal(owners, jaxops.arange(boxes_num.shape[0])[:, None, None])
        boxes = jaxops.transpose(boxes, [1, 0, 2])[None]
        scores = jaxops.where(is_own, jaxops.t(scores), -math.inf)
        boxes, scores, within_class = _candidates(boxes, scores, *selection)
        index = within_class * count + jaxops.arange(count)[None, :, None]

    _, classes, candidates = scores.shape
    size = classes * candidates if keep_top_k < 0 else keep_top_k
    chosen = jax.vmap(lambda b, s: survivors(b, s, size, threshold, normalized))(boxes, scores)
    # Two stable sorts put them in order of class, and in Paddle's order within a class.
    keys = jaxops.take_along_axis(jaxops.flatten(within_class, 1), jaxops.maximum(chosen, 0), 1)
    chosen = jaxops.take_along_axis(chosen, jaxops.argsort(keys, stable=True), 1)
    keys = jaxops.where(chosen < 0, classes, chosen // candidates)
    chosen = jaxops.take_along_axis(chosen, jaxops.argsort(keys, stable=True), 1)
    return _results(boxes, scores, index, chosen, dtype)


@compiled
def _matrix_nms(
    boxes: Array,
    scores: Array,
    *,
    selection: tuple[float, int, int],
    keep_top_k: int,
    threshold: float,
    sigma: float | None,
    normalized: bool,
) -> tuple[Array, Array, Array]:
    dtype, count = common_float_dtype(boxes, scores), scores.shape[2]
    boxes, scores, places = _candidates(boxes[:, None], scores, *selection)
    is_candidate = scores > -math.inf
    decay = _decay(boxes, is_candidate, sigma, normalized)
    scores = jaxops.where(is_candidate, scores * decay, -math.inf)
    total = scores.shape[1] * scores.shape[2]
    size = total if keep_top_k < 0 else keep_top_k
    best, chosen = jaxops.topk(jaxops.flatten(scores, 1), jax.core.min_dim(size, total))
    padding = jaxops.full([chosen.shape[0], size - chosen.shape[1]], -1, chosen.dtype)
    chosen = jaxops.concat([jaxops.where(best > threshold, chosen, -1), padding], 1)
    return _results(boxes, scores, _in_batch(places, count), chosen, dtype)


def _decay(boxes: Array, is_candidate: Array, sigma: float | None, normalized: bool) -> Array:
    """The factor of each score. Going rank by rank needs no matrix of all overlaps."""
    ranks = jaxops.arange(boxes.shape[2])[None, None]

    def lower_the_rest(rank: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        decay, closest = state
        overlap = iou(boxes[:, :, rank, None], boxes, normalized)
        overlap = jaxops.where(ranks > rank, overlap, 0)
        # A box that is itself overlapped counts for less.
        own = closest[:, :, rank, None]
        factor = (
            (1 - overlap) / (1 - own)
            if sigma is None
            else jaxops.exp((own**2 - overlap**2) * sigma)
        )
        return jaxops.fmin(decay, factor), jaxops.fmax(closest, overlap)

    used = jaxops.count_nonzero(jaxops.any(is_candidate, [0, 1]))
    ones = jaxops.ones(is_candidate.shape, boxes.dtype)
    return lax.fori_loop(0, used, lower_the_rest, (ones, jaxops.zeros_like(ones)))[0]
