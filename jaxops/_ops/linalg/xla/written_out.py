"""Tiny matrices, written out entry by entry so that each step is one vector op over the batch."""

import jax.numpy as jnp
from jax import Array

from jaxops._core.dtypes import is_complex
from jaxops._numerics.workarounds import exact_divide


def pivot_size(x: Array) -> Array:
    """The magnitude by which LAPACK chooses pivots."""
    return abs(x.real) + abs(x.imag) if is_complex(x.dtype) else abs(x)


def _swap(items: list[Array], k: int, partner: Array, first: int) -> None:
    """Exchange item k with the item that `partner` names, which is not before `first`."""
    old = items[k]
    for i in range(first, len(items)):
        if i != k:
            hit = partner == i
            items[k], items[i] = jnp.where(hit, items[i], items[k]), jnp.where(hit, old, items[i])


def factor(a: Array) -> tuple[Array, Array]:
    """Packed LU factors and 0-based pivots, as LAPACK's getrf gives them."""
    _, height, width = a.shape
    columns = [[a[:, i, j] for i in range(height)] for j in range(width)]
    pivots = []
    for k in range(min(height, width)):
        lead = columns[k]
        best, pivot = pivot_size(lead[k]), jnp.full(a.shape[:1], k, jnp.int32)
        for i in range(k + 1, height):
            better = pivot_size(lead[i]) > best
            best, pivot = jnp.where(better, pivot_size(lead[i]), best), jnp.where(better, i, pivot)
        pivots.append(pivot)
        for column in columns:
            _swap(column, k, pivot, k)
        for i in range(k + 1, height):
            lead[i] = lead[i] / jnp.where(lead[k] == 0, 1, lead[k])
            for column in columns[k + 1 :]:
                column[i] = column[i] - lead[i] * column[k]
    entries = [column[i] for i in range(height) for column in columns]
    return jnp.stack(entries, 1).reshape(a.shape), jnp.stack(pivots, 1)


def triangular_solve(t: Array, b: Array, *, lower: bool, transpose: bool) -> Array:
    """Substitution with the unit lower or the upper triangle of `t`."""
    size = t.shape[1]
    solved: dict[int, Array] = {}
    for i in range(size) if lower != transpose else reversed(range(size)):
        row = b[:, i]
        for j, known in solved.items():
            row = row - (t[:, j, i] if transpose else t[:, i, j])[:, None] * known
        solved[i] = row if lower else exact_divide(row, t[:, i, i, None])
    return jnp.stack([solved[i] for i in range(size)], 1)


def swap_rows(b: Array, pivots: Array, *, undo: bool) -> Array:
    """Apply the pivots' row exchanges, or take them back."""
    rows = [b[:, i] for i in range(b.shape[1])]
    steps = range(pivots.shape[1])
    for k in reversed(steps) if undo else steps:
        _swap(rows, k, pivots[:, k, None], 0)
    return jnp.stack(rows, 1)
