"""Whole models from Paddle's zoo: their inputs and their files. Importing this needs no framework.

An op is named "<pass> <model>", where the pass is "infer", "gradient" or "step".
"""

import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

_FOLDER = Path(__file__).parents[1] / "build" / "models"
# Name: title and input.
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


def saved(name: str) -> str:
    """The prefix of a model's files, which Paddle writes once in a process of its own."""
    if not (_FOLDER / f"{name}.npz").exists():
        command = [sys.executable, "-m", "benchmarks.whole_models", name]
        subprocess.run(command, check=True, capture_output=True)
    return str(_FOLDER / name)


def _save(name: str) -> None:
    import paddle

    with paddle.utils.unique_name.guard():
        layer = make_layer(name)
    spec = paddle.static.InputSpec(MODELS[name][1], "float32", "x")
    paddle.jit.save(layer, str(_FOLDER / name), [spec])
    np.savez(_FOLDER / name, **{x.name: x.numpy() for x in layer.state_dict().values()})


if __name__ == "__main__":
    _save(sys.argv[1])
