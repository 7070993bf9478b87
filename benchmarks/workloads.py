"""What is timed: inputs, and the target that jaxops has against a peer. Imports no framework."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

# Float arrays, which get gradients, and integer or boolean arrays, which do not.
Inputs = tuple[list[np.ndarray], list[np.ndarray]]


class Workload(NamedTuple):
    """A forward and backward pass. `op` names its implementations in each library's module."""

    title: str
    op: str
    inputs: Callable[[np.random.Generator], Inputs]
    peer: str | None = None
    speedup: float | None = None  # Target: the peer's time over ours.
    megabytes: float | None = None  # Target: temporary memory.
    libraries: tuple[str, ...] = ("jaxops", "plain", "torch", "pyg", "paddle")


def _normal(rng: np.random.Generator, shapes: tuple[tuple[int, ...], ...]) -> list[np.ndarray]:
    return [rng.standard_normal(shape, dtype=np.float32) for shape in shapes]


def dense(
    *shapes: tuple[int, ...], index: tuple[tuple[int, ...], int] | None = None
) -> Callable[..., Inputs]:
    """Normal arrays, and perhaps an index of a shape and a bound."""
    return lambda rng: (
        _normal(rng, shapes),
        [rng.integers(0, index[1], index[0])] if index else [],
    )


def graph(
    nodes: int = 50_000,
    edges: int = 1_000_000,
    features: tuple[int, ...] = (64,),
    weights: tuple[int, ...] | None = None,
    hub: bool = False,
) -> Callable[..., Inputs]:
    """Unsorted edges with skewed degrees; with `hub`, node 0 is either end of a tenth of them."""

    def build(rng: np.random.Generator) -> Inputs:
        ends = [(nodes * rng.random(edges) ** 2).astype(np.int64) for _ in range(2)]
        if hub:
            ends = [np.where(rng.random(edges) < 0.1, 0, end) for end in ends]
        floats = _normal(rng, ((nodes, *features),))
        if weights:
            floats.append(rng.uniform(0.5, 1.5, (edges, *weights)).astype(np.float32))
        return floats, ends

    return build


def matrices(*shape: int, columns: int = 0) -> Callable[..., Inputs]:
    """Well-conditioned matrices with shuffled rows, so that all libraries pick the same pivots."""

    def build(rng: np.random.Generator) -> Inputs:
        size = shape[-1]
        shuffle = np.eye(size, dtype=np.float32)[rng.random(shape[:-1]).argsort(-1)]
        a = _normal(rng, (shape,))[0] + shuffle * np.float32(8 * size**0.5)
        return [a, *_normal(rng, ((*shape[:-1], columns),) if columns else ())], []

    return build


_WEIGHTED = graph(weights=(1,))
_HEADS = graph(features=(4, 16), weights=(4, 1))
_HUB = graph(weights=(1,), hub=True)
_LARGE = graph(500_000, 10_000_000, weights=(1,))
_OURS, _SPARSE = ("jaxops",), ("jaxops", "torch")
_NO_PLAIN = ("jaxops", "torch", "paddle")  # Batched LAPACK calls can hang plain JAX for good.

