"""Neighbour sampling from a graph in compressed sparse column (CSC) form."""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.arguments import (
    ArrayLike,
    IntLike,
    are_readable,
    as_array,
    as_flag,
    as_int,
    as_key,
    as_size,
    is_readable,
    keeping_concrete,
)
from jaxops._core.asserts import assert_real, assert_shape
from jaxops._core.counts import next_power_of_two, padded_on_host, signed_dtype, trimmed
from jaxops._core.errors import error, op, op_name
from jaxops._core.faults import poisoned, poisoning, raise_if_checking
from jaxops._core.indices import as_integers, check_range, signed, size_like
from jaxops._core.sharding import vary_like
from jaxops._core.sizes import Size, check_result_size, is_static
from jaxops._core.staging import compiled
from jaxops._core.surrogates import hide_from_checkify
from jaxops._ops.geometric.edge_lists import random_choice
from jaxops._ops.geometric.edge_lists.ragged import take_padded
from jaxops._ops.geometric.operands import as_vector
from jaxops._ops.shape.runs import runs_and_ranks, saturating_sum

_OVERFLOW_MESSAGE = "there are {} neighbours, but size is {}. Raise it."


@op
@poisoning
def sample_neighbors(
    row: ArrayLike,
    colptr: ArrayLike,
    input_nodes: ArrayLike,
    sample_size: IntLike = -1,
    eids: ArrayLike | None = None,
    return_eids: bool = False,
    name: str | None = None,
    *,
    key: Array | None = None,
    size: IntLike | None = None,
) -> tuple[Array, ...]:
    """Draw up to `sample_size` neighbours of each input node, uniformly and without replacement.

    A node with at most that many keeps them all, in their order. With traced input the results are
    the same, but padded with -1 to `sample_size` entries per node, which `reindex_graph` accepts.

    Args:
        row: The sources of all E edges, sorted by target.
        colptr: N + 1 offsets: node i has the neighbours `row[colptr[i]:colptr[i + 1]]`.
        input_nodes: B nodes; -1 marks padding, which has no neighbours.
        sample_size: Static. -1 means all neighbours.
        eids: An integer id for each edge, in the order of `row`.
        return_eids: Static. Whether to give the sampled edges' `eids` too.
        key: A random key. It may be left out if `sample_size` is -1 or 0, or if `colptr` and
            `input_nodes` are concrete and no node has more than `sample_size` neighbours.
        size: Static. The length to pad to, which traced input needs if `sample_size` is -1. If a
            traced call finds more neighbours, all of them are out of range; see `check_indices`.

    Returns:
        The neighbours, node after node; their int32 count for each node; and their `eids` if asked.

    Examples:
        >>> row, colptr = jnp.array([1, 2, 3, 0]), jnp.array([0, 3, 4, 4, 4])
        >>> draw = jax.jit(jaxops.geometric.sample_neighbors, static_argnums=3)
        >>> neighbors, count = draw(row, colptr, jnp.array([1, 0]), 2, key=jax.random.key(0))
        >>> (neighbors >= 0).tolist(), count.tolist()
        ([True, True, True, False], [1, 2])
    """
    return _sample(row, colptr, None, input_nodes, sample_size, eids, return_eids, key, size)


