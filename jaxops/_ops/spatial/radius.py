"""`radius_graph`: all pairs of points within a radius, with optional periodic boundaries."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, IntLike, are_readable, as_size, keeping_concrete
from jaxops._core.counts import next_power_of_two, padded_on_host, trimmed
from jaxops._core.dtypes import cast, common_dtype, default_int
from jaxops._core.errors import error, op, op_name
from jaxops._core.faults import poisoned, poisoning, raise_if_checking
from jaxops._core.indices import size_like
from jaxops._core.sizes import MAX_AXIS, Size, check_result_size, is_symbolic
from jaxops._core.staging import compiled
from jaxops._ops.spatial.clouds import Cloud, as_ids, ids_below
from jaxops._ops.spatial.lattices import MAX_CELL_INDEX, Lattices, count_lattices
from jaxops._ops.spatial.radius_arguments import (
    as_boundaries,
    as_length,
    as_options,
    as_points,
    check_concrete,
)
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
    periodic: ArrayLike = True,
    loop: bool = False,
    half: bool = False,
    max_neighbors: IntLike | None = None,
) -> RadiusGraph:
    """Every ordered pair of points nearer than `r`, as edges, without an (N, N) array.

    Edges are sorted by target, source and shift. Any padding comes last, with -1 at both ends and
    shifts of 0. The ops of `geometric` ignore it; for `gather`, mask by `src_index >= 0`. A point
    that holds NaN or infinity has no edges. ASE's (i, j) is (dst, src) here.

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
        r: The radius, at least 0. It may be traced. With one radius for each point, of shape (N,),
            a pair's cutoff is the sum of its two, as in ASE.
        max_edges: Static. The length of the results; None, for concrete input, means no padding.
        batch: Each point's graph id, in any order; -1 marks padding.
        cell: Lattice vectors as rows, of shape (D, D), or (graphs, D, D) by id. It may be slanted,
            or so thin that points neighbour their own images, up to a million images within `r`.
        periodic: Which lattice vectors are periodic: one static flag for all, or bools of shape
            (D,) or (graphs, D). The periodic vectors of each graph that has points must be linearly
            independent. The other vectors are not read.
        loop: Static. Whether each point has an edge from itself, with shift 0, unless `r` is 0.
        half: Static. Whether each pair appears once, with the lower index as its source. Between
            two images of one point, the edge whose first nonzero shift is positive is kept.
        max_neighbors: Static. If given, each target keeps only this many of its nearest sources,
            counting a self-loop and periodic images. Ties go to the lower index, and then to the
            lower shift. It cannot be combined with `half`.

    Returns:
        Sources and targets (max_edges,), int32 shifts (max_edges, D), and the number of edges.

    Examples:
        >>> edges = jaxops.spatial.radius_graph([[1.0], [9.0]], 3.0, 3, cell=[[10.0]])
        >>> [part.tolist() for part in edges]
        [[1, 0, -1], [0, 1, -1], [[-1], [1], [0]], 2]
    """
    x = as_points(x)
    radius = as_length(r, "r", x.shape[0])
    cell, axes, flags = as_boundaries(cell, periodic, x.shape[1], batch is not None)
    with keeping_concrete(batch):
        ids = as_ids(batch, "batch", x.shape[:1], count_lattices(cell, flags))
    check_concrete(x, radius, ids, cell, flags, axes)
    capacity = None if max_edges is None else as_size(max_edges, "max_edges", minimum=0)
    check_result_size((capacity,))
    arrays = x, radius, ids, cell, flags
    options = as_options(loop, half, max_neighbors)
    search: Callable[..., RadiusGraph] = functools.partial(_radius_graph, axes=axes, **options)
    if are_readable(*arrays) and not is_symbolic(capacity):
        with keeping_concrete(*arrays):
            points, radii, labels = _padded(*arrays[:3]) if len(x) <= _FEW_POINTS else arrays[:3]
            of_points = functools.partial(search, points, radii, labels, cell, flags)
            return _search_concrete(of_points, capacity)
    if capacity is None:
        raise error(
            ValueError,
            "an argument is traced, so the number of edges cannot be read. Pass max_edges as a "
            "static int, and check the num_edges that comes back. Under grad alone, it is enough "
            "to pass jax.lax.stop_gradient(x) here.",
        )
    return _poison_if_incomplete(search(*arrays, capacity=capacity), capacity)


def _poison_if_incomplete(edges: RadiusGraph, capacity: Size) -> RadiusGraph:
    count, limit = edges.num_edges, size_like(capacity, edges.num_edges)
    flags = [
        raise_if_checking(count < 0, f"{op_name()}: {_UNSEARCHABLE}", count),
        raise_if_checking(count > limit, f"{op_name()}: {_OVERFLOW_MESSAGE}.", count, limit),
    ]
    return RadiusGraph(*poisoned(edges[:2], flags), *edges[2:])


def _padded(x: Array, r: Array, ids: Array | None) -> tuple[Any, ...]:
    """Concrete points, radii and ids, with padding up to the next power of two."""
    padded = padded_on_host(np.zeros(len(x), np.int32) if ids is None else ids, "batch")

    def with_zeros(rows: Array) -> np.ndarray:
        found = np.zeros((len(padded), *rows.shape[1:]), rows.dtype)
        found[: len(rows)] = rows
        return found

    return with_zeros(x), with_zeros(r) if r.ndim else r, padded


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
    flags: Array | None,
    *,
    axes: tuple[int, ...],
    capacity: Size,
    **options: Any,
) -> RadiusGraph:
    ids = None if ids is None else ids_below(ids, count_lattices(cell, flags))
    cloud = Cloud.of(x, ids, x.dtype if cell is None else common_dtype(x, cell)).detached
    dtype, features = cloud.points.dtype, x.shape[1]
    lattices = Lattices(jnp.zeros((1, 0, cloud.points.shape[2]), dtype))
    if cell is not None and axes and cell.size != 0 and (flags is None or flags.size != 0):
        lattices = Lattices.of(cast(lax.stop_gradient(cell), dtype), axes, flags, jnp)
    radius, radii = cast(lax.stop_gradient(radius), dtype), None
    if radius.ndim:
        radii = jnp.where(cloud.ids[0] >= 0, radius, 0)
        radius = jnp.where((radii >= 0).all(), 2 * radii.max(initial=0), -1)
    shifts = jnp.zeros((capacity, features), jnp.int32)
    if x.shape[0] == 0:
        padding = jnp.full(capacity, -1, default_int())
        return RadiusGraph(
            padding, padding, shifts, cast(jnp.where(radius >= 0, 0, -1), padding.dtype)
        )
    *ends, cells, count = pairs_within(cloud, radius, radii, lattices, capacity=capacity, **options)
    if cells.shape[1]:
        columns = dict(zip(axes, cells.T, strict=True))
        columns_or_zeros = [columns.get(axis, shifts[:, axis]) for axis in range(features)]
        shifts = cells if len(axes) == features else jnp.stack(columns_or_zeros, 1)
    sources, targets, count = (cast(a, default_int()) for a in (*ends, count))
    return RadiusGraph(sources, targets, shifts, count)
