"""Numbering the nodes of a sample from 0."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, are_readable, as_array, describe, keeping_concrete
from jaxops._core.asserts import assert_shape
from jaxops._core.counts import padded_on_host, signed_dtype, trimmed
from jaxops._core.errors import error, op
from jaxops._core.faults import poisoning, report
from jaxops._core.indices import as_integers, check_range, signed, size_like
from jaxops._core.sizes import Size
from jaxops._core.staging import compiled
from jaxops._ops.geometric.edge_lists.first_occurrences import first_occurrences
from jaxops._ops.geometric.edge_lists.ragged import compact, take_padded
from jaxops._ops.geometric.operands import as_vector
from jaxops._ops.shape.runs import runs_and_ranks, saturating_sum


@op
@poisoning
def reindex_graph(
    x: ArrayLike, neighbors: ArrayLike, count: ArrayLike, name: str | None = None
) -> tuple[Array, Array, Array]:
    """Turn sampled neighbours into the edges of a small graph, whose nodes are numbered from 0.

    The nodes of `x` are numbered first, and then the other neighbours in order of appearance. An
    entry of -1 in `x` or `neighbors` is padding and gets no number, so `x[i]` has the number i only
    if no padding comes before it.

    With traced input the results are the same, but padded with -1: the edges to the length of
    `neighbors`, and the nodes to that of `x` and `neighbors` together.

    `gather` reads the last row for a node of -1. No edge uses that row, so it needs a mask only
    where you reduce over the nodes.

    Args:
        x: B distinct nodes. If a node is repeated, its last copy gets all its edges, as in Paddle.
        neighbors: Their neighbours, node after node, as `sample_neighbors` gives them.
        count: How many neighbours each node has.

    Returns:
        The edges' sources and targets in the new numbers, and each new number's node.

    Examples:
        >>> found = jaxops.geometric.reindex_graph([7, 3], [9, 3, 9], [2, 1])
        >>> [part.tolist() for part in found]
        [[2, 1, 2], [0, 0, 1], [7, 3, 9]]
    """
    return _reindex(x, {"neighbors": neighbors}, {"count": count})


@op
@poisoning
def reindex_heter_graph(
    x: ArrayLike,
    neighbors: Sequence[ArrayLike],
    count: Sequence[ArrayLike],
    name: str | None = None,
) -> tuple[Array, Array, Array]:
    """As `reindex_graph`, for several types of edge that share one numbering of the nodes.

    The edges of each type follow those of the one before it, and any padding comes last.

    Args:
        x: B distinct nodes.
        neighbors: For each type, the nodes' neighbours.
        count: For each type, how many neighbours each node has.

    Returns:
        The edges' sources and targets in the new numbers, and each new number's node.

    Examples:
        >>> found = jaxops.geometric.reindex_heter_graph([7, 3], [[9], [9, 7]], [[1, 0], [0, 2]])
        >>> [part.tolist() for part in found]
        [[2, 2, 0], [0, 1, 1], [7, 3, 9]]
    """
    for label, given in (("neighbors", neighbors), ("count", count)):
        if not isinstance(given, (list, tuple)):
            raise error(
                TypeError,
                f"{label} must be a list with an entry per edge type, got {describe(given)}.",
            )
    if not neighbors or len(neighbors) != len(count):
        raise error(
            ValueError,
            f"neighbors and count must hold equally many edge types, and at least one, got "
            f"{len(neighbors)} and {len(count)}.",
        )
    lists = {f"neighbors[{i}]": part for i, part in enumerate(neighbors)}
    return _reindex(x, lists, {f"count[{i}]": part for i, part in enumerate(count)})


def _reindex(x: ArrayLike, neighbours: dict[str, Any], counts: dict[str, Any]) -> Any:
    """Both ops. The dicts have an entry for each edge type, under the name to use in errors."""
    given = {
        name: as_vector(as_integers(v, name), name)
        for name, v in {"x": x, **neighbours, **counts}.items()
    }
    for name in ("x", *neighbours):
        limit = np.iinfo(signed_dtype(given[name].dtype)).max
        check_range(given[name], name, limit + 1, "padding")
    for name, listed in zip(counts, neighbours, strict=True):
        assert_shape(given[name], name, given["x"].shape, "like x")
        if are_readable(given[name], given[listed]):
            _check_counts(np.asarray(given[name]), name, np.asarray(given[listed]), listed)
        else:
            report(functools.partial(_counts_overflow, given[name], size=given[listed].shape[0]))

    def run(arrays: dict[str, Any]) -> Any:
        return _renumbered(
            arrays["x"], *([arrays[name] for name in names] for names in (neighbours, counts))
        )

    if not are_readable(*given.values()):
        return run({name: as_array(values, name) for name, values in given.items()})
    with keeping_concrete():
        found = run(
            {
                name: padded_on_host(v, name, 0 if name in counts else -1)
                for name, v in given.items()
            }
        )
        return tuple(trimmed(part, int((np.asarray(part) >= 0).sum())) for part in found)


@compiled
def _counts_overflow(counts: Array, *, size: Size) -> Array:
    """Whether a count is negative, or they add up to over `size`, as when a sampler overflows."""
    counts = signed(counts)
    return (counts < 0).any() | (saturating_sum(counts) > size_like(size, counts))


def _check_counts(counts: np.ndarray, name: str, neighbours: np.ndarray, listed: str) -> None:
    if counts.min(initial=0) < 0:
        raise error(ValueError, f"{name} must not be negative, but holds {counts.min()}.")
    total = int(counts.sum())
    if total > len(neighbours) or (neighbours[total:] >= 0).any():
        real = int((neighbours >= 0).sum())
        raise error(ValueError, f"{name} adds up to {total}, but {listed} holds {real} nodes.")


@compiled
def _renumbered(x: Array, neighbours: list[Array], counts: list[Array]) -> tuple[Array, ...]:
    dtype = np.result_type(*(signed(ids).dtype for ids in (x, *neighbours)))
    x = jnp.maximum(signed(x), -1).astype(dtype)
    sources = jnp.concatenate([signed(ids).astype(dtype) for ids in neighbours])
    pairs = zip(counts, neighbours, strict=True)
    runs = jnp.concatenate(
        [
            runs_and_ranks(jnp.maximum(count.astype(jnp.int32), 0), ids.shape[0])[0]
            for count, ids in pairs
        ]
    )
    is_real = (sources >= 0) & (take_padded(x, runs) >= 0)
    ids = jnp.concatenate([x, jnp.where(is_real, sources, -1)])
    if ids.shape[0] == 0:
        return ids, ids, ids

    # Of equal nodes in x the last must win, so x is reversed to find first occurrences.
    positions, count = lax.iota(jnp.int32, ids.shape[0]), x.shape[0]
    end_of_x = size_like(count, positions)
    flipped = jnp.where(positions < end_of_x, end_of_x - 1 - positions, positions)
    flipped_firsts = first_occurrences(take_padded(ids, flipped))
    firsts = take_padded(flipped, take_padded(flipped_firsts, flipped))
    is_listed = (ids >= 0) & ((positions < end_of_x) | (firsts == positions))
    numbers = take_padded(is_listed.cumsum(dtype=dtype) - 1, firsts)
    src, dst = (
        compact(end, is_real, runs.shape[0])
        for end in (numbers[count:], take_padded(numbers, runs))
    )
    return src, dst, compact(ids, is_listed, ids.shape[0])
