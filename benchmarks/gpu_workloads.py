"""What is timed on a GPU, and the targets there. Imports no framework.

A title starts with "1x" or "10x", which is its size beside that of the CPU's workload.
"""

import functools
from collections.abc import Iterator
from typing import Any

from benchmarks import dynamics, everyday, networks, whole_models
from benchmarks.inputs import (
    atoms,
    attention,
    dense,
    gated,
    graph,
    labelled_graph,
    lattice,
    liquid,
    matrices,
    molecules,
)
from benchmarks.sampling import input_builder
from benchmarks.workloads import Workload

# Targets: for each peer, the least of its time over ours. A peer with 0 is shown, but has none.
_PLAIN, _PYG = {"plain": 1}, {"plain": 1, "pyg": 2, "compiled": 2}
_SPARSE, _TORCH = {**_PYG, "csr": 1}, {"plain": 1, "torch": 1}
_SEARCH, _JAXMD, _LAYER = {"torch": 1}, {"jaxmd": 1}, {"plain": 1, "torch": 0}
# By op, the peers whose results are known to differ from ours.
_WRONG = {
    "gated": ("plain",),  # One long sum loses digits.
    **dict.fromkeys(("knn_among", "chamfer"), ("torch",)),  # Its products lose near points.
    "dropout": ("plain", "torch"),  # Each draws its own mask.
    "bicubic_128": ("plain",),  # JAX's cubic has another parameter.
}
# By the start of an op's name, how far a peer's results may be from ours, if not by 0.1%.
_TOLERANCES = {
    "half": 2e-2,
    "dynamics": 2e-2,  # Chaos amplifies the rounding of 300 steps.
    "gradient": 5e-2,  # Rounding flips a few of a deep network's ReLUs.
}

# Each row has a title, an op, its inputs and its targets.
_Rows = Iterator[tuple[str, str, Any, dict[str, int]]]


def _graphs(times: int) -> _Rows:
    sized = functools.partial(graph, 50_000 * times, 10**6 * times)
    for edge_format, prefix in (("prepared", "prepared_"), ("unsorted", "")):
        yield f"{edge_format}: weighted sum", f"{prefix}mul_sum", sized(weights=(1,)), _SPARSE
        yield f"{edge_format}: mean", f"{prefix}u_mean", sized(), _SPARSE
        yield f"{edge_format}: max", f"{prefix}u_max", sized(), _PYG
    yield "prepared: weighted sum, hub", "prepared_mul_sum", sized(weights=(1,), hub=True), _SPARSE
    yield "unsorted: weighted sum, 4 heads", "mul_sum", sized((4, 16), (4, 1)), _PYG
    yield "unsorted: attention layer", "attention", functools.partial(attention, times=times), _PYG


def _distances(times: int) -> _Rows:
    def scaled(count: int) -> int:
        return round(count * times**0.5)  # The work is in the pairs.

    more, fewer = scaled(2048), scaled(1024)
    yield f"cdist, {more} x {more} x 64", "cdist2", dense(*[(more, 64)] * 2), _TORCH
    batch = dense(*[(8 * times, 1024, 3)] * 2)
    yield f"cdist, {8 * times} of 1024 x 1024 x 3", "cdist2", batch, _TORCH
    yield f"cdist p=1, {fewer} x {fewer} x 64", "cdist1", dense(*[(fewer, 64)] * 2), _TORCH
    yield f"pdist, {fewer} x 64", "pdist", dense((fewer, 64)), _TORCH


def _matrices(times: int) -> _Rows:
    for op, count, side in (
        ("lu", 100_000, 4),
        ("lu", 5000, 16),
        ("lu", 1, 1024),
        ("solve", 100_000, 4),
        ("solve", 50_000, 8),
        ("det", 100_000, 3),
        *((op, 50_000, 8) for op in ("det", "slogdet", "inv")),
    ):
        inputs = matrices(count * times, side, side, columns=int(op == "solve"))
        yield f"{op}, {count * times:,} of {side} x {side}", op, inputs, _TORCH


def _neighbours(times: int) -> _Rows:
    in_3d = _SEARCH if times == 1 else {}  # PyTorch compares all pairs, which is 100 times more.
    yield "knn in 3-D", "knn_among", dense((100_000 * times, 3)), in_3d
    yield "knn in 128-D", "knn", dense((2000, 128), (50_000 * times, 128)), _SEARCH
    yield "chamfer_distance", "chamfer", dense(*[(20_000 * times, 3)] * 2), in_3d
    yield "farthest_point_sample", "farthest", dense((100_000 * times, 3)), {}
    if times == 1:
        yield "knn_graph, 500 graphs in 32-D", "knn_graph", molecules, {}


