"""A call that both libraries can make, and the arrays and options that grids of calls share."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

RNG = np.random.default_rng(0)
# An argument's position or name, or as in "0[1]", an item of a list.
Key = int | str
# The results and, by each float array, the gradient of a weighted sum of the first result.
Answer = tuple[list[np.ndarray], dict[Key, np.ndarray | None]]


class Call(NamedTuple):
    """An op and its arguments.

    `op` is its name below `paddle` and `jaxops`. Where the two need different calls, or only a
    function of the results is unique, `through(library, *args, **options)` is called in its place.
    """

    op: str
    args: tuple[Any, ...]
    options: dict[str, Any]
    through: Callable[..., Any] | None = None


def grid(
    op: str, *args: Any, through: Callable[..., Any] | None = None, **choices: list[Any]
) -> Iterator[Call]:
    """A call for each combination of the choices."""
    for values in itertools.product(*choices.values()):
        options = dict(zip(choices, values, strict=True))
        yield Call(op.replace("F.", "nn.functional."), args, options, through)


def normal(*shape: int) -> np.ndarray:
    """Standard normal values."""
    return RNG.standard_normal(shape)


def probabilities(*shape: int) -> np.ndarray:
    """Values well inside 0 to 1."""
    return RNG.uniform(0.05, 0.95, shape)


BOTH = [False, True]
REDUCTIONS = ["mean", "sum", "none"]
LINE, IMAGE, VOLUME = normal(2, 4, 7), normal(2, 6, 7, 6), normal(1, 3, 4, 5, 3)
