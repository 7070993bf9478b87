"""The fully connected layer."""

from __future__ import annotations

import math

import jax.numpy as jnp
from jax import Array

from jaxops._core.arguments import ArrayLike, as_array
from jaxops._core.asserts import assert_axis_size, assert_min_rank, assert_rank
from jaxops._core.broadcasting import check_expands
from jaxops._core.dtypes import DType, cast, common_dtype
from jaxops._core.errors import op
from jaxops._core.narrowing import refusing_overflow
from jaxops._core.staging import compiled
from jaxops._numerics.replication import replicate
from jaxops._numerics.sums import product


@op
@refusing_overflow
def linear(
    x: ArrayLike, weight: ArrayLike, bias: ArrayLike | None = None, name: str | None = None
) -> Array:
    """`x @ weight + bias`. Nothing is static, and any size may be 0.

    Args:
        x: An array of shape (..., in).
        weight: An array of shape (in, out), which is the transpose of PyTorch's.
        bias: None, or an array that broadcasts to the result, such as one of shape (out,).

    Returns:
        An array of shape (..., out), in the promoted dtype.

    Examples:
        >>> jaxops.nn.functional.linear([1, 2], [[1], [10]], [100]).tolist()
        [121]
    """
    x, weight = as_array(x, "x"), as_array(weight, "weight")
    assert_min_rank(x, "x", 1)
    assert_rank(weight, "weight", 2)
    assert_axis_size(
        weight, "weight", 0, x.shape[-1], f"to fit x of shape {x.shape}: it is (in, out)"
    )
    biases = [] if bias is None else [as_array(bias, "bias")]
    for b in biases:
        check_expands(b.shape, (*x.shape[:-1], weight.shape[1]), "bias")
    return _linear(x, weight, *biases, dtype=common_dtype(x, weight, *biases))


@compiled
def _linear(x: Array, weight: Array, bias: Array | None = None, *, dtype: DType) -> Array:
    terms, results = x.shape[-1], math.prod(x.shape[:-1]) * weight.shape[1]
    y = product(jnp.dot, cast(x, dtype), cast(weight, dtype), terms=terms, results=results)
    return y if bias is None else y + replicate(cast(bias, dtype), shape=y.shape)
