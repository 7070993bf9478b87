"""One expression in a peer and in jaxops. If they answer alike, the answer is printed once."""

import importlib
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import jaxops


def _plain(value: Any) -> Any:
    if isinstance(value, (list, tuple)) or type(value).__name__ == "Size":
        return [_plain(part) for part in value]
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    return float(f"{value:.4g}") + 0.0 if isinstance(value, float) else value


def _answer(compute: Callable[[], Any]) -> str:
    try:
        return str(_plain(compute()))
    except Exception as failure:
        return type(failure).__name__


def _array(value: Any) -> np.ndarray:
    array = np.asarray(value)
    return array.astype(np.float32) if array.dtype == np.float64 else array


class Beside:
    """An expression sees the library's names, `F`, `kind`, and its keywords as tensors."""

    def __init__(self, peer: str) -> None:
        self._peer = importlib.import_module(peer)
        self._tensor = getattr(self._peer, "to_tensor", self._peer.tensor)

    def values(self, expression: str, **arrays: Any) -> None:
        """The expression's value."""
        theirs, ours = self._inputs(arrays)
        self._print(
            lambda: self._evaluate(self._peer, expression, theirs),
            lambda: self._evaluate(jaxops, expression, ours),
        )

    def gradients(
        self, expression: str, seen_by: Callable[[Any], Any] = lambda g: g, **arrays: Any
    ) -> None:
        """The gradient of its sum by `x`, or what `seen_by` makes of that."""
        theirs, ours = self._inputs(arrays)

        def by_peer() -> Any:
            x = theirs["x"].requires_grad_()
            self._evaluate(self._peer, expression, theirs).sum().backward()
            return seen_by(x.grad)

        def total(x: Any) -> Any:
            return self._evaluate(jaxops, expression, ours | {"x": x}).sum()

        self._print(by_peer, lambda: seen_by(jax.grad(total)(ours["x"])))

    def _inputs(self, arrays: dict[str, Any]) -> list[dict[str, Any]]:
        return [
            {name: convert(_array(value)) for name, value in arrays.items()}
            for convert in (self._tensor, jax.numpy.asarray)
        ]

    @staticmethod
    def _evaluate(library: Any, expression: str, tensors: dict[str, Any]) -> Any:
        def kind(x: Any) -> str:
            return str(x.dtype).rpartition(".")[2]

        return eval(
            expression, vars(library) | {"F": library.nn.functional, "kind": kind} | tensors
        )

    def _print(self, theirs: Callable[[], Any], ours: Callable[[], Any]) -> None:
        first, second = _answer(theirs), _answer(ours)
        print(first if first == second else f"{self._peer.__name__}: {first}\njaxops: {second}")
