"""The searches as calls of the kernels in `_native/src/neighbours`."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._core.sizes import MAX_AXIS, Size
from jaxops._native.calls import call, is_native_float, native
from jaxops._ops.spatial.clouds import Cloud
from jaxops._ops.spatial.lattices import Lattices
from jaxops._ops.spatial.results import edge_types, neighbour_types


def _nearest(queries: Cloud, points: Cloud, *, k: int, p: float, skips_self: bool, **_: Any) -> Any:
    types = neighbour_types(queries, k)
    return call("nearest_points", types, *queries, *points, p=float(p), skips_self=skips_self)


def _within(
    cloud: Cloud,
    radius: Array,
    radii: Array | None,
    lattices: Lattices,
    *,
    capacity: Size,
    max_neighbors: int | None,
    **options: bool,
) -> Any:
    arrays = *cloud, radius, lattices.vectors, lattices.flags(jnp), radii
    limit = MAX_AXIS if max_neighbors is None else max_neighbors
    types = edge_types(capacity, lattices)
    return call("points_within", types, *arrays, max_neighbors=limit, **options)


def _farthest(cloud: Cloud, starts: Array, *, k: int) -> Array:
    return call("farthest_points", jax.ShapeDtypeStruct((len(starts), k), np.int32), *cloud, starts)


def _can_run(cloud: Cloud, *_: Any, p: float = 2, **__: Any) -> bool:
    return is_native_float(cloud.points.dtype) and p > 1e-30


NEAREST = native(_nearest, _can_run)
WITHIN = native(_within, _can_run)
FARTHEST = native(_farthest, _can_run)
