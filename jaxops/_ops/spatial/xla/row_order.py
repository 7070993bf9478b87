"""Sorting each target's edges, in a list that is sorted by target already."""

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.sharding import vary_like

# XLA's sort on a CPU takes as long as comparing each edge with this many on either side.
LONGEST_COMPARED = 512
_AT_ONCE = 16


def row_order(targets: Array, keys: list[Array], *, on_cpu: bool) -> Array:
    """The stable order by target and then by `keys`. Padding has the target -1, and stays last."""
    places = lax.iota(jnp.int32, targets.shape[0])

    def by_sorting() -> Array:
        return lax.sort((targets.astype(jnp.uint32), *keys, places), num_keys=1 + len(keys))[-1]

    def by_comparing() -> Array:
        moved = places + _moves(padded)
        return jnp.zeros_like(moved).at[moved].set(places, unique_indices=True, mode="drop")

    if not on_cpu:
        return by_sorting()
    margin = LONGEST_COMPARED + _AT_ONCE
    padded = [jnp.pad(x, margin, constant_values=-1) for x in (targets, *keys)]
    return lax.cond(_has_longer_row(padded[0], LONGEST_COMPARED), by_sorting, by_comparing)


def _ahead(padded: Array, distance: Array | int, extra: int = 0) -> Array:
    """What lies so far after each entry, and `extra` more."""
    margin = LONGEST_COMPARED + _AT_ONCE
    size = padded.shape[0] - 2 * margin + extra
    return lax.dynamic_slice_in_dim(padded, margin + distance, size, allow_negative_indices=False)


def _has_longer_row(targets: Array, length: Array | int) -> Array:
    own = _ahead(targets, 0)
    return ((own >= 0) & (own == _ahead(targets, length))).astype(jnp.int8).max() > 0


def _moves(padded: list[Array]) -> Array:
    """An edge moves on for each smaller one after it, and back for each larger one before it."""
    own = [_ahead(x, 0) for x in padded]

    def are_swapped(first: list[Array], second: list[Array]) -> Array:
        is_larger = first[-1] > second[-1]
        for a, b in zip(first[-2:0:-1], second[-2:0:-1], strict=True):
            is_larger = (a > b) | ((a == b) & is_larger)
        return ((first[0] == second[0]) & is_larger).astype(jnp.int32)

    def compare(state: tuple[Array, Array]) -> tuple[Array, Array]:
        done, moves = state
        after, before = (
            [_ahead(x, start, _AT_ONCE) for x in padded] for start in (done + 1, -done - _AT_ONCE)
        )
        for i in range(_AT_ONCE):
            later, earlier = ([x[i : i - _AT_ONCE] for x in each] for each in (after, before))
            moves += are_swapped(own, later) - are_swapped(earlier, own)
        return done + _AT_ONCE, moves

    start = vary_like((jnp.int32(0), jnp.zeros_like(own[0])), padded)
    moves = lax.while_loop(lambda state: _has_longer_row(padded[0], state[0] + 1), compare, start)[
        1
    ]
    return jnp.where(own[0] >= 0, moves, 0)
