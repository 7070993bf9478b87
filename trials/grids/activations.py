"""Activations, at their kinks too."""

from collections.abc import Iterator

import numpy as np

from trials.calls import Call, grid


def _kinks() -> Iterator[Call]:
    corners = np.array([-7.0, -3, -1, 0, 0.5, 3, 6, 25])
    for name in ("relu", "relu6", "leaky_relu", "elu", "selu", "hardswish", "softplus", "tanh"):
        yield from grid(f"F.{name}", corners)
    yield from grid("F.selu", corners, scale=[1.5], alpha=[0.3])
    yield from grid("F.hardsigmoid", corners, slope=[0.5], offset=[0.5])
    for name in ("abs", "cosh", "sinh"):
        yield from grid(name, corners)


CALLS = [*_kinks()]
