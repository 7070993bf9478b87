"""`neighbor_list`: a radius graph with a skin, which is searched again only when it must be."""

from __future__ import annotations

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._core.arguments import (
    ArrayLike,
    IntLike,
    are_readable,
    as_array,
    as_flag,
    keeping_concrete,
)
from jaxops._core.asserts import assert_real
from jaxops._core.dtypes import DType, common_dtype
from jaxops._core.errors import error, op
from jaxops._core.narrowing import as_centred_points
from jaxops._core.sharding import vary_like
from jaxops._core.sizes import Size
from jaxops._core.staging import compiled
from jaxops._ops.spatial.clouds import as_ids, ids_below
from jaxops._ops.spatial.drift import Settings
from jaxops._ops.spatial.lattices import count_lattices
from jaxops._ops.spatial.radius import RadiusGraph, radius_graph
from jaxops._ops.spatial.radius_arguments import as_boundaries, as_length, as_points
from jaxops._ops.spatial.rebuilding import (
    OVERFLOW_MESSAGE,
    UNSEARCHABLE,
    LastSearch,
    detached,
    search_if_due,
)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class NeighborList:
    """What `neighbor_list` gives: an immutable pytree, which can be the carry of `lax.scan`.

    An edge's vector is `x[src_index] + shifts @ cell - x[dst_index]`, for the current x and cell.
    """

    _last: LastSearch
    _cell: Array | None  # The last that was given, which may be newer than the last search.
    _settings: Settings

    @property
    def src_index(self) -> Array:
        """Each edge's source, of shape (max_edges,). -1 marks padding."""
        return self._last.edges.src_index

    @property
    def dst_index(self) -> Array:
        """Each edge's target, in ascending order, and then padding."""
        return self._last.edges.dst_index

    @property
    def shifts(self) -> Array:
        """By how many cells each source is moved, in int32, of shape (max_edges, D)."""
        return self._last.edges.shifts

    @property
    def num_edges(self) -> Array:
        """The count of the last search, as in `radius_graph`."""
        return self._last.edges.num_edges

    @property
    def max_edges(self) -> Size:
        """How many edges the list can hold. It is static."""
        return self.src_index.shape[-1]

    @property
    def peak_edges(self) -> Array:
        """The most edges that any search has found; -1 after a bad r, skin or cell."""
        return self._last.peak_edges

    @property
    def overflowed(self) -> Array:
        """Whether any search so far had too many edges, or a bad r, skin or cell."""
        return self._last.has_failed()

    @property
    def num_searches(self) -> Array:
        """How many searches there have been, the first included."""
        return self._last.number

    def __repr__(self) -> str:
        if not isinstance(self.src_index, Array):  # JAX sometimes fills a pytree with non-arrays.
            return "NeighborList(...)"
        return f"NeighborList(max_edges={self.max_edges})"

    @op
    def update(
        self, x: ArrayLike, cell: ArrayLike | None = None, name: str | None = None
    ) -> NeighborList:
        """The list for new positions. It searches only if a pair within `r` could be missing.

        That is when a point has moved by half the skin since the last search, or has become or
        ceased to be finite. Motion that follows the cell does not count, but the cell's strain
        times `r + skin` is taken off the skin. Under `vmap` a search runs if any item needs one,
        and the other items keep their edges.

        Args:
            x: The same points in the same order, of shape (N, D).
            cell: The new cell, with the shape of the first. None keeps the last that was given.

        Returns:
            A new `NeighborList`. With concrete input, an overflow or a bad cell raises ValueError.
        """
        with keeping_concrete(x):
            (x,) = as_centred_points(x=x)
        _check_like(x, self._last.x, "x")
        if cell is None:
            cell = self._cell
        elif self._cell is None:
            raise error(ValueError, "the list was built without a cell. Give neighbor_list one.")
        else:
            with keeping_concrete(cell):
                cell = as_array(cell, "cell")
            assert_real(cell, "cell", "it holds lattice vectors")
            _check_like(cell, self._cell, "cell")
        arguments = self._last, self._settings, x, cell
        if not are_readable(x, cell, *jax.tree.leaves(self)):
            return NeighborList(*search_if_due(*arguments, marks_faults=True), self._settings)
        with keeping_concrete():
            last, cell = search_if_due(*arguments, marks_faults=False)
        if (peak := int(last.peak_edges)) < 0:
            raise error(ValueError, UNSEARCHABLE)
        if peak > self.max_edges:
            raise error(ValueError, OVERFLOW_MESSAGE.format(peak, self.max_edges))
        return NeighborList(last, cell, self._settings)


