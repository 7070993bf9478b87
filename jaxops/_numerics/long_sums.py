"""Long sums. Added one by one in float32, a million terms can lose a hundredth of their total."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._core.dtypes import DType, is_inexact
from jaxops._core.sizes import Size, is_static

# So many like-signed terms, added one by one, keep a relative error of about 1e-5.
SHORT_SUM = 1024


def lanes_for(terms: Size, sums: Size, dtype: DType) -> int:
    """Over how many partial sums a scatter should spread each of its sums; a power of two."""
    if not (is_inexact(dtype) and is_static(terms, sums)) or terms <= SHORT_SUM * sums:
        return 1
    return 1 << (terms // (SHORT_SUM * max(sums, 1))).bit_length()


def hash_of(place: Array) -> Array:
    """24 bits that even out sorted and periodic ids."""
    return (place.astype(jnp.uint32) * np.uint32(2654435769)) >> 8  # 2**32 over the golden ratio.


def lane_of(place: Array, lanes: int) -> Array:
    """The partial sum for the term at each place."""
    return (hash_of(place) >> (25 - lanes.bit_length())).astype(place.dtype)


def running_sum(zeros: Array, steps: Size) -> tuple[Array, ...]:
    """A total for a loop to add to and, if the loop may be long, what rounding has lost of it."""
    return (zeros,) if is_static(steps) and steps <= SHORT_SUM else (zeros, zeros)


def add_to(running: Sequence[Array], term: Array) -> tuple[Array, ...]:
    """One step of the sum, by Kahan's method if it is a long one. The total comes first."""
    if len(running) == 1:
        return (running[0] + term,)
    total, lost = running
    term += lost
    new = total + term
    return new, jnp.where(jnp.isfinite(new), term - (new - total), 0)
