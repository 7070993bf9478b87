"""The edges of a prepared graph, sorted on the host."""

from typing import NamedTuple

import jax
import numpy as np
from jax import Array


class Grouping(NamedTuple):
    """The real edges in the order of one of their ends, their owner."""

    offsets: Array  # (owners + 1,): where each owner's entries start
    entries: Array  # (edges, 2): the other end, and the place in the caller's order; then zeros


class NeighbourLists(NamedTuple):
    """A graph's edges by either end."""

    by_source: Grouping
    by_target: Grouping

    def by(self, side: str) -> Grouping:
        """The grouping whose owners are the "source" or the "target" nodes."""
        return self.by_source if side == "source" else self.by_target


def list_neighbours(
    sources: np.ndarray, targets: np.ndarray, num_sources: int, num_targets: int
) -> NeighbourLists:
    """Group checked edges by both ends."""
    return NeighbourLists(
        _group(sources, targets, num_sources), _group(targets, sources, num_targets)
    )


def _group(owners: np.ndarray, neighbours: np.ndarray, count: int) -> Grouping:
    real = np.flatnonzero((owners >= 0) & (neighbours >= 0))
    # Sorting owner and place as one integer is several times faster than a stable argsort.
    places = np.sort((owners[real].astype(np.int64) << 32) | real) & (2**32 - 1)
    entries = np.zeros((len(owners), 2), np.int32)
    entries[: len(places), 0], entries[: len(places), 1] = neighbours[places], places
    offsets = np.bincount(owners[real] + 1, minlength=count + 1).cumsum(dtype=np.int32)
    return Grouping(*jax.device_put((offsets, entries)))
