"""A script in which Paddle rewrites an older model in its present format.

It has a process to itself, since Paddle converts by switching its global mode, and can crash on a
damaged file. Its arguments are the program's file and the new prefix.
"""

import importlib
import os
import sys
from typing import Any


def _convert(source: str, target: str) -> None:
    paddle = importlib.import_module("paddle")
    paddle.enable_static()
    executor = paddle.static.Executor(paddle.CPUPlace())
    prefix, suffix = os.path.splitext(source)
    if suffix == ".pdmodel":
        with paddle.pir_utils.OldIrGuard():
            legacy, names, _ = paddle.static.load_inference_model(prefix, executor)
        program = paddle.pir.translate_to_pir(legacy.desc)
        inputs = _replace_feeds(paddle, program, names)
        _name_layers(program)
        _clear_marks(program.global_block())
    else:
        program, _, _ = paddle.static.load_inference_model(prefix, executor)
        inputs = [op.result(0) for op in _ops(program, "data")]
    fetches = sorted(_ops(program, "fetch"), key=lambda op: op.attrs()["col"])
    outputs = [op.operand_source(0) for op in fetches]
    paddle.static.save_inference_model(
        target, inputs, outputs, executor, program=program, skip_prune_program=True
    )


def _ops(program: Any, name: str) -> list[Any]:
    return [op for op in program.global_block().ops if op.name() == f"pd_op.{name}"]


def _replace_feeds(paddle: Any, program: Any, names: list[str]) -> list[Any]:
    """Put a `data` op for each `feed` at the start of the program, in the order of `names`."""
    block, inputs = program.global_block(), []
    feeds = {op.attrs()["name"]: op for op in _ops(program, "feed")}
    first = block.ops[0]
    for name in names:
        fed = feeds[name].result(0)
        with paddle.static.program_guard(program):
            inputs.append(paddle.static.data(name, fed.shape, fed.dtype))
        inputs[-1].stop_gradient = False
        fed.replace_all_uses_with(inputs[-1])
        inputs[-1].get_defining_op().move_before(first)
    for op in feeds.values():
        block.remove_op(op)
    return inputs


def _name_layers(program: Any) -> None:
    """The legacy format records no layers, so an op that reads "conv2d_0.w_0" gets "/conv2d_0/"."""
    for op in program.global_block().ops:
        makers = [x.get_defining_op() for x in op.operands_source() if x.initialized()]
        if names := [
            x.attrs()["parameter_name"] for x in makers if x.name() == "builtin.parameter"
        ]:
            op.set_str_attr("struct_name", f"/{names[0].partition('.')[0]}/")


def _clear_marks(block: Any) -> None:
    """The format keeps no `stop_gradient`, but Paddle sets it on the ops that it inserts."""
    for op in block.ops:
        for x in op.results():
            if x.initialized():
                x.stop_gradient = False
        for inner in op.blocks():
            _clear_marks(inner)


if __name__ == "__main__":
    _convert(*sys.argv[1:])
