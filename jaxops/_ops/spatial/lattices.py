"""Periodic cells: their argument checks, dual vectors, and whether they can be searched.

`_native/src/neighbours/lattice.h` has the same rules.
"""

from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jaxops._core.arguments import ArrayLike, as_array, as_flag, is_traced
from jaxops._core.asserts import assert_real
from jaxops._core.errors import error
from jaxops._core.sizes import Size

# A point in a farther cell could have shifts that no int32 holds.
MAX_CELL_INDEX = 2**29
_MIN_SINE = 1e-5
_MAX_IMAGES = 2**20
_SLACK = 1e-4


class LatticeGeometry(NamedTuple):
    """What a search within a radius needs to know of lattices (graphs, vectors, features)."""

    duals: Any  # The dual basis, whose dot products with a point give fractional coordinates.
    extents: Any  # (graphs, vectors): how many images to test on either side of the nearest
    are_independent: Any  # (graphs,)
    have_few_images: Any  # (graphs,): whether the radius spans few enough cells


def lattice_geometry(lattices: Any, radius: Any, xp: ModuleType) -> LatticeGeometry:
    """Find the duals by Greville's method, in NumPy or JAX. There must be at least one vector."""
    sizes = abs(lattices).max(2, keepdims=True)
    vectors = lattices / sizes
    duals, are_independent = vectors[:, :0], xp.ones(sizes.shape[0], bool)
    for added in range(vectors.shape[1]):
        vector = vectors[:, added, None]
        projections = (duals * vector).sum(2, keepdims=True)
        rest = vector - (projections * vectors[:, :added]).sum(1, keepdims=True)
        square = (rest * rest).sum(2, keepdims=True)
        are_independent &= square[:, 0, 0] > _MIN_SINE**2 * (vector * vector).sum((1, 2))
        duals = xp.concatenate([duals - projections * (rest / square), rest / square], 1)
    radii_in_cells = radius / sizes[..., 0] * xp.sqrt((duals * duals).sum(2))
    extents = xp.floor(radii_in_cells + (0.5 + _SLACK))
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
    if cell.ndim == 3 and not has_batch and cell.shape[0] != 1:
        raise error(ValueError, f"cell holds {cell.shape[0]} cells, so batch must give the ids.")
    return cell


def as_periodic_axes(value: Any, features: Size) -> tuple[int, ...]:
    """Which vectors are periodic."""
    if not isinstance(value, (list, tuple)) and (is_traced(value) or np.ndim(value) == 0):
        value = [as_flag(value, "periodic")] * features
    if len(value) != features:
        raise error(
            ValueError,
            f"periodic must be one flag, or one for each of the {features} lattice vectors, "
            f"got {len(value)}.",
        )
    return tuple(axis for axis, flag in enumerate(value) if as_flag(flag, f"periodic[{axis}]"))


def check_cells(cell: Array, axes: tuple[int, ...], radius: float, graphs: np.ndarray) -> None:
    """Raise if the concrete cell of any of these graphs cannot be searched."""
    cells = np.asarray(cell).astype(float).reshape(-1, *cell.shape[-2:])
    with np.errstate(all="ignore"):
        found = lattice_geometry(cells[graphs][:, axes], radius, np)
    for i in np.flatnonzero(~(found.are_independent & found.have_few_images)):
        name = f"cell[{graphs[i]}]" if cell.ndim == 3 else "cell"
        values = cells[graphs[i]].tolist()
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