def _simulation(times: int) -> _Rows:
    yield f"radius_graph, {20_000 * times:,} periodic", "radius", liquid(20_000 * times), _JAXMD
    start = functools.partial(dynamics.start, atoms=3000 * times)
    yield f"300 steps of {3000 * times:,} atoms", "dynamics", start, _JAXMD


def _messages(times: int) -> _Rows:
    yield "send_recv, gated", "gated", gated(50_000 * times, 10**6 * times), _PLAIN
    yield "GATv2", "train_gatv2", functools.partial(labelled_graph, times=times), _PYG
    if times == 1:  # NumPy lists their pairs by brute force.
        yield "send_recv, Lennard-Jones forces", "lennard_jones", lattice, _PLAIN
        yield "SchNet", "train_schnet", atoms, {"plain": 1, "pyg": 2}  # Forces do not compile.


def _attention_and_images(times: int) -> _Rows:
    if times != 1:
        return
    short, long = dense(*[(4, 512, 12, 64)] * 3), dense(*[(1, 4096, 8, 64)] * 3)
    yield "attention, (4, 512, 12, 64)", "full_attention", short, _TORCH
    yield "causal attention, (1, 4096, 8, 64)", "causal_attention", long, _TORCH
    yield "attention in bfloat16, (4, 512, 12, 64)", "half_full_attention", short, _TORCH
    yield "causal attention in bfloat16, (1, 4096, 8, 64)", "half_causal_attention", long, _TORCH
    for op in ("softmax", "logsumexp", "var"):
        yield f"{op}, 8192 x 2048", op, dense((8192, 2048)), _LAYER
    for title, (op, samplers) in everyday.BESIDE_PYTORCH.items():
        yield title, op, input_builder(samplers), _LAYER


def _layers(times: int) -> _Rows:
    if times == 1:  # These have no batch to grow, or one that is large already.
        for title, (op, samplers) in networks.DECOMPOSITIONS.items():
            yield title, op, input_builder(samplers), _TORCH
        for title, (op, samplers) in networks.DETECTION.items():
            yield title, op, input_builder(samplers), {}  # Neither peer has these ops.
        return
    for title, (op, samplers) in networks.batched_layers(times).items():
        if not op.endswith("attention"):  # Plain JAX cannot hold ten times its scores.
            has_plain_form = op not in ("gru", "stft")
            yield title, op, input_builder(samplers), _LAYER if has_plain_form else {"torch": 0}


def _whole_models(times: int) -> _Rows:
    if times != whole_models.GPU_TIMES:
        return
    for name, (model, _) in whole_models.MODELS.items():
        shape, is_in_torch = whole_models.shape_on_gpu(name), name in whole_models.TRAINED
        title, inputs = f"{model}, {' x '.join(map(str, shape))}", dense(shape)
        yield f"{title}: inference", f"infer {name}", inputs, _TORCH if is_in_torch else _PLAIN
        yield f"{title}: gradient", f"gradient {name}", inputs, _PLAIN
        if is_in_torch:
            yield f"{title}: a training step", f"step {name}", inputs, {"torch": 1}


def _workload(title: str, op: str, inputs: Any, targets: dict[str, int]) -> Workload:
    return Workload(
        title,
        op,
        inputs,
        libraries=("jaxops", *targets),
        wrong=_WRONG.get(op, ()),
        tolerance=next((x for start, x in _TOLERANCES.items() if op.startswith(start)), 1e-3),
        further=tuple((peer, least) for peer, least in targets.items() if least),
    )


GROUPS = {
    group: [
        _workload(f"{times}x {title}", *rest) for times in (1, 10) for title, *rest in rows(times)
    ]
    for group, rows in {
        "gpu-graphs": _graphs,
        "gpu-distances": _distances,
        "gpu-matrices": _matrices,
        "gpu-neighbours": _neighbours,
        "gpu-simulation": _simulation,
        "gpu-messages": _messages,
        "gpu-images": _attention_and_images,
        "gpu-layers": _layers,
        "gpu-models": _whole_models,
    }.items()
}
