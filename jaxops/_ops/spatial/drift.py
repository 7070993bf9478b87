"""Whether the points and cell of a `NeighborList` have drifted so far that it must search again."""

from __future__ import annotations

import dataclasses
import functools

import jax
import jax.numpy as jnp
from jax import Array

from jaxops._numerics.norms import norm_by
from jaxops._ops.spatial.lattices import Lattices, lattice_geometry

# The allowance for rounding, in the search and in the test of whether one is due.
_ULPS = 16


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Settings:
    """What all the searches of one list share."""

    radius: Array  # r + skin; or for each point, its own radius + skin / 2.
    skin: Array
    ids: Array | None
    flags: Array | None
    axes: tuple[int, ...] = dataclasses.field(metadata={"static": True})
    half: bool = dataclasses.field(metadata={"static": True})


def holds_all_pairs(
    x: Array, cell: Array | None, last_x: Array, last_cell: Array | None, settings: Settings
) -> Array:
    """Whether the last search's edges are sure to hold every pair that is now within its cutoff.

    Let the strain E take the old periodic vectors to the new, and write x = x0 + x0 @ E + u. A
    pair's vector d0 has become d0 + d0 @ E + u[src] - u[dst]. If it is not listed, it was at least
    cutoff + skin long, and is still at least that less (cutoff + skin) |E| + |u[src]| + |u[dst]|.
    So it is enough that each point uses up less than half of the skin.
    """
    if x.size == 0:
        return jnp.bool_(True)
    reach = settings.radius if settings.radius.ndim else settings.radius / 2
    rounding = _ULPS * jnp.finfo(x.dtype).eps
    moves, used = x - last_x, rounding * reach
    if cell is not None and last_cell is not None and settings.axes:
        strain, stretch, error_scale = (
            each if each.shape[0] == 1 else each[settings.ids]
            for each in _strains(last_cell, cell, settings)
        )
        # Not a matrix product, which an accelerator may round to fewer bits.
        moves -= sum(last_x[:, axis, None] * strain[:, axis] for axis in range(x.shape[1]))
        used += reach * stretch + rounding * error_scale * (_lengths(last_x) + reach)
    is_near = _lengths(moves) + used < settings.skin / 2
    is_absent = ~jnp.isfinite(x).all(1) & ~jnp.isfinite(last_x).all(1)
    if settings.ids is not None:
        is_absent |= settings.ids < 0
    return (is_near | is_absent).all()


def _strains(old: Array, new: Array, settings: Settings) -> tuple[Array, Array, Array]:
    """For each lattice: the strain, a bound on its 2-norm, and the scale of its rounding error."""
    before, after = (Lattices.of(cell, settings.axes, settings.flags, jnp) for cell in (old, new))
    duals, changes = lattice_geometry(before, 0, jnp).duals, after.vectors - before.vectors
    strain = (duals[..., :, None] * changes[..., None, :]).sum(1)
    # Gershgorin's bound on the eigenvalues of E'E, which is exact for a scaling along the axes.
    squares = (strain[..., :, None] * strain[..., None, :]).sum(1)
    stretch = jnp.sqrt(abs(squares).sum(2).max(1))
    slant = (_lengths(duals) * _lengths(before.vectors)).sum(1)
    return strain, stretch, slant * (_lengths(duals) * _lengths(changes)).sum(1)


def _lengths(vectors: Array) -> Array:
    """Euclidean lengths. `norm_by` scales them, so that no square underflows and hides a move."""
    parts = [vectors[..., axis] for axis in range(vectors.shape[-1])]
    combine = {"sum": jnp.add, "max": jnp.maximum}
    return norm_by(lambda term, kind: functools.reduce(combine[kind], map(term, parts)), 2)
