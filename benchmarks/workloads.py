"""What is timed on a CPU, and the target that jaxops has against a peer. Imports no framework."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from benchmarks import dynamics, everyday, networks, whole_models
from benchmarks.inputs import (
    Inputs,
    atoms,
    attention,
    collapsed,
    dense,
    flat_points,
    gated,
    graph,
    labelled_graph,
    lattice,
    liquid,
    matrices,
    molecules,
    padded_far_away,
    shared_points,
)
from benchmarks.sampling import input_builder


class Workload(NamedTuple):
    """A forward and backward pass. `op` names its implementations in each library's module."""

    title: str
    op: str
    inputs: Callable[[np.random.Generator], Inputs]
    peer: str | None = None
    speedup: float | None = None  # Target: the peer's time over ours.
    megabytes: float | None = None  # Target: temporary memory.
    libraries: tuple[str, ...] = (
        "jaxops",
        "xla",
        "plain",
        "torch",
        "csr",
        "pyg",
        "compiled",
        "paddle",
    )
    # For a graph: how many node rows are read at random per edge, forward and backward.
    rows_per_edge: int = 0
    # Peers that are known to be wrong here. They are marked as differing, but fail no run.
    wrong: tuple[str, ...] = ()
    further: tuple[tuple[str, float], ...] = ()  # Targets against other peers.
    tolerance: float = 1e-3  # How far a peer's results may be from ours.

    @property
    def targets(self) -> dict[str, float]:
        """For each peer that has one, the least of its time over ours."""
        first = {self.peer: self.speedup} if self.peer and self.speedup else {}
        return first | dict(self.further)


_WEIGHTED = graph(weights=(1,))
_HEADS = graph(features=(4, 16), weights=(4, 1))
_HUB = graph(weights=(1,), hub=True)
_LARGE = graph(500_000, 10_000_000, weights=(1,))
_OURS, _SPARSE = ("jaxops",), ("jaxops", "xla", "torch")
_PREPARED = (*_SPARSE, "csr")
_NO_PADDLE = (*_SPARSE, "plain")


def _messages(title: str, op: str, inputs: Any, *targets: float, **rest: Any) -> Workload:
    rows = 4 if op.endswith("max") else 2  # An extreme also counts its ties, and compares.
    return Workload(
        title, op, inputs, "torch" if targets else None, *targets, rows_per_edge=rows, **rest
    )


GRAPHS = [
    _messages("prepared: weighted sum", "prepared_mul_sum", _WEIGHTED, 4, 16, libraries=_PREPARED),
    _messages("prepared: mean", "prepared_u_mean", graph(), 5, libraries=_PREPARED),
    _messages("prepared: max", "prepared_u_max", graph(), 3, libraries=_PREPARED),
    _messages("unsorted: weighted sum", "mul_sum", _WEIGHTED, 2, 32),
    _messages("unsorted: mean", "u_mean", graph(), 2),
    _messages("unsorted: max", "u_max", graph(), 2),
    _messages(
        "prepared: weighted sum, 10M edges", "prepared_mul_sum", _LARGE, 4, libraries=_PREPARED
    ),
    _messages("unsorted: weighted sum, 10M edges", "mul_sum", _LARGE, 2.5, libraries=_PREPARED),
    _messages("prepared: weighted sum, hub", "prepared_mul_sum", _HUB, 1, libraries=_PREPARED),
    Workload("unsorted: weighted sum, 4 heads", "mul_sum", _HEADS, "pyg", 1, rows_per_edge=2),
    Workload("unsorted: attention layer, 4 heads", "attention", attention, "pyg", 1),
]

