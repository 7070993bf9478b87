"""Fully connected layers, of one input and of two."""

from __future__ import annotations

import functools
import math

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, as_array
from jaxops._core.asserts import assert_axis_size, assert_min_rank, assert_rank, assert_shape
from jaxops._core.broadcasting import check_expands
from jaxops._core.chunking import chunked_under_vmap
from jaxops._core.dtypes import DType, cast, common_dtype, common_float_dtype, widen
from jaxops._core.errors import op
from jaxops._core.narrowing import refusing_overflow
from jaxops._core.recomputing import recomputed
from jaxops._core.sharing import elements_of
from jaxops._core.sizes import is_static, surely_less
from jaxops._core.staging import compiled
from jaxops._numerics.replication import replicate, replicating_shared_halves
from jaxops._numerics.sums import product
from jaxops._ops.windows.convolution import convolve_with_bias
from jaxops._ops.windows.dense import as_pointwise

# `bilinear` takes as many outputs at a time as keep its intermediate within this many elements.
_CHUNK_ELEMENTS = 2**22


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
    has_vector = bias is None or bias.shape == weight.shape[1:]
    if has_vector and (pointwise := as_pointwise(None, cast(weight, dtype), cast(x, dtype))):
        return convolve_with_bias(*pointwise, bias).reshape(*x.shape[:-1], weight.shape[1])
    terms, results = x.shape[-1], math.prod(x.shape[:-1]) * weight.shape[1]
    y = product(jnp.dot, cast(x, dtype), cast(weight, dtype), terms=terms, results=results)
    return y if bias is None else _add_bias(y, cast(bias, dtype))


@replicating_shared_halves
def _add_bias(y: Array, bias: Array) -> Array:
    return y + replicate(bias, shape=y.shape)


@op
def bilinear(
    x1: ArrayLike,
    x2: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    name: str | None = None,
) -> Array:
    """`x1[n] @ weight[k] @ x2[n] + bias[0, k]`, for each row n and each output k.

    Nothing is static, and any size may be 0. Half types are computed in float32. Large calls take
    a few outputs at a time, and so hold no array of shape (batch, out, in1) or (batch, out, in2).

    Args:
        x1: An array of shape (batch, in1).
        x2: An array of shape (batch, in2).
        weight: An array of shape (out, in1, in2).
        bias: None, or an array of shape (1, out), as in Paddle, or (out,).

    Returns:
        An array of shape (batch, out), in the promoted float or complex dtype.

    Examples:
        >>> jaxops.nn.functional.bilinear([[1, 2]], [[3]], [[[1], [10]]], [[100]]).tolist()
        [[163.0]]
    """
    x1, x2, weight = as_array(x1, "x1"), as_array(x2, "x2"), as_array(weight, "weight")
    assert_rank(x1, "x1", 2)
    assert_rank(x2, "x2", 2)
    assert_rank(weight, "weight", 3)
    assert_axis_size(x2, "x2", 0, x1.shape[0], f"to fit x1 of shape {x1.shape}")
    out = weight.shape[0]
    reason = "to fit x1 and x2, as (out, in1, in2)"
    assert_shape(weight, "weight", (out, x1.shape[1], x2.shape[1]), reason)
    biases = [] if bias is None else [as_array(bias, "bias")]
    if biases and biases[0].shape != (out,):
        assert_shape(biases[0], "bias", (1, out), f"to fit weight of shape {weight.shape}")
    return _bilinear(x1, x2, weight, *biases, dtype=common_float_dtype(x1, x2, weight, *biases))


@compiled
def _bilinear(
    x1: Array, x2: Array, weight: Array, bias: Array | None = None, *, dtype: DType
) -> Array:
    x1, x2, weight = (widen(cast(x, dtype)) for x in (x1, x2, weight))
    if surely_less(x2.shape[1], x1.shape[1]):  # Contracting the longer first leaves less.
        x1, x2, weight = x2, x1, weight.swapaxes(1, 2)
    out = weight.shape[0]
    # A vmap would hold this intermediate of `_forms` for each item, whichever operands it maps.
    halfway = jax.ShapeDtypeStruct((min(elements_of([(out, x1.size)]), _CHUNK_ELEMENTS),), x1.dtype)
    y = chunked_under_vmap(lambda *_: halfway)(_forms_in_chunks)(x1, x2, weight)
    if bias is not None:
        y += replicate(widen(cast(bias, dtype)).reshape(out), shape=y.shape)
    return cast(y, dtype)


def _forms_in_chunks(x1: Array, x2: Array, weight: Array) -> Array:
    out, per_output = weight.shape[0], x1.size
    if not is_static(out, per_output) or out * per_output <= _CHUNK_ELEMENTS:
        return _forms(x1, x2, weight)
    chunk = max(_CHUNK_ELEMENTS // per_output, 1)
    end, forms = out - out % chunk, recomputed(_forms)
    parts = weight[:end].reshape(end // chunk, chunk, *weight.shape[1:])
    y = lax.map(functools.partial(forms, x1, x2), parts)
    return jnp.concatenate([lax.collapse(y.swapaxes(0, 1), 1), forms(x1, x2, weight[end:])], 1)


def _forms(x1: Array, x2: Array, weight: Array) -> Array:
    out, in1, in2 = weight.shape
    halfway = product(
        functools.partial(jnp.einsum, "nj,kij->nki"), x2, weight, terms=in2, results=out * x1.size
    )
    return product(functools.partial(jnp.einsum, "nki,ni->nk"), halfway, x1, terms=in1, results=out)
