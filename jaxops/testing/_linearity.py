"""The check that a function can be transposed wherever it is linear, as iterative solvers need."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxops.testing._findings import NotApplicable
from jaxops.testing._probe import (
    Probe,
    exact,
    host,
    inexact,
    noise_like,
    require_close,
    tolerance,
    with_inexact,
)


def check_transpose(probe: Probe) -> None:
    """Wherever it is linear, in one float argument or in all, the transpose is the gradient."""
    probe.needs_derivative()
    arrays, count = probe.arrays, len(inexact(probe.arrays))
    choices = [(i,) for i in range(count)] + ([tuple(range(count))] if count > 1 else [])
    linear = [positions for positions in choices if _is_linear(probe, positions)]
    if not linear:
        raise NotApplicable("it is linear in no argument")
    weights = probe.cotangents(arrays)

    @jax.jit
    def transposes(arrays: list[Any], weights: list[Any]) -> list[Any]:
        def transpose(positions: tuple[int, ...]) -> Any:
            def function(varied: list[Any]) -> list[Any]:
                return inexact(probe.apply(_replaced(arrays, positions, varied)))

            floats = [inexact(arrays)[i] for i in positions]
            return jax.linear_transpose(function, floats)(weights)[0]

        return list(map(transpose, linear))

    gradients = probe.gradients(arrays, weights)[1]
    for positions, got in zip(linear, transposes(arrays, weights), strict=True):
        what = f"the transpose in float arguments {list(positions)} against the gradient"
        require_close(host(got), [gradients[i] for i in positions], tolerance(arrays), what)


def _replaced(
    arrays: Sequence[Any], positions: tuple[int, ...], values: Sequence[Any]
) -> list[Any]:
    given = dict(zip(positions, values, strict=True))
    return with_inexact(arrays, [given.get(i, x) for i, x in enumerate(inexact(arrays))])


def _is_linear(probe: Probe, positions: tuple[int, ...]) -> bool:
    floats = [inexact(probe.arrays)[i] for i in positions]
    u, v = noise_like(floats, seed=4), noise_like(floats, seed=5)

    def at(a: float, b: float) -> np.ndarray:
        values = [
            np.asarray(a * exact(x) + b * exact(y)).astype(x.dtype)
            for x, y in zip(u, v, strict=True)
        ]
        results = probe.gradients(_replaced(probe.arrays, positions, values))[0]
        # An index among the results, as of topk, is no linear function.
        return np.concatenate([exact(x).ravel() for x in results] or [np.zeros(0)])

    first, second = at(1, 0), at(0, 1)
    scale = np.abs(first).max(initial=0) + np.abs(second).max(initial=0)
    if not 0 < scale < np.inf:
        return False
    errors = (
        np.abs(at(a, b) - a * first - b * second).max() / (abs(a) + abs(b))
        for a, b in ((-1, 0), (2, -1), (64, 64))
    )
    return all(error <= tolerance(probe.arrays) * scale for error in errors)