DISTANCES = [
    Workload(
        "cdist, 2048 x 2048 x 64",
        "cdist2",
        dense((2048, 64), (2048, 64)),
        "torch",
        1.5,
        libraries=(*_NO_PADDLE, "paddle"),
    ),
    Workload(
        "cdist, the same on a 3-D subspace", "cdist2", flat_points, "torch", 1, libraries=_SPARSE
    ),
    Workload(
        "cdist, 8 of 1024 x 1024 x 3",
        "cdist2",
        dense(*[(8, 1024, 3)] * 2),
        "torch",
        4,
        libraries=_NO_PADDLE,
    ),
    Workload(
        "cdist p=1, 1024 x 1024 x 64",
        "cdist1",
        dense((1024, 64), (1024, 64)),
        "torch",
        5,
        libraries=_NO_PADDLE,
    ),
    Workload("pdist, 1024 x 64", "pdist", dense((1024, 64)), "torch", 1.5, libraries=_NO_PADDLE),
    Workload("cdist, training on forces, 1024 x 3", "forces", dense((1024, 3)), "plain", 1),
    # These four have equal work. None should take over twice as long as the first.
    Workload("cdist, 1024 x 1024 x 768", "cdist2", dense(*[(1024, 768)] * 2), libraries=_SPARSE),
    Workload("cdist, the same with 4 shared points", "cdist2", shared_points, libraries=_SPARSE),
    Workload(
        "cdist, vmap over 4 of 512 x 512 x 768",
        "mapped_cdist",
        dense(*[(4, 512, 768)] * 2),
        libraries=_SPARSE,
    ),
    Workload("cdist, 256 x 256 x 12,288", "cdist2", dense(*[(256, 12_288)] * 2), libraries=_SPARSE),
]

# On a CPU, JAX's batched LAPACK calls can hang for good.
_NO_PLAIN = (*_SPARSE, "paddle")
MATRICES = [
    Workload(title, title.partition(",")[0], inputs, "torch", speedup, libraries=_NO_PLAIN)
    for title, inputs, speedup in (
        ("lu, 100,000 of 4 x 4", matrices(100_000, 4, 4), 10),
        ("lu, 5,000 of 16 x 16", matrices(5000, 16, 16), 3),
        ("lu, 1024 x 1024", matrices(1024, 1024), 1),
        ("solve, 100,000 of 4 x 4", matrices(100_000, 4, 4, columns=1), 5),
        ("solve, 50,000 of 8 x 8", matrices(50_000, 8, 8, columns=1), 5),
        ("det, 100,000 of 3 x 3", matrices(100_000, 3, 3), 5),
        ("det, 50,000 of 8 x 8", matrices(50_000, 8, 8), 5),
        ("slogdet, 50,000 of 8 x 8", matrices(50_000, 8, 8), 1),
        ("inv, 50,000 of 8 x 8", matrices(50_000, 8, 8), 1),
    )
]

_SEARCHERS = ("jaxops", "specialist")
SPECIALISTS = {
    "knn_among": "SciPy",
    "knn": "faiss",
    "chamfer": "SciPy",
    "radius": "vesin",
    "farthest": "fpsample",
    "dynamics": "vesin",
}


def _search(title: str, op: str, inputs: Any, *targets: float, xla: bool = False) -> Workload:
    return Workload(
        title, op, inputs, "specialist", *targets, libraries=_SEARCHERS + ("xla",) * xla
    )


NEIGHBOURS = [
    _search("knn, 100,000 in 3-D, k=16", "knn_among", dense((100_000, 3)), 1.5, xla=True),
    _search("knn, 1,000,000 in 3-D", "knn_among", dense((1_000_000, 3)), 1.5),
    _search(
        "knn, 2,000 among 50,000 in 128-D, k=10",
        "knn",
        dense((2000, 128), (50_000, 128)),
        1,
        xla=True,
    ),
    _search("knn, 2,000 among 500,000 in 128-D", "knn", dense((2000, 128), (500_000, 128)), 1),
    _search("chamfer_distance, 20,000 each", "chamfer", dense(*[(20_000, 3)] * 2), 1, 16, xla=True),
    _search("chamfer_distance, 200,000 each", "chamfer", dense(*[(200_000, 3)] * 2), 1),
    _search("chamfer_distance, 20,000 with 2% padded far away", "chamfer", padded_far_away, 1),
    _search("chamfer_distance, 8,000 collapsed to a point", "chamfer", collapsed, 1),
    _search("radius_graph, 20,000 periodic", "radius", liquid(20_000), 1, xla=True),
    _search("radius_graph, 200,000 periodic", "radius", liquid(200_000), 1),
    _search(
        "farthest_point_sample, 1,024 of 100,000", "farthest", dense((100_000, 3)), 1, xla=True
    ),
    _search("farthest_point_sample, 1,024 of 1,000,000", "farthest", dense((1_000_000, 3)), 1),
]


