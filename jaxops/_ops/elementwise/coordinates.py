"""Ops on Cartesian coordinates: `atan2` gives their angle, and `complex` their complex number."""

from __future__ import annotations

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, as_array
from jaxops._core.broadcasting import common_shape
from jaxops._core.dtype_arguments import check_complex_part
from jaxops._core.dtypes import DType, cast, common_dtype, is_inexact, widest_float
from jaxops._core.errors import op
from jaxops._core.rules import gradient_rule
from jaxops._core.sizes import Shape
from jaxops._core.staging import compiled
from jaxops._numerics.norms import range_scale
from jaxops._numerics.replication import replicate
from jaxops._ops.elementwise.body import BinaryOp, binary


@op
def atan2(x: ArrayLike, y: ArrayLike, name: str | None = None) -> Array:
    """The angle, from -π to π, of the point with vertical coordinate `x` and horizontal `y`.

    The gradient is 0 at the origin, and accurate at any distance from it, however small or large.

    Args:
        x: A real array, possibly empty.
        y: A real array that broadcasts with `x`.

    Returns:
        A float array of the broadcast shape. Integers give the widest float.

    Examples:
        >>> round(float(jaxops.atan2(1.0, -1.0)), 4)
        2.3562
    """
    first, second = as_array(x, "x"), as_array(y, "y")
    if not is_inexact(common_dtype(first, second)):
        first = cast(first, widest_float())
    return binary(BinaryOp(_angle, takes_complex=False), first, second)


def _angle_backward(g: Array, _: Array, x: Array, y: Array) -> tuple[Array, Array]:
    largest = lax.stop_gradient(jnp.maximum(jnp.abs(x), jnp.abs(y)))
    is_singular, scale = (largest == 0) | (largest == jnp.inf), range_scale(largest)
    x, y = (jnp.where(is_singular, 0, a * scale) for a in (x, y))
    square = jnp.where(is_singular, 1, x * x + y * y)
    return g * (y / square * scale), g * (-x / square * scale)


@gradient_rule(_angle_backward)
def _angle(x: Array, y: Array) -> Array:
    return lax.atan2(x, y)


@op
def complex(real: ArrayLike, imag: ArrayLike, name: str | None = None) -> Array:
    """`real + imag * 1j`, except that neither part affects the other, even if it is infinite.

    Args:
        real: A float32 or float64 array, possibly empty.
        imag: An array that broadcasts with it.

    Returns:
        A complex array of the broadcast shape.

    Examples:
        >>> jaxops.complex([1.0], 2.0).tolist()
        [(1+2j)]
    """
    first, second = as_array(real, "real"), as_array(imag, "imag")
    shape = common_shape({"real": first.shape, "imag": second.shape})
    dtype = common_dtype(first, second)
    check_complex_part(dtype, "real and imag")
    return _from_parts(first, second, shape=shape, dtype=dtype)


@compiled
def _from_parts(*parts: Array, shape: Shape, dtype: DType) -> Array:
    return lax.complex(*(replicate(cast(part, dtype), shape=shape) for part in parts))
