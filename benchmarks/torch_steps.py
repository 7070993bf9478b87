"""Steps in PyTorch: its dense ops, its sparse matrices, and PyG, eager or compiled."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from benchmarks import torch_models, torch_networks
from benchmarks.inputs import Inputs
from benchmarks.steps import Step, cotangent, there_and_back
from benchmarks.whole_models import model_of

_Run = Callable[[], list[Any]]
_ALONG_ROWS = ("softmax", "logsumexp", "var", "cumsum")


def _resizing(mode: str, side: int, antialias: bool = False) -> Callable[..., Any]:
    return lambda x: functional.interpolate(x, side, mode=mode, antialias=antialias)


def _attending(dtype: torch.dtype, is_causal: bool) -> Callable[..., Any]:
    def attend(*xs: Tensor) -> Tensor:
        by_head = (x.to(dtype).transpose(1, 2) for x in xs)
        result = functional.scaled_dot_product_attention(*by_head, is_causal=is_causal)
        return result.transpose(1, 2).float()

    return attend


def _nearest(queries: Tensor, points: Tensor, k: int) -> Tensor:
    """Found among all pairs, a gigabyte at a time, and measured again for the gradient."""
    with torch.no_grad():
        tiles = (torch.cdist(part, points) for part in queries.split(2**28 // len(points)))
        found = [x.topk(k, largest=False)[1] if k > 1 else x.argmin(1, True) for x in tiles]
    return (queries[:, None] - points[torch.cat(found)]).norm(dim=2)


_OPS: dict[str, Callable[..., Any]] = {
    **torch_networks.OPS,
    **{
        f"{prefix}{kind}_attention": _attending(dtype, kind == "causal")
        for prefix, dtype in (("", torch.float32), ("half_", torch.bfloat16))
        for kind in ("full", "causal")
    },
    "embedding": lambda table, ids: functional.embedding(ids, table),
    **{op: functools.partial(getattr(torch, op), dim=1) for op in _ALONG_ROWS},
    "sort": lambda x: x.sort(stable=True)[0],
    "knn_among": lambda x: _nearest(x, x, 16),
    "knn": lambda queries, points: _nearest(queries, points, 10),
    "chamfer": lambda x, y: _nearest(x, y, 1).square().mean() + _nearest(y, x, 1).square().mean(),
    "cross_entropy": functional.cross_entropy,
    "smoothed_cross_entropy": lambda *xs: functional.cross_entropy(*xs, label_smoothing=0.1),
    "grid_sample": lambda *xs: functional.grid_sample(*xs, align_corners=True),
    **{f"{mode}_128": _resizing(mode, 128) for mode in ("nearest", "bilinear", "bicubic")},
    "bilinear_224": _resizing("bilinear", 224),
    "antialias_224": _resizing("bilinear", 224, antialias=True),
    "cdist2": torch.cdist,
    "cdist1": lambda x, y: torch.cdist(x, y, 1),
    "mapped_cdist": torch.cdist,
    "pdist": torch.pdist,
    "pairwise": torch.pairwise_distance,
    "lu": lambda a: torch.linalg.lu_factor_ex(a)[0],
    "solve": lambda a, b: torch.linalg.solve_ex(a, b)[0],
    "det": torch.linalg.det,
    "slogdet": lambda a: torch.linalg.slogdet(a)[1],
    "inv": lambda a: torch.linalg.inv_ex(a)[0],
    "tile": lambda x: x.tile(8, 8),
    "expand": lambda x: x.expand(64, 512, 512).contiguous(),
    "take": lambda x, i: torch.take_along_dim(x, i, 1),
    "mean": lambda x: x.mean(0),
    "cartesian": torch.cartesian_prod,
}


def build(library: str, op: str, inputs: Inputs, device: str) -> Step | None:
    """A step on `device` that waits for it to finish, or None if the library lacks the op."""
    torch.backends.cudnn.allow_tf32 = False  # Full precision, as its matrix products have.
    torch.backends.cudnn.benchmark = True  # It tries each algorithm, as XLA does.
    tensor = functools.partial(torch.tensor, device=device)
    if library in ("pyg", "compiled"):
        from benchmarks import pyg_models

        torch.compiler.reset()  # Else an op's second size would get a kernel for dynamic shapes.
        finish = torch.compile if library == "compiled" else lambda function: function
        if op.startswith("train"):
            run = getattr(pyg_models, op)(inputs, tensor, finish)
        else:
            function = pyg_models.OPS.get(op.removeprefix("prepared_"))
            run = _by_autograd(finish(function), inputs, tensor) if function else None
    elif name := model_of(op):
        passes = {"infer": torch_models.inference, "step": torch_models.training_step}
        run = passes[op.split()[0]](name, tensor(inputs[0][0]))
    elif library == "csr":
        run = _by_two_matrices(op, inputs, tensor)
    elif op.endswith(("_sum", "_mean", "_max")) and inputs[0][0].ndim == 2:
        run = _by_one_matrix(op, inputs, tensor)
    else:
        run = _by_autograd(_OPS[op], inputs, tensor) if op in _OPS else None
    if run is None:
        return None
    wait = torch.get_device_module(device).synchronize

    def finished() -> list[Any]:
        results = run()
        wait()
        return results

    return Step(finished, {}, lambda result: result.numpy(force=True), torch.cuda.empty_cache)


def _by_autograd(function: Callable[..., Tensor], inputs: Inputs, tensor: Any) -> _Run:
    floats, others = [tensor(x, requires_grad=True) for x in inputs[0]], [*map(tensor, inputs[1])]
    return there_and_back(
        lambda: function(*floats, *others),
        # A gradient may be a broadcast view; the other libraries write theirs out.
        lambda result, g: [d.contiguous() for d in torch.autograd.grad(result, floats, g)],
        tensor,
    )


def _matrix(rows: Any, columns: Any, values: Any, size: int, tensor: Any, index: Any) -> Tensor:
    """In CSR form, with duplicate edges kept apart."""
    order = tensor(rows * size + columns).argsort(stable=True).numpy(force=True)
    starts = np.concatenate([[0], np.bincount(rows, minlength=size).cumsum()])
    parts = starts.astype(index), columns[order].astype(index), values[order]
    return torch.sparse_csr_tensor(*map(tensor, parts), (size, size))


def _by_one_matrix(op: str, inputs: Inputs, tensor: Any) -> _Run:
    """`torch.sparse.mm` with a reduction, on a matrix that is built beforehand."""
    (x, *weights), (src, dst) = inputs
    values = weights[0][:, 0] if weights else np.ones(len(src), np.float32)
    matrix = _matrix(dst, src, values, len(x), tensor, np.int64)
    leaves = [tensor(x, requires_grad=True), *([matrix.requires_grad_()] if weights else [])]
    reduce = op.rpartition("_")[2].replace("max", "amax")
    return there_and_back(
        lambda: torch.sparse.mm(matrix, leaves[0], reduce),
        # The weights' gradient is timed, but it is in another order and cannot be compared.
        lambda result, g: torch.autograd.grad(result, leaves, g)[:1],
        tensor,
    )


def _by_two_matrices(op: str, inputs: Inputs, tensor: Any) -> _Run | None:
    """Both passes by hand, on both orientations built beforehand: cuSPARSE, or MKL on a CPU."""
    if inputs[0][0].ndim > 2 or not op.endswith(("mul_sum", "u_mean")):
        return None
    (x, *weights), (src, dst) = inputs
    values = weights[0][:, 0] if weights else 1 / np.bincount(dst)[dst].astype(np.float32)
    matrix, transposed = (
        _matrix(*ends, values, len(x), tensor, np.int32) for ends in ((dst, src), (src, dst))
    )
    x, g = tensor(x), tensor(cotangent(x.shape))

    def run() -> list[Any]:
        if weights:
            torch.sparse.sampled_addmm(matrix, g, x.T, beta=0)
        return [matrix @ x, transposed @ g]

    return run
