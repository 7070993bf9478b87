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


def as_pointwise(images: Any, matrix: Any, responses: Any) -> tuple[Form, Convolution] | None:
    """Two factors of `sum(responses * (images @ matrix.T))`, if they are large floats alike.

    The third is None. `images` and `responses` get the shape (items, rows, channels).
    """
    given = [x for x in (images, matrix, responses) if x is not None]
    dtype, rows = given[0].dtype, (responses if images is None else images).shape[:-1]
    if given[1].dtype != dtype or not jnp.issubdtype(dtype, jnp.floating) or not rows:
        return None
    sizes = math.prod(rows), *([x.shape[-1] for x in given] if matrix is None else matrix.shape)
    if not is_static(*sizes) or min(sizes) < _MIN_SIZE:
        return None
    items = rows[0] if len(rows) > 1 else 1
    length = sizes[0] // items
    images, responses = (
        x if x is None else x.reshape(items, length, -1) for x in (images, responses)
    )
    windows = Windows((1,), (WindowAxis(length, 1, 1, 1, 0, 0, length),))
    form = Form(images, matrix if matrix is None else matrix[..., None], responses)
    return form, Convolution(windows, 1, matmul_precision())
