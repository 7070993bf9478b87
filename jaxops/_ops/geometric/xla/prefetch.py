"""Software prefetching for random rows of large tables, on CPU.

XLA's gather and scatter loops wait for one row's cache misses before they start on the next row.
A loop that reads a single number from each cache line has many misses in flight instead, and
leaves the rows in cache. XLA has no prefetch instruction, so the numbers that were read decide a
condition that is never true, and the real access is made to depend on that.
"""

import math

import jax
import jax.numpy as jnp
from jax import Array

from jaxops._core.sizes import MAX_AXIS, is_static

# Smaller tables stay in cache anyway.
MIN_TABLE_BYTES = 2**22
_LINE_BYTES = 64
# The hardware follows longer rows by itself, and overlaps the misses of shorter ones.
_ROW_BYTES = range(32, 1025)


def pays(table: Array) -> bool:
    """Whether reading random rows of the table gains from prefetching."""
    if not is_static(*table.shape) or not jnp.issubdtype(table.dtype, jnp.floating):
        return False
    row_bytes = math.prod(table.shape[1:]) * table.dtype.itemsize
    is_large = row_bytes * table.shape[0] >= MIN_TABLE_BYTES
    return row_bytes in _ROW_BYTES and is_large and table.size <= MAX_AXIS


@jax.named_scope("jaxops.prefetch")
def touch(reads: list[tuple[Array, Array]], checksum: Array) -> Array:
    """Bring the rows of each `(table, index)` into cache, and add what was read to `checksum`.

    The caller carries the checksum through its loop, which makes XLA read all lines in one pass.
    """
    for table, index in reads:
        flat, width = table.reshape(-1), table.size // len(table)
        first = jnp.clip(index, 0, len(table) - 1) * width
        for offset in range(0, width, _LINE_BYTES // table.dtype.itemsize):
            at = flat.at[first + offset]
            number = at.get(mode="promise_in_bounds", wrap_negative_indices=False)
            checksum += number.astype(checksum.dtype)
    return checksum
