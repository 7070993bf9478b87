"""Norms over the last axes: layer norm and RMS norm."""

from __future__ import annotations

import math

import jax.numpy as jnp
from jax import Array

from jaxops._core.arguments import ArrayLike, IntsLike, as_number, as_real_array, as_sizes
from jaxops._core.asserts import assert_shape
from jaxops._core.dtypes import accumulation_dtype, cast, float_dtype
from jaxops._core.errors import error, op
from jaxops._core.sizes import Shape
from jaxops._core.staging import compiled
from jaxops._ops.normalisation.operands import as_input, vector_for
from jaxops._ops.normalisation.steps import normalise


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
        epsilon: Static. If it is 0, a constant row gives the bias and gradient 0.

    Returns:
        An array of the shape and float dtype of `x`.

    Examples:
        >>> jaxops.nn.functional.layer_norm([10000.0, 10002.0], 2, epsilon=0).tolist()
        [-1.0, 1.0]
    """
    x, sizes = _as_rows(x, "x", normalized_shape)
    return _layer_norm(
        x,
        _as_parameter(weight, "weight", sizes),
        _as_parameter(bias, "bias", sizes),
        rank=len(sizes),
        epsilon=as_number(epsilon, "epsilon", minimum=0),
    )


@op
def rms_norm(
    input: ArrayLike,
    normalized_shape: IntsLike,
    weight: ArrayLike | None = None,
    eps: float = 1e-5,
    name: str | None = None,
) -> tuple[Array, Array]:
    """`input / sqrt(mean(input**2) + eps) * weight` over the last axes, and the factor it used.

    As in Paddle, and unlike in PyTorch, it returns a pair. It stays accurate when the squares would
    overflow or underflow.

    Args:
        input: A real array, possibly empty.
        normalized_shape: Static. The sizes of the last axes of `input`.
        weight: None, or a factor for each element of those axes: flat, or of their shape.
        eps: Static. If it is 0, a row of zeros gives zeros, an infinite factor and gradient 0.

    Returns:
        An array of the shape and float dtype of `input`, and each row's
        `1 / sqrt(mean(input**2) + eps)`. That has the shape of the leading axes and at least 32
        bits, and is NaN for an empty row.

    Examples:
        >>> y, inverse_rms = jaxops.nn.functional.rms_norm([[2.0, -2.0]], 2, eps=0)
        >>> y.tolist(), inverse_rms.tolist()
        ([[1.0, -1.0]], [0.5])
    """
    x, sizes = _as_rows(input, "input", normalized_shape)
    weight = _as_parameter(weight, "weight", sizes)
    return _rms_norm(x, weight, rank=len(sizes), epsilon=as_number(eps, "eps", minimum=0))


def _as_rows(value: ArrayLike, name: str, normalized_shape: IntsLike) -> tuple[Array, Shape]:
    x, sizes = as_input(value, name), as_sizes(normalized_shape, "normalized_shape", minimum=0)
    if not sizes or x.shape[-len(sizes) :] != sizes:
        raise error(
            ValueError,
            f"normalized_shape {sizes} must be the last sizes of {name}, of shape {x.shape}.",
        )
    return x, sizes


def _as_parameter(value: ArrayLike | None, name: str, sizes: Shape) -> Array | None:
    if value is None:
        return None
    array = as_real_array(value, name, "the result is real")
    if array.shape != sizes:
        assert_shape(array, name, (math.prod(sizes),), f"to fit normalized_shape {sizes}")
    return array


def _row_view(x: Array, rank: int) -> Array:
    return x.reshape(math.prod(x.shape[:-rank]), 1, math.prod(x.shape[-rank:]), 1)


@compiled
def _layer_norm(
    x: Array, weight: Array | None, bias: Array | None, *, rank: int, epsilon: float
) -> Array:
    x = cast(x, float_dtype(x.dtype))
    if 0 in x.shape:
        return x
    parameters = vector_for(x, weight), vector_for(x, bias)
    y, _ = normalise(_row_view(x, rank), *parameters, groups=1, epsilon=epsilon, centred=True)
    return y.reshape(x.shape)


@compiled
def _rms_norm(x: Array, weight: Array | None, *, rank: int, epsilon: float) -> tuple[Array, Array]:
    x = cast(x, float_dtype(x.dtype))
    if 0 in x.shape:
        return x, jnp.full(x.shape[:-rank], jnp.nan, accumulation_dtype(x.dtype))
    y, moments = normalise(
        _row_view(x, rank), vector_for(x, weight), None, groups=1, epsilon=epsilon, centred=False
    )
    factor = moments.rstd(epsilon) * moments.scale
    factor = factor if epsilon else jnp.where(moments.variance == 0, jnp.inf, factor)
    return y.reshape(x.shape), factor.reshape(x.shape[:-rank])
