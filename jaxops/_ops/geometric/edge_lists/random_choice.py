"""Chooses k of each node's edges without replacement, as positions in its list of edges.

Each node has a key of its own, so its sample does not depend on how many nodes follow it. The
result for a node with at most k edges is meaningless.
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
from jaxops._ops.geometric.edge_lists.first_occurrences import first_occurrences
from jaxops._steps.along_axis import gather

# How many nodes, and how many edges of each, the weighted sampler scores at a time.
TILE_NODES, BLOCK_NODES, TILE_EDGES = 64, 2**12, 64
_LOG_OF_ZERO_WEIGHT = -1000
# Up to this many draws, comparing each with all earlier ones is fastest.
MAX_PAIRWISE_DRAWS = 128


def choose_uniformly(keys: Array, degrees: Array, k: int) -> Array:
    """Sample by Floyd's algorithm, whose work does not grow with the degree.

    Iteration i draws from 0 to `bounds[i]`, and takes that bound instead if the draw is taken.
    """
    bounds = jnp.maximum(degrees - k, 0)[:, None] + lax.iota(jnp.int32, k)[None]
    draws = jax.vmap(lambda key, bound: jax.random.randint(key, (k,), 0, bound + 1, jnp.int32))(
        keys, bounds
    )

    if k > MAX_PAIRWISE_DRAWS:
        return _resolve_collisions(draws, bounds)

    def take(number: Array, taken: Array) -> Array:
        draw, bound = (lax.dynamic_index_in_dim(a, number, 1, False) for a in (draws, bounds))
        choice = jnp.where((taken == draw[None]).any(0), bound, draw)
        return lax.dynamic_update_index_in_dim(taken, choice, number, 0)

    start = vary_like(jnp.full(draws.T.shape, -1, jnp.int32), draws)
    iterations = jnp.where((degrees > k).any(), k, 0).astype(jnp.int32)
    return lax.fori_loop(jnp.int32(0), iterations, take, start).T


def _resolve_collisions(draws: Array, bounds: Array) -> Array:
    """Floyd's choices, without comparing each draw with all before it.

    A draw is already taken if it was drawn before, or if it is the bound of an earlier iteration
    whose own draw was taken.
    """
    iterations = lax.broadcasted_iota(jnp.int32, draws.shape, 1)
    is_taken = jax.vmap(first_occurrences)(draws) < iterations
    earlier = draws - bounds[:, :1]
    earlier = jnp.where(earlier < 0, iterations, earlier)

    def follow(_: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        is_taken, earlier = carry  # Pointer jumping: each round looks twice as far back.
        return is_taken | gather(is_taken, earlier, 1), gather(earlier, earlier, 1)

    rounds = draws.shape[1].bit_length()
    return jnp.where(lax.fori_loop(0, rounds, follow, (is_taken, earlier))[0], bounds, draws)


def _by_gumbel_noise(
    starts: Array, degrees: Array, weights: Array, keys: Array, *, k: int, in_cache: bool
) -> Array:
    """The top k of log weight plus Gumbel noise. Nodes of similar degree share a tile."""
    width = max(TILE_EDGES, k)

    def of_tile(keys: Array, starts: Array, degrees: Array) -> Array:
        def visit(part: Array, best: tuple[Array, Array]) -> tuple[Array, Array]:
            ranks = part * width + lax.broadcasted_iota(jnp.int32, (keys.shape[0], width), 1)
            own = widen_to_float(jnp.take(weights, starts[:, None] + ranks, mode="clip"))
            logs = jnp.log(jnp.clip(own, jnp.finfo(own.dtype).tiny, jnp.finfo(own.dtype).max))
            logs = jnp.where(own > 0, logs, _LOG_OF_ZERO_WEIGHT).astype(jnp.float32)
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


@step(tiles_and_blocks(_by_gumbel_noise), batch=loop_over_batch, should_merge=is_unsharded)
def by_weight(starts: Array, degrees: Array, weights: Array, keys: Array, *, k: int) -> Any:
    """Each draw takes a remaining edge with a probability proportional to its weight."""
    return jax.ShapeDtypeStruct((degrees.shape[0], k), np.int32)
