"""What the tests of `radius_graph` share."""

import jax
import numpy as np
import vesin

from jaxops import spatial


def jitted(max_edges, **options):
    return jax.jit(lambda x, r, **more: spatial.radius_graph(x, r, max_edges, **options, **more))


def rows_of(edges):
    """A list of [target, source, *shift] for the edges that are not padding."""
    return np.column_stack([edges[1], edges[0], edges[2]])[: int(edges[3])].tolist()


def by_vesin(x, r, cell, periodic):
    found = vesin.NeighborList(cutoff=r, full_list=True).compute(x, cell, periodic, "ijS")
    return sorted(np.column_stack([part.astype(int) for part in found]).tolist())
