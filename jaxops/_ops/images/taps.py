"""Which elements of an axis each element of its resized form reads, and with what weights.

With static sizes the tables are made by NumPy, in float64. With symbolic ones JAX computes them.
"""

import math
from fractions import Fraction
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._core.sizes import Size, is_static


class Resize(NamedTuple):
    """How one axis is resized. `factor` is the scale that was asked for, if it sets the step."""

    old: Size
    new: Size
    kind: str
    align_corners: bool = False
    from_edge: bool = False
    antialias: bool = False
    factor: float | None = None

    @property
    def is_static(self) -> bool:
        """Whether both sizes are known."""
        return is_static(self.old, self.new)


def taps_of(resize: Resize) -> tuple[Any, Any]:
    """Places and weights, both of shape (new, taps). Nearest neighbours have no weights."""
    xp: Any = np if resize.is_static else jnp
    old, index = xp.asarray(resize.old), xp.arange(resize.new)[:, None]
    above, below = map(xp.asarray, _step(resize))
    step = above.astype(float) / below.astype(float)
    if resize.kind == "area":
        first, _ = _divided(index, above, below)
        end, part = _divided(index + 1, above, below)
        places = first + xp.arange(_most_within(resize, 1) + 1)[None]
        inside = ((places < end) | ((places == end) & (part > 0))).astype(float)
        return xp.minimum(places, old - 1), inside / inside.sum(1, keepdims=True)
    if resize.kind == "nearest":
        return xp.minimum(_divided(index, above, below)[0], old - 1), None
    is_centred = resize.antialias or not (resize.align_corners or resize.from_edge)
    whole, part = _divided(2 * index + int(is_centred), above, 2 * below)
    part, reach = part - is_centred / 2, 2 if resize.kind == "cubic" else 1
    width = xp.maximum(step, 1.0) if resize.antialias else 1.0
    count = _most_within(resize, 2 * reach) + 1 if resize.antialias else 2 * reach
    offsets = xp.floor(part - reach * width + 1) + xp.arange(count, dtype=float)[None]
    places = whole + offsets.astype(index.dtype)
    weights = _kernel((offsets - part) / width, reach, -0.5 if resize.antialias else -0.75, xp)
    if resize.antialias:
        weights = xp.where((places >= 0) & (places < old), weights, 0)
        weights = weights / weights.sum(1, keepdims=True)
    return xp.clip(places, 0, old - 1), weights


def _step(resize: Resize) -> tuple[Size, Size]:
    """How far apart neighbouring results lie in the original, as a fraction."""
    if resize.align_corners:
        spans = resize.new - 1
        return (resize.old - 1) * jax.core.min_dim(spans, 1), jax.core.max_dim(spans, 1)
    if resize.factor is None:
        return resize.old, resize.new
    return Fraction(resize.factor).limit_denominator(2**30).as_integer_ratio()[::-1]


def _divided(a: Any, b: Any, c: Any) -> tuple[Any, Any]:
    """The whole and the fractional part of `a * b / c`, even if the product wraps in 32 bits."""
    guess = (a.astype(float) * b.astype(float) / c.astype(float)).astype(a.dtype)
    error = a * b - guess * c
    return guess + error // c, (error % c).astype(float) / c.astype(float)


def _most_within(resize: Resize, steps: int) -> Size:
    """A bound on the elements within so many steps, each of at least one element."""
    if resize.factor is not None and not resize.align_corners:
        return math.ceil(steps * max(1 / resize.factor, 1))
    spans = jax.core.max_dim(resize.new - resize.align_corners, 1)
    return jax.core.max_dim(-(-steps * resize.old // spans), steps)


def _kernel(distance: Any, reach: int, a: float, xp: Any) -> Any:
    """The triangle, or Keys's cubic with the parameter `a`."""
    d = xp.abs(distance)
    if reach == 1:
        return xp.maximum(1 - d, 0)
    outer = a * (d - 1) * (d - 2) ** 2
    return xp.where(d < 1, ((a + 2) * d - (a + 3)) * d * d + 1, xp.where(d < 2, outer, 0))


def transposed(places: np.ndarray, weights: np.ndarray | None, old: int) -> tuple[Any, Any]:
    """The table that sends gradients back: for each original element, those that read it."""
    weights = np.ones(places.shape) if weights is None else weights
    readers, taps = np.nonzero(weights)
    pairs, same = np.unique(places[readers, taps] * len(places) + readers, return_inverse=True)
    sources, readers_in_order = np.divmod(pairs, len(places))
    slots = np.arange(len(pairs)) - np.searchsorted(sources, sources)
    back_places, back_weights = (np.zeros((old, slots.max() + 1), kind) for kind in (int, float))
    back_places[sources, slots] = readers_in_order
    back_weights[sources, slots] = np.bincount(same, weights[readers, taps])
    return back_places, back_weights
