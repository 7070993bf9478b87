"""Arguments that name a dtype, or whose values must fit one."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._core.arguments import ArrayLike, as_array, check_integers_fit, describe, is_readable
from jaxops._core.asserts import assert_real
from jaxops._core.dtypes import DType, float_dtype, inexact_dtype, is_complex, is_inexact
from jaxops._core.errors import error


def as_exact_dtype(value: Any) -> DType:
    """A `dtype` argument as given, even a 64-bit one while x64 is off."""
    try:
        dtype = jnp.dtype(value.lower() if isinstance(value, str) else value)
    except (TypeError, ValueError):
        dtype = np.dtype(object)
    if value is None or (dtype != bool and not jnp.issubdtype(dtype, jnp.number)):
        raise error(TypeError, f"dtype must be a dtype such as 'float32', got {describe(value)}.")
    return dtype


def as_dtype(value: Any, default: Any) -> DType:
    """An optional `dtype` argument, narrowed to 32 bits while x64 is off."""
    return jax.dtypes.canonicalize_dtype(default if value is None else as_exact_dtype(value))


def as_target_dtype(value: Any, x: Array) -> DType:
    """An optional `dtype` argument that `x` can be cast to; by default the dtype of `x`."""
    dtype = as_dtype(value, x.dtype)
    if is_complex(x.dtype) and not is_complex(dtype):
        raise error(TypeError, f"dtype must be complex for x of dtype {x.dtype}, got {dtype}.")
    return dtype


def as_inexact_dtype(value: Any, x: Array) -> DType:
    """An optional `dtype` argument that must be a float or complex dtype."""
    dtype = inexact_dtype(x.dtype) if value is None else as_target_dtype(value, x)
    if not is_inexact(dtype):
        raise error(TypeError, f"dtype must be a float or complex dtype, got {dtype}.")
    return dtype


def as_values_for(x: Array, given: ArrayLike, name: str) -> Array:
    """Values to write into `x`. The cast must not wrap, or drop a fraction or imaginary part."""
    if type(given) is float and given.is_integer() and not is_inexact(x.dtype):
        given = int(given)
    values = as_array(given, name)
    loses_part = (is_inexact(values.dtype) and not is_inexact(x.dtype)) or (
        is_complex(values.dtype) and not is_complex(x.dtype)
    )
    if loses_part and 0 not in values.shape:
        raise error(
            TypeError, f"{name} of dtype {values.dtype} cannot be written into {x.dtype}; cast one."
        )
    is_narrowed = values.dtype != x.dtype and jnp.issubdtype(x.dtype, jnp.integer)
    if is_narrowed and is_readable(given):
        check_integers_fit(np.asarray(given), x.dtype, name)
    return values


def check_scalars_fit(dtype: DType, **operands: Any) -> None:
    """Require that each operand that is a Python int fits `dtype`, which it will be cast to."""
    for name, value in operands.items():
        if type(value) is int and dtype.kind in "iu":
            check_integers_fit(np.asarray(value), dtype, name)


def check_complex_part(dtype: DType, name: str) -> None:
    """Require a dtype that can be the real or imaginary part of a complex dtype."""
    if dtype not in (np.float32, np.float64):
        raise error(TypeError, f"{name} must be float32 or float64, got {dtype}; cast it first.")


def as_real_float_dtype(value: Any, x: Array) -> DType:
    """An optional `dtype` argument that must be a real float dtype. `x` must be real too."""
    assert_real(x, "x")
    dtype = as_dtype(value, float_dtype(x.dtype))
    if not jnp.issubdtype(dtype, jnp.floating):
        raise error(TypeError, f"dtype must be a real float dtype, got {dtype}.")
    return dtype
