"""Products with a matrix of weights as pointwise convolutions, which have kernels and epilogues."""

import math
from typing import Any

import jax.numpy as jnp

from jaxops._core.sizes import is_static
from jaxops._numerics.sums import matmul_precision
from jaxops._ops.windows.form import Convolution, Form
from jaxops._ops.windows.geometry import WindowAxis, Windows

# With fewer rows or columns, XLA's own product is as fast.
_MIN_SIZE = 64
# The items, and the three spatial axes that a kernel takes.
_MAX_ROW_AXES = 4


def as_pointwise(images: Any, matrix: Any, responses: Any) -> tuple[Form, Convolution] | None:
    """`sum(responses * (images @ matrix.T))` as a convolution's form, of which one factor is None.

    It returns None unless the other two are large, and have one float dtype. `images` and
    `responses` keep their shape if they have 3 to 5 axes, since any of those may be sharded.
    """
    first, second = (x for x in (images, matrix, responses) if x is not None)
    rows = (responses if images is None else images).shape[:-1]
    if first.dtype != second.dtype or not jnp.issubdtype(first.dtype, jnp.floating):
        return None
    widths = (first.shape[-1], second.shape[-1]) if matrix is None else matrix.shape
    if not is_static(*rows, *widths) or min(math.prod(rows), *widths) < _MIN_SIZE:
        return None
    if len(rows) == 1:
        rows = (1, *rows)
    elif len(rows) > _MAX_ROW_AXES:
        rows = (rows[0], math.prod(rows[1:]))
    images, responses = (x if x is None else x.reshape(*rows, -1) for x in (images, responses))
    along = tuple(WindowAxis(length, 1, 1, 1, 0, 0, length) for length in rows[1:])
    filters = None if matrix is None else matrix.reshape(*matrix.shape, *(1,) * len(along))
    windows = Windows(tuple(range(1, len(rows))), along)
    return Form(images, filters, responses), Convolution(windows, 1, matmul_precision())
