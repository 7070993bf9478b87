"""Checks of the arguments of `radius_graph` and `neighbor_list`."""

from __future__ import annotations

from typing import Any

import numpy as np
from jax import Array

from jaxops._core.arguments import (
    ArrayLike,
    IntLike,
    are_readable,
    as_array,
    as_count,
    as_flag,
    as_number,
    is_readable,
    keeping_concrete,
)
from jaxops._core.asserts import assert_axis_size, assert_rank, assert_real
from jaxops._core.errors import error
from jaxops._core.narrowing import as_centred_points
from jaxops._core.sizes import MAX_AXIS, Size
from jaxops._ops.spatial.lattices import as_cell, as_periodic, check_cells


def as_points(x: ArrayLike) -> Array:
    """One cloud, of shape (N, D)."""
    with keeping_concrete(x):
        (x,) = as_centred_points(x=x)
    assert_rank(x, "x", 2)
    return x


def as_length(value: ArrayLike, name: str, count: Size | None = None) -> Array:
    """One length of at least 0; or if a `count` of points is given, perhaps one for each."""
    with keeping_concrete(value):
        length = as_array(value, name)
    assert_rank(length, name, *((0,) if count is None else (0, 1)))
    assert_real(length, name)
    if count is not None and length.ndim:
        assert_axis_size(length, name, 0, count, "to hold one radius per point")
    elif is_readable(length):
        as_number(length, name, minimum=0)
    return length


def as_boundaries(
    cell: ArrayLike | None, periodic: ArrayLike, features: Size, has_batch: bool
) -> tuple[Array | None, tuple[int, ...], Array | None]:
    """The cell, and the axes and flags of `as_periodic`. Without a cell, no axis is periodic."""
    if cell is None:
        return None, (), None
    with keeping_concrete(cell):
        cell = as_cell(cell, features, has_batch)
    with keeping_concrete(periodic):
        return cell, *as_periodic(periodic, cell, has_batch)


def as_options(loop: bool, half: bool, max_neighbors: IntLike | None) -> dict[str, Any]:
    """The static options of the step `pairs_within`."""
    half = as_flag(half, "half")
    if max_neighbors is not None:
        max_neighbors = min(as_count(max_neighbors, "max_neighbors"), MAX_AXIS)
        if half:
            raise error(
                ValueError,
                "pass half or max_neighbors, not both: a point can be among another's nearest "
                "without the reverse, so one edge cannot stand for a pair.",
            )
    return {"loop": as_flag(loop, "loop"), "half": half, "max_neighbors": max_neighbors}


def check_concrete(
    x: Array,
    r: Array,
    ids: Array | None,
    cell: Array | None,
    flags: Array | None,
    axes: tuple[int, ...],
) -> None:
    """Raise for bad radii or cells, as far as they can be read. Padding does not count."""
    radius = float(np.asarray(r)) if r.ndim == 0 and is_readable(r) else 0.0
    if x.shape[0] == 0 or not are_readable(ids):
        return
    graphs = np.zeros(1, int) if ids is None else np.asarray(ids)
    if r.ndim and is_readable(r):
        radii = np.where(graphs >= 0, np.asarray(r).astype(float), 0)
        as_number(radii.min(), "r", minimum=0)
        radius = 2 * radii.max()
    if cell is not None and axes and are_readable(cell, flags):
        check_cells(cell, axes, flags, radius, graphs[graphs >= 0])
