"""The graph workloads in PyG: its scatters, and the two models from its own layers."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch_geometric.nn import GATv2Conv
from torch_geometric.nn.models.schnet import GaussianSmearing, InteractionBlock
from torch_geometric.utils import scatter, softmax

from benchmarks.inputs import Inputs
from benchmarks.training import CUTOFF, GAUSSIANS, HEADS, RATE, WIDTH, first_weights


def _attention(x: Tensor, u: Tensor, v: Tensor, src: Tensor, dst: Tensor) -> Tensor:
    logits = functional.leaky_relu(u.index_select(0, src) + v.index_select(0, dst))
    return scatter(x.index_select(0, src) * softmax(logits, dst, num_nodes=len(x)), dst, 0, len(x))


OPS: dict[str, Callable[..., Tensor]] = {
    "attention": _attention,
    "mul_sum": lambda x, y, src, dst: scatter(x.index_select(0, src) * y, dst, 0, len(x)),
    "u_mean": lambda x, src, dst: scatter(x.index_select(0, src), dst, 0, len(x), "mean"),
    "u_max": lambda x, src, dst: scatter(x.index_select(0, src), dst, 0, len(x), "max"),
}


def _load(linear: Any, matrix: np.ndarray) -> None:
    linear.weight.data, linear.bias = torch.tensor(matrix.T.copy()), None


def _trainer(
    loss: Callable[[], Tensor], layers: list[Any], rest: list[Tensor], watched: Tensor
) -> Callable[[], list[Any]]:
    parameters = [*(p for layer in layers for p in layer.parameters()), *rest]
    adam = torch.optim.Adam(parameters, RATE)

    def run() -> list[Any]:
        adam.zero_grad()
        value = loss()
        value.backward(inputs=parameters)
        adam.step()
        return [value.detach(), watched.grad.T.contiguous()]

    return run


def train_gatv2(inputs: Inputs, tensor: Any, finish: Any) -> Callable[[], list[Any]]:
    """See `jax_models.loss_of_gatv2`."""
    weights = first_weights("train_gatv2")
    (x,), (src, dst, labels) = (map(tensor, part) for part in inputs)
    edges, head = torch.stack([src, dst]), tensor(weights["head"], requires_grad=True)
    layers = [
        GATv2Conv(WIDTH, WIDTH // HEADS, HEADS, add_self_loops=False, bias=False)
        for _ in weights["layers"]
    ]
    for layer, given in zip(layers, weights["layers"], strict=True):
        _load(layer.lin_l, given["source"])
        _load(layer.lin_r, given["target"])
        layer.att.data = tensor(given["score"][None])
        layer.to(x.device)

    def loss() -> Tensor:
        h = x
        for layer in layers:
            h = functional.elu(layer(h, edges))
        return functional.cross_entropy(h @ head, labels)

    return _trainer(finish(loss), layers, [head], layers[0].lin_l.weight)


def train_schnet(inputs: Inputs, tensor: Any, finish: Any) -> Callable[[], list[Any]]:
    """See `jax_models.loss_of_schnet`."""
    weights = first_weights("train_schnet")
    (x, offsets, forces), (src, dst, species) = (map(tensor, part) for part in inputs)
    edges, smear = torch.stack([src, dst]), GaussianSmearing(0, CUTOFF, GAUSSIANS).to(x.device)
    embedding, head = (tensor(weights[name], requires_grad=True) for name in ("embedding", "head"))
    layers = [InteractionBlock(WIDTH, GAUSSIANS, WIDTH, CUTOFF) for _ in weights["layers"]]
    for layer, given in zip(layers, weights["layers"], strict=True):
        linears = layer.mlp[0], layer.mlp[2], layer.conv.lin1, layer.conv.lin2, layer.lin
        for linear, matrix in zip(linears, given.values(), strict=True):
            _load(linear, matrix)
        layer.to(x.device)

    def loss() -> Tensor:
        positions = x.detach().requires_grad_()
        vectors = positions.index_select(0, src) + offsets - positions.index_select(0, dst)
        lengths, h = vectors.norm(dim=1), embedding.index_select(0, species)
        basis = smear(lengths)
        for layer in layers:
            h = h + layer(h, edges, lengths, basis)
        energy = (h @ head).sum()
        (gradient,) = torch.autograd.grad(energy, positions, create_graph=True)
        return (energy / len(x)) ** 2 + ((gradient + forces) ** 2).mean()

    # Far Gaussians are subnormal, which XLA flushes too. They would slow every product.
    torch.set_flush_denormal(True)
    return _trainer(finish(loss), layers, [embedding, head], layers[0].mlp[0].weight)
