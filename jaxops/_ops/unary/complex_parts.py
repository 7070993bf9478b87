"""The parts of complex numbers, their angle and their conjugate."""

from __future__ import annotations

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, as_array
from jaxops._core.asserts import assert_axis_size, assert_min_rank
from jaxops._core.dtype_arguments import check_complex_part
from jaxops._core.errors import op
from jaxops._core.staging import compiled
from jaxops._ops.unary.body import UnaryOp, unary
from jaxops._ops.unary.formulas import phase

_REAL, _IMAG, _CONJ = (
    UnaryOp(f, keeps_integers=True, takes_complex=True) for f in (jnp.real, jnp.imag, jnp.conj)
)
_ANGLE = UnaryOp(phase, takes_complex=True)


@op
def real(x: ArrayLike, name: str | None = None) -> Array:
    """The real part of each element. A real `x` stays as it is.

    Args:
        x: An array of any dtype, possibly empty.

    Returns:
        A real array of the shape of `x`.

    Examples:
        >>> jaxops.real([1 + 2j]).tolist()
        [1.0]
    """
    return unary(_REAL, x)


@op
def imag(x: ArrayLike, name: str | None = None) -> Array:
    """The imaginary part of each element. A real `x` gives zeros.

    Args:
        x: An array of any dtype, possibly empty.

    Returns:
        A real array of the shape of `x`.

    Examples:
        >>> jaxops.imag([1 + 2j]).tolist()
        [2.0]
    """
    return unary(_IMAG, x)


@op
def conj(x: ArrayLike, name: str | None = None) -> Array:
    """The complex conjugate of each element. A real `x` stays as it is.

    Args:
        x: An array of any dtype, possibly empty.

    Returns:
        An array like `x`.

    Examples:
        >>> jaxops.conj([1 + 2j]).tolist()
        [(1-2j)]
    """
    return unary(_CONJ, x)


@op
def angle(x: ArrayLike, name: str | None = None) -> Array:
    """The angle of each element in the complex plane, from -π to π.

    A real element gives π if it is negative, and else 0. The gradient is 0 at 0, and accurate at
    any other magnitude.

    Args:
        x: An array of any dtype, possibly empty.

    Returns:
        An array like `x`, but real; integers and bools give float32.

    Examples:
        >>> round(float(jaxops.angle(1j)), 4)
        1.5708
    """
    return unary(_ANGLE, x)


@op
def as_real(x: ArrayLike, name: str | None = None) -> Array:
    """The two parts of each element, along a new last axis.

    Args:
        x: An array of any dtype, possibly empty.

    Returns:
        A real array of shape (*x.shape, 2).

    Examples:
        >>> jaxops.as_real([1 + 2j]).tolist()
        [[1.0, 2.0]]
    """
    return _pairs(as_array(x, "x"))


@compiled
def _pairs(x: Array) -> Array:
    return jnp.stack([x.real, x.imag], -1)


@op
def as_complex(x: ArrayLike, name: str | None = None) -> Array:
    """Complex numbers from the pairs along the last axis.

    Args:
        x: A float32 or float64 array of shape (..., 2), possibly empty.

    Returns:
        A complex array of shape (...).

    Examples:
        >>> jaxops.as_complex([[1.0, 2.0]]).tolist()
        [(1+2j)]
    """
    x = as_array(x, "x")
    check_complex_part(x.dtype, "x")
    assert_min_rank(x, "x", 1)
    assert_axis_size(x, "x", -1, 2, "for a real and an imaginary part")
    return _from_pairs(x)


@compiled
def _from_pairs(x: Array) -> Array:
    return lax.complex(x[..., 0], x[..., 1])
