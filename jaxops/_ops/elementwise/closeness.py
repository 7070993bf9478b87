"""Equality within a tolerance, and of whole arrays."""

from __future__ import annotations

import functools

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import min_dim

from jaxops._core.arguments import ArrayLike, as_array, as_flag, as_number
from jaxops._core.chunking import chunked_under_vmap
from jaxops._core.dtype_arguments import check_scalars_fit
from jaxops._core.dtypes import cast, common_dtype, is_inexact, widen, widen_to_float
from jaxops._core.errors import op
from jaxops._core.sizes import is_static
from jaxops._core.staging import compiled
from jaxops._ops.elementwise.body import BinaryOp, binary
from jaxops._ops.elementwise.comparisons import equal


@op
def isclose(
    x: ArrayLike,
    y: ArrayLike,
    rtol: float = 1e-5,
    atol: float = 1e-8,
    equal_nan: bool = False,
    name: str | None = None,
) -> Array:
    """Whether `abs(x - y) <= atol + rtol * abs(y)`. Equal values are close, infinite ones too.

    Args:
        x: An array, possibly empty.
        y: An array that broadcasts with `x`.
        rtol: Static. The relative tolerance.
        atol: Static. The absolute tolerance.
        equal_nan: Static. Whether NaN is close to NaN.

    Returns:
        A boolean array of the broadcast shape.

    Examples:
        >>> jaxops.isclose([1.0, 1.1], 1.000001).tolist()
        [True, False]
    """
    return binary(_as_comparison(rtol, atol, equal_nan), x, y)


@op
def allclose(
    x: ArrayLike,
    y: ArrayLike,
    rtol: float = 1e-5,
    atol: float = 1e-8,
    equal_nan: bool = False,
    name: str | None = None,
) -> Array:
    """Whether `isclose` holds for every element. Empty arrays give true.

    Returns:
        A boolean scalar. The arguments are those of `isclose`.

    Examples:
        >>> bool(jaxops.allclose([1.0, 2.0], [1.0, 2.000001]))
        True
    """
    first, second = as_array(x, "x"), as_array(y, "y")
    check_scalars_fit(common_dtype(first, second), x=x, y=y)
    return _allclose(first, second, kind=_as_comparison(rtol, atol, equal_nan))


@compiled
@chunked_under_vmap()
def _allclose(x: Array, y: Array, *, kind: BinaryOp) -> Array:
    return binary(kind, x, y).all()


def _as_comparison(rtol: float, atol: float, equal_nan: bool) -> BinaryOp:
    tolerances = as_number(rtol, "rtol"), as_number(atol, "atol")
    return _isclose_op(*tolerances, as_flag(equal_nan, "equal_nan"))


@functools.lru_cache(maxsize=256)
def _isclose_op(rtol: float, atol: float, equal_nan: bool) -> BinaryOp:
    def are_close(x: Array, y: Array) -> Array:
        is_within = _abs_difference(x, y) <= atol + rtol * jnp.abs(widen_to_float(y))
        is_close = (x == y) | (is_within & jnp.isfinite(x) & jnp.isfinite(y))
        return is_close | (jnp.isnan(x) & jnp.isnan(y)) if equal_nan else is_close

    return BinaryOp(are_close, compares=True, gives_bool=True)


def _abs_difference(x: Array, y: Array) -> Array:
    """|x - y|. Integers are subtracted exactly, before a float can round them."""
    if is_inexact(x.dtype):
        return jnp.abs(x - y)
    x, y = widen(x), widen(y)
    unsigned = np.dtype(f"uint{8 * x.dtype.itemsize}")
    return widen_to_float(cast(jnp.maximum(x, y) - jnp.minimum(x, y), unsigned))


@op
def equal_all(x: ArrayLike, y: ArrayLike, name: str | None = None) -> Array:
    """Whether two arrays have the same shape and equal elements. NaN equals nothing.

    Args:
        x: An array of any dtype, possibly empty.
        y: An array of any shape; it is not broadcast. Elements are compared in the promoted dtype.

    Returns:
        A boolean scalar. Empty arrays of one shape give true.

    Examples:
        >>> bool(jaxops.equal_all([1, 1], [1, 1])), bool(jaxops.equal_all([1, 1], [1]))
        (True, False)
    """
    first, second = as_array(x, "x"), as_array(y, "y")
    if first.shape == second.shape:
        return compiled(jnp.all)(equal(x, y))
    if first.ndim != second.ndim or is_static(*first.shape, *second.shape):
        return jnp.asarray(False)
    return _equal_if_sizes_match(first, second)


@compiled
def _equal_if_sizes_match(x: Array, y: Array) -> Array:
    """Two different symbolic sizes may turn out equal at run time."""
    shared = tuple(map(min_dim, x.shape, y.shape))
    first, second = (lax.slice(array, (0,) * x.ndim, shared) for array in (x, y))
    return equal(first, second).all() & (jnp.array(x.shape) == jnp.array(y.shape)).all()
