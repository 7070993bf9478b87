"""The Chamfer distance."""

from __future__ import annotations

import functools

import jax.numpy as jnp
from jax import Array

from jaxops._core.arguments import ArrayLike
from jaxops._core.batches import map_over_batch
from jaxops._core.chunking import chunked_under_vmap
from jaxops._core.dtypes import DType, cast, common_dtype, inexact_dtype
from jaxops._core.errors import op
from jaxops._core.narrowing import as_centred_points
from jaxops._core.recomputing import recomputed, saving_only
from jaxops._core.rules import gradient_rule
from jaxops._core.staging import compiled
from jaxops._numerics.ranges import exponent_of, times_power_of_two
from jaxops._numerics.workarounds import exact_divide
from jaxops._ops.spatial.clouds import Cloud, as_mask, common_batch
from jaxops._ops.spatial.neighbours import search
from jaxops._ops.spatial.steps import nearest
from jaxops._steps.along_axis import read


@op
def chamfer_distance(
    x: ArrayLike,
    y: ArrayLike,
    name: str | None = None,
    *,
    x_mask: ArrayLike | None = None,
    y_mask: ArrayLike | None = None,
) -> Array:
    """The mean squared distance to the other cloud's nearest point, summed over both directions.

    It is differentiable, and builds no (N, M) array. An empty cloud gives NaN with gradient 0. A
    point that is not masked gives NaN if it holds NaN, and inf if it holds an infinity. Among tied
    nearest points, the first gets the gradient.

    Args:
        x: Real points, of shape (..., N, D).
        y: Real points, of shape (..., M, D). The batch axes broadcast.
        x_mask: Which points of `x` count, of shape (..., N). The others may hold anything.
        y_mask: The same for `y`.

    Returns:
        An array of the batch shape.

    Examples:
        >>> float(jaxops.spatial.chamfer_distance([[0.0], [4.0]], [[1.0]]))  # (1 + 9) / 2 + 1
        6.0
    """
    x, y = as_centred_points(x=x, y=y)
    batch = common_batch(x=x, y=y)
    x_mask = as_mask(x_mask, "x_mask", (*batch, x.shape[-2]))
    y_mask = as_mask(y_mask, "y_mask", (*batch, y.shape[-2]))
    return _chamfer(x, y, x_mask, y_mask, dtype=inexact_dtype(common_dtype(x, y)))


@compiled
@saving_only(nearest.name)
def _chamfer(*arrays: Array | None, dtype: DType) -> Array:
    return map_over_batch(functools.partial(_chamfer_of_batch, dtype=dtype), arrays, (2, 2, 1, 1))


@chunked_under_vmap()
def _chamfer_of_batch(
    x: Array, y: Array, x_mask: Array | None, y_mask: Array | None, *, dtype: DType
) -> Array:
    if 0 in (*x.shape[:2], y.shape[1]):
        return jnp.full(x.shape[:1], jnp.nan, dtype)
    first, second = Cloud.of(x, x_mask, dtype), Cloud.of(y, y_mask, dtype)
    total = _one_way(first, second) + _one_way(second, first)
    has_both = (first.ids >= 0).any(1) & (second.ids >= 0).any(1)
    return cast(jnp.where(has_both, total, jnp.nan), dtype)


def _one_way(own: Cloud, other: Cloud) -> Array:
    return _mean_square_to(own, other, search(own, other, 1).indices)


@recomputed
def _mean_square_to(own: Cloud, other: Cloud, index: Array) -> Array:
    is_valid = own.ids >= 0
    closest = jnp.where(index >= 0, read(other.points, jnp.maximum(index, 0), axis=1), 0)
    differences = jnp.where(is_valid[..., None], own.points - closest, 0)
    return _mean_square(differences, jnp.maximum(cast(is_valid.sum(1), differences.dtype), 1))


def _backward(g: Array, _: Array, differences: Array, count: Array) -> tuple[Array, None]:
    return differences * (2 * g / count)[:, None, None], None


@gradient_rule(_backward)
def _mean_square(differences: Array, count: Array) -> Array:
    exponent = exponent_of(abs(differences).max((1, 2), initial=0))
    scaled = times_power_of_two(differences, -exponent[:, None, None])
    return times_power_of_two(exact_divide((scaled * scaled).sum((1, 2)), count), 2 * exponent)
