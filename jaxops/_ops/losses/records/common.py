"""What the records of the losses share."""

from typing import Any

import numpy as np

from jaxops._core.records import Drawn, between


def reduce(losses: Any, reduction: str) -> Any:
    """The reference of a `reduction`."""
    return losses if reduction == "none" else getattr(np, reduction)(losses)


def probabilities(*shape: int) -> Drawn:
    """Values well inside 0 to 1."""
    return between(0.1, 0.9, *shape)


def signs(*shape: int) -> Drawn:
    """Labels of 1 and -1."""
    return Drawn(shape, lambda rng, shape, _: rng.choice(np.array([1, -1], np.int32), shape))
