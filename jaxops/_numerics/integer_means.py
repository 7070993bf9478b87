"""Exact means of integers whose sums would overflow."""

import functools
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._core.dtypes import DType
from jaxops._core.sizes import Size, is_static

# `total(digit)` returns, for each mean, the sum of `digit(x)` over its integers `x`.
Total = Callable[[Callable[[Array], Array]], Array]
# The bound on the number of terms, if it is symbolic. A mean of more gives the highest integer.
_DEFAULT_MAX_COUNT = 2**26 - 1


def integer_mean(
    total: Total, counts: Array, max_count: Size, dtype: DType, *, rounds_down: bool = False
) -> Array:
    """The exact means of 32-bit or 64-bit integers, truncated toward zero unless `rounds_down`.

    This is long division, with digits so narrow that a sum of `max_count` of them cannot overflow.
    `counts` broadcasts to the means, and is at least 1.
    """
    bits = 8 * dtype.itemsize
    width = max(
        bits - 2 - (max_count if is_static(max_count) else _DEFAULT_MAX_COUNT).bit_length(), 1
    )
    shifts, counts = range(0, bits, width)[::-1], counts.astype(dtype)
    quotient, remainder = jnp.divmod(total(lambda x: x >> shifts[0]), counts)
    for shift in shifts[1:]:
        digits = total(functools.partial(_digit, shift=shift, width=width))
        part, remainder = jnp.divmod((remainder << width) + digits, counts)
        quotient = (quotient << width) + part
    if not rounds_down:
        quotient += ((quotient < 0) & (remainder != 0)).astype(dtype)
    return jnp.where(counts >> (bits - 2 - width) == 0, quotient, dtype.type(np.iinfo(dtype).max))


def _digit(x: Array, shift: int, width: int) -> Array:
    return (x >> shift) & x.dtype.type(2**width - 1)