# An op with the prefix "xla " runs without the kernels. "All pairs" is its search without pruning.
_SIMULATORS, _BESIDE_PAIRS = ("jaxops", "jaxmd", "specialist"), ("jaxops", "pairs")
SIMULATION = [
    *(
        # Chaos amplifies the rounding of 300 steps to 0.2%.
        Workload(title, op, inputs, "jaxmd", 1, None, _SIMULATORS, tolerance=tolerance)
        for title, op, inputs, tolerance in (
            ("300 steps of 3,000 atoms", "dynamics", dynamics.start, 0.02),
            ("on XLA: 300 steps of 3,000 atoms", "xla dynamics", dynamics.start, 0.02),
            ("on XLA: radius_graph, 20,000 periodic", "xla radius", liquid(20_000), 1e-5),
            ("on XLA: radius_graph, 200,000 periodic", "xla radius", liquid(200_000), 1e-5),
        )
    ),
    *(
        Workload(f"on XLA: {title}", f"xla {op}", inputs, "pairs", speedup, None, _BESIDE_PAIRS)
        for title, op, inputs, speedup in (
            ("knn, 20,000 in 3-D, k=16", "knn_among", dense((20_000, 3)), 10),
            ("knn, 8,000 identical points", "knn_among", lambda r: (collapsed(r)[0][:1], []), 1),
            ("knn, 8,000 in 8-D", "knn_among", dense((8000, 8)), 1),
            ("knn_graph, 500 graphs in 32-D", "knn_graph", molecules, 1),
            ("chamfer_distance, 20,000 each", "chamfer", dense(*[(20_000, 3)] * 2), 10),
            ("chamfer_distance, 20,000 with 2% far away", "chamfer", padded_far_away, 1),
            ("chamfer_distance, 8,000 collapsed to a point", "chamfer", collapsed, 1),
        )
    ),
    Workload(
        "on XLA: chamfer_distance, 200,000 each",
        "xla chamfer",
        dense(*[(200_000, 3)] * 2),
        libraries=_SEARCHERS,
    ),
]


_TRAINERS = ("jaxops", "xla", "plain", "pyg")
MESSAGES = [
    Workload(
        "send_recv, gated",
        "gated",
        gated(50_000, 10**6),
        "plain",
        2,
        64,
        _TRAINERS[:3],
        wrong=("plain",),  # Its gradient by the gate, one long sum, is 1e-3 from that in float64.
    ),
    Workload(
        "send_recv, gated, 10M edges", "gated", gated(500_000, 10**7), libraries=_TRAINERS[:2]
    ),
    Workload(
        "send_recv, Lennard-Jones forces", "lennard_jones", lattice, "plain", 1, None, _TRAINERS[:3]
    ),
    Workload(
        "GATv2, a training step",
        "train_gatv2",
        labelled_graph,
        "pyg",
        1,
        libraries=(*_TRAINERS, "compiled"),
    ),
    # PyTorch cannot compile a loss on forces.
    Workload("SchNet, a training step", "train_schnet", atoms, "plain", 1, libraries=_TRAINERS),
]

