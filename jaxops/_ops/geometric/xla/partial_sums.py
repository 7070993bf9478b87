"""Spreading a node's long sum over several rows, so that a scatter keeps it accurate."""

import jax.numpy as jnp

from jaxops._core.dtypes import DType
from jaxops._core.indices import signed
from jaxops._numerics.long_sums import PartialSums, is_long, partial_sums, tally
from jaxops._ops.geometric.edges import Edges, Role


def partial_sums_at(edges: Edges, side: Role, dtype: DType) -> PartialSums:
    """For the sums at the "source" or "target" nodes."""
    if not is_long(edges.count("edge"), dtype):
        return PartialSums()
    if edges.lists is not None:
        degrees = jnp.diff(edges.lists.by(side).offsets)
    else:
        ends = edges.sources if side == "source" else edges.targets
        degrees = tally(signed(ends), edges.count(side))
    return partial_sums(degrees, edges.count("edge"))
