"""Covariance matrices."""

from __future__ import annotations

import functools

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.arguments import (
    ArrayLike,
    as_array,
    as_count,
    as_flag,
    as_real_array,
    is_readable,
    on_host,
)
from jaxops._core.asserts import assert_rank, assert_shape
from jaxops._core.dtypes import DType, cast, inexact_dtype, real_dtype, widen_to_float
from jaxops._core.errors import error, op
from jaxops._core.scalars import number_like
from jaxops._core.sizes import Size, is_static
from jaxops._core.staging import compiled
from jaxops._core.surrogates import with_derivative_of
from jaxops._numerics.norms import range_scale
from jaxops._numerics.replication import broadcast_product, replicate
from jaxops._numerics.sums import product, total
from jaxops._numerics.workarounds import block_fma

# A matrix product adds term by term, so more observations than this are summed in blocks.
_BLOCK = 8192


@op
def cov(
    x: ArrayLike,
    rowvar: bool = True,
    ddof: bool = True,
    fweights: ArrayLike | None = None,
    aweights: ArrayLike | None = None,
    name: str | None = None,
) -> Array:
    """The covariances of variables. They are accurate at a large mean, and exactly symmetric.

    Too few observations give NaN. Weights that are negative or all 0 raise ValueError, or give NaN
    if they are traced.

    Args:
        x: D variables with N observations each, of shape (D, N); or one variable, of shape (N,).
        rowvar: Static. If false, `x` has shape (N, D). As in Paddle, a single row is still read as
            one variable.
        ddof: Static. Whether to divide by N - 1 rather than N, or the like for weights.
        fweights: How often each observation occurred: N whole numbers.
        aweights: How much each observation counts: N numbers.

    Returns:
        An array of shape (D, D), or a scalar for one variable.

    Examples:
        >>> jaxops.linalg.cov([[0.0, 2.0], [5.0, 1.0]]).tolist()
        [[2.0, -4.0], [-4.0, 8.0]]
    """
    x = as_array(x, "x")
    assert_rank(x, "x", 1, 2)
    by_column = not as_flag(rowvar, "rowvar") and x.ndim == 2 and x.shape[0] != 1
    count = x.shape[0 if by_column else -1]
    given = {"fweights": fweights, "aweights": aweights}
    weights = [None if w is None else _as_weights(w, key, count) for key, w in given.items()]
    known = [on_host(w, key) != 0 for key, w in given.items() if w is not None and is_readable(w)]
    if known and not np.all(known, 0).any():
        raise error(ValueError, "the weights sum to 0; at least one observation must count.")
    lost = int(ddof) if isinstance(ddof, (bool, np.bool_)) else as_count(ddof, "ddof")
    return _cov(x, *weights, by_column=by_column, ddof=lost, dtype=inexact_dtype(x.dtype))


def _as_weights(value: ArrayLike, name: str, count: Size) -> Array:
    weights = as_real_array(value, name)
    assert_shape(weights, name, (count,), "for the observations of x")
    if is_readable(value):
        host = on_host(value, name).astype(np.float64)
        if (host < 0).any():
            raise error(ValueError, f"{name} must not be negative, got {np.nanmin(host):g}.")
        if name == "fweights" and (fractions := host[host != np.round(host)]).size:
            raise error(
                ValueError, f"fweights must be whole numbers, got {fractions[0]:g}. Use aweights."
            )
    return weights


@compiled
def _cov(
    x: Array,
    fweights: Array | None,
    aweights: Array | None,
    *,
    by_column: bool,
    ddof: int,
    dtype: DType,
) -> Array:
    x = jnp.atleast_2d(widen_to_float(block_fma(x.T if by_column else x)))
    shape = () if x.shape[0] == 1 else (x.shape[0],) * 2
    if 0 in x.shape:
        return jnp.full(shape, jnp.nan, dtype)
    shares, correction = _shares(fweights, aweights, x.shape[1], ddof, real_dtype(x.dtype))
    return cast(
        with_derivative_of(_moments, _scaled_moments, x, shares, correction), dtype
    ).reshape(shape)


def _shares(
    fweights: Array | None, aweights: Array | None, count: Size, ddof: int, dtype: DType
) -> tuple[Array, Array]:
    """Each observation's share of the weight, or one for all; and Bessel's correction."""
    one = jnp.ones((1, 1), dtype)
    if fweights is None and aweights is None:
        whole = one * number_like(count, one)
        return one / whole, whole / jnp.maximum(whole - ddof, 0)
    f, a = (one if w is None else cast(w, dtype)[None] for w in (fweights, aweights))
    is_valid = ((f >= 0) & (f == jnp.round(f)) & (a >= 0)).all()
    a = a * range_scale(lax.stop_gradient(a).max())
    whole = total(f * a, keepdims=True)
    shares = f * a / whole
    # For an observation with nearly all the weight, `whole - a` cancels, so sum the others instead.
    is_heaviest = lax.broadcasted_iota(np.int32, shares.shape, 1) == lax.argmax(
        shares[0], 0, np.int32
    )
    others = total(jnp.where(is_heaviest, f - ddof, f) * a, keepdims=True)
    freedom = (
        total(shares * jnp.where(is_heaviest, others, whole - ddof * a), keepdims=True) / whole
    )
    return shares, jnp.where(is_valid, 1 / jnp.maximum(freedom, 0), jnp.nan)


def _moments(x: Array, shares: Array, correction: Array) -> Array:
    # Subtracting an observation first is exact near a large mean, and leaves 0 of a constant.
    origin = lax.dynamic_index_in_dim(x, jnp.argmax(shares), 1)
    x, shares = x - lax.stop_gradient(origin), cast(shares, x.dtype)
    x = x - replicate(total(broadcast_product(x, shares), (1,), keepdims=True), shape=x.shape)
    moments = _long_product(broadcast_product(x, shares), x.conj())
    return (moments / 2 + moments.T.conj() / 2) * cast(correction, x.dtype)


def _scaled_moments(x: Array, shares: Array, correction: Array) -> Array:
    scale = cast(range_scale(abs(x).max(1, keepdims=True)), x.dtype)
    moments = _moments(x * scale, shares, correction)
    # Undo opposite scales together, and like ones in turn, so that nothing leaves the range.
    is_alike = scale == scale.T
    moments = jnp.where(is_alike, moments / scale, moments)
    return moments / jnp.where(is_alike, scale, scale * scale.T)


def _long_product(x: Array, y: Array) -> Array:
    """`x @ y.T`."""
    multiply = functools.partial(jnp.einsum, "i...k,j...k->...ij", precision="highest")
    size, count = x.shape
    if not is_static(size, count) or count <= _BLOCK or size > _BLOCK:
        return product(multiply, x, y, terms=count, results=size * size)
    blocks = -(-count // _BLOCK)
    x, y = (jnp.pad(z, ((0, 0), (0, -count % blocks))).reshape(size, blocks, -1) for z in (x, y))
    return total(product(multiply, x, y, terms=x.shape[2], results=size * size), (0,))