@op
@poisoning
def weighted_sample_neighbors(
    row: ArrayLike,
    colptr: ArrayLike,
    edge_weight: ArrayLike,
    input_nodes: ArrayLike,
    sample_size: IntLike = -1,
    eids: ArrayLike | None = None,
    return_eids: bool = False,
    name: str | None = None,
    *,
    key: Array | None = None,
    size: IntLike | None = None,
) -> tuple[Array, ...]:
    """As `sample_neighbors`, but each draw takes a remaining edge in proportion to its weight.

    An edge of weight 0 is drawn only once no other is left. A concrete weight that is negative or
    NaN raises ValueError; a traced one counts as 0.

    Args:
        row: The sources of all E edges, sorted by target.
        colptr: N + 1 offsets into `row`.
        edge_weight: E real weights. They get no gradient.
        input_nodes: B nodes; -1 marks padding.
        sample_size: Static. -1 means all neighbours.
        eids: An integer id for each edge, in the order of `row`.
        return_eids: Static. Whether to give the sampled edges' `eids` too.
        key: A random key, as in `sample_neighbors`.
        size: Static. The length to pad to, which traced input needs if `sample_size` is -1.

    Returns:
        The neighbours, node after node; their int32 count for each node; and their `eids` if asked.

    Examples:
        >>> graph = [1, 2, 3], [0, 3], [0.0, 5.0, 0.0]
        >>> key = jax.random.key(0)
        >>> found = jaxops.geometric.weighted_sample_neighbors(*graph, [0], 1, key=key)
        >>> [part.tolist() for part in found]
        [[2], [1]]
    """
    with keeping_concrete(edge_weight):
        weights = as_vector(as_array(edge_weight, "edge_weight"), "edge_weight")
    assert_real(weights, "edge_weight")
    if is_readable(weights) and not (lowest := np.asarray(weights).min(initial=0)) >= 0:
        raise error(ValueError, f"edge_weight must not be negative or NaN, but holds {lowest}.")
    return _sample(row, colptr, weights, input_nodes, sample_size, eids, return_eids, key, size)


def _sample(
    row: Any,
    colptr: Any,
    weights: Array | None,
    nodes: Any,
    sample_size: IntLike,
    eids: Any,
    return_eids: bool,
    key: Array | None,
    size: IntLike | None,
) -> tuple[Array, ...]:
    if as_flag(return_eids, "return_eids") and eids is None:
        raise error(ValueError, "return_eids is true, so eids must be given.")
    row, colptr = _as_vector_of_integers(row, "row"), _as_vector_of_integers(colptr, "colptr")
    eids = _as_vector_of_integers(eids, "eids") if return_eids else None
    for label, values in (("eids", eids), ("edge_weight", weights)):
        if values is not None:
            assert_shape(values, label, row.shape, "like row")
    _check_offsets(colptr, row.shape[0])
    nodes = as_vector(as_integers(nodes, "input_nodes"), "input_nodes")
    check_range(nodes, "input_nodes", colptr.shape[0] - 1, "padding")
    k = as_size(as_int(sample_size, "sample_size"), "sample_size", minimum=-1)
    key = None if key is None else as_key(key)
    size = None if size is None else as_size(size, "size", minimum=0)
    arrays = row, colptr, weights, eids, key

    # If the degrees can be read, so can the result's length, and an overflow raises at once.
    counts = _degrees_on_host(colptr, nodes) if are_readable(colptr, nodes) else None
    if k > 0 and key is None and (counts is None or (counts > k).any()):
        raise error(ValueError, f"drawing {k} neighbours needs key, such as jax.random.key(0).")
    if counts is not None:
        total = int((counts if k < 0 else np.minimum(counts, k)).sum())
        if size is not None and is_static(size) and total > size:
            raise error(ValueError, _OVERFLOW_MESSAGE.format(total, size))
        if size is None and (k < 0 or are_readable(*arrays)):
            check_result_size((total,))
            return _sample_unpadded(arrays, nodes, k if (counts > k).any() else -1, total)
    if size is None and k < 0:
        raise error(
            ValueError,
            "input_nodes or colptr is traced, so the number of neighbours cannot be read. Pass a "
            "sample_size, or to keep all neighbours, size as a static int.",
        )
    size = nodes.shape[0] * k if size is None else size
    check_result_size((size,))
    neighbours, found, *rest = _neighbours(arrays, as_array(nodes, "input_nodes"), k=k, size=size)
    needed, capacity = compiled(saturating_sum)(found), size_like(size, found)
    overflows = raise_if_checking(
        needed > capacity, f"{op_name()}: {_OVERFLOW_MESSAGE}", needed, capacity
    )
    neighbours, *rest = poisoned([neighbours, *rest], [overflows])
    return neighbours, found, *rest


