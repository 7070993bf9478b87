"""A workload as a step that can be timed: forward and backward, in one library."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Step(NamedTuple):
    """What a library's `build` makes of a workload.

    Attributes:
        run: Returns the results, then the gradients, once the device has computed them.
        facts: What was measured while building, such as the compile time and the memory.
        to_numpy: Brings one result to the host.
        release: Gives back the GPU memory that the library has cached.
    """

    run: Callable[[], list[Any]]
    facts: dict[str, float]
    to_numpy: Callable[[Any], np.ndarray] = np.asarray
    release: Callable[[], None] = lambda: None


def cotangent(shape: Any) -> np.ndarray:
    """The cotangent of a result of this shape, which is the same in every library."""
    return np.random.default_rng(1).standard_normal(tuple(shape), dtype=np.float32)


def there_and_back(
    forward: Callable[[], Any], gradients: Callable[..., Any], to_tensor: Any
) -> Callable[[], list[Any]]:
    """The forward and the backward pass in an eager framework, as one function."""
    weights = to_tensor(cotangent(forward().shape))

    def run() -> list[Any]:
        result = forward()
        return [result.detach(), *gradients(result, weights)]

    return run
