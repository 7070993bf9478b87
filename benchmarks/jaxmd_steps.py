"""Neighbour lists in jax-md."""

import jax
from jax_md import partition, space

from benchmarks.jax_steps import compiled_step
from benchmarks.steps import Step
from benchmarks.workloads import Inputs


def build(library: str, op: str, inputs: Inputs, device: str) -> Step:
    """A rebuild of its cell list, in the dense format, with no more room than these points need."""
    (x, cell), _ = inputs
    side = float(cell[0, 0])
    lists = partition.neighbor_list(space.periodic(side)[0], side, 5.0, capacity_multiplier=1.0)
    x = jax.device_put(x)

    def rebuild(x: jax.Array, neighbours: partition.NeighborList) -> list[jax.Array]:
        indices = neighbours.update(x).idx
        return [(indices < len(x)).sum(), indices]

    # From other positions, so that the update cannot keep the list.
    made = compiled_step(rebuild, x, lists.allocate(x[::-1]))
    return Step(lambda: made.run()[:1], made.facts)
