"""The platform's library, which on CPU is LAPACK."""

from jax import Array, lax

from jaxops._numerics.along_axis import gather
from jaxops._ops.linalg.matrices import row_order


def factor(a: Array) -> tuple[Array, Array]:
    """Packed LU factors and 0-based pivots."""
    return lax.linalg.lu(a)[:2]


def triangular_solve(t: Array, b: Array, *, lower: bool, transpose: bool) -> Array:
    """Substitution with the unit lower or the upper triangle of `t`."""
    # LAPACK is column-major, so the transposed system spares it three copies.
    return lax.linalg.triangular_solve(
        t.mT, b.mT, left_side=False, lower=not lower, transpose_a=transpose, unit_diagonal=lower
    ).mT


def swap_rows(b: Array, pivots: Array, *, undo: bool) -> Array:
    """Apply the pivots' row exchanges, or take them back."""
    return gather(b, row_order(pivots, b.shape[1], undo)[:, :, None], 1)
