"""Tracing a block before it runs, to learn the types that its results have."""

from collections.abc import Callable
from typing import Any

import jax

from jaxops._core.arguments import is_traced
from jaxops._core.internals.jaxprs import evaluate


class Staged:
    """A function without arguments, traced once.

    Attributes:
        leaves: Each array that it returns if that is concrete, and otherwise its abstract type.
        structure: The tree that holds them.
    """

    def __init__(self, function: Callable[[], Any]) -> None:
        self.leaves: list[Any] = []
        self.structure: Any = None

        def traced() -> list[Any]:
            results, self.structure = jax.tree.flatten(function())
            self.leaves = [jax.typeof(x) if is_traced(x) else x for x in results]
            self._are_traced = list(map(is_traced, results))
            return list(filter(is_traced, results))

        self._jaxpr = jax.make_jaxpr(traced)()

    def run(self) -> list[Any]:
        """The arrays that it returns."""
        results = iter(evaluate(self._jaxpr))
        pairs = zip(self.leaves, self._are_traced, strict=True)
        return [next(results) if flag else x for x, flag in pairs]
