"""Points in the plane: their angle, their distance from the origin, and their complex number."""

from __future__ import annotations

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, as_array
from jaxops._core.broadcasting import common_shape
from jaxops._core.dtype_arguments import check_complex_part
from jaxops._core.dtypes import DType, cast, common_dtype, is_inexact, widest_float
from jaxops._core.errors import op
from jaxops._core.sizes import Shape
from jaxops._core.staging import compiled
from jaxops._numerics.plane import angle_of, length
from jaxops._numerics.replication import broadcast_product, replicate
from jaxops._numerics.workarounds import block_fma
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


def _angle(vertical: Array, horizontal: Array) -> Array:
    return angle_of(horizontal, vertical)


@op
def hypot(x: ArrayLike, y: ArrayLike, name: str | None = None) -> Array:
    """`sqrt(x * x + y * y)`, without Paddle's overflow and underflow in the squares.

    The gradient is 0 at the origin. NaN gives NaN, even beside an infinity.

    Args:
        x: A real array, possibly empty.
        y: A real array that broadcasts with `x`.

    Returns:
        An array of the broadcast shape and promoted dtype; integers and bools give float32.

    Examples:
        >>> jaxops.hypot([3.0, 5.0], [4.0, 12.0]).tolist()
        [5.0, 13.0]
    """
    return binary(BinaryOp(length, takes_complex=False, gives_float32=True), x, y)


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
    return _to_complex(_from_parts, real=real, imag=imag)


@op
def polar(abs: ArrayLike, angle: ArrayLike, name: str | None = None) -> Array:
    """`abs * exp(angle * 1j)`: the complex numbers with these polar coordinates.

    Args:
        abs: A float32 or float64 array, possibly empty. It may be negative.
        angle: In radians. An array that broadcasts with `abs`.

    Returns:
        A complex array of the broadcast shape.

    Examples:
        >>> jaxops.polar([2.0], 0.0).tolist()
        [(2+0j)]
    """
    return _to_complex(_from_polar, abs=abs, angle=angle)


def _to_complex(build: Callable[..., Array], **coordinates: ArrayLike) -> Array:
    arrays = {key: as_array(value, key) for key, value in coordinates.items()}
    shape = common_shape({key: array.shape for key, array in arrays.items()})
    dtype = common_dtype(*arrays.values())
    check_complex_part(dtype, " and ".join(arrays))
    return build(*arrays.values(), shape=shape, dtype=dtype)


@compiled
def _from_parts(*parts: Array, shape: Shape, dtype: DType) -> Array:
    return lax.complex(*(replicate(cast(part, dtype), shape=shape) for part in parts))


@compiled
def _from_polar(radius: Array, angle: Array, *, shape: Shape, dtype: DType) -> Array:
    radius, angle = cast(radius, dtype), cast(block_fma(angle), dtype)
    parts = (broadcast_product(radius, f(angle)) for f in (jnp.cos, jnp.sin))
    return _from_parts(*parts, shape=shape, dtype=dtype)
