"""Products of many small matrices as a step. XLA's batched product is very slow on them."""

import functools
import operator
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxops._core.dispatch import Implementation
from jaxops._core.sizes import Size, is_static
from jaxops._core.steps import is_unsharded, merge_batch_axes, step
from jaxops._native.calls import call, is_native_float, native

# Up to this size, unrolled code compiles quickly, and XLA fuses it.
_TINY = 4
_SMALL, _MIN_MATRICES = 16, 64


def is_tiny(size: Size) -> bool:
    """Whether to unroll a loop over an axis of this size."""
    return is_static(size) and size <= _TINY


def are_small(*sizes: Size) -> bool:
    """Whether matrices of these sizes are for `small_products`."""
    return is_static(*sizes) and 0 < min(sizes) <= max(sizes) <= _SMALL


def matmul(a: Array, b: Array, *, precision: str = "highest") -> Array:
    """The products of two batches of matrices."""
    if is_tiny(a.shape[2]):
        terms = (a[:, :, k, None] * b[:, None, k] for k in range(a.shape[2]))
        return functools.reduce(operator.add, terms)
    return jnp.matmul(a, b, precision=precision)


def _result_type(a: Array, b: Array) -> Any:
    return jax.ShapeDtypeStruct((*a.shape[:2], b.shape[2]), a.dtype)


def _backward(g: Array, _: Any, a: Array, b: Array, *, live: Any, **options: Any) -> Any:
    return (
        small_products(g, b.mT, **options) if live[0] else None,
        small_products(a.mT, g, **options) if live[1] else None,
    )


def _tangent(da: Array | None, db: Array | None, *, args: Any, **options: Any) -> Array:
    pairs = (da, args[1]), (args[0], db)
    terms = (small_products(a, b, **options) for a, b in pairs if a is not None and b is not None)
    return functools.reduce(operator.add, terms)


@step(
    [
        native(
            lambda a, b, **_: call("batched_product", _result_type(a, b), a, b),
            lambda a, b, **_: is_native_float(a.dtype),
            is_faster=lambda a, b, **_: len(a) >= _MIN_MATRICES and not is_tiny(a.shape[2]),
        ),
        Implementation("plain", matmul),
    ],
    backward=_backward,
    tangent=_tangent,
    is_linear=lambda a, b, **_: not (a and b),
    batch=merge_batch_axes,
    should_merge=lambda target, mapped, *_, **__: all(mapped) and is_unsharded(target),
)
def small_products(a: Array, b: Array, **_: Any) -> Any:
    """`matmul`, for one dtype. Its derivatives are products of the same kind."""
    return _result_type(a, b)
