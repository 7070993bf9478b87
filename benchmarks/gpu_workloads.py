"""The tuned workloads at one and at ten times their size, with the targets for a GPU."""

import functools
from collections.abc import Iterator
from typing import Any

from benchmarks.workloads import (
    Workload,
    atoms,
    attention,
    dense,
    gated,
    graph,
    labelled_graph,
    liquid,
    matrices,
)

_PLAIN, _PYG = {"plain": 1}, {"plain": 1, "pyg": 2, "compiled": 2}
_SPARSE, _TORCH = {**_PYG, "csr": 1}, {"plain": 1, "torch": 1}
_SEARCH = {"torch": 1}
# One long sum of plain JAX's, and the matrix products by which PyTorch picks near points.
_WRONG = {"gated": ("plain",), "knn_among": ("torch",), "chamfer": ("torch",)}

# The title, the op, the inputs, and the targets by peer. A peer with target 0 is only shown.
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
    yield "knn in 3-D", "knn_among", dense((100_000 * times, 3)), _SEARCH if times == 1 else {}
    yield "knn in 128-D", "knn", dense((2000, 128), (50_000 * times, 128)), _SEARCH
    yield (
        "chamfer_distance",
        "chamfer",
        dense(*[(20_000 * times, 3)] * 2),
        _SEARCH if times == 1 else {},
    )
    yield "radius_graph", "radius", liquid(20_000 * times), {"jaxmd": 1}
    yield "farthest_point_sample", "farthest", dense((100_000 * times, 3)), {}


def _models(times: int) -> _Rows:
    yield "send_recv, gated", "gated", gated(50_000 * times, 10**6 * times), _PLAIN
    yield "GATv2", "train_gatv2", functools.partial(labelled_graph, times=times), _PYG
    if times == 1:  # Its pairs are listed by brute force, and torch cannot compile its forces.
        yield "SchNet", "train_schnet", atoms, {"plain": 1, "pyg": 2}


def _layers(times: int) -> _Rows:
    """At the size of a batch on a GPU, and at no other."""
    if times != 1:
        return
    short, long = dense(*[(4, 512, 12, 64)] * 3), dense(*[(1, 4096, 8, 64)] * 3)
    yield "attention, (4, 512, 12, 64)", "full_attention", short, _TORCH
    yield "causal attention, (1, 4096, 8, 64)", "causal_attention", long, _TORCH
    yield "attention in bfloat16, (4, 512, 12, 64)", "half_full_attention", short, _TORCH
    yield "causal attention in bfloat16, (1, 4096, 8, 64)", "half_causal_attention", long, _TORCH
    rows, images = dense((8192, 2048)), (32, 64, 56, 56)
    for title, op, inputs in (
        ("layer_norm, 16,384 x 1536", "layer_norm", dense((16_384, 1536), (1536,), (1536,))),
        (
            "cross_entropy, 512 x 50,000",
            "cross_entropy",
            dense((512, 50_000), index=((512,), 50_000)),
        ),
        ("conv2d, 3 x 3 on (32, 64, 56, 56)", "conv2d", dense(images, (64, 64, 3, 3), (64,))),
        ("max_pool2d, the same", "max_pool2d", dense(images)),
        (
            "embedding, 64 x 512 of 30,000 x 256",
            "embedding",
            dense((30_000, 256), index=((64, 512), 30_000)),
        ),
        *(
            (f"{op}, 8192 x 2048", op, rows)
            for op in ("softmax", "logsumexp", "var", "sort", "cumsum")
        ),
    ):
        yield title, op, inputs, {"plain": 1, "torch": 0}


GROUPS = {
    f"gpu-{rows.__name__[1:]}": [
        Workload(
            f"{times}x {title}",
            op,
            inputs,
            libraries=("jaxops", *targets),
            wrong=_WRONG.get(op, ()),
            tolerance=2e-2 if op.startswith("half") else 1e-3,
            further=tuple((peer, least) for peer, least in targets.items() if least),
        )
        for times in (1, 10)
        for title, op, inputs, targets in rows(times)
    ]
    for rows in (_graphs, _distances, _matrices, _neighbours, _models, _layers)
}
