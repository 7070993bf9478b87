"""The largest or smallest few elements along an axis."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, IntLike, as_array, as_flag, as_size
from jaxops._core.asserts import assert_real
from jaxops._core.axes import as_axis
from jaxops._core.dispatch import Implementation
from jaxops._core.dtypes import cast, default_int, is_inexact, widen
from jaxops._core.errors import error, op
from jaxops._core.sizes import surely_less, with_size
from jaxops._core.staging import compiled
from jaxops._core.steps import step
from jaxops._native.calls import native
from jaxops._numerics.workarounds import force_rounding, top_k_keys
from jaxops._ops.search.native import can_order, find_order, is_large
from jaxops._steps.along_axis import read


@op
def topk(
    x: ArrayLike,
    k: IntLike,
    axis: IntLike | None = None,
    largest: bool = True,
    sorted: bool = True,
    name: str | None = None,
) -> tuple[Array, Array]:
    """The k largest or smallest elements along an axis, and their indices.

    NaN counts as the largest value. Among ties the earliest are chosen, and they alone get
    gradient. Unlike in Paddle, `k=0` is allowed and gives empty results.

    Args:
        x: A real or boolean array.
        k: Static; at most the size of the axis.
        axis: Static; the last by default.
        largest: Static. False picks the smallest.
        sorted: Static. It has no effect: the result is always sorted.

    Returns:
        Values, and indices of JAX's default integer dtype, both of size k along `axis`.

    Examples:
        >>> values, indices = jaxops.topk([1, 9, 4], 2)
        >>> values.tolist(), indices.tolist()
        ([9, 4], [1, 2])
    """
    x, k = as_array(x, "x"), as_size(k, "k", minimum=0)
    assert_real(x, "x")
    axis = as_axis(-1 if axis is None else axis, x.ndim)
    largest, _ = as_flag(largest, "largest"), as_flag(sorted, "sorted")
    size = x.shape[axis] if x.ndim else 1
    if surely_less(size, k):
        raise error(ValueError, f"k must be at most {size}, the size of axis {axis} of x, got {k}.")
    if x.ndim == 0 and k == 1:
        values, indices = _top(x[None], k=1, axis=0, largest=largest)
        return values[0], indices[0]
    return _top(x if x.ndim else x[None], k=k, axis=axis, largest=largest)


@compiled
def _top(x: Array, *, k: int, axis: int, largest: bool) -> tuple[Array, Array]:
    """The k first elements in descending or ascending order, and their indices."""
    shape = with_size(x.shape, axis, k)
    if 0 in shape:
        return jnp.zeros(shape, x.dtype), jnp.zeros(shape, default_int())
    index = top_indices(
        widen(force_rounding(lax.stop_gradient(x))), k=k, axis=axis, largest=largest
    )
    return read(x, index, axis=axis, dense_gradient=True), cast(index, default_int())


def _in_xla(x: Array, *, k: int, axis: int, largest: bool) -> Array:
    key = top_k_keys(x) if is_inexact(x.dtype) else x
    if not largest:
        key = -key if is_inexact(x.dtype) else ~key
    return jnp.moveaxis(lax.top_k(jnp.moveaxis(key, axis, -1), k)[1], -1, axis)


def _by_kernel(x: Array, *, k: int, axis: int, largest: bool) -> Array:
    return find_order(x, k, axis, descending=largest, flushes=False)


@step(
    [native(_by_kernel, can_order, is_faster=is_large), Implementation("plain", _in_xla)],
    batch=lambda step, _, __, x, *, axis, **options: step(x, axis=axis + 1, **options),
    backward=lambda *_, **__: (None,),
)
def top_indices(x: Array, *, k: int, axis: int, largest: bool) -> Any:
    """The indices of `topk`, for integers, bools and floats of at least 32 bits."""
    return jax.ShapeDtypeStruct(with_size(x.shape, axis, k), jnp.int32)
