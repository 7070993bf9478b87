"""Neighbour lists in jax-md."""

from typing import Any

import jax
import jax.numpy as jnp
from jax_md import partition, smap, space

from benchmarks import dynamics
from benchmarks.inputs import Inputs
from benchmarks.jax_steps import compiled_step
from benchmarks.steps import Step


def build(library: str, op: str, inputs: Inputs, device: str) -> Step:
    """Dynamics, or one search."""
    return (_dynamics if op.endswith("dynamics") else _search)(*inputs[0])


def _dynamics(x: Any, velocity: Any) -> Step:
    """With a half list, which is its fastest format on a CPU."""
    side = dynamics.side_for(len(x))
    displacement, move = space.periodic(side)
    lists = partition.neighbor_list(
        displacement,
        side,
        dynamics.CUTOFF,
        dynamics.SKIN,
        capacity_multiplier=1.25,
        format=partition.OrderedSparse,
    )
    # The padding is at a distance of 0, and jax-md masks its energy.
    energy = smap.pair_neighbor_list(
        lambda square: dynamics.pair_energy(jnp.where(square > 0, square, 1)),
        lambda a, b: space.square_distance(displacement(a, b)),
    )

    def step(state: Any, _: None) -> tuple[Any, None]:
        x, velocity, pairs = state
        pairs = pairs.update(x)
        return (*dynamics.leapfrog(x, velocity, jax.grad(energy)(x, pairs), move), pairs), None

    def run(*state: Any) -> list[jax.Array]:
        _, velocity, pairs = jax.lax.scan(step, state, length=dynamics.STEPS)[0]
        return [jnp.where(pairs.did_buffer_overflow, jnp.nan, velocity)]

    x, velocity = jax.device_put((x, velocity))
    return compiled_step(run, x, velocity, lists.allocate(x))


def _search(x: Any, cell: Any) -> Step:
    """A rebuild of its cell list, in the dense format, with no more room than these points need."""
    side = float(cell[0, 0])
    lists = partition.neighbor_list(space.periodic(side)[0], side, 5.0, capacity_multiplier=1.0)
    x = jax.device_put(x)

    def rebuild(x: jax.Array, neighbours: partition.NeighborList) -> list[jax.Array]:
        indices = neighbours.update(x).idx
        return [(indices < len(x)).sum(), indices]

    # From other positions, so that the update cannot keep the list.
    made = compiled_step(rebuild, x, lists.allocate(x[::-1]))
    return Step(lambda: made.run()[:1], made.facts)
