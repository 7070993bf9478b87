"""Random inputs for workloads."""

from collections.abc import Callable

import numpy as np

Sampler = Callable[[np.random.Generator], np.ndarray]


def normal(*shape: int, deviation: float = 1.0) -> Sampler:
    """Normal float32 values around 0."""
    return lambda rng: deviation * rng.standard_normal(shape, np.float32)


def ids(bound: int, *shape: int) -> Sampler:
    """Integers from 0 to below the bound."""
    return lambda rng: rng.integers(0, bound, shape)


def input_builder(
    samplers: list[Sampler],
) -> Callable[..., tuple[list[np.ndarray], list[np.ndarray]]]:
    """A function that samples a workload's inputs: the float arrays, then the others."""

    def build(rng: np.random.Generator) -> tuple[list[np.ndarray], list[np.ndarray]]:
        arrays = [sample(rng) for sample in samplers]
        count = sum(x.dtype.kind == "f" for x in arrays)
        return arrays[:count], arrays[count:]

    return build