MAIN = [
    Workload("send_ue_recv mul, sum", "mul_sum", _WEIGHTED, "plain", 4, 32),
    Workload("send_ue_recv mul, sum, 4 heads", "mul_sum", _HEADS, "plain", 4, 64),
    Workload("send_u_recv mean", "u_mean", graph(), "plain", 2, 32),
    Workload("send_u_recv max", "u_max", graph(), "plain", 1.5, 64),
    Workload("prepared mul, sum", "prepared_mul_sum", _WEIGHTED, "torch", 1.5),
    Workload("prepared mean", "prepared_u_mean", graph(), "torch", 2),
    Workload("prepared max", "prepared_u_max", graph(), "torch", 1.2),
    Workload("prepared mul, sum, 4 heads", "prepared_mul_sum", _HEADS, libraries=_OURS),
    Workload("send_ue_recv mul, sum, hub", "mul_sum", _HUB, libraries=_OURS),
    Workload("prepared mul, sum, hub", "prepared_mul_sum", _HUB, libraries=_SPARSE),
    Workload("send_ue_recv mul, sum, 10M edges", "mul_sum", _LARGE, libraries=_OURS),
    Workload("prepared mul, sum, 10M edges", "prepared_mul_sum", _LARGE, libraries=_SPARSE),
    Workload(
        "cdist p=2, 2048 x 2048 x 64", "cdist2", dense((2048, 64), (2048, 64)), "torch", 1, 64
    ),
    Workload(
        "cdist p=1, 1024 x 1024 x 64", "cdist1", dense((1024, 64), (1024, 64)), "torch", 2, 16
    ),
    Workload("pdist, 1024 x 64", "pdist", dense((1024, 64)), "torch", 1, 16),
    Workload(
        "pairwise_distance, 100,000 x 128",
        "pairwise",
        dense((100_000, 128), (100_000, 128)),
        "torch",
        1.5,
    ),
    Workload("lu, 100,000 of 4 x 4", "lu", matrices(100_000, 4, 4), "torch", 2),
    Workload("lu, 5,000 of 16 x 16", "lu", matrices(5000, 16, 16), "torch", 1),
    Workload("lu, 1024 x 1024", "lu", matrices(1024, 1024), "torch", 1),
    Workload(
        "solve, 100,000 of 4 x 4",
        "solve",
        matrices(100_000, 4, 4, columns=1),
        "torch",
        1.5,
        libraries=_NO_PLAIN,
    ),
    Workload("det, 100,000 of 3 x 3", "det", matrices(100_000, 3, 3), "torch", 1.5),
    Workload("tile 512 x 512 by [8, 8]", "tile", dense((512, 512)), "plain", 0.95),
    Workload("expand to (64, 512, 512)", "expand", dense((64, 1, 512)), "plain", 0.95),
    Workload(
        "take_along_axis, elements",
        "take",
        dense((4096, 2048), index=((4096, 512), 2048)),
        "plain",
        0.95,
    ),
    Workload(
        "take_along_axis, broadcast",
        "take",
        dense((32, 1024, 256), index=((32, 1024, 1), 1024)),
        "plain",
        0.95,
    ),
    Workload("mean axis 0, 4096 x 4096", "mean", dense((4096, 4096)), "plain", 0.95),
    Workload(
        "cartesian_prod, three of 160", "cartesian", dense((160,), (160,), (160,)), "plain", 0.95
    ),
]

PAIRS = [
    Workload(
        f"{route}: {message}, {reduce}", f"{prefix}{message}_{reduce}", _WEIGHTED, libraries=_OURS
    )
    for route, prefix in (("unsorted", ""), ("prepared", "prepared_"))
    for message in ("add", "sub", "mul", "div")
    for reduce in ("sum", "mean", "max", "min")
]

_SIDE = 1536
_SQUARE, _ROW = (_SIDE, _SIDE), (_SIDE,)
_ROWS = ((_SIDE,), _SIDE)
_ELEMENTS = (_SQUARE, _SIDE)
_ROUTINE_INPUTS = {
    **dict.fromkeys(
        (
            "add",
            "subtract",
            "multiply",
            "divide",
            "maximum",
            "minimum",
            "where",
            "broadcast_tensors",
        ),
        dense(_SQUARE, _ROW),
    ),
    **dict.fromkeys(
        ("sum", "max", "min", "amax", "amin", "logsumexp", "nanmean", "var", "std", "prod"),
        dense(_SQUARE),
    ),
    **dict.fromkeys(
        (
            "reshape",
            "flatten",
            "squeeze",
            "unsqueeze",
            "transpose",
            "split",
            "assign",
            "repeat_interleave",
            "topk",
        ),
        dense(_SQUARE),
    ),
    **dict.fromkeys(("stack", "concat"), dense(_SQUARE, _SQUARE)),
    **dict.fromkeys(("gather", "index_select"), dense(_SQUARE, index=_ROWS)),
    **dict.fromkeys(("scatter", "scatter_sum", "index_add"), dense(_SQUARE, _SQUARE, index=_ROWS)),
    **dict.fromkeys(
        ("put_assign", "put_add", "put_mean", "put_amax"), dense(_SQUARE, _SQUARE, index=_ELEMENTS)
    ),
    "expand_as": dense(_ROW),
    "meshgrid": dense(_ROW, _ROW),
    "combinations": dense(_ROW),
    "repeat_by_array": lambda rng: (
        _normal(rng, (_SQUARE,)),
        [np.bincount(rng.integers(0, _SIDE, _SIDE), minlength=_SIDE)],
    ),
    "gather_nd": dense(_SQUARE, index=((10**6, 2), _SIDE)),
    "scatter_nd_add": dense(_SQUARE, (10**6,), index=((10**6, 2), _SIDE)),
}
ROUTINE = [
    Workload(op, op, inputs, "plain", 0.95, libraries=("jaxops", "plain"))
    for op, inputs in _ROUTINE_INPUTS.items()
]

GROUPS = {"main": MAIN, "routine": ROUTINE, "pairs": PAIRS}
BY_TITLE = {workload.title: workload for group in GROUPS.values() for workload in group}
