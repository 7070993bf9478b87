"""Integer sort keys, and the dtype of returned indices."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.dtype_arguments import as_dtype, as_exact_dtype
from jaxops._core.dtypes import DType, widen
from jaxops._core.errors import error
from jaxops._core.sharding import vary_like
from jaxops._numerics.workarounds import force_rounding, ordered_bits


def as_index_dtype(value: Any) -> DType:
    """Check the `dtype` argument of an op that returns indices."""
    dtype = as_exact_dtype(value)
    if dtype not in (np.int32, np.int64):
        raise error(TypeError, f"dtype must be 'int32' or 'int64', got {dtype}.")
    return as_dtype(dtype, None)


def sort_keys(x: Array) -> Array:
    """Integers that sort like `x`, with NaN last and -0 equal to 0. XLA sorts integers faster."""
    x = widen(force_rounding(lax.stop_gradient(x)))
    return ordered_bits(jnp.where(x == 0, 0, x), "max")


def sorted_with_indices(keys: Array, axis: int) -> tuple[Array, Array]:
    """The keys in ascending order, and where each came from."""
    indices = lax.broadcasted_iota(jnp.int32, keys.shape, axis)
    return lax.sort_key_val(keys, vary_like(indices, keys), axis, is_stable=True)
