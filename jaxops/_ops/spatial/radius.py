"""`radius_graph`: all pairs of points within a radius, with optional periodic boundaries."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.arguments import (
    ArrayLike,
    IntLike,
    are_readable,
    as_array,
    as_flag,
    as_number,
    as_size,
    is_readable,
    keeping_concrete,
)
from jaxops._core.asserts import assert_rank, assert_real
from jaxops._core.counts import next_power_of_two, padded_on_host, trimmed
from jaxops._core.dtypes import cast, common_dtype, default_int
from jaxops._core.errors import error, op, op_name
from jaxops._core.faults import poisoned, poisoning, raise_if_checking
from jaxops._core.indices import size_like
from jaxops._core.narrowing import as_centred_points
from jaxops._core.sizes import MAX_AXIS, Size, check_result_size, is_symbolic
from jaxops._core.staging import compiled
from jaxops._ops.spatial.clouds import Cloud, as_ids, ids_below
from jaxops._ops.spatial.lattices import MAX_CELL_INDEX, as_cell, as_periodic_axes, check_cells
from jaxops._ops.spatial.steps import pairs_within

# Up to this many points are padded, since compiling for each count would cost far more than the
# search.
_FEW_POINTS = 2**12
_UNSEARCHABLE = "r is negative or NaN, or a cell cannot be searched."
_OVERFLOW_MESSAGE = "there are {} edges, but max_edges is {}. Raise it"


class RadiusGraph(NamedTuple):
    """What `radius_graph` gives. An edge's vector is `x[src] + shifts @ cell - x[dst]`."""

    src_index: Array
    dst_index: Array
    shifts: Array
    num_edges: Array


@op
@poisoning
def radius_graph(
    x: ArrayLike,
    r: ArrayLike,
    max_edges: IntLike | None = None,
    name: str | None = None,
    *,
    batch: ArrayLike | None = None,
    cell: ArrayLike | None = None,
    periodic: bool | Sequence[bool] | np.ndarray = True,
    loop: bool = False,
) -> RadiusGraph:
    """Every ordered pair of points nearer than `r`, as edges, without an (N, N) array.

    Edges are sorted by target, source and shift. Then comes padding, with -1 at both ends and
    shifts of 0, which the ops of `geometric` ignore; for `gather`, mask by `src_index >= 0`. A
    point that holds NaN or infinity has no edges. ASE's (i, j) is our (dst, src).

    With concrete input, too many edges or a bad `r` or cell raise ValueError. With traced input,
    both ends of every edge are then out of range, so that the graph ops give NaN, and `num_edges`
    says why:

    | `num_edges` | Meaning |
    |---|---|
    | Above `max_edges` | The true count. Call again with a larger `max_edges` |
    | 2**31 - 1 | That many or more |
    | -1 | A bad `r` or cell |

    Args:
        x: Real points, of shape (N, D). They may lie outside the cell.
        r: The radius, at least 0. It may be traced.
        max_edges: Static. The length of the results; None, for concrete input, means no padding.
        batch: Each point's graph id, in any order; -1 marks padding.
        cell: Lattice vectors as rows, of shape (D, D), or (graphs, D, D) by id. It may be slanted,
            or so thin that points neighbour their own images, up to a million images within `r`.
        periodic: Static. One flag, or one for each lattice vector. Only the periodic vectors of a
            graph that has points must be independent.
        loop: Static. Whether each point has an edge from itself, with shift 0, unless `r` is 0.

    Returns:
        Sources and targets (max_edges,), int32 shifts (max_edges, D), and the number of edges.

    Examples:
        >>> edges = jaxops.spatial.radius_graph([[1.0], [9.0]], 3.0, 3, cell=[[10.0]])
        >>> [part.tolist() for part in edges]
        [[1, 0, -1], [0, 1, -1], [[-1], [1], [0]], 2]
    """
    with keeping_concrete(x):
        (x,) = as_centred_points(x=x)
    assert_rank(x, "x", 2)
    with keeping_concrete(r):
        radius = as_array(r, "r")
    assert_rank(radius, "r", 0)
    assert_real(radius, "r")
    with keeping_concrete(cell):
        cell = None if cell is None else as_cell(cell, x.shape[1], batch is not None)
    axes = () if cell is None else as_periodic_axes(periodic, x.shape[1])
    with keeping_concrete(batch):
        count = cell.shape[0] if cell is not None and cell.ndim == 3 else MAX_AXIS
        ids = as_ids(batch, "batch", x.shape[:1], count)
    _check_concrete(x, radius, ids, cell, axes)
    capacity = None if max_edges is None else as_size(max_edges, "max_edges", minimum=0)
    check_result_size((capacity,))
    arrays = x, radius, ids, cell
    search = functools.partial(_radius_graph, axes=axes, loop=as_flag(loop, "loop"))
    if are_readable(*arrays) and not is_symbolic(capacity):
        with keeping_concrete(*arrays):
            points, labels = _padded(x, ids) if len(x) <= _FEW_POINTS else (x, ids)
            of_points = functools.partial(search, points, radius, labels, cell)
            return _search_concrete(of_points, capacity)
    if capacity is None:
        raise error(
            ValueError,
            "an argument is traced, so the number of edges cannot be read. Pass max_edges as a "
            "static int, and check the num_edges that comes back. Under grad alone, "
            "stop_gradient will do.",
        )
    return _poison_if_incomplete(search(*arrays, capacity=capacity), capacity)


