"""Saving a Paddle layer, with the outputs and gradients that it gives in eager mode."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import paddle


class Example(NamedTuple):
    """`make()` gives a layer. `free_axes` are the axes of each input whose sizes are left open."""

    make: Callable[[], Any]
    inputs: Sequence[np.ndarray]
    free_axes: Sequence[int] = (0,)
    has_gradient: bool = True


def export(example: Example, prefix: Path) -> dict[str, np.ndarray]:
    """Write Paddle's two files. Returns the inputs, outputs, cotangents and gradients by name."""
    paddle.seed(0)
    with paddle.utils.unique_name.guard():
        layer = example.make()
    layer.eval()
    inputs = [paddle.to_tensor(x, stop_gradient=x.dtype.kind != "f") for x in example.inputs]
    outputs = paddle.utils.flatten(layer(*inputs))
    arrays = {f"input {i}": x for i, x in enumerate(example.inputs)}
    arrays |= {f"output {i}": y.numpy() for i, y in enumerate(outputs)}
    if example.has_gradient:
        arrays |= _gradients(layer, inputs, outputs)
    specs = [
        paddle.static.InputSpec(
            [None if axis in example.free_axes else n for axis, n in enumerate(x.shape)],
            x.dtype.name,
            f"x{i}",
        )
        for i, x in enumerate(example.inputs)
    ]
    paddle.jit.save(paddle.jit.to_static(layer, specs, full_graph=True), str(prefix))
    return arrays


def _gradients(layer: Any, inputs: list[Any], outputs: list[Any]) -> dict[str, np.ndarray]:
    rng, arrays, loss = np.random.default_rng(0), {}, 0
    for i, y in enumerate(outputs):
        if y.is_floating_point():
            arrays[f"cotangent {i}"] = rng.uniform(-1, 1, y.shape).astype(y.numpy().dtype)
            loss += (y * paddle.to_tensor(arrays[f"cotangent {i}"])).sum().astype("float64")
    loss.backward()
    leaves = {f"input {i}": x for i, x in enumerate(inputs)}
    leaves |= {weight.name: weight for weight in layer.parameters()}
    return arrays | {f"by {k}": x.grad.numpy() for k, x in leaves.items() if x.grad is not None}
