"""`nms`: non-maximum suppression."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.arguments import (
    ArrayLike,
    IntLike,
    are_readable,
    as_array,
    as_host_array,
    as_number,
    as_size,
    is_traced,
    keeping_concrete,
)
from jaxops._core.asserts import assert_rank, assert_real, assert_shape
from jaxops._core.counts import next_power_of_two, trimmed
from jaxops._core.dtypes import cast, common_dtype, default_int, widen_to_float
from jaxops._core.errors import error, op
from jaxops._core.indices import as_integers, signed
from jaxops._core.sizes import Size
from jaxops._core.staging import compiled
from jaxops._numerics.workarounds import block_fma
from jaxops._ops.detection.greedy import survivors
from jaxops._ops.detection.operands import as_boxes
from jaxops._ops.search.order import in_order, sort_keys
from jaxops._steps.along_axis import gather


@op
def nms(
    boxes: ArrayLike,
    iou_threshold: float = 0.3,
    scores: ArrayLike | None = None,
    category_idxs: ArrayLike | None = None,
    categories: ArrayLike | None = None,
    top_k: IntLike | None = None,
    name: str | None = None,
    *,
    size: IntLike | None = None,
) -> Array:
    """Non-maximum suppression: keep each box, best first, unless a kept box overlaps it too much.

    Overlap is intersection over union, computed in at least float32. A box that has no area, is
    inverted or holds NaN overlaps nothing, and so is kept. Unlike in Paddle, `top_k` works without
    categories, and both work without scores.

    Args:
        boxes: (x1, y1, x2, y2), of shape (N, 4). N may be 0.
        iou_threshold: Static. A greater overlap than this suppresses a box.
        scores: Of shape (N,). Among equal scores the first box wins, and NaN is the highest. None
            takes the boxes in their order.
        category_idxs: Integers of shape (N,). Only boxes of one category suppress each other.
        categories: The categories to keep; required with `category_idxs`. Boxes of any other are
            dropped. So under `jit`, drop padding and low-scoring boxes by giving them category -1.
        top_k: Static. The most boxes to keep, over all categories.
        size: Static. The result's length, which `jit` and `vmap` need. The result is cut to it, or
            padded with -1. The search stops when that many are kept, so a small size is fast.

    Returns:
        The indices of the kept boxes, best first.

    Examples:
        >>> boxes = jnp.array([[0, 0, 4, 4], [1, 0, 5, 4], [6, 0, 8, 2]])
        >>> scores = jnp.array([0.8, 0.9, 0.7])
        >>> jaxops.vision.ops.nms(boxes, 0.5, scores).tolist()
        [1, 2]
        >>> jax.jit(lambda b, s: jaxops.vision.ops.nms(b, 0.5, s, size=3))(boxes, scores).tolist()
        [1, 2, -1]
    """
    # Indices have no gradient. Under `grad` alone, this also makes the values concrete.
    boxes = lax.stop_gradient(boxes) if is_traced(boxes) else boxes
    scores = lax.stop_gradient(scores) if is_traced(scores) else scores
    on_host = size is None and are_readable(boxes, scores, category_idxs, categories)
    convert: Any = as_host_array if on_host else as_array
    boxes = as_boxes(boxes, "boxes", convert=convert)
    count = np.shape(boxes)[0]
    threshold = as_number(iou_threshold, "iou_threshold", minimum=0)
    ranks = None if scores is None else convert(scores, "scores")
    if ranks is not None:
        assert_real(ranks, "scores")
        assert_shape(ranks, "scores", (count,), "to give each box one")
    labels, listed = _as_categories(category_idxs, categories, count, convert)
    most = None if top_k is None else as_size(top_k, "top_k", minimum=0)
    if size is not None:
        size = as_size(size, "size", minimum=0)
        return _nms(boxes, ranks, labels, listed, None, threshold=threshold, most=most, size=size)
    if not on_host:
        raise error(
            TypeError,
            "the result's size depends on values, and they are traced. Pass size=, the most boxes "
            "to keep; the rest is padded with -1.",
        )
    # The number of boxes differs from one picture to the next, and must not compile each time.
    length = next_power_of_two(count)
    boxes, ranks, labels = jax.tree.map(lambda x: _padded(x, length), (boxes, ranks, labels))
    real: Any = np.int32(count)
    with keeping_concrete():
        kept = _nms(boxes, ranks, labels, listed, real, threshold=threshold, most=most, size=length)
        return trimmed(kept, int(np.count_nonzero(np.asarray(kept) >= 0)))


def _as_categories(category_idxs: Any, categories: Any, count: Size, convert: Any) -> Any:
    """Each box's category and the list of those to keep, or None for both."""
    if category_idxs is None:
        return None, None
    if categories is None:
        raise error(
            ValueError,
            "category_idxs needs categories, the list of those to keep, such as range(80).",
        )
    labels = convert(as_integers(category_idxs, "category_idxs"), "category_idxs")
    assert_shape(labels, "category_idxs", (count,), "to give each box one")
    listed = convert(as_integers(categories, "categories"), "categories")
    assert_rank(listed, "categories", 1)
    return labels, listed


def _padded(x: np.ndarray, length: int) -> np.ndarray:
    return np.concatenate([x, np.zeros((length - len(x), *x.shape[1:]), x.dtype)])


def _is_listed(labels: Array, listed: Array) -> Array:
    """Whether each label is in the list, by bisection, since there may be thousands."""
    if labels.dtype != listed.dtype:
        labels, listed = signed(labels), signed(listed)
    dtype = common_dtype(labels, listed)
    labels, listed = cast(labels, dtype), jnp.sort(cast(listed, dtype))
    return gather(listed, jnp.searchsorted(listed[:-1], labels), 0) == labels


@compiled
def _nms(
    boxes: Array,
    scores: Array | None,
    labels: Array | None,
    listed: Array | None,
    count: Array | None,
    *,
    threshold: float,
    most: Size | None,
    size: Size,
) -> Array:
    """Only the first `count` boxes are real, if that is given."""
    total = boxes.shape[0]
    room = jax.core.min_dim(total, size if most is None else jax.core.min_dim(size, most))
    if room == 0 or (listed is not None and listed.size == 0):
        return jnp.full(size, -1, default_int())
    order = lax.iota(jnp.int32, total)
    is_wanted = jnp.ones(total, bool) if count is None else order < count
    if labels is not None and listed is not None:
        is_wanted &= _is_listed(labels, listed)
    if scores is not None:
        keys = ~sort_keys(scores)
        # Dropped boxes go last, where the search need not visit them.
        last = np.asarray(np.iinfo(keys.dtype).max, keys.dtype)
        order = in_order(jnp.where(is_wanted, keys, last), 0)[1]
    boxes = widen_to_float(block_fma(boxes))
    kept = survivors(boxes, labels, order, is_wanted, threshold=threshold, most=room)
    return jnp.pad(cast(kept, default_int()), (0, size - room), constant_values=-1)