def _poison_if_incomplete(edges: RadiusGraph, capacity: Size) -> RadiusGraph:
    count, limit = edges.num_edges, size_like(capacity, edges.num_edges)
    flags = [
        raise_if_checking(count < 0, f"{op_name()}: {_UNSEARCHABLE}", count),
        raise_if_checking(count > limit, f"{op_name()}: {_OVERFLOW_MESSAGE}.", count, limit),
    ]
    return RadiusGraph(*poisoned(edges[:2], flags), *edges[2:])


def _check_concrete(
    x: Array, r: Array, ids: Array | None, cell: Array | None, axes: tuple[int, ...]
) -> None:
    radius = as_number(r, "r", minimum=0) if is_readable(r) else 0.0
    if cell is None or not axes or not is_readable(cell) or x.shape[0] == 0:
        return
    if ids is None:
        check_cells(cell, axes, radius, np.zeros(1, int))
    elif is_readable(ids):
        graphs = np.asarray(ids)[np.asarray(ids) >= 0]
        check_cells(cell, axes, radius, np.unique(graphs * (cell.ndim == 3)))


def _padded(x: Array, ids: Array | None) -> tuple[np.ndarray, np.ndarray]:
    """Concrete points and their ids, with padding up to the next power of two."""
    padded = padded_on_host(np.zeros(len(x), np.int32) if ids is None else ids, "batch")
    points = np.zeros((len(padded), x.shape[1]), x.dtype)
    points[: len(x)] = x
    return points, padded


def _search_concrete(search: Callable[..., RadiusGraph], capacity: Size) -> RadiusGraph:
    edges = search(capacity=0 if capacity is None else capacity)
    count = int(edges.num_edges)
    if count < 0:
        raise error(
            ValueError,
            f"x has a point more than {MAX_CELL_INDEX:,} cells from the origin, or cell is too "
            "nearly flat for its dtype. Check their units.",
        )
    if count == MAX_AXIS:
        raise error(ValueError, f"r gives {MAX_AXIS:,} edges or more. Check its unit.")
    if capacity is None:
        edges = search(capacity=next_power_of_two(count))
        src, dst, shifts = (trimmed(part, count) for part in edges[:3])
        return RadiusGraph(src, dst, shifts, edges.num_edges)
    if count > capacity:
        raise error(ValueError, f"{_OVERFLOW_MESSAGE.format(count, capacity)}, or pass None.")
    return edges


@compiled
def _radius_graph(
    x: Array,
    radius: Array,
    ids: Array | None,
    cell: Array | None,
    *,
    axes: tuple[int, ...],
    loop: bool,
    capacity: Size,
) -> RadiusGraph:
    if ids is not None and cell is not None and cell.ndim == 3:
        ids = ids_below(ids, cell.shape[0])
    cloud = Cloud.of(x, ids, x.dtype if cell is None else common_dtype(x, cell)).detached
    dtype, features = cloud.points.dtype, x.shape[1]
    lattices = jnp.zeros((1, 0, cloud.points.shape[2]), dtype)
    if cell is not None and axes and cell.size != 0:
        cells = cast(lax.stop_gradient(cell), dtype).reshape(-1, features, features)
        lattices = jnp.stack([cells[:, axis] for axis in axes], 1)
    radius = cast(lax.stop_gradient(radius), dtype)
    shifts = jnp.zeros((capacity, features), jnp.int32)
    if x.shape[0] == 0:
        padding = jnp.full(capacity, -1, default_int())
        return RadiusGraph(
            padding, padding, shifts, cast(jnp.where(radius >= 0, 0, -1), padding.dtype)
        )
    *ends, cells, count = pairs_within(cloud, radius, lattices, capacity=capacity, loop=loop)
    if cells.shape[1]:
        columns = dict(zip(axes, cells.T, strict=True))
        columns_or_zeros = [columns.get(axis, shifts[:, axis]) for axis in range(features)]
        shifts = cells if len(axes) == features else jnp.stack(columns_or_zeros, 1)
    sources, targets, count = (cast(a, default_int()) for a in (*ends, count))
    return RadiusGraph(sources, targets, shifts, count)
