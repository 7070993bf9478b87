"""Conversion of values to arrays, and casts between dtypes."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from jaxops._core.arguments import ArrayLike, as_array, as_numbers, check_integers_fit, is_traced
from jaxops._core.dtype_arguments import as_dtype, as_exact_dtype
from jaxops._core.dtypes import DType, is_complex
from jaxops._core.errors import error, op
from jaxops._core.staging import compiled
from jaxops._numerics.workarounds import force_rounding

_PYTHON_DEFAULTS = {"f": np.float32, "c": np.complex64}


def own_dtype(value: ArrayLike, name: str) -> DType:
    """The dtype of a value, before JAX narrows 64-bit types to 32 bits."""
    is_on_device = isinstance(value, Array) or is_traced(value)
    return (as_array if is_on_device else as_numbers)(value, name).dtype


def converted(value: ArrayLike, name: str, dtype: DType) -> Array:
    """`value` in `dtype`. A host value is rounded only once, and raises if it would wrap."""
    if isinstance(value, Array) or is_traced(value):
        return _convert(as_array(value, name), dtype=dtype)
    host = as_numbers(value, name)
    if is_complex(host.dtype) and not is_complex(dtype):
        host = host != 0 if dtype == bool else host.real
    if dtype.kind in "iu":
        if not np.isfinite(host).all():
            raise error(ValueError, f"{name} holds NaN or infinity, which does not fit {dtype}.")
        check_integers_fit(host, dtype, name)
    with np.errstate(over="ignore"):
        return jnp.asarray(host.astype(dtype))


@compiled
def _convert(x: Array, *, dtype: DType) -> Array:
    if is_complex(x.dtype) and not is_complex(dtype):
        x = x != 0 if dtype == bool else x.real
    return force_rounding(lax.convert_element_type(force_rounding(x), dtype))


@op
def to_tensor(data: ArrayLike, dtype: DTypeLike | None = None, *, name: str | None = None) -> Array:
    """An array that holds `data`, which may be empty.

    Paddle's `place` and `stop_gradient` are left out: see `jax.device_put` and `jax.grad`.

    Args:
        data: An array, a number or a nested list. An integer that does not fit the dtype raises
            ValueError.
        dtype: Static. By default an array keeps its own, and Python's floats and complex numbers
            give float32 and complex64.

    Returns:
        An array of the shape of `data`.

    Examples:
        >>> jaxops.to_tensor([1, 2.5])
        Array([1. , 2.5], dtype=float32)
    """
    own = own_dtype(data, "data")
    default = own if hasattr(data, "dtype") else _PYTHON_DEFAULTS.get(own.kind, own)
    return converted(data, "data", as_dtype(dtype, default))


@op
def cast(x: ArrayLike, dtype: DTypeLike, name: str | None = None) -> Array:
    """`x` in another dtype. A half type is truly rounded, even if it is widened again in one `jit`.

    Args:
        x: An array of any dtype, possibly empty.
        dtype: Static. Floats become integers by truncation, and complex numbers become real by
            losing their imaginary part. A list or NumPy array that does not fit an integer dtype
            raises ValueError; a JAX array is not read, and wraps or saturates.

    Returns:
        An array of the shape of `x`.

    Examples:
        >>> jaxops.cast([1.9, -1.9], "int32").tolist()
        [1, -1]
    """
    return converted(x, "x", as_dtype(as_exact_dtype(dtype), None))
