"""Scalar arguments and sizes, converted for use with arrays."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxops._core.arguments import ArrayLike
from jaxops._core.dtype_arguments import as_values_for
from jaxops._core.dtypes import cast
from jaxops._core.errors import error
from jaxops._core.sizes import Size, is_static


def as_scalar(x: Array, name: str) -> Array:
    """An array of one element, as 0-D."""
    if x.size != 1:
        raise error(ValueError, f"{name} must be one number, got shape {x.shape}.")
    return x.reshape(())


def as_fill_for(x: Array, value: ArrayLike, name: str) -> Array:
    """A scalar that can be written into `x` without loss."""
    return as_scalar(as_values_for(x, value, name), name)


def is_literal_zero(value: Any) -> bool:
    """Whether a value is a Python 0. An op can omit such a term or fill, and stay transposable."""
    return type(value) in (int, float) and value == 0


def number_like(size: Size, x: Array) -> Array:
    """A size in the inexact dtype of `x`. It need not fit an int32."""
    return cast(jnp.asarray(float(size) if is_static(size) else size), x.dtype)
