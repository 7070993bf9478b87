"""A fully connected layer as a pointwise convolution, which has kernels and an epilogue."""

import math
from typing import Any

import jax.numpy as jnp

from jaxops._core.sizes import is_static
from jaxops._numerics.sums import matmul_precision
from jaxops._ops.windows.form import Convolution, Form
from jaxops._ops.windows.geometry import WindowAxis, Windows

# With fewer rows, inputs or outputs, XLA's own product is as fast.
_MIN_SIZE = 64


def as_pointwise(x: Any, weight: Any) -> tuple[Form, Convolution] | None:
    """`x @ weight`, if it is a large product of floats. The result has the shape (items, rows, out).

    The weight has the shape (in, out), which is that of a transposed convolution's filters.
    """
    if weight.ndim != 2 or x.ndim < 2 or x.shape[-1] != weight.shape[0]:
        return None
    if x.dtype != weight.dtype or not jnp.issubdtype(x.dtype, jnp.floating):
        return None
    sizes = math.prod(x.shape[:-1]), *weight.shape
    if not is_static(*sizes) or min(sizes) < _MIN_SIZE:
        return None
    x = x.reshape(x.shape[0] if x.ndim > 2 else 1, -1, x.shape[-1])
    rows = WindowAxis(x.shape[1], 1, 1, 1, 0, 0, x.shape[1])
    conv = Convolution(Windows((1,), (rows,)), 1, matmul_precision())
    return Form(None, weight[..., None], x), conv