@op
def neighbor_list(
    x: ArrayLike,
    r: ArrayLike,
    skin: ArrayLike,
    max_edges: IntLike | None = None,
    name: str | None = None,
    *,
    batch: ArrayLike | None = None,
    cell: ArrayLike | None = None,
    periodic: ArrayLike = True,
    half: bool = False,
) -> NeighborList:
    """A Verlet list: the pairs within `r + skin`, which serve for many steps of a simulation.

    If you call its `update` after each move, no pair within `r` is ever missed. The list also holds
    farther pairs, so **your potential must vanish beyond `r`, or be masked there**. Do not wrap
    points into the cell: there is no need, and each jump forces a search.

    The edges, and the handling of an overflow or a bad argument, are those of `radius_graph`. With
    traced input, a list that has once overflowed keeps its indices out of range, even if a later
    search fits. So check `overflowed` after a run, and if it is true, repeat the run with a
    `max_edges` above `peak_edges`.

    Args:
        x: Real points, of shape (N, D). They may lie outside the cell.
        r: The cutoff, at least 0; or one radius for each point, and a pair's cutoff is their sum.
        skin: What is added to each pair's cutoff, at least 0. It and `r` may be traced.
        max_edges: Static. How many edges the list can hold. For concrete input, None means about a
            quarter more than the first search finds.
        batch: Each point's graph id, in any order; -1 marks padding.
        cell: Lattice vectors as rows, of shape (D, D), or (graphs, D, D) by id.
        periodic: One static flag; or bools of shape (D,), or (graphs, D) by id.
        half: Static. Whether each pair appears once, and not in both directions.

    Returns:
        A `NeighborList`.

    Examples:
        >>> neighbors = jaxops.spatial.neighbor_list([[0.0], [2.0], [5.0]], 2.0, 0.5, 4)
        >>> neighbors = neighbors.update([[0.0], [2.0], [4.8]])
        >>> neighbors.src_index.tolist(), int(neighbors.num_searches)
        ([1, 0, -1, -1], 1)
        >>> neighbors = neighbors.update([[0.0], [2.0], [4.4]])
        >>> neighbors.src_index.tolist(), int(neighbors.num_searches)
        ([1, 0, 2, 1], 2)
    """
    x = as_points(x)
    cell, axes, flags = as_boundaries(cell, periodic, x.shape[1], batch is not None)
    r, skin = as_length(r, "r", x.shape[0]), as_length(skin, "skin")
    with keeping_concrete(r, skin):
        radius, skin = _with_skin(r, skin, dtype=_dtype_of(x, cell))
    half = as_flag(half, "half")
    edges = radius_graph(x, radius, max_edges, batch=batch, cell=cell, periodic=periodic, half=half)
    with keeping_concrete(x, radius, batch, cell, flags):
        ids = as_ids(batch, "batch", x.shape[:1], count_lattices(cell, flags))
        settings = Settings(radius, skin, ids, flags, axes, half)
        return _start(_with_headroom(edges) if max_edges is None else edges, x, cell, settings)


def _dtype_of(x: Array, cell: Array | None) -> DType:
    """The dtype in which `radius_graph` searches."""
    dtype = x.dtype if cell is None else common_dtype(x, cell)
    return np.dtype(np.float64 if dtype == np.float64 else np.float32)


def _check_like(new: Array, old: Array, name: str) -> None:
    if new.shape != old.shape:
        raise error(
            ValueError,
            f"{name} must have shape {old.shape}, as when the list was built, got {new.shape}.",
        )
    if new.dtype == np.float64 and old.dtype != np.float64 and not new.weak_type:
        raise error(
            TypeError,
            f"{name} is float64, but the list was built in {old.dtype}. Use one dtype for both.",
        )


@compiled
def _with_skin(r: Array, skin: Array, *, dtype: DType) -> tuple[Array, Array]:
    """The radius of the searches, and the skin. If either is bad, so is that radius."""
    r, skin = detached(r, dtype), detached(skin, dtype)
    widened = jnp.where(skin >= 0, r + (skin / 2 if r.ndim else skin), -1)
    return jnp.where(r >= 0, widened, r), skin


def _with_headroom(edges: RadiusGraph) -> RadiusGraph:
    # The 64 is for short lists, whose length varies by a larger share.
    spare = len(edges.src_index) // 4 + 64
    src, dst = (np.pad(np.asarray(end), (0, spare), constant_values=-1) for end in edges[:2])
    shifts = np.pad(np.asarray(edges.shifts), ((0, spare), (0, 0)))
    return RadiusGraph(*jax.device_put((src, dst, shifts, edges.num_edges)))


@compiled
def _start(edges: RadiusGraph, x: Array, cell: Array | None, settings: Settings) -> NeighborList:
    if settings.ids is not None:
        ids = ids_below(settings.ids, count_lattices(cell, settings.flags))
        settings = dataclasses.replace(settings, ids=ids)
    x = detached(x, settings.skin.dtype)
    cell = None if cell is None else detached(cell, x.dtype)
    first = LastSearch(edges, x, cell, edges.num_edges, jnp.ones_like(edges.num_edges))
    return NeighborList(vary_like(first, first), cell, settings)
