"""The edges of a prepared graph, sorted on the host into rows that each belong to one node."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

_WIDTHS = (4, 8)  # Wider rows are no faster, and take longer to compile.
_ROW_COST = 4  # Scattering a row takes about as long as this many slots.


class Rows(NamedTuple):
    """Each node's edges. A row's unused slots repeat its first, which is then in cache."""

    owners: Array  # (rows,)
    lengths: Array  # (rows,): the other fields mean nothing where this is 0
    neighbours: Array  # (rows, width)
    edges: Array  # (rows, width): places in the caller's order


class NeighbourLists(NamedTuple):
    """A graph's real edges by either end, and how many reach each target."""

    by_source: Rows
    by_target: Rows
    degrees: Array


def list_neighbours(sources: np.ndarray, targets: np.ndarray, num_targets: int) -> NeighbourLists:
    """Group checked edges by both ends."""
    places = np.flatnonzero((sources >= 0) & (targets >= 0))
    sources, targets = sources[places], targets[places]
    degrees = jax.device_put(np.bincount(targets, minlength=num_targets).astype(np.int32))
    return NeighbourLists(
        _group(sources, targets, places), _group(targets, sources, places), degrees
    )


def best_width(row_count: Callable[[int], Any]) -> int:
    """The cheapest width, given how many rows each would take."""
    return min(_WIDTHS, key=lambda width: row_count(width) * (width + _ROW_COST))


def _group(owners: np.ndarray, neighbours: np.ndarray, places: np.ndarray) -> Rows:
    """The rows of edges among which is no padding."""
    degrees = np.bincount(owners)
    width = best_width(lambda width: (-(-degrees // width)).sum())
    row_counts = -(-degrees // width)
    row_owners = np.repeat(np.arange(degrees.size), row_counts)
    skipped = (np.arange(row_owners.size) - (row_counts.cumsum() - row_counts)[row_owners]) * width
    lengths = np.minimum(degrees[row_owners] - skipped, width)
    firsts = (degrees.cumsum() - degrees)[row_owners] + skipped
    slots = np.arange(width)
    chosen = _stable_order(owners)[firsts[:, None] + slots * (slots < lengths[:, None])]
    parts = (row_owners, lengths, neighbours[chosen], places[chosen])
    return Rows(*(jax.device_put(part.astype(np.int32)) for part in parts))


def _stable_order(keys: np.ndarray) -> np.ndarray:
    # Sorting key and place as one integer is several times faster than a stable argsort.
    return np.sort((keys.astype(np.int64) << 32) | np.arange(keys.size)) & (2**32 - 1)
