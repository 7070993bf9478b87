"""`Cloud`, the operand of the searches, and checks of the arguments that it is built from."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, as_array
from jaxops._core.asserts import assert_axis_size, assert_bool, assert_min_rank
from jaxops._core.broadcasting import check_expands, common_shape
from jaxops._core.dtypes import DType, widen_to_float
from jaxops._core.indices import as_index, signed, size_like
from jaxops._core.sizes import MAX_AXIS, Shape, Size
from jaxops._numerics.workarounds import block_fma


class Cloud(NamedTuple):
    """Points with graph ids. Only points with equal ids can be neighbours.

    A point with id -1, or that is not finite, has no neighbours.
    """

    points: Array  # (batch, count, features), in float32 or float64
    ids: Array  # (batch, count), in int32

    @classmethod
    def of(cls, x: Array, labels: Array | None, dtype: DType) -> "Cloud":
        """A cloud of checked points and their ids or mask, with the batch axes flattened."""
        shape = (math.prod(x.shape[:-2]), *x.shape[-2:])
        ids = jnp.broadcast_to(_ids_of(labels), x.shape[:-1])
        return cls(widen_to_float(block_fma(x), dtype).reshape(shape), ids.reshape(shape[:-1]))

    @property
    def detached(self) -> "Cloud":
        """The cloud behind `stop_gradient`, and with at least one feature, as a search needs."""
        if self.points.shape[2] == 0:  # With no features, all points coincide.
            return Cloud(jnp.zeros((*self.ids.shape, 1), self.points.dtype), self.ids)
        return Cloud(lax.stop_gradient(self.points), self.ids)

    def cleaned(self) -> "Cloud":
        """The cloud with id -1 and zeros for every point that takes no part."""
        is_valid = (self.ids >= 0) & jnp.isfinite(self.points).all(-1)
        return Cloud(
            jnp.where(is_valid[..., None], self.points, 0), jnp.where(is_valid, self.ids, -1)
        )


def _ids_of(labels: Array | None) -> Array:
    if labels is None:
        return jnp.int32(0)
    return labels.astype(jnp.int32) - 1 if labels.dtype == bool else ids_below(labels, MAX_AXIS)


def ids_below(ids: Array, count: Size) -> Array:
    """The ids as int32, with -1 for those outside [0, count)."""
    ids = signed(ids)
    return jnp.where((ids >= 0) & (ids < size_like(count, ids)), ids, -1).astype(jnp.int32)


def common_batch(**sets: Array) -> Shape:
    """The batch shape of two sets of points, which must have the same features."""
    (first, x), (second, y) = sets.items()
    reason = f"to have the features of {first} of shape {x.shape}"
    assert_axis_size(y, second, -1, x.shape[-1], reason)
    return common_shape({f"the batch of {name}": a.shape[:-2] for name, a in sets.items()})


def as_ids(
    value: ArrayLike | None, name: str, shape: Shape, count: Size = MAX_AXIS
) -> Array | None:
    """Optional graph ids for points of `shape`, which lacks the features."""
    if value is None:
        return None
    return _per_point(as_index(value, name, count, "padding"), name, shape)


def as_mask(value: ArrayLike | None, name: str, shape: Shape) -> Array | None:
    """An optional mask for points of `shape`, which lacks the features."""
    if value is None:
        return None
    mask = as_array(value, name)
    assert_bool(mask, name)
    return _per_point(mask, name, shape)


def _per_point(labels: Array, name: str, shape: Shape) -> Array:
    assert_min_rank(labels, name, 1)
    assert_axis_size(labels, name, -1, shape[-1], "to hold one entry per point")
    check_expands(labels.shape, shape, name)
    return labels
