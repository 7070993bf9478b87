"""Summing per-edge rows over the feature axes along which an operand was broadcast."""

import math
import operator

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.sizes import Shape
from jaxops._numerics.workarounds import sum_by_product


def _broadcast_axes(rows: Array, features: Shape) -> list[int]:
    return [i for i in range(1, rows.ndim) if rows.shape[i] != features[i - 1]]


def sum_features(rows: Array, features: Shape) -> Array:
    """Sum each row down to the shape `features`."""
    axes = _broadcast_axes(rows, features)
    if axes and all(size == 1 for size in features[axes[0] - 1 :]):
        summed = sum_by_product(rows.reshape(-1, math.prod(rows.shape[axes[0] :])), 1)
    else:
        summed = rows.sum(axes)
    return summed.reshape(rows.shape[0], *features)


def sum_features_together(arrays: list[Array], features: Shape) -> list[Array]:
    """`sum_features` of equal arrays as one reduction, so that their cache misses overlap."""
    first = arrays[0]
    sums = lax.reduce(
        arrays,
        [jnp.zeros((), first.dtype)] * len(arrays),
        lambda left, right: list(map(operator.add, left, right)),
        _broadcast_axes(first, features),
    )
    return [part.reshape(first.shape[0], *features) for part in sums]
