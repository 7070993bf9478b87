"""Whole models from Paddle's zoo: their inputs and their files. Importing this needs no framework.

An op is named "<pass> <model>", where the pass is "infer", "gradient" or "step".

Paddle writes a model's files when they are first needed. For a GPU's machine that has no Paddle,
write them elsewhere with `python -m benchmarks.whole_models`, and copy `build/models` there.
"""

import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

_FOLDER = Path(__file__).parents[1] / "build" / "models"
# For each name, its title and the shape of its input on a CPU.
MODELS = {
    "resnet50": ("ResNet-50", (4, 3, 224, 224)),
    "mobilenet_v3_large": ("MobileNetV3 large", (8, 3, 224, 224)),
    "shufflenet_v2_x1_0": ("ShuffleNetV2", (8, 3, 224, 224)),
    "resnext50_32x4d": ("ResNeXt-50", (2, 3, 128, 128)),
    "encoder": ("four encoder layers", (4, 256, 512)),
}
# PyTorch's forms of these are in `torch_models.py`.
TRAINED = ("resnet50", "encoder")
RATE = 1e-3
GPU_TIMES = 10  # A GPU takes a batch that is so many times as large.


def model_of(op: str) -> str | None:
    """The name of the op's model, or None if the op is not a whole model."""
    name = op.partition(" ")[2]
    return name if name in MODELS else None


def shape_on_gpu(name: str) -> tuple[int, ...]:
    """The shape of the model's input on a GPU."""
    batch, *item = MODELS[name][1]
    return batch * GPU_TIMES, *item


def make_layer(name: str) -> Any:
    """A Paddle layer in eval mode, whose running statistics are those of a random batch."""
    import paddle

    paddle.seed(0)
    if name == "encoder":
        block = paddle.nn.TransformerEncoderLayer(512, 8, 2048, dropout=0.0)
        layer = paddle.nn.TransformerEncoder(block, 4)
    else:
        layer = getattr(paddle.vision.models, name)()
    with paddle.no_grad():  # Else the values would vanish or explode from layer to layer.
        for each in layer.sublayers():
            if hasattr(each, "_momentum"):
                each._momentum = 0.0
        layer(paddle.randn(MODELS[name][1]))
    layer.eval()
    return layer


def _files(name: str, batch: int | None) -> list[Path]:
    """A program has a fixed batch size. Eager Paddle, which runs only on a CPU, reads the .npz."""
    if batch in (None, MODELS[name][1][0]):
        return [_FOLDER / f"{name}.{suffix}" for suffix in ("json", "pdiparams", "npz")]
    return [_FOLDER / f"{name}-{batch}.{suffix}" for suffix in ("json", "pdiparams")]


def saved(name: str, batch: int | None = None) -> str:
    """The prefix of a model's files, which Paddle writes once in a process of its own."""
    files = _files(name, batch)
    if not all(map(Path.exists, files)):
        arguments = [name, str(batch or MODELS[name][1][0])]
        command = [sys.executable, "-m", "benchmarks.whole_models", *arguments]
        subprocess.run(command, check=True, capture_output=True)
    return str(files[0].with_suffix(""))


def _save(name: str, batch: int) -> None:
    import paddle

    with paddle.utils.unique_name.guard():
        layer = make_layer(name)
    program, _, *archives = _files(name, batch)
    spec = paddle.static.InputSpec([batch, *MODELS[name][1][1:]], "float32", "x")
    paddle.jit.save(layer, str(program.with_suffix("")), [spec])
    for archive in archives:
        np.savez(archive, **{x.name: x.numpy() for x in layer.state_dict().values()})


if __name__ == "__main__":
    if sys.argv[1:]:
        _save(sys.argv[1], int(sys.argv[2]))
    else:
        for each in MODELS:
            _save(each, shape_on_gpu(each)[0])