PAIRS = [
    Workload(
        f"{edge_format}: {message}, {reduce}",
        f"{prefix}{message}_{reduce}",
        _WEIGHTED,
        libraries=_OURS,
    )
    for edge_format, prefix in (("unsorted", ""), ("prepared", "prepared_"))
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
        dense(_SQUARE)(rng)[0],
        [np.bincount(rng.integers(0, _SIDE, _SIDE), minlength=_SIDE)],
    ),
    "gather_nd": dense(_SQUARE, index=((10**6, 2), _SIDE)),
    "scatter_nd_add": dense(_SQUARE, (10**6,), index=((10**6, 2), _SIDE)),
}
_LARGER_ROUTINE = [
    ("pairwise_distance, 100,000 x 128", "pairwise", dense(*[(100_000, 128)] * 2)),
    ("tile 512 x 512 by [8, 8]", "tile", dense((512, 512))),
    ("expand to (64, 512, 512)", "expand", dense((64, 1, 512))),
    ("take_along_axis, elements", "take", dense((4096, 2048), index=((4096, 512), 2048))),
    ("take_along_axis, broadcast", "take", dense((32, 1024, 256), index=((32, 1024, 1), 1024))),
    ("mean axis 0, 4096 x 4096", "mean", dense((4096, 4096))),
    ("cartesian_prod, three of 160", "cartesian", dense((160,), (160,), (160,))),
]
_WITHIN_A_TENTH = 0.91
ROUTINE = [
    *(
        Workload(*row, "plain", _WITHIN_A_TENTH, libraries=("jaxops", "plain", "torch"))
        for row in _LARGER_ROUTINE
    ),
    *(
        Workload(op, op, inputs, "plain", _WITHIN_A_TENTH, libraries=("jaxops", "plain"))
        for op, inputs in _ROUTINE_INPUTS.items()
    ),
]

EVERYDAY = [
    Workload(
        op,
        op,
        input_builder(samplers),
        "plain",
        _WITHIN_A_TENTH,
        libraries=("jaxops", "plain"),
    )
    for op, samplers in everyday.INPUTS.items()
]
IMAGES = [
    Workload(
        title,
        op,
        input_builder(samplers),
        "torch",
        1,
        libraries=_NO_PADDLE,
        wrong=("plain",) * op.startswith("bicubic"),  # JAX's cubic has another parameter.
    )
    for title, (op, samplers) in everyday.BESIDE_PYTORCH.items()
]
_ONLY_IN_PADDLE = ("roi_align", "nms")


def _layers(rows: networks.Layers) -> list[Workload]:
    return [
        Workload(
            title,
            op,
            input_builder(samplers),
            "paddle" if op in _ONLY_IN_PADDLE else "torch",
            networks.SPEEDUPS.get(op, 1),
            networks.MEGABYTES.get(op),
            libraries=("jaxops", "xla", "plain", "torch", "paddle"),
            wrong=("plain", "torch") * (op == "dropout"),  # Each draws its own mask.
        )
        for title, (op, samplers) in rows.items()
    ]


# Pass: title, libraries, and targets. Paddle infers in Paddle Inference, and is otherwise eager.
_PASSES = {
    "infer": ("inference", ("xla", "plain", "paddle", "onnx"), (("onnx", 0.7), ("paddle", 0.7))),
    "gradient": ("gradient", ("plain", "paddle"), (("paddle", 2),)),
    "step": ("a training step", ("torch",), (("torch", 1),)),
}
WHOLE_MODELS = [
    Workload(
        f"{title}, {' x '.join(map(str, shape))}: {label}",
        f"{kind} {name}",
        dense(shape),
        libraries=("jaxops", *libraries),
        further=targets,
        # Rounding flips a few of a deep network's ReLUs, and each flip changes a gradient.
        tolerance=1e-3 if kind == "infer" else 5e-2,
    )
    for kind, (label, libraries, targets) in _PASSES.items()
    for name, (title, shape) in whole_models.MODELS.items()
    if kind != "step" or name in whole_models.TRAINED
]

GROUPS = {
    "graphs": GRAPHS,
    "distances": DISTANCES,
    "matrices": MATRICES + _layers(networks.DECOMPOSITIONS),
    "neighbours": NEIGHBOURS,
    "simulation": SIMULATION,
    "messages": MESSAGES,
    "images": IMAGES,
    "layers": _layers(networks.batched_layers(1) | networks.DETECTION),
    "models": WHOLE_MODELS,
    "other": ROUTINE + EVERYDAY,
    "pairs": PAIRS,
}
