"""Steps in Paddle, on the CPU."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
import paddle

from benchmarks import whole_models
from benchmarks.inputs import Inputs
from benchmarks.networks import detections
from benchmarks.steps import Step, there_and_back


def build(library: str, op: str, inputs: Inputs, device: str) -> Step | None:
    """None if Paddle lacks the op."""
    if whole_models.model_of(op):
        kind, name = op.split()
        return (_inference if kind == "infer" else _gradient)(name, inputs[0][0])
    boxes, counts = paddle.to_tensor(detections(1000)), paddle.to_tensor([1000], "int32")
    ops: dict[str, Callable[..., Any]] = {
        "mul_sum": lambda *args: paddle.geometric.send_ue_recv(*args, "mul", "sum"),
        "u_mean": lambda *args: paddle.geometric.send_u_recv(*args, "mean"),
        "u_max": lambda *args: paddle.geometric.send_u_recv(*args, "max"),
        "cdist2": paddle.cdist,
        "lu": lambda a: paddle.linalg.lu(a)[0],
        "solve": paddle.linalg.solve,
        "det": paddle.linalg.det,
        "roi_align": lambda x: paddle.vision.ops.roi_align(x, boxes, counts, 7, sampling_ratio=2),
    }
    if op == "nms":
        boxes, scores = map(paddle.to_tensor, inputs[0])
        return Step(lambda: [paddle.vision.ops.nms(boxes, 0.5, scores)[:1000]], {})
    if op not in ops:
        return None
    floats = [paddle.to_tensor(x, stop_gradient=False) for x in inputs[0]]
    others = [paddle.to_tensor(x) for x in inputs[1]]
    run = there_and_back(
        lambda: ops[op](*floats, *others),
        lambda result, g: paddle.grad([result], floats, [g]),
        paddle.to_tensor,
    )
    return Step(run, {})


def _inference(name: str, x: np.ndarray) -> Step:
    """Paddle Inference with oneDNN, on all cores."""
    prefix = whole_models.saved(name)
    config = paddle.inference.Config(f"{prefix}.json", f"{prefix}.pdiparams")
    config.enable_onednn()
    config.set_cpu_math_library_num_threads(os.cpu_count())
    config.disable_glog_info()
    predictor, tensor = paddle.inference.create_predictor(config), paddle.to_tensor(x)
    return Step(lambda: predictor.run([tensor]), {})


def _gradient(name: str, x: np.ndarray) -> Step:
    """The gradients of all weights. Only that of the first weight by name is compared."""
    paddle.base.core.set_num_threads(os.cpu_count())
    with paddle.utils.unique_name.guard():
        layer, tensor = whole_models.make_layer(name), paddle.to_tensor(x)
    stored = np.load(f"{whole_models.saved(name)}.npz")
    for weight in layer.state_dict().values():
        weight.set_value(stored[weight.name])
    weights = sorted((w for w in layer.parameters() if w.trainable), key=lambda w: w.name)
    run = there_and_back(
        lambda: layer(tensor),
        lambda result, g: paddle.grad([result], weights, [g])[:1],
        paddle.to_tensor,
    )
    return Step(run, {})