def _sample_unpadded(
    arrays: tuple[Any, ...], nodes: Array, k: int, total: int
) -> tuple[Array, ...]:
    """Exactly `total` neighbours. Concrete input is padded, so that few programs are compiled."""
    if not are_readable(*arrays):
        return _neighbours(arrays, as_array(nodes, "input_nodes"), k=k, size=total)
    with keeping_concrete():
        found = _neighbours(
            arrays, padded_on_host(nodes, "input_nodes"), k=k, size=next_power_of_two(total)
        )
        return tuple(map(trimmed, found, (total, len(nodes), total)))


def _as_vector_of_integers(value: ArrayLike, name: str) -> Array:
    with keeping_concrete(value):
        values = as_vector(as_integers(value, name), name)
        if values.dtype.kind == "u":  # The results are signed.
            check_range(values, name, np.iinfo(signed_dtype(values.dtype)).max + 1, "padding")
        return as_array(values, name)


def _check_offsets(colptr: Array, edges: Size) -> None:
    if colptr.shape[0] == 0:
        raise error(ValueError, "colptr must hold one more offset than there are nodes, got none.")
    if not is_readable(colptr) or not is_static(edges):
        return
    offsets = np.asarray(colptr)
    if offsets[0] < 0 or offsets[-1] > edges or (offsets[1:] < offsets[:-1]).any():
        raise error(
            ValueError,
            f"colptr must rise from 0 to at most {edges}, the length of row, and never fall; it "
            f"runs from {offsets[0]} to {offsets[-1]}.",
        )


def _degrees_on_host(colptr: Array, nodes: Array) -> np.ndarray:
    offsets, real = np.asarray(colptr), np.asarray(nodes)[np.asarray(nodes) >= 0].astype(np.int64)
    return offsets[real + 1].astype(np.int64) - offsets[real].astype(np.int64)


@compiled
def _neighbours(arrays: tuple[Any, ...], nodes: Any, *, k: int, size: Size) -> tuple[Array, ...]:
    row, colptr, weights, eids, key = arrays
    nodes, colptr = signed(nodes), signed(colptr)
    nodes = jnp.where((nodes >= 0) & (nodes < size_like(colptr.shape[0] - 1, nodes)), nodes, -1)
    offsets = (take_padded(colptr, jnp.where(nodes < 0, -1, nodes + end)) for end in (0, 1))
    starts, ends = (jnp.clip(x, 0, size_like(row.shape[0], x)).astype(jnp.int32) for x in offsets)
    degrees = jnp.maximum(ends - starts, 0)
    counts = degrees if k < 0 else jnp.minimum(degrees, k)
    runs, ranks = runs_and_ranks(counts, size)
    may_choose = not is_static(row.shape[0]) or k < row.shape[0]
    if k > 0 and key is not None and may_choose and nodes.shape[0] != 0:
        draw = functools.partial(_draw, k=k)  # Hidden from checkify, which fails on its loops.
        drawn = hide_from_checkify(draw, key, starts, degrees, lax.stop_gradient(weights))
        ranks = jnp.where(
            take_padded(degrees, runs) > k, take_padded(drawn.ravel(), runs * k + ranks), ranks
        )
    positions = jnp.where(runs < 0, -1, take_padded(starts, runs) + ranks)
    neighbours, *rest = (take_padded(signed(x), positions) for x in (row, eids) if x is not None)
    return neighbours, counts, *rest


def _draw(key: Array, starts: Array, degrees: Array, weights: Array | None, k: int) -> Array:
    numbers = vary_like(lax.iota(jnp.uint32, degrees.shape[0]), degrees)
    keys = jax.vmap(jax.random.fold_in, (None, 0))(key, numbers)
    if weights is None:
        return random_choice.choose_uniformly(keys, degrees, k)
    return random_choice.by_weight(starts, degrees, weights, keys, k=k)
