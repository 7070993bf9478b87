"""Chooses k of each node's edges without replacement, as positions in its list of edges.

Each node has a key of its own, so its sample does not depend on how many nodes follow it. The
result for a node with at most k edges is meaningless.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.dispatch import Implementation
from jaxops._core.dtypes import widen_to_float
from jaxops._core.indices import size_like
from jaxops._core.sharding import vary_like
from jaxops._core.sizes import Size, is_static
from jaxops._core.steps import is_unsharded, loop_over_batch, step
from jaxops._numerics.loops import map_windows
from jaxops._ops.geometric.edge_lists.first_occurrences import first_occurrences
from jaxops._ops.shape.runs import fill_block
from jaxops._steps.along_axis import gather

# The weighted sampler cuts each node's edges into parts. At a time, a CPU scores a part for each of
# a few nodes, and an accelerator a block of edges.
PART_EDGES, _TILE_NODES, BLOCK_EDGES = 64, 64, 2**22
# Below the log of any positive float, yet finite, so that such edges are still drawn at random.
_LOG_OF_ZERO_WEIGHT = -1000
# Up to this many draws, comparing each with all earlier ones is fastest.
_MAX_PAIRWISE_DRAWS = 128


class _Scored(NamedTuple):
    """Rows of edges: their scores, and their positions in their node's list."""

    scores: Array
    ranks: Array


def choose_uniformly(keys: Array, degrees: Array, k: int) -> Array:
    """Sample by Floyd's algorithm, whose work does not grow with the degree.

    Iteration i draws from 0 to `bounds[i]`, and takes that bound instead if the draw is taken.
    """
    bounds = jnp.maximum(degrees - k, 0)[:, None] + lax.iota(jnp.int32, k)[None]
    draws = jax.vmap(lambda key, bound: jax.random.randint(key, (k,), 0, bound + 1, jnp.int32))(
        keys, bounds
    )

    if k > _MAX_PAIRWISE_DRAWS:
        return _resolve_collisions(draws, bounds)

    def take(number: Array, taken: Array) -> Array:
        draw, bound = (lax.dynamic_index_in_dim(a, number, 1, False) for a in (draws, bounds))
        choice = jnp.where((taken == draw[None]).any(0), bound, draw)
        return lax.dynamic_update_index_in_dim(taken, choice, number, 0)

    start = vary_like(jnp.full(draws.T.shape, -1, jnp.int32), draws)
    iterations = jnp.where((degrees > k).any(), k, 0).astype(jnp.int32)
    # An accelerator would wait for the host at each step of a loop whose length is traced.
    return lax.platform_dependent(
        cpu=lambda: lax.fori_loop(jnp.int32(0), iterations, take, start),
        default=lambda: lax.fori_loop(np.int32(0), np.int32(k), take, start),
    ).T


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


def _scored(
    keys: Array, starts: Array, degrees: Array, parts: Array, weights: Array, width: int
) -> _Scored:
    """Log weight plus Gumbel noise, for one part of each node's edges. The k highest are drawn."""
    ranks = parts[:, None] * width + lax.iota(jnp.int32, width)[None]
    own = widen_to_float(jnp.take(weights, starts[:, None] + ranks, mode="clip"))
    logs = jnp.log(jnp.clip(own, jnp.finfo(own.dtype).tiny, jnp.finfo(own.dtype).max))
    logs = jnp.where(own > 0, logs, _LOG_OF_ZERO_WEIGHT).astype(jnp.float32)
    noise = jax.vmap(
        lambda key, part: jax.random.gumbel(jax.random.fold_in(key, part), (width,), jnp.float32)
    )(keys, parts)
    return _Scored(jnp.where(ranks < degrees[:, None], logs + noise, -jnp.inf), ranks)


def _joined(first: _Scored, second: _Scored, axis: int) -> _Scored:
    return jax.tree.map(lambda *both: jnp.concatenate(both, axis), first, second)


def _top(edges: _Scored, k: int) -> _Scored:
    scores, order = lax.top_k(edges.scores, k)
    return _Scored(scores, jnp.take_along_axis(edges.ranks, order, 1))


