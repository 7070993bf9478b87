"""Periodic cells: their argument checks, dual vectors, and whether they can be searched.

`_native/src/neighbours/lattice.h` has the same rules.
"""

import functools
from types import ModuleType
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, as_array, as_flag, is_traced
from jaxops._core.asserts import assert_bool, assert_real
from jaxops._core.errors import error
from jaxops._core.sharding import vary_like
from jaxops._core.sizes import MAX_AXIS, Size, surely_less

# A point in a farther cell could have shifts that no int32 holds.
MAX_CELL_INDEX = 2**29
# The search in XLA has terms for each entry of a cell, so its compile time grows fast.
_MAX_FEATURES = 32
# A vector at a smaller angle to the span of the others counts as dependent on them.
_MIN_SINE = 1e-5
_MAX_IMAGES = 2**20
# In cells: the allowance for rounding in how many images the radius reaches.
_SLACK = 1e-4


class Lattices(NamedTuple):
    """Those lattice vectors that are periodic in some graph. One lattice may stand for all."""

    vectors: Any  # (graphs, vectors, features), with zeros where not periodic
    are_periodic: Any = None  # (graphs, vectors); or None if all are

    @classmethod
    def of(cls, cell: Any, axes: tuple[int, ...], flags: Any, xp: ModuleType) -> "Lattices":
        """From checked arguments, in NumPy or JAX. `flags`, if any, are by graph and axis."""
        cells = cell if cell.ndim == 3 else cell[None]
        vectors = xp.stack([cells[:, axis] for axis in axes], 1)
        if flags is None:
            return cls(vectors)
        flags = flags if flags.ndim == 2 else flags[None]
        vectors = xp.where(flags[..., None], vectors, 0)
        return cls(vectors, xp.broadcast_to(flags, vectors.shape[:2]))

    def flags(self, xp: ModuleType) -> Any:
        """`are_periodic` as an array."""
        if self.are_periodic is None:
            return xp.ones(self.vectors.shape[:2], bool)
        return self.are_periodic


class LatticeGeometry(NamedTuple):
    """What a search within a radius needs to know of lattices (graphs, vectors, features)."""

    duals: Any  # The dual basis, whose dot products with a point give fractional coordinates.
    extents: Any  # (graphs, vectors): how many images to test on either side of the nearest
    are_independent: Any  # (graphs,)
    have_few_images: Any  # (graphs,): whether the radius spans few enough cells


def lattice_geometry(lattices: Lattices, radius: Any, xp: ModuleType) -> LatticeGeometry:
    """Find the duals by Greville's method, in NumPy or JAX. There must be at least one vector."""
    is_open = ~lattices.flags(xp)
    sizes = xp.where(is_open[..., None], 1, abs(lattices.vectors).max(2, keepdims=True))
    vectors = lattices.vectors / sizes
    count = vectors.shape[1]

    def add_dual(added: Any, state: tuple[Any, Any]) -> tuple[Any, Any]:
        duals, are_independent = state  # The duals of later vectors are still 0.
        vector = vectors[:, added][:, None]
        projections = (duals * vector).sum(2, keepdims=True)
        rest = vector - (projections * vectors).sum(1, keepdims=True)
        square = xp.where(is_open[:, added], 1, (rest * rest).sum((1, 2)))
        are_independent &= square > _MIN_SINE**2 * (vector * vector).sum((1, 2))
        weights = xp.where(xp.arange(count)[None, :, None] == added, 1, -projections)
        return duals + weights * (rest / square[:, None, None]), are_independent

    state = xp.zeros_like(vectors), xp.ones_like(sizes[:, 0, 0], bool)
    if xp is np:
        state = functools.reduce(lambda state, i: add_dual(i, state), range(count), state)
    else:  # A loop compiles sooner.
        state = lax.fori_loop(0, count, add_dual, vary_like(state, lattices))
    duals, are_independent = state
    radii_in_cells = radius / sizes[..., 0] * xp.sqrt((duals * duals).sum(2))
    extents = xp.where(is_open, 0, xp.floor(radii_in_cells + (0.5 + _SLACK)))
    return LatticeGeometry(
        duals / sizes, extents, are_independent, (2 * extents + 1).prod(1) <= _MAX_IMAGES
    )


