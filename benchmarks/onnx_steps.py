"""Inference in ONNX Runtime, on what `paddle2onnx` makes of a model."""

import os
import subprocess
import sys
from pathlib import Path

import onnxruntime

from benchmarks.inputs import Inputs
from benchmarks.steps import Step
from benchmarks.whole_models import saved

_CONVERT = (
    "import paddle2onnx, sys; "
    "paddle2onnx.export(*sys.argv[1:], opset_version=17, optimize_tool='None')"
)


def build(library: str, op: str, inputs: Inputs, device: str) -> Step:
    """With all of its graph optimisations, on all cores."""
    prefix = saved(op.split()[1])
    files = [f"{prefix}.{suffix}" for suffix in ("json", "pdiparams", "onnx")]
    if not Path(files[2]).exists():
        subprocess.run([sys.executable, "-c", _CONVERT, *files], check=True, capture_output=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = os.cpu_count()
    session = onnxruntime.InferenceSession(files[2], options)
    return Step(lambda: session.run(None, {"x": inputs[0][0]}), {})