def _no_edges(count: Size, k: int) -> _Scored:
    return _Scored(jnp.full((count, k), -jnp.inf, jnp.float32), jnp.zeros((count, k), jnp.int32))


def _by_tiles(starts: Array, degrees: Array, weights: Array, keys: Array, *, k: int) -> Array:
    """A step scores one part of each node of a tile. Nodes of similar degree share a tile."""
    width = max(PART_EDGES, k)

    def of_tile(keys: Array, starts: Array, degrees: Array) -> Array:
        def visit(part: Array, best: _Scored) -> _Scored:
            new = _scored(
                keys, starts, degrees, jnp.broadcast_to(part, degrees.shape), weights, width
            )
            return _top(_joined(best, new, 1), k)

        start = vary_like(_no_edges(keys.shape[0], k), (keys, degrees, weights))
        parts = (jnp.where(degrees > k, degrees, 0).max() + width - 1) // width
        return lax.fori_loop(jnp.int32(0), parts, visit, start).ranks

    order = jnp.argsort(degrees)
    drawn = map_windows(of_tile, (keys[order], starts[order], degrees[order]), _TILE_NODES)
    return jnp.zeros_like(drawn).at[order].set(drawn, unique_indices=True)


def _next_parts(lengths: Array, node: Array, part: Array, size: int) -> tuple[Array, Array]:
    """For `size` + 1 parts from (`node`, `part`) on: the node of each, and its number in that node.

    `lengths` holds how many parts each node has.
    """
    slots = lax.iota(jnp.int32, size + 1)
    left = lengths.at[node + slots].get(mode="fill", fill_value=size + 1)
    left -= jnp.where(slots == 0, part, 0)
    ends, owners = fill_block(left.astype(jnp.float32))
    begins = jnp.where(owners == 0, -part, jnp.take(ends, owners - 1, mode="clip"))
    return node + owners, slots - begins


def _by_blocks(starts: Array, degrees: Array, weights: Array, keys: Array, *, k: int) -> Array:
    """A step scores the next parts, whoever owns them, so that a hub needs few steps too."""
    width, count = max(PART_EDGES, k), degrees.shape[0]
    size = BLOCK_EDGES // width
    if is_static(count, weights.shape[0]):  # Distinct nodes have no more parts than this.
        size = min(size, count + weights.shape[0] // width)
    size, end = max(size, 1), size_like(count, degrees)
    lengths = (jnp.maximum(degrees, 1) - 1) // width + 1

    def visit(state: tuple[Array, Array, _Scored]) -> tuple[Array, Array, _Scored]:
        nodes, parts = _next_parts(lengths, *state[:2], size)
        own, best = jnp.minimum(nodes[:-1], end - 1), state[2]
        new = _top(_scored(keys[own], starts[own], degrees[own], parts[:-1], weights, width), k)
        # The first node may have begun in an earlier step. Sorting then brings each node's best
        # edges to its first row.
        rows = _joined(jax.tree.map(lambda x: x[own[:1]], best), new, 0)
        owners = jnp.concatenate([nodes[:1], nodes[:-1]])
        _, costs, ranks = lax.sort(
            (jnp.repeat(owners, k), -rows.scores.ravel(), rows.ranks.ravel()), num_keys=2
        )
        is_first = jnp.concatenate([jnp.ones(1, bool), owners[1:] != owners[:-1]])
        index = jnp.where(is_first, owners, end)
        best = jax.tree.map(
            lambda old, x: old.at[index].set(x.reshape(-1, k), mode="drop"),
            best,
            _Scored(-costs, ranks),
        )
        return nodes[-1], parts[-1], best

    start = vary_like((jnp.int32(0), jnp.int32(0), _no_edges(count, k)), (keys, degrees, weights))
    return lax.while_loop(lambda state: state[0] < end, visit, start)[2].ranks


@step(
    [Implementation("tiles", _by_tiles, ("cpu",)), Implementation("blocks", _by_blocks)],
    batch=loop_over_batch,
    should_merge=is_unsharded,
)
def by_weight(starts: Array, degrees: Array, weights: Array, keys: Array, *, k: int) -> Any:
    """Each draw takes a remaining edge with a probability proportional to its weight."""
    return jax.ShapeDtypeStruct((degrees.shape[0], k), np.int32)
