"""Overlaps of boxes as Paddle's detection ops measure them, which `vision.ops.nms` does not offer.

Unless boxes are `normalized`, x2 and y2 are their last pixels, which makes them larger by 1.
"""

import math

from jax import Array, lax

import jaxops
from jaxops._core.sizes import Size


def area(low: Array, high: Array, normalized: bool) -> Array:
    """That of the boxes with these corners; 0 for an inverted one."""
    sides = high - low + (0 if normalized else 1)
    return jaxops.where(jaxops.any(high < low, -1), 0, sides[..., 0] * sides[..., 1])


def iou(a: Array, b: Array, normalized: bool) -> Array:
    """Intersection over union, of boxes that broadcast."""
    (a_low, a_high), (b_low, b_high) = jaxops.split(a, 2, -1), jaxops.split(b, 2, -1)
    shared = area(jaxops.maximum(a_low, b_low), jaxops.minimum(a_high, b_high), normalized)
    union = area(a_low, a_high, normalized) + area(b_low, b_high, normalized) - shared
    return jaxops.where(shared == 0, 0, shared / union)


def survivors(boxes: Array, scores: Array, size: Size, threshold: float, normalized: bool) -> Array:
    """The best `size` boxes that greedy suppression within each class keeps, padded with -1.

    `scores` is (classes, boxes), and -inf leaves a box out. The results index it flattened.
    """
    candidates = scores.shape[1]

    def goes_on(state: tuple[Array, Array, Array]) -> Array:
        step, left, _ = state
        return (step < size) & jaxops.any(left > -math.inf)

    def keep_best(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        step, left, chosen = state
        best = jaxops.argmax(left)
        label, rank = best // candidates, best % candidates
        is_close = iou(boxes[label, rank][None], boxes[label], normalized) > threshold
        rivals = jaxops.where(is_close, -math.inf, left[label]).at[rank].set(-math.inf)
        return step + 1, left.at[label].set(rivals), chosen.at[step].set(best)

    chosen = jaxops.full([size], -1, "int64")
    if size == 0:
        return chosen
    return lax.while_loop(goes_on, keep_best, (jaxops.zeros([], "int32"), scores, chosen))[2]
