"""Searches in the libraries that are made for them, on the CPU."""

from collections.abc import Callable
from typing import Any

import faiss
import fpsample
import numpy as np
import vesin
from scipy.spatial import cKDTree

from benchmarks import dynamics
from benchmarks.inputs import Inputs
from benchmarks.steps import Step


def build(library: str, op: str, inputs: Inputs, device: str) -> Step:
    """On all cores if the library can. None has a gradient."""

    def one_way(x: np.ndarray, y: np.ndarray) -> float:
        return np.mean(cKDTree(y).query(x, workers=-1)[0] ** 2)

    def radius(x: np.ndarray, cell: np.ndarray) -> list[Any]:
        return [len(vesin.NeighborList(cutoff=5, full_list=True).compute(x, cell, True, "ijS")[0])]

    def farthest(x: np.ndarray) -> list[Any]:
        fpsample.bucket_fps_kdline_sampling(x, 1024, h=7, start_idx=0)
        return []  # It counts its start in the order of its own tree, so it takes other points.

    ops: dict[str, Callable[..., list[Any]]] = {
        "knn_among": lambda x: [cKDTree(x).query(x, 16, workers=-1)[0]],
        "knn": lambda queries, points: [np.sqrt(faiss.knn(queries, points, 10)[0])],
        "chamfer": lambda x, y: [one_way(x, y) + one_way(y, x)],
        "radius": radius,
        "farthest": farthest,
        "dynamics": _dynamics,
    }
    return Step(lambda: ops[op.removeprefix("xla ")](*inputs[0]), {})


def _dynamics(x: np.ndarray, velocity: np.ndarray) -> list[Any]:
    """vesin's half list, kept until an atom has moved by half the skin, and forces in NumPy."""
    lists = vesin.NeighborList(cutoff=dynamics.CUTOFF + dynamics.SKIN, full_list=False)
    searched, side = np.full_like(x, np.inf), dynamics.side_for(len(x))
    for _ in range(dynamics.STEPS):
        if ((x - searched) ** 2).sum(1).max() > (dynamics.SKIN / 2) ** 2:
            i, j, shifts = lists.compute(x, side * np.eye(3, dtype=x.dtype), True, "ijS")
            i, j, searched = i.astype(np.intp), j.astype(np.intp), x
            offsets = np.ascontiguousarray(side * shifts.T, np.float32)
        vectors = x.T.take(j, 1) + offsets - x.T.take(i, 1)
        pulls = 2 * dynamics.pair_slope((vectors * vectors).sum(0)) * vectors
        gradient = [np.bincount(j, row, len(x)) - np.bincount(i, row, len(x)) for row in pulls]
        x, velocity = dynamics.leapfrog(x, velocity, np.stack(gradient, 1, dtype=x.dtype), np.add)
    return [velocity]
