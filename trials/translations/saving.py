"""Paddle's side: a call as a saved program. These functions run in a process of their own."""

from typing import Any

import numpy as np
import paddle

from trials.calls import Answer, Call, Key
from trials.libraries import arrays_of, eagerly_in_paddle, paddle_loss, results_of


class _OneCall(paddle.nn.Layer):
    def __init__(self, call: Call, by: list[Key], shape: tuple[int, ...]) -> None:
        super().__init__()
        self.call, self.by, self.shape = call, by, shape

    def forward(self, inputs: list[Any]) -> list[Any]:
        return _outputs(self.call, self.by, self.shape, inputs)


@paddle.jit.not_to_static
def _outputs(call: Call, by: list[Key], shape: tuple[int, ...], inputs: list[Any]) -> list[Any]:
    tensors = dict(zip(arrays_of(call), inputs, strict=True))
    for key in by:
        tensors[key].stop_gradient = False
    results = results_of(paddle, call, tensors)
    if by:
        results += paddle.grad(paddle_loss(results[0], shape), [tensors[key] for key in by])
    # Saving drops an output that repeats another.
    return [paddle.assign(x) for x in results]


def save(call: Call, prefix: str, has_grad_ops: bool) -> Answer:
    """Save the call, and give its eager answer.

    With `has_grad_ops`, the program's results are followed by the gradients that the answer has.
    """
    answer = eagerly_in_paddle(call)
    by = [key for key, x in answer[1].items() if has_grad_ops and x is not None]
    arrays = enumerate(arrays_of(call).values())
    specs = [paddle.static.InputSpec(x.shape, x.dtype.name, f"x{i}") for i, x in arrays]
    layer = _OneCall(call, by, answer[0][0].shape)
    paddle.jit.save(paddle.jit.to_static(layer, [specs], full_graph=True), prefix)
    return answer


def run_saved(call: Call, prefix: str) -> list[np.ndarray]:
    """The outputs of the saved program, in Paddle."""
    outputs = paddle.jit.load(prefix)(*map(paddle.to_tensor, arrays_of(call).values()))
    return [x.numpy() for x in paddle.utils.flatten(outputs)]
