"""Layer normalisation."""

from __future__ import annotations

import math
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, IntsLike, as_array, as_number, as_real_array, as_sizes
from jaxops._core.asserts import assert_real, assert_shape
from jaxops._core.dtypes import cast, float_dtype, widen_to_float
from jaxops._core.errors import error, op
from jaxops._core.internals.cotangents import guard_cotangent
from jaxops._core.rules import gradient_rule
from jaxops._core.scalars import number_like
from jaxops._core.sizes import Size, surely_less
from jaxops._core.staging import compiled
from jaxops._numerics.norms import range_scale
from jaxops._numerics.ranges import with_fallback
from jaxops._numerics.replication import replicate
from jaxops._numerics.workarounds import block_fma

# In float32, a mean of this many standard deviations is rounded by about 4e-6 standard deviations.
_LARGE_MEAN = 32
# XLA sums a broadcast cotangent wrongly along rows of 3. Longer rows are spared the guard's copy.
_SHORT_ROW = 16


@op
def layer_norm(
    x: ArrayLike,
    normalized_shape: IntsLike,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    epsilon: float = 1e-5,
    name: str | None = None,
) -> Array:
    """`(x - mean) / sqrt(variance + epsilon) * weight + bias`, over the last axes.

    It stays accurate when the mean is large, and when the variance itself would overflow.

    Args:
        x: A real array, possibly empty.
        normalized_shape: Static. The sizes of the last axes of `x`.
        weight: None, or a factor for each element of those axes: flat, as in Paddle, or of their
            shape.
        bias: None, or an offset for each element, in either of those shapes.
        epsilon: Static. If it is 0, a constant row gives zeros and gradient 0.

    Returns:
        An array of the shape and float dtype of `x`.

    Examples:
        >>> jaxops.nn.functional.layer_norm([10000.0, 10002.0], 2, epsilon=0).tolist()
        [-1.0, 1.0]
    """
    x, sizes = as_array(x, "x"), as_sizes(normalized_shape, "normalized_shape", minimum=0)
    assert_real(x, "x", "complex numbers have no standard form")
    if not sizes or x.shape[-len(sizes) :] != sizes:
        raise error(
            ValueError, f"normalized_shape {sizes} must be the last sizes of x, of shape {x.shape}."
        )

    def parameter(value: ArrayLike | None, key: str) -> Array | None:
        if value is None:
            return None
        array = as_real_array(value, key, "the result has the dtype of x")
        if array.shape != sizes:
            assert_shape(array, key, (math.prod(sizes),), f"to fit normalized_shape {sizes}")
        return array

    epsilon = as_number(epsilon, "epsilon", minimum=0)
    return _layer_norm(
        x,
        parameter(weight, "weight"),
        parameter(bias, "bias"),
        count=math.prod(sizes),
        epsilon=epsilon,
    )


@compiled
def _layer_norm(
    x: Array, weight: Array | None, bias: Array | None, *, count: Size, epsilon: float
) -> Array:
    dtype = float_dtype(x.dtype)
    if 0 in x.shape:
        return cast(x, dtype)
    y = _standardise(widen_to_float(block_fma(x), dtype).reshape(-1, count), epsilon=epsilon)[0]
    if surely_less(count, _SHORT_ROW):
        y = guard_cotangent(y)
    y = y if weight is None else y * cast(weight, y.dtype).reshape(1, count)
    y = y if bias is None else y + replicate(cast(bias, y.dtype).reshape(count), shape=y.shape)
    return cast(y, dtype).reshape(x.shape)


def _mean(x: Array) -> Array:
    return x.mean(1, keepdims=True)


def _standardise_backward(
    cotangents: Any, results: Any, x: Array, *, epsilon: float
) -> tuple[Array]:
    (g, d_rstd), (y, rstd) = cotangents, results
    along_y = _mean(g * y) + d_rstd * rstd / number_like(x.shape[1], x)
    return ((g - _mean(g) - y * along_y) * rstd,)


@gradient_rule(_standardise_backward)
def _standardise(x: Array, *, epsilon: float) -> tuple[Array, Array]:
    """The standardised rows, and rstd = 1 / sqrt(variance + epsilon)."""
    mean = _mean(x)
    padded_variance = _mean(jnp.square(x - mean)) + epsilon

    def fast() -> tuple[Array, ...]:
        rstd = lax.rsqrt(padded_variance)
        return jnp.ones_like(mean), mean, jnp.zeros_like(mean), rstd, rstd

    def guarded() -> tuple[Array, ...]:
        """Rescale the rows to avoid overflow and underflow, and correct the mean's rounding."""
        scale = range_scale(jnp.maximum(jnp.abs(x).max(1, keepdims=True), math.sqrt(epsilon)))
        mean = _mean(x * scale)
        mean_error = _mean(x * scale - mean)
        variance = _mean(jnp.square(block_fma(x * scale - mean) - mean_error))
        rstd = lax.rsqrt(variance + jnp.square(math.sqrt(epsilon) * scale))
        constant_row_rstd = epsilon**-0.5 if epsilon else 0
        return (
            scale,
            mean,
            mean_error,
            jnp.where(variance == 0, 0, rstd),
            jnp.where(variance == 0, constant_row_rstd, rstd * scale),
        )

    smallest = math.sqrt(jnp.finfo(x.dtype).tiny)
    is_accurate = (
        (padded_variance < jnp.inf)
        & (padded_variance > smallest)
        & (jnp.abs(mean) < _LARGE_MEAN * jnp.sqrt(padded_variance))
    )
    scale, mean, mean_error, scaled_rstd, rstd = with_fallback(is_accurate, fast, guarded)
    return (x * scale - mean - mean_error) * scaled_rstd, rstd
