"""Promotion and accumulation dtypes."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.errors import error

DType = np.dtype[Any]


@functools.cache
def is_inexact(dtype: DType) -> bool:
    """Whether the dtype is a real or complex float."""
    return bool(jnp.issubdtype(dtype, jnp.inexact))


def is_half(dtype: DType) -> bool:
    """Whether the dtype is a float of fewer than 32 bits."""
    return is_inexact(dtype) and dtype.itemsize < 4


def is_complex(dtype: DType) -> bool:
    """Whether the dtype is complex."""
    return dtype.kind == "c"


def default_int() -> DType:
    """The dtype used where Paddle uses int64: int32 while x64 is off."""
    return jax.dtypes.canonicalize_dtype(np.int64)


def widest_float() -> DType:
    """The dtype used where Paddle uses float64: float32 while x64 is off."""
    return jax.dtypes.canonicalize_dtype(np.float64)


def common_dtype(*arrays: Array) -> DType:
    """JAX's standard promotion, also where the caller has made implicit promotion strict."""
    dtype = arrays[0].dtype
    if len({array.dtype for array in arrays}) == 1:
        return dtype
    with jax.numpy_dtype_promotion("standard"):
        try:
            return jnp.result_type(*arrays)
        except ValueError:
            names = " and ".join(sorted({array.dtype.name for array in arrays}))
            raise error(TypeError, f"{names} have no common dtype; cast one first.") from None


@functools.cache
def inexact_dtype(dtype: DType) -> DType:
    """An inexact dtype itself; for an integer or bool, the float that JAX promotes it to."""
    if is_inexact(dtype):
        return dtype
    return np.dtype(np.float64 if dtype.itemsize == 8 else np.float32)


def float_dtype(dtype: DType) -> DType:
    """An inexact dtype itself; for an integer or bool, float32, as in Paddle."""
    return dtype if is_inexact(dtype) else np.dtype(np.float32)


def common_float_dtype(*arrays: Array) -> DType:
    """The promoted `float_dtype`. With x64, integers and a Python float still give float32."""
    dtype, typed = common_dtype(*arrays), [x.dtype for x in arrays if not x.weak_type]
    is_integral = typed and not any(map(is_inexact, typed)) and not is_complex(dtype)
    return np.dtype(np.float32) if is_integral else float_dtype(dtype)


def real_dtype(dtype: DType) -> DType:
    """The dtype of an inexact value's magnitude."""
    return np.finfo(dtype).dtype if is_complex(dtype) else dtype


def accumulation_dtype(dtype: DType) -> DType:
    """The dtype in which to sum: never narrower than 32 bits."""
    if dtype.itemsize >= 4:
        return dtype
    return np.dtype(np.float32 if is_inexact(dtype) else np.int32)


def widen(x: Array) -> Array:
    """`x` in its accumulation dtype."""
    return cast(x, accumulation_dtype(x.dtype))


def widen_to_float(x: Array, dtype: DType | None = None) -> Array:
    """`x` in the inexact accumulation dtype for a result of `dtype`, by default `x.dtype`."""
    return cast(x, accumulation_dtype(inexact_dtype(x.dtype if dtype is None else dtype)))


def cast(x: Array, dtype: DType) -> Array:
    """`x` as a strongly typed array of `dtype`."""
    return lax.convert_element_type(x, dtype)


def extreme_identity(dtype: DType, kind: str) -> np.ndarray:
    """The identity of a "max" or "min" reduction: the lowest or highest value of the dtype."""
    low: Any
    high: Any
    if is_inexact(dtype):
        low, high = -np.inf, np.inf
    elif dtype == bool:
        low, high = False, True
    else:
        low, high = jnp.iinfo(dtype).min, jnp.iinfo(dtype).max
    return np.asarray(low if kind == "max" else high, dtype)
