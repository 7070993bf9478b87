"""The check of a norm's order `p`."""

import math

from jaxops._core.arguments import as_number, as_option
from jaxops._core.axes import Axes, check_not_empty
from jaxops._core.errors import error
from jaxops._core.sizes import Shape


def as_order(p: float, shape: Shape, axes: Axes, name: str) -> float:
    """The order of a norm over `axes` of `shape`."""
    p = as_number(p, "p")
    if p == -math.inf:
        check_not_empty(shape, axes, name, "the norm of order p=-inf")
    return p


def as_matrix_order(p: float | str) -> float | str:
    """The order of a matrix norm."""
    if isinstance(p, str):
        return as_option(p, "p", ("fro", "nuc"))
    p = as_number(p, "p")
    if abs(p) not in (1, 2, math.inf):
        raise error(
            ValueError,
            f"p must be ±1, ±2, ±inf, 'fro' or 'nuc' for a matrix, got {p:g}. For the norm of the "
            "elements, use linalg.vector_norm.",
        )
    return p
