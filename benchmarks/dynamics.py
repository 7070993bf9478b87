"""A Lennard-Jones liquid, in reduced units. The formulas take NumPy's arrays or JAX's."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

STEPS, TIME_STEP = 300, 0.005
CUTOFF, SKIN = 2.5, 0.5
_DENSITY = 0.8


def side_for(atoms: int) -> float:
    """The side of the periodic cube that holds so many atoms."""
    return (atoms / _DENSITY) ** (1 / 3)


def max_pairs(atoms: int) -> int:
    """Room for the pairs within the cutoff and the skin, and for a tenth more."""
    return int(1.1 * atoms * _DENSITY * 2 / 3 * np.pi * (CUTOFF + SKIN) ** 3)


def start(rng: np.random.Generator, atoms: int = 3000) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Positions on random sites of a cubic lattice, and velocities at a temperature of 1."""
    per_side = math.ceil(atoms ** (1 / 3))
    sites = rng.permutation(np.indices((per_side,) * 3).reshape(3, -1).T)[:atoms]
    x = (sites + 0.5) * (side_for(atoms) / per_side)
    return [x.astype(np.float32), rng.standard_normal((atoms, 3), np.float32)], []


def pair_energy(square: Any) -> Any:
    """The energy of a pair at this squared distance. It goes smoothly to 0 at the cutoff."""
    sixth, taper = square**-3, (1 - square / CUTOFF**2).clip(0)
    return 4 * sixth * (sixth - 1) * taper**2


def pair_slope(square: np.ndarray) -> np.ndarray:
    """The derivative of `pair_energy`, for a library that cannot differentiate."""
    inverse, taper = 1 / square, (1 - square / CUTOFF**2).clip(0)
    sixth = inverse * inverse * inverse
    return 4 * sixth * taper * (3 * inverse * (1 - 2 * sixth) * taper + (1 - sixth) * 2 / CUTOFF**2)


def leapfrog(x: Any, velocity: Any, gradient: Any, move: Callable[..., Any]) -> tuple[Any, Any]:
    """One step of atoms of unit mass, given the energy's gradient at `x`."""
    velocity = velocity - TIME_STEP * gradient
    return move(x, TIME_STEP * velocity), velocity
