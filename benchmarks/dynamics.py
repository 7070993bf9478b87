"""A Lennard-Jones liquid, in reduced units. The formulas take NumPy's arrays or JAX's."""

from collections.abc import Callable
from typing import Any

import numpy as np

ATOMS, STEPS, TIME_STEP = 3000, 300, 0.005
CUTOFF, SKIN = 2.5, 0.5
_DENSITY = 0.8
SIDE = (ATOMS / _DENSITY) ** (1 / 3)
# Pairs within the cutoff and the skin, and a tenth more.
MAX_PAIRS = int(1.1 * ATOMS * _DENSITY * 2 / 3 * np.pi * (CUTOFF + SKIN) ** 3)


def start(rng: np.random.Generator) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Positions on random sites of a cubic lattice, and velocities at a temperature of 1."""
    sites = rng.permutation(np.indices((15,) * 3).reshape(3, -1).T)[:ATOMS]
    x = (sites + 0.5) * (SIDE / 15)
    return [x.astype(np.float32), rng.standard_normal((ATOMS, 3), np.float32)], []


def pair_energy(square: Any) -> Any:
    """Of a squared distance. It goes smoothly to 0 at the cutoff."""
    sixth, taper = square**-3, (1 - square / CUTOFF**2).clip(0)
    return 4 * sixth * (sixth - 1) * taper**2


def pair_slope(square: np.ndarray) -> np.ndarray:
    """Its derivative, for a library that has no automatic one."""
    inverse, taper = 1 / square, (1 - square / CUTOFF**2).clip(0)
    sixth = inverse * inverse * inverse
    return 4 * sixth * taper * (3 * inverse * (1 - 2 * sixth) * taper + (1 - sixth) * 2 / CUTOFF**2)


def leapfrog(x: Any, velocity: Any, gradient: Any, move: Callable[..., Any]) -> tuple[Any, Any]:
    """One step of atoms of unit mass, given the energy's gradient at `x`."""
    velocity = velocity - TIME_STEP * gradient
    return move(x, TIME_STEP * velocity), velocity
