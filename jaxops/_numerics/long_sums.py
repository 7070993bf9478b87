"""Long sums. Added one by one in float32, a million terms can lose a hundredth of their total."""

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

# So many like-signed terms, added one by one, keep a relative error of about 1e-5.
SHORT_SUM = 1024
# A scatter of so many keeps about 1e-4, even if they all meet.
SHORT_SCATTER = 4096


def add_rows(table: Array, index: Array, rows: Array) -> Array:
    """XLA's scatter, which adds one by one and drops any index out of range."""
    return table.at[index].add(rows, mode="drop", wrap_negative_indices=False)


class PartialSums(NamedTuple):
    """A table to scatter into, in which each hub spreads its terms over rows beyond the last.

    Attributes:
        spare: How many such rows there are.
        row_of: `(owners, places)` gives the row for the term at each place. For an owner out of
            range it is out of range.
        hubs: The owner of each spare row, or -1.
    """

    spare: Size = 0
    row_of: Callable[[Array, Array], Array] = lambda owners, _: owners
    hubs: Array | None = None

    def with_spare_rows(self, table: Array) -> tuple[Array, Array]:
        """A table, and its spare rows. Adding to both spares a copy into one longer table."""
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
    """Whether a scatter of so many terms needs partial sums."""
    return is_inexact(dtype) and not surely_less(terms, SHORT_SCATTER + 1)


def count_indices(owners: Array, size: Size) -> Array:
    """How many terms each of `size` rows gets."""
    zeros = vary_like(jnp.zeros(size, jnp.int32), owners)
    return add_rows(zeros, block_constant_folding(owners), jnp.ones(owners.shape, jnp.int32))


def partial_sums(counts: Array, terms: Size) -> PartialSums:
    """For rows that get `counts` terms, at most `terms` in all."""
    run = max(SHORT_SUM, math.isqrt(terms)) if is_static(terms) else SHORT_SCATTER
    size, spare = counts.shape[0], terms // run + 1
    lanes = (counts // run).astype(jnp.int32)
    firsts = lax.cumsum(lanes) - lanes
    rows, end = lax.iota(jnp.int32, size), size_like(size + spare, lanes)
    starts = jnp.where(lanes > 0, firsts + size_like(size, lanes), rows)
    pairs = jnp.stack([starts, jnp.maximum(lanes, 1)], 1)

    def row_of(owners: Array, places: Array) -> Array:
        found = pairs.at[owners].get(mode="fill", fill_value=-1, wrap_negative_indices=False)
        lane = _hash_of(places) % found[..., 1].astype(jnp.uint32)
        return jnp.where(found[..., 0] < 0, end, found[..., 0] + lane.astype(jnp.int32))

    marks = vary_like(jnp.full(spare, -1, jnp.int32), counts)
    marks = marks.at[jnp.where(lanes > 0, firsts, end)].max(rows, mode="drop")
    return PartialSums(spare, row_of, lax.cummax(marks))


def _hash_of(place: Array) -> Array:
    """24 bits that even out sorted and periodic ids."""
    return (place.astype(jnp.uint32) * np.uint32(2654435769)) >> 8  # 2**32 over the golden ratio.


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
