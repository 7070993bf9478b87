"""The edges of a prepared graph in compressed sparse row (CSR) form, sorted on the host."""

from typing import NamedTuple

import jax
import numpy as np
from jax import Array


class Csr(NamedTuple):
    """The edges, without padding, grouped by one of their ends, which is the matrix's row."""

    offsets: Array  # (rows + 1,): where each row's entries start
    entries: Array  # (edges, 2): the other end, and the edge's original index; padded with zeros


class Adjacency(NamedTuple):
    """A graph's adjacency matrix and its transpose."""

    by_source: Csr
    by_target: Csr

    def by(self, side: str) -> Csr:
        """The CSR whose rows are the "source" or the "target" nodes."""
        return self.by_source if side == "source" else self.by_target


def adjacency_of(
    sources: np.ndarray, targets: np.ndarray, num_sources: int, num_targets: int
) -> Adjacency:
    """Build both CSRs from checked edges. All axes but the last are a batch of graphs."""
    return Adjacency(_csr(sources, targets, num_sources), _csr(targets, sources, num_targets))


def _csr(owners: np.ndarray, neighbours: np.ndarray, count: int) -> Csr:
    offsets = np.zeros((*owners.shape[:-1], count + 1), np.int32)
    entries = np.zeros((*owners.shape, 2), np.int32)
    for graph in np.ndindex(owners.shape[:-1]):
        rows, columns = owners[graph], neighbours[graph]
        real = np.flatnonzero((rows >= 0) & (columns >= 0))
        # Sorting row and index as one integer is several times faster than a stable argsort.
        order = np.sort((rows[real].astype(np.int64) << 32) | real) & (2**32 - 1)
        entries[graph][: len(order), 0], entries[graph][: len(order), 1] = columns[order], order
        offsets[graph] = np.bincount(rows[real] + 1, minlength=count + 1).cumsum()
    return Csr(*jax.device_put((offsets, entries)))
