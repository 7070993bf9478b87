"""`cdist` and `pdist`: the distances between all pairs of points."""

from __future__ import annotations

import math
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxops._core.arguments import ArrayLike, as_flag, as_number, as_option
from jaxops._core.asserts import assert_axis_size
from jaxops._core.batches import map_over_batch
from jaxops._core.broadcasting import common_shape, with_rank
from jaxops._core.dtypes import DType, cast, common_dtype, inexact_dtype, widen_to_float
from jaxops._core.errors import error, op
from jaxops._core.narrowing import as_centred_points
from jaxops._core.recomputing import saving_only
from jaxops._core.sharding import call_on_any_mesh, map_shards, mesh_axes, spec_of
from jaxops._core.sizes import Shape, check_result_size
from jaxops._core.staging import compiled, jit_with_options
from jaxops._numerics.workarounds import block_fma
from jaxops._ops.distances.pairs import Points, pair_type
from jaxops._ops.distances.steps import distances

_MODES = {
    "use_mm_for_euclid_dist_if_necessary": "accurate",
    "use_mm_for_euclid_dist": "product",
    "donot_use_mm_for_euclid_dist": "differences",
}


@op
def cdist(
    x: ArrayLike,
    y: ArrayLike,
    p: float = 2.0,
    compute_mode: str = "use_mm_for_euclid_dist_if_necessary",
    name: str | None = None,
    *,
    squared: bool = False,
) -> Array:
    """The distance from each point of `x` to each point of `y`, without an (N, M, D) array.

    Unlike Paddle's, it is accurate by default: each float32 distance has a relative error of at
    most 1e-3, however close the points and however far from the origin, and identical points give
    exactly 0 with gradient 0. No points give an empty result, and no features give zeros.

    Args:
        x: Real points, of shape (..., N, D).
        y: Real points, of shape (..., M, D). The batch axes broadcast.
        p: Static. The order of the norm, from 0 to inf.
        compute_mode: Static; it matters only for p=2 on XLA. The default uses a matrix product
            where that is accurate. "use_mm_for_euclid_dist" always does, and is inaccurate for
            near points. "donot_use_mm_for_euclid_dist" never does.
        squared: Static. For p=2, give squared distances, which are smooth at 0 too.

    Returns:
        An array of shape (..., N, M).

    Examples:
        >>> points = [[4096.0, 4096.0], [4099.0, 4100.0]]
        >>> jaxops.cdist(points, points).tolist()
        [[0.0, 5.0], [5.0, 0.0]]
    """
    x, y = as_centred_points(x=x, y=y)
    assert_axis_size(y, "y", -1, x.shape[-1], f"to have the features of x of shape {x.shape}")
    batch = common_shape({"the batch of x": x.shape[:-2], "the batch of y": y.shape[:-2]})
    check_result_size((*batch, x.shape[-2], y.shape[-2]))
    mode = _MODES[as_option(compute_mode, "compute_mode", tuple(_MODES))]
    dtype = inexact_dtype(common_dtype(x, y))
    return _cdist(x, y, batch=batch, dtype=dtype, mode=mode, **_as_metric(p, squared))


@jit_with_options
@saving_only(distances.name)
def _cdist(x: Array, y: Array, *, batch: Shape, dtype: DType, **options: Any) -> Array:
    """All distances. On an Explicit mesh each device computes the block of its own rows."""
    x, y = (with_rank(widen_to_float(block_fma(a), dtype), len(batch) + 2) for a in (x, y))

    def compute(x: Array, y: Array) -> Array:
        pairs = map_over_batch(lambda *points: _pair_distances(points, **options), (x, y), (2, 2))
        return cast(pairs, dtype)

    rows = spec_of(x)[:-1]
    row_mesh_axes = {axis for entry in rows for axis in mesh_axes(entry)}
    columns = None if row_mesh_axes.intersection(mesh_axes(spec_of(y)[-2])) else spec_of(y)[-2]
    if not (row_mesh_axes or columns) or 0 in x.shape or 0 in y.shape:
        return call_on_any_mesh(compute, x, y)
    y_batch = [None if y.shape[axis] == 1 else rows[axis] for axis in range(len(batch))]
    return map_shards(compute, (x, y), (rows, (*y_batch, columns)), (*rows, columns))


@op
def pdist(x: ArrayLike, p: float = 2.0, name: str | None = None, *, squared: bool = False) -> Array:
    """The distance between each pair of points in `x`, as accurate as `cdist`.

    Fewer than two points give an empty result. At most 65,536 points are accepted, since an
    int32 must index the result. Unlike Paddle's, it takes batch axes.

    Args:
        x: Real points, of shape (..., N, D).
        p: Static. The order of the norm, from 0 to inf.
        squared: Static. For p=2, give squared distances, which are smooth at 0 too.

    Returns:
        An array of shape (..., N (N - 1) / 2): the pairs (0, 1), (0, 2), ..., (1, 2), ...

    Examples:
        >>> jaxops.pdist([[0.0], [1.0], [5.0]]).tolist()
        [1.0, 5.0, 4.0]
    """
    (x,) = as_centred_points(x=x)
    check_result_size((*x.shape[:-2], x.shape[-2] * (x.shape[-2] - 1) // 2))
    return _pdist(x, dtype=inexact_dtype(x.dtype), **_as_metric(p, squared))


@compiled
def _pdist(x: Array, *, dtype: DType, **options: Any) -> Array:
    """The distances between rows i < j."""
    return cast(_pair_distances((widen_to_float(block_fma(x)),), mode="accurate", **options), dtype)


def _as_metric(p: float, squared: bool) -> dict[str, Any]:
    p, squared = as_number(p, "p", minimum=0), as_flag(squared, "squared")
    if squared and p != 2:
        raise error(ValueError, f"squared=True needs p=2, got p={p:g}. Square the result instead.")
    return {"p": p, "squared": squared}


def _pair_distances(points: Points, **options: Any) -> Array:
    batch = points[0].shape[:-2]
    points = tuple(a.reshape(math.prod(batch), *a.shape[-2:]) for a in points)
    pairs = pair_type(points)
    shape = (*batch, *pairs.shape[1:])
    if 0 in shape or 0 in points[0].shape:
        return jnp.zeros(shape, pairs.dtype)
    return distances(points, **options).reshape(shape)
