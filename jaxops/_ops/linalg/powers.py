"""Powers and the exponential of square matrices."""

from __future__ import annotations

import functools

import jax.numpy as jnp
from jax import Array

from jaxops._core.arguments import ArrayLike, as_array, as_int
from jaxops._core.dtypes import DType, cast, inexact_dtype, widen_to_float
from jaxops._core.errors import op
from jaxops._core.staging import compiled
from jaxops._numerics.sums import product
from jaxops._numerics.workarounds import force_rounding
from jaxops._ops.linalg.matrices import identities
from jaxops._ops.linalg.operands import as_square, flat_matrices, unflattened
from jaxops._ops.linalg.steps.exponential import exponential
from jaxops._ops.linalg.steps.products import dot
from jaxops._ops.linalg.systems import inv


@op
def matrix_power(x: ArrayLike, n: int, name: str | None = None) -> Array:
    """Each matrix to the power `n`, by repeated squaring. An empty `x` stays empty.

    Unlike in Paddle, a negative power of a singular item gives non-finite values, not an error.

    Args:
        x: Matrices, of shape (..., N, N). Integers give floats.
        n: Static. 0 gives the identity, and a negative `n` a power of the inverse.

    Returns:
        An array of the same shape.

    Examples:
        >>> jaxops.linalg.matrix_power([[1.0, 1.0], [1.0, 0.0]], 10).tolist()
        [[89.0, 55.0], [55.0, 34.0]]
    """
    x = as_square(x, "x")
    return _matrix_power(x, n=as_int(n, "n"), dtype=inexact_dtype(x.dtype))


@compiled
def _matrix_power(x: Array, *, n: int, dtype: DType) -> Array:
    if n == 0 or 0 in x.shape:
        return identities(x.shape[:-2], x.shape[-1], x.shape[-1], dtype)
    a = flat_matrices(x)
    multiply = functools.partial(product, dot, terms=a.shape[1], results=a.shape[1] ** 2)
    power = base = inv(a) if n < 0 else a
    for bit in f"{abs(n):b}"[1:]:
        power = multiply(power, power)
        if bit == "1":
            power = multiply(power, base)
    return unflattened(power, x.shape[:-2], dtype)


@op
def matrix_exp(x: ArrayLike, name: str | None = None) -> Array:
    """The matrix exponentials, with derivatives of every order. Nothing is static.

    There is no limit on the norm, and a large entry does not swamp the small ones of a stiff or
    badly scaled matrix. Where large entries must cancel, as in a rotation by a large angle, the
    relative error is about the norm times the machine epsilon.

    An overflow gives infinities, also in the non-zero entries that it may have reached, and NaN in
    the gradient. Only an item that is not finite gives NaN as its result.

    Args:
        x: Matrices, of shape (..., N, N), possibly empty; or one number.

    Returns:
        An array of the same shape.

    Examples:
        >>> jaxops.linalg.matrix_exp([[0.0, 2.0**40], [0.0, 0.0]]).tolist()
        [[1.0, 1099511627776.0], [0.0, 1.0]]
    """
    x = as_array(x, "x")
    return _matrix_exp(as_square(x, "x") if x.ndim else x, dtype=inexact_dtype(x.dtype))


@compiled
def _matrix_exp(x: Array, *, dtype: DType) -> Array:
    if x.shape[-1:] in ((), (1,)) or 0 in x.shape:
        return cast(jnp.exp(widen_to_float(force_rounding(x))), dtype)
    return unflattened(exponential(flat_matrices(x)), x.shape[:-2], dtype)
