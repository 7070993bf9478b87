"""Sorting each target's edges, in a list that is sorted by target already."""

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.sharding import vary_like

# XLA's sort on a CPU takes as long as comparing each edge with this many on either side.
LONGEST_COMPARED = 512
# How many distances one step of the loop compares.
_AT_ONCE = 4


def row_order(targets: Array, keys: list[Array], *, on_cpu: bool) -> Array:
    """The stable order by target and then by `keys`. Padding has the target -1, and stays last."""

    def by_sorting() -> Array:
        places = lax.iota(jnp.int32, targets.shape[0])
        return lax.sort((targets.astype(jnp.uint32), *keys, places), num_keys=1 + len(keys))[-1]

    if not on_cpu:
        return by_sorting()
    moves, is_unfinished = _moves(
        [jnp.pad(x, LONGEST_COMPARED, constant_values=-1) for x in (targets, *keys)]
    )

    def by_moves() -> Array:
        places = lax.iota(jnp.int32, targets.shape[0])
        order = jnp.zeros_like(moves)
        return order.at[places + moves].set(places, unique_indices=True, mode="drop")

    return lax.cond(is_unfinished, by_sorting, by_moves)


def _ahead(padded: Array, distance: Array | int) -> Array:
    """For each entry, the one that lies `distance` places after it."""
    start, size = LONGEST_COMPARED + distance, padded.shape[0] - 2 * LONGEST_COMPARED
    return lax.dynamic_slice_in_dim(padded, start, size, allow_negative_indices=False)


def _moves(padded: list[Array]) -> tuple[Array, Array]:
    """How far each edge moves, and whether some target has too many edges for that to be right.

    An edge moves on for each smaller one after it, and back for each larger one before it.
    """

    def are_swapped(first: list[Array], second: list[Array]) -> Array:
        is_larger = first[-1] > second[-1]
        for a, b in zip(first[-2:0:-1], second[-2:0:-1], strict=True):
            is_larger = (a > b) | ((a == b) & is_larger)
        return ((first[0] == second[0]) & (first[0] >= 0) & is_larger).astype(jnp.int32)

    def compare(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        done, moves, _ = state
        own = [_ahead(x, 0) for x in padded]
        for i in range(1, _AT_ONCE + 1):
            later, earlier = ([_ahead(x, side * (done + i)) for x in padded] for side in (1, -1))
            moves += are_swapped(own, later) - are_swapped(earlier, own)
        # On a CPU, XLA reduces bytes several times faster than bools.
        has_longer_row = ((own[0] >= 0) & (own[0] == later[0])).astype(jnp.int8).max() > 0
        return done + _AT_ONCE, moves, has_longer_row

    start = vary_like((jnp.int32(0), jnp.zeros_like(_ahead(padded[0], 0)), jnp.array(True)), padded)
    _, moves, is_unfinished = lax.while_loop(
        lambda state: state[2] & (state[0] < LONGEST_COMPARED), compare, start
    )
    return moves, is_unfinished
