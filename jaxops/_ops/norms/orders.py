"""The check of a norm's order `p`."""

import math

from jaxops._core.arguments import as_number
from jaxops._core.axes import Axes, check_not_empty
from jaxops._core.sizes import Shape


def as_order(p: float, shape: Shape, axes: Axes, name: str) -> float:
    """The order of a norm over `axes` of `shape`."""
    p = as_number(p, "p")
    if p == -math.inf:
        check_not_empty(shape, axes, name, "the norm of order p=-inf")
    return p
