"""Drawing k of each node's edges without replacement, as their ranks in its list.

Each node has a key of its own, so its draws do not depend on how many nodes follow it. What is
drawn for a node of at most k edges means nothing.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.dispatch import tiles_and_blocks
from jaxops._core.dtypes import widen_to_float
from jaxops._core.sharding import vary_like
from jaxops._core.steps import is_unsharded, loop_over_batch, step
from jaxops._numerics.loops import map_windows
from jaxops._ops.geometric.kit.first_occurrences import first_occurrences
from jaxops._steps.along_axis import gather

# Nodes, and edges of each, that are weighed at a time.
TILE_NODES, BLOCK_NODES, TILE_EDGES = 64, 2**12, 64
_BELOW_ANY_LOG = -1000
# Up to so many draws, comparing all pairs of them is quickest.
MOST_COMPARED = 128


def uniformly(keys: Array, degrees: Array, k: int) -> Array:
    """By Floyd's algorithm, whose work does not grow with the degree."""
    lasts = jnp.maximum(degrees - k, 0)[:, None] + lax.iota(jnp.int32, k)[None]
    draws = jax.vmap(lambda key, last: jax.random.randint(key, (k,), 0, last + 1, jnp.int32))(
        keys, lasts
    )

    if k > MOST_COMPARED:
        return _by_repeats(draws, lasts)

    def take(number: Array, taken: Array) -> Array:
        draw, last = (lax.dynamic_index_in_dim(a, number, 1, False) for a in (draws, lasts))
        choice = jnp.where((taken == draw[None]).any(0), last, draw)
        return lax.dynamic_update_index_in_dim(taken, choice, number, 0)

    start = vary_like(jnp.full(draws.T.shape, -1, jnp.int32), draws)
    turns = jnp.where((degrees > k).any(), k, 0).astype(jnp.int32)
    return lax.fori_loop(jnp.int32(0), turns, take, start).T


def _by_repeats(draws: Array, lasts: Array) -> Array:
    """The same choices, without comparing each draw with all before it.

    A draw is taken if it was drawn before, or is the `last` of a turn whose own draw was taken.
    """
    turns = lax.broadcasted_iota(jnp.int32, draws.shape, 1)
    is_taken = jax.vmap(first_occurrences)(draws) < turns
    earlier = draws - lasts[:, :1]
    earlier = jnp.where(earlier < 0, turns, earlier)

    def follow(_: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        is_taken, earlier = carry  # Each round doubles how far back a turn looks.
        return is_taken | gather(is_taken, earlier, 1), gather(earlier, earlier, 1)

    rounds = draws.shape[1].bit_length()
    return jnp.where(lax.fori_loop(0, rounds, follow, (is_taken, earlier))[0], lasts, draws)


def _by_gumbel_noise(
    starts: Array, degrees: Array, weights: Array, keys: Array, *, k: int, in_cache: bool
) -> Array:
    """The k largest of log weight plus Gumbel noise. Nodes of like degree share a tile."""
    width = max(TILE_EDGES, k)

    def of_tile(keys: Array, starts: Array, degrees: Array) -> Array:
        def visit(part: Array, best: tuple[Array, Array]) -> tuple[Array, Array]:
            ranks = part * width + lax.broadcasted_iota(jnp.int32, (keys.shape[0], width), 1)
            own = widen_to_float(jnp.take(weights, starts[:, None] + ranks, mode="clip"))
            logs = jnp.log(jnp.clip(own, jnp.finfo(own.dtype).tiny, jnp.finfo(own.dtype).max))
            logs = jnp.where(own > 0, logs, _BELOW_ANY_LOG).astype(jnp.float32)
            noise = jax.vmap(
                lambda key: jax.random.gumbel(jax.random.fold_in(key, part), (width,), jnp.float32)
            )(keys)
            scores = jnp.where(ranks < degrees[:, None], logs + noise, -jnp.inf)
            scores, order = lax.top_k(jnp.concatenate([best[0], scores], 1), k)
            return scores, jnp.take_along_axis(jnp.concatenate([best[1], ranks], 1), order, 1)

        shape = (keys.shape[0], k)
        start = jnp.full(shape, -jnp.inf, jnp.float32), jnp.zeros(shape, jnp.int32)
        parts = (jnp.where(degrees > k, degrees, 0).max() + width - 1) // width
        return lax.fori_loop(
            jnp.int32(0), parts, visit, vary_like(start, (keys, degrees, weights))
        )[1]

    order = jnp.argsort(degrees)
    nodes = TILE_NODES if in_cache else BLOCK_NODES
    drawn = map_windows(of_tile, (keys[order], starts[order], degrees[order]), nodes)
    return jnp.zeros_like(drawn).at[order].set(drawn, unique_indices=True)


@step(tiles_and_blocks(_by_gumbel_noise), batch=loop_over_batch, merges=is_unsharded)
def by_weight(starts: Array, degrees: Array, weights: Array, keys: Array, *, k: int) -> Any:
    """Each draw takes one of the remaining edges with a chance in proportion to its weight."""
    return jax.ShapeDtypeStruct((degrees.shape[0], k), np.int32)
