"""Means of integers whose sums would wrap."""

import functools
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._core.dtypes import DType
from jaxops._core.sizes import Size, is_static

# `total(digit)` sums `digit(x)` over the integers `x` of each mean.
Total = Callable[[Callable[[Array], Array]], Array]
# How many terms a mean may have, where no bound is known. Beyond that it is the highest value.
_ANY_COUNT = 2**26 - 1


def integer_mean(
    total: Total, counts: Array, most: Size, dtype: DType, *, rounds_down: bool = False
) -> Array:
    """The exact means of integers of 32 or 64 bits, truncated toward zero.

    It is a long division, by digits so short that `most` of them cannot wrap. `counts` broadcasts
    to the means, and is at least 1.
    """
    bits = 8 * dtype.itemsize
    width = max(bits - 2 - (most if is_static(most) else _ANY_COUNT).bit_length(), 1)
    shifts, counts = range(0, bits, width)[::-1], counts.astype(dtype)
    whole, rest = jnp.divmod(total(lambda x: x >> shifts[0]), counts)
    for shift in shifts[1:]:
        digits = total(functools.partial(_digit, shift=shift, width=width))
        part, rest = jnp.divmod((rest << width) + digits, counts)
        whole = (whole << width) + part
    if not rounds_down:
        whole += ((whole < 0) & (rest != 0)).astype(dtype)
    return jnp.where(counts >> (bits - 2 - width) == 0, whole, dtype.type(np.iinfo(dtype).max))


def _digit(x: Array, shift: int, width: int) -> Array:
    return (x >> shift) & x.dtype.type(2**width - 1)
