"""Steps in Paddle, on the CPU."""

from collections.abc import Callable
from typing import Any

import paddle

from benchmarks.networks import detections
from benchmarks.steps import Step, there_and_back
from benchmarks.workloads import Inputs


def build(library: str, op: str, inputs: Inputs, device: str) -> Step | None:
    """None if Paddle lacks the op."""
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
