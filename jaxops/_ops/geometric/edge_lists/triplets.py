"""`triplets`: the pairs of consecutive edges that bond angles need."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.arguments import (
    ArrayLike,
    IntLike,
    are_readable,
    as_array,
    as_size,
    keeping_concrete,
)
from jaxops._core.asserts import assert_axis_size, assert_rank
from jaxops._core.counts import next_power_of_two, padded_on_host, signed_dtype, trimmed
from jaxops._core.dtypes import cast, default_int
from jaxops._core.errors import error, op, op_name
from jaxops._core.faults import poisoned, poisoning, raise_if_checking
from jaxops._core.indices import as_integers, largest_label, signed, size_like
from jaxops._core.sizes import MAX_AXIS, Size, check_result_size, is_symbolic
from jaxops._core.staging import compiled
from jaxops._ops.geometric.edge_lists.ragged import take_padded
from jaxops._ops.geometric.edge_lists.reverses import Incoming, find_incoming
from jaxops._ops.geometric.operands import as_ends
from jaxops._ops.shape.runs import runs_and_ranks

# No argument gives the number of nodes, so every id is valid below the one that marks a fault.
_MAX_NODES = MAX_AXIS
_OVERFLOW_MESSAGE = "there are {} triplets, but max_triplets is {}. Raise it"


class Triplets(NamedTuple):
    """What `triplets` gives: the indices of the edges k→j, those of the edges j→i, and a count."""

    src_index: Array
    dst_index: Array
    num_triplets: Array


@op
@poisoning
def triplets(
    src_index: ArrayLike,
    dst_index: ArrayLike,
    max_triplets: IntLike | None = None,
    name: str | None = None,
    *,
    shifts: ArrayLike | None = None,
) -> Triplets:
    """Every pair of edges k→j and j→i, except an edge and its own reverse, as in DimeNet.

    The pairs are the edges of a line graph, whose nodes are the given edges: pass them to
    `send_recv` with features that have a row per edge. They are sorted by the index of the edge
    j→i, and then by the source, shift and index of the edge k→j. Any padding comes last, with -1
    in both arrays. If each edge has its reverse in the list, each angle appears twice, once from
    either side. Paddle has no counterpart.

    With concrete input, too many triplets raise ValueError. With traced input, all indices are
    then out of range, so that the graph ops give NaN, and `num_triplets` says why:

    | `num_triplets` | Meaning |
    |---|---|
    | Above `max_triplets` | The true count. Call again with a larger `max_triplets` |
    | 2**31 - 1 or above | Too many to count; or invalid edges, as when `radius_graph` overflows |

    Args:
        src_index: Each edge's source: E integers, in any order. -1 at either end marks padding.
            Edges that are sorted as `radius_graph` sorts them are the fastest.
        dst_index: Each edge's target.
        max_triplets: Static. The length of the results; None, for concrete input, means no padding.
        shifts: Each edge's periodic image, as integers of shape (E, D). A reverse has the opposite
            shift, so k may be another image of i. Without them, k is never i.

    Returns:
        The indices of the edges k→j and of the edges j→i, each (max_triplets,), and their count.

    Examples:
        >>> found = jaxops.geometric.triplets([1, 0, 2, 1], [0, 1, 1, 2], 3)
        >>> [part.tolist() for part in found]
        [[2, 1, -1], [0, 3, -1], 2]
    """
    _refuse_overflowed(src_index)
    src, dst = as_ends(src_index, dst_index, _MAX_NODES, _MAX_NODES)
    shifts = _as_shifts(shifts, src.shape[0])
    size = None if max_triplets is None else as_size(max_triplets, "max_triplets", minimum=0)
    check_result_size((size,))
    if are_readable(src, dst, shifts) and not is_symbolic(size):
        with keeping_concrete():
            return _of_concrete(src, dst, shifts, size)
    if size is None:
        raise error(
            ValueError,
            "an argument is traced, so the number of triplets cannot be read. Pass max_triplets "
            "as a static int, and check the num_triplets that comes back.",
        )
    incoming, counts, total = _count(as_array(src, "src_index"), as_array(dst, "dst_index"), shifts)
    limit = size_like(size, total)
    overflows = raise_if_checking(
        (total > limit) | (total == MAX_AXIS), f"{op_name()}: {_OVERFLOW_MESSAGE}.", total, limit
    )
    first, second = poisoned(_list(incoming, counts, size=size), [overflows])
    return Triplets(first, second, total)


def _refuse_overflowed(src_index: ArrayLike) -> None:
    """Name the likely cause of an index that is out of range although no size was given."""
    src = as_integers(src_index, "src_index")
    if are_readable(src) and (highest := largest_label(src)) in (MAX_AXIS, 2**63 - 1):
        raise error(
            IndexError,
            f"src_index holds {highest}, which marks a list that overflowed or is otherwise bad. "
            "Check the num_edges that radius_graph gave.",
        )


def _as_shifts(value: ArrayLike | None, edges: Size) -> Array | None:
    if value is None:
        return None
    with keeping_concrete(value):
        shifts = as_array(as_integers(value, "shifts"), "shifts")
    assert_rank(shifts, "shifts", 2)
    assert_axis_size(shifts, "shifts", 0, edges, "to hold one row per edge")
    return shifts


def _of_concrete(src: Any, dst: Any, shifts: Any, size: int | None) -> Triplets:
    """Pad the edges and the triplets to powers of two, so that few programs are compiled."""
    src, dst = padded_on_host(src, "src_index"), padded_on_host(dst, "dst_index")
    if shifts is not None:
        rows = np.asarray(shifts).astype(signed_dtype(shifts.dtype))
        shifts = np.pad(rows, [(0, len(src) - len(rows)), (0, 0)])
    incoming, counts, total = _count(src, dst, shifts)
    needed = int(total)
    if needed == MAX_AXIS:
        raise error(ValueError, f"the edges give {MAX_AXIS:,} triplets or more. Work in pieces.")
    if size is not None and needed > size:
        raise error(ValueError, f"{_OVERFLOW_MESSAGE.format(needed, size)}, or pass None.")
    room = min(next_power_of_two(needed), MAX_AXIS) if size is None else size
    first, second = (
        trimmed(part, needed if size is None else size)
        for part in _list(incoming, counts, size=room)
    )
    return Triplets(first, second, total)


@compiled
def _count(src: Array, dst: Array, shifts: Array | None) -> tuple[Incoming, Array, Array]:
    """Where to find the triplets of each edge j→i, how many it has, and their total."""
    src, dst = signed(src), signed(dst)
    is_real = (src >= 0) & (src < _MAX_NODES) & (dst >= 0) & (dst < _MAX_NODES)
    src, dst = src.astype(jnp.int32), dst.astype(jnp.int32)
    if src.shape[0] == 0:
        return Incoming(src, src, src, src, src), src, jnp.zeros((), default_int())
    shifts = jnp.zeros((src.shape[0], 0), jnp.int32) if shifts is None else signed(shifts)
    incoming = find_incoming(src, dst, shifts, is_real)
    counts = _saturated(incoming.degree - incoming.reverse_count)
    return incoming, counts, cast(counts.sum(dtype=jnp.int32), default_int())


def _saturated(counts: Array) -> Array:
    """The int32 counts, cut off where their running sum reaches `MAX_AXIS`."""
    ends, positions = counts.cumsum(dtype=jnp.int32), lax.iota(jnp.int32, counts.shape[0])
    # No count reaches 2**31, so the first sum that wraps is negative.
    last = jnp.where(ends < 0, positions, MAX_AXIS).min()
    rest = jnp.where(positions == last, MAX_AXIS - (ends - counts), 0)
    return jnp.where(positions < last, counts, rest)


@compiled
def _list(incoming: Incoming, counts: Array, *, size: Size) -> tuple[Array, Array]:
    """The first `size` triplets."""
    second, ranks = runs_and_ranks(counts, size)
    places = take_padded(incoming.start, second) + ranks
    is_past_reverses = places >= take_padded(incoming.reverse_start, second)
    places += jnp.where(is_past_reverses, take_padded(incoming.reverse_count, second), 0)
    first = take_padded(incoming.order, jnp.where(second < 0, -1, places))
    return cast(first, default_int()), cast(second, default_int())