def as_cell(value: ArrayLike, features: Size, has_batch: bool) -> Array:
    """One cell, or one for each graph id."""
    cell = as_array(value, "cell")
    assert_real(cell, "cell", "it holds lattice vectors")
    if cell.ndim not in (2, 3) or cell.shape[-2:] != (features, features):
        raise error(
            ValueError,
            f"cell must have shape {(features, features)}, with lattice vectors as rows, or hold "
            f"one such cell per graph id, got {cell.shape}. For a box, pass jnp.diag(lengths).",
        )
    if surely_less(_MAX_FEATURES, features):
        raise error(ValueError, f"a cell can have at most {_MAX_FEATURES} vectors, got {features}.")
    if cell.ndim == 3 and not has_batch and cell.shape[0] != 1:
        raise error(ValueError, f"cell holds {cell.shape[0]} cells, so batch must give the ids.")
    return cell


def _rank(value: Any) -> int:
    """`np.ndim`, but also for a nested list that holds tracers."""
    return 1 + _rank(value[0]) if isinstance(value, (list, tuple)) and value else np.ndim(value)


def as_periodic(value: Any, cell: Array, has_batch: bool) -> tuple[tuple[int, ...], Array | None]:
    """The axes that may be periodic, and the flags that say which are, or None if all of them are.

    Flags that are traced, or that differ between graphs, make every axis a candidate.
    """
    features = cell.shape[-1]
    rank = _rank(value)
    if rank == 0:
        value = [as_flag(value, "periodic")] * features
    if rank < 2 and not is_traced(value) and len(value) == features:
        return tuple(i for i, flag in enumerate(value) if as_flag(flag, f"periodic[{i}]")), None
    flags = as_array(value, "periodic")
    graphs = flags.shape[0] if rank == 2 else 1
    fits_cell = cell.ndim == 2 or graphs in (1, cell.shape[0])
    if rank > 2 or flags.shape[-1] != features or not fits_cell:
        raise error(
            ValueError,
            f"periodic must be one flag, or one for each of the {features} lattice vectors, or a "
            f"row of those for each graph of a cell of shape {cell.shape}; got {flags.shape}.",
        )
    assert_bool(flags, "periodic")
    if graphs != 1 and not has_batch:
        raise error(ValueError, f"periodic holds {graphs} rows, so batch must give the ids.")
    return tuple(range(features)), flags


def count_lattices(cell: Array | None, flags: Array | None) -> Size:
    """How many graph ids have a lattice."""
    if cell is not None and cell.ndim == 3:
        return cell.shape[0]
    return flags.shape[0] if flags is not None and flags.ndim == 2 else MAX_AXIS


def check_cells(
    cell: Array, axes: tuple[int, ...], flags: Array | None, radius: float, graphs: np.ndarray
) -> None:
    """Raise if the concrete cell of any of these graphs cannot be searched."""
    cells = np.asarray(cell).astype(float)
    lattices = Lattices.of(cells, axes, None if flags is None else np.asarray(flags), np)
    graphs = np.unique(graphs * (len(lattices.vectors) > 1))
    with np.errstate(all="ignore"):
        found = lattice_geometry(jax.tree.map(lambda x: x[graphs], lattices), radius, np)
    for i in np.flatnonzero(~(found.are_independent & found.have_few_images)):
        name = f"cell[{graphs[i]}]" if cell.ndim == 3 else "cell"
        values = (cells[graphs[i]] if cell.ndim == 3 else cells).tolist()
        if not found.are_independent[i]:
            raise error(
                ValueError,
                f"the periodic vectors of {name} must be finite and independent, got {values}. "
                "Mark a vector that is not one of the lattice with periodic=[True, ..., False].",
            )
        raise error(
            ValueError,
            f"r={radius:g} spans more than {_MAX_IMAGES:,} images of {name}, which is {values}. "
            "Check their units.",
        )
