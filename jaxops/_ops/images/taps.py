"""Tap tables for resizing one axis: the input indices that each output reads, and their weights.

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
    """How one axis is resized.

    `from_edge` is `align_mode=1`. `factor` is the requested scale, if that sets the step between
    outputs rather than the sizes.
    """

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
    """Indices and weights, both of shape (new, taps). For "nearest" the weights are None."""
    xp: Any = np if resize.is_static else jnp
    old, index = xp.asarray(resize.old), xp.arange(resize.new)[:, None]
    numerator, denominator = map(xp.asarray, _step(resize))
    step = numerator.astype(float) / denominator.astype(float)
    if resize.kind == "area":
        first, _ = _multiply_divide(index, numerator, denominator)
        end, fraction = _multiply_divide(index + 1, numerator, denominator)
        indices = first + xp.arange(_max_elements_within(resize, 1) + 1)[None]
        inside = ((indices < end) | ((indices == end) & (fraction > 0))).astype(float)
        return xp.minimum(indices, old - 1), inside / inside.sum(1, keepdims=True)
    if resize.kind == "nearest":
        return xp.minimum(_multiply_divide(index, numerator, denominator)[0], old - 1), None
    is_centred = resize.antialias or not (resize.align_corners or resize.from_edge)
    whole, fraction = _multiply_divide(2 * index + int(is_centred), numerator, 2 * denominator)
    fraction, radius = fraction - is_centred / 2, 2 if resize.kind == "cubic" else 1
    width = xp.maximum(step, 1.0) if resize.antialias else 1.0
    count = _max_elements_within(resize, 2 * radius) + 1 if resize.antialias else 2 * radius
    offsets = xp.floor(fraction - radius * width + 1) + xp.arange(count, dtype=float)[None]
    indices = whole + offsets.astype(index.dtype)
    weights = _kernel((offsets - fraction) / width, radius, -0.5 if resize.antialias else -0.75, xp)
    if resize.antialias:
        weights = xp.where((indices >= 0) & (indices < old), weights, 0)
        weights = weights / weights.sum(1, keepdims=True)
    return xp.clip(indices, 0, old - 1), weights


def _step(resize: Resize) -> tuple[Size, Size]:
    """The distance between neighbouring outputs in input elements, as (numerator, denominator)."""
    if resize.align_corners:
        spans = resize.new - 1
        return (resize.old - 1) * jax.core.min_dim(spans, 1), jax.core.max_dim(spans, 1)
    if resize.factor is None:
        return resize.old, resize.new
    return Fraction(resize.factor).limit_denominator(2**30).as_integer_ratio()[::-1]


def _multiply_divide(a: Any, b: Any, c: Any) -> tuple[Any, Any]:
    """The whole and the fractional part of `a * b / c`, even if the product wraps in 32 bits."""
    # Floats give a rough quotient. Its remainder is small, and so exact even if both products wrap.
    guess = (a.astype(float) * b.astype(float) / c.astype(float)).astype(a.dtype)
    error = a * b - guess * c
    return guess + error // c, (error % c).astype(float) / c.astype(float)


def _max_elements_within(resize: Resize, steps: int) -> Size:
    """An upper bound on the input elements that `steps` steps span. A step counts as at least 1."""
    if resize.factor is not None and not resize.align_corners:
        return math.ceil(steps * max(1 / resize.factor, 1))
    spans = jax.core.max_dim(resize.new - resize.align_corners, 1)
    return jax.core.max_dim(-(-steps * resize.old // spans), steps)


def _kernel(distance: Any, radius: int, a: float, xp: Any) -> Any:
    """The triangle filter for radius 1, and otherwise Keys's cubic with the parameter `a`."""
    d = xp.abs(distance)
    if radius == 1:
        return xp.maximum(1 - d, 0)
    outer = a * (d - 1) * (d - 2) ** 2
    return xp.where(d < 1, ((a + 2) * d - (a + 3)) * d * d + 1, xp.where(d < 2, outer, 0))


def transposed(indices: np.ndarray, weights: np.ndarray | None, old: int) -> tuple[Any, Any]:
    """The transposed table, for the gradient: for each input element, the outputs that read it."""
    weights = np.ones(indices.shape) if weights is None else weights
    outputs, taps = np.nonzero(weights)
    pairs, pair_index = np.unique(
        indices[outputs, taps] * len(indices) + outputs, return_inverse=True
    )
    inputs, sorted_outputs = np.divmod(pairs, len(indices))
    slots = np.arange(len(pairs)) - np.searchsorted(inputs, inputs)
    back_indices, back_weights = (np.zeros((old, slots.max() + 1), kind) for kind in (int, float))
    back_indices[inputs, slots] = sorted_outputs
    back_weights[inputs, slots] = np.bincount(pair_index, weights[outputs, taps])
    return back_indices, back_weights
