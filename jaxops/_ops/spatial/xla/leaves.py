"""The leaves of a k-d tree: equally many nearby points each, with a box around them."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.sharding import vary_like
from jaxops._numerics.workarounds import ordered_bits
from jaxops._ops.spatial.xla.indexing import take

# Each level splits a node in four, which takes half the sorts that halving would.
_SPLIT_BITS = 2


class Leaves(NamedTuple):
    """Points by leaf. A point that takes no part, as padding does, has the id -1."""

    points: Array  # (leaves, size, features)
    ids: Array  # (leaves, size)
    indices: Array  # (leaves, size): the points' places in their cloud

    def boxes(self) -> tuple[Array, Array]:
        """The lowest and the highest coordinates of each leaf. They cross if it is empty."""
        is_valid = (self.ids >= 0)[..., None]
        return (
            jnp.where(is_valid, self.points, jnp.inf).min(-2),
            jnp.where(is_valid, self.points, -jnp.inf).max(-2),
        )

    def id_ranges(self) -> tuple[Array, Array]:
        """The same for the graph ids."""
        return jnp.where(self.ids >= 0, self.ids, np.iinfo(np.int32).max).min(-1), self.ids.max(-1)


def leaves_of(points: Array, ids: Array, *, size: int, splits: bool) -> Leaves:
    """Sort a cleaned cloud by graph id; and if it `splits`, each node along its widest axis."""
    count = -(-len(ids) // size)
    ids = jnp.pad(ids, (0, count * size - len(ids)), constant_values=-1)
    numbers = lax.iota(jnp.int32, count)

    def in_order(order: Array) -> Leaves:
        return Leaves(take(points, order, 0), take(ids, order), order)

    def split(order: Array, level: Array) -> tuple[Array, None]:
        leaves, nodes = in_order(order), numbers >> (level * _SPLIT_BITS)
        lows, highs = leaves.boxes()
        widths = jnp.full_like(highs, -jnp.inf).at[nodes].max(highs)
        widths -= jnp.full_like(lows, jnp.inf).at[nodes].min(lows)
        axes = lax.argmax(widths, 1, jnp.int32)[nodes]
        along = jnp.take_along_axis(leaves.points, axes[:, None, None], 2, mode="clip")
        # After the first sort both terms only rise, so their sum keeps graphs and nodes apart.
        graphs = jnp.where(leaves.ids >= 0, leaves.ids.astype(jnp.uint32), np.uint32(2**31))
        groups = graphs + nodes.astype(jnp.uint32)[:, None]
        operands = groups.ravel(), ordered_bits(along.ravel(), "max"), order.ravel()
        return lax.sort(operands, num_keys=2)[2].reshape(count, size), None

    order = vary_like(lax.iota(jnp.int32, count * size), (points, ids))
    if not splits:
        return in_order(lax.sort((ids.astype(jnp.uint32), order))[1].reshape(count, size))
    levels = jnp.arange(max(-(-(count - 1).bit_length() // _SPLIT_BITS), 1), 0, -1, dtype=np.int32)
    return in_order(lax.scan(split, order.reshape(count, size), levels)[0])
