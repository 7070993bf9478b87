"""A workload as a step that can be timed: forward and backward, in one library."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Step(NamedTuple):
    """`run` returns the results, then the gradients, once the device has computed them."""

    run: Callable[[], list[Any]]
    facts: dict[str, float]
    to_numpy: Callable[[Any], np.ndarray] = np.asarray
    release: Callable[[], None] = lambda: None


def cotangent(shape: Any) -> np.ndarray:
    """The same in every library."""
    return np.random.default_rng(1).standard_normal(tuple(shape), dtype=np.float32)


def there_and_back(
    forward: Callable[[], Any], gradients: Callable[..., Any], to_tensor: Any
) -> Callable[[], list[Any]]:
    """Both passes in an eager framework."""
    weights = to_tensor(cotangent(forward().shape))

    def run() -> list[Any]:
        result = forward()
        return [result.detach(), *gradients(result, weights)]

    return run
