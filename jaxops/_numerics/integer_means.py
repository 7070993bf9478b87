"""Means of integers whose sums would wrap."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._core.dtypes import DType

# `total(part)` sums `part(x)` over the integers `x` of each mean.
Total = Callable[[Callable[[Array], Array]], Array]


def integer_mean(total: Total, counts: Array, dtype: DType, *, rounds_down: bool = False) -> Array:
    """The exact means, truncated toward zero. `counts` broadcasts to them, and is at least 1."""
    with jax.enable_x64(True):
        if dtype.itemsize < 8:
            whole, rest = jnp.divmod(total(lambda x: x.astype(np.int64)), counts.astype(np.int64))
        else:  # Long division, with two digits of 32 bits.
            high, carry = jnp.divmod(total(lambda x: x >> 32), counts.astype(dtype))
            low = total(lambda x: x & 0xFFFFFFFF).astype(np.uint64)
            low, rest = jnp.divmod((carry.astype(np.uint64) << 32) + low, counts.astype(np.uint64))
            whole = (high << 32) + low.astype(dtype)
        if not rounds_down:
            whole += ((whole < 0) & (rest != 0)).astype(whole.dtype)
        return whole.astype(dtype)
