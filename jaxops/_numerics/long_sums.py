"""Accurate long sums: scatter-add through partial sums, and Kahan summation in loops.

Added one by one in float32, a million terms can lose a hundredth of their total. In a scatter, a
term's owner is the row that it is added to, and a hub is a row that gets very many terms.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.dtypes import DType, is_inexact
from jaxops._core.indices import size_like
from jaxops._core.sharding import vary_like
from jaxops._core.sizes import Size, is_static, surely_less
from jaxops._numerics.workarounds import block_constant_folding

# This many terms of one sign, added one by one, keep a relative error of about 1e-5.
SHORT_SUM = 1024
# A scatter of this many terms keeps about 1e-4, even if they all go to one row.
SHORT_SCATTER = 4096


def add_rows(table: Array, index: Array, rows: Array) -> Array:
    """XLA's scatter-add of rows, which adds one by one and drops any index out of range."""
    return table.at[index].add(rows, mode="drop", wrap_negative_indices=False)


class PartialSums(NamedTuple):
    """A plan for a scatter-add in which each hub spreads its terms over several spare rows.

    The spare rows are numbered after the table's last row, and `total` adds them to their hubs. The
    default instance has none, and so is a plain scatter-add.

    Attributes:
        spare: The number of spare rows.
        row_of: `row_of(owners, positions)` returns the row to add each term to, from its owner and
            its position among all terms. An owner out of range gives a row out of range.
        hubs: The owner of each spare row, or -1.
    """

    spare: Size = 0
    row_of: Callable[[Array, Array], Array] = lambda owners, _: owners
    hubs: Array | None = None

    def with_spare_rows(self, table: Array) -> tuple[Array, Array]:
        """The table and its zeroed spare rows. Keeping them apart avoids copying the table."""
        return table, vary_like(jnp.zeros((self.spare, *table.shape[1:]), table.dtype), table)

    def add(
        self,
        parts: tuple[Array, Array],
        rows: Array,
        terms: Array,
        add_rows: Callable[[Array, Array, Array], Array] = add_rows,
    ) -> tuple[Array, Array]:
        """Add terms to the rows that `row_of` gave."""
        table, spare = parts
        if self.hubs is not None:
            spare = add_rows(spare, rows - size_like(table.shape[0], rows), terms)
        return add_rows(table, rows, terms), spare

    def total(self, parts: tuple[Array, Array]) -> Array:
        """The table, with the spare rows added to their owners."""
        return parts[0] if self.hubs is None else add_rows(parts[0], self.hubs, parts[1])


def is_long(terms: Size, dtype: DType) -> bool:
    """Whether a scatter-add of this many terms needs partial sums."""
    return is_inexact(dtype) and not surely_less(terms, SHORT_SCATTER + 1)


def count_indices(owners: Array, size: Size) -> Array:
    """How many terms each of `size` rows gets: the bincount of `owners`."""
    zeros = vary_like(jnp.zeros(size, jnp.int32), owners)
    return add_rows(zeros, block_constant_folding(owners), jnp.ones(owners.shape, jnp.int32))


def partial_sums(counts: Array, terms: Size) -> PartialSums:
    """Plan partial sums for rows that get `counts` terms each, and at most `terms` in total."""
    run = max(SHORT_SUM, math.isqrt(terms)) if is_static(terms) else SHORT_SCATTER
    size, spare = counts.shape[0], terms // run + 1
    num_spare = (counts // run).astype(jnp.int32)
    first_spare = lax.cumsum(num_spare) - num_spare
    rows, end = lax.iota(jnp.int32, size), size_like(size + spare, num_spare)
    starts = jnp.where(num_spare > 0, first_spare + size_like(size, num_spare), rows)
    pairs = jnp.stack([starts, jnp.maximum(num_spare, 1)], 1)

    def row_of(owners: Array, positions: Array) -> Array:
        found = pairs.at[owners].get(mode="fill", fill_value=-1, wrap_negative_indices=False)
        offset = _hash(positions) % found[..., 1].astype(jnp.uint32)
        return jnp.where(found[..., 0] < 0, end, found[..., 0] + offset.astype(jnp.int32))

    marks = vary_like(jnp.full(spare, -1, jnp.int32), counts)
    marks = marks.at[jnp.where(num_spare > 0, first_spare, end)].max(rows, mode="drop")
    return PartialSums(spare, row_of, lax.cummax(marks))


def _hash(position: Array) -> Array:
    """A 24-bit Fibonacci hash, which spreads terms evenly even for sorted or periodic ids."""
    # The multiplier is 2**32 divided by the golden ratio.
    return (position.astype(jnp.uint32) * np.uint32(2654435769)) >> 8


def running_sum(zeros: Array, steps: Size) -> tuple[Array, ...]:
    """The initial carry for `add_to`: a total and, if the loop may be long, its rounding error."""
    return (zeros,) if is_static(steps) and steps <= SHORT_SUM else (zeros, zeros)


def add_to(running: Sequence[Array], term: Array) -> tuple[Array, ...]:
    """Add a term to a `running_sum`, by Kahan summation if it is long. Entry 0 is the total."""
    if len(running) == 1:
        return (running[0] + term,)
    total, lost = running
    term += lost
    new = total + term
    return new, jnp.where(jnp.isfinite(new), term - (new - total), 0)
