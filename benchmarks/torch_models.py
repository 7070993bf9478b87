"""ResNet-50 and the encoder in PyTorch. They draw their own weights, so no result is compared."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from benchmarks.steps import cotangent
from benchmarks.whole_models import RATE


def _normed(channels: int, filters: int, kernel: int, stride: int = 1) -> list[nn.Module]:
    conv = nn.Conv2d(channels, filters, kernel, stride, kernel // 2, bias=False)
    return [conv, nn.BatchNorm2d(filters)]


class _Bottleneck(nn.Module):
    def __init__(self, channels: int, width: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            *(*_normed(channels, width, 1), nn.ReLU(inplace=True)),
            *(*_normed(width, width, 3, stride), nn.ReLU(inplace=True)),
            *_normed(width, 4 * width, 1),
        )
        is_same = channels == 4 * width
        self.shortcut = nn.Sequential(*([] if is_same else _normed(channels, 4 * width, 1, stride)))

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x).add_(self.shortcut(x)).relu_()


def _resnet50() -> nn.Module:
    layers, channels = [*_normed(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)], 64
    for width, count in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for i in range(count):
            layers.append(_Bottleneck(channels, width, 2 if i == 0 and width > 64 else 1))
            channels = 4 * width
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 1000)
    return nn.Sequential(*layers, *head).to(memory_format=torch.channels_last)


def _encoder() -> nn.Module:
    block = nn.TransformerEncoderLayer(512, 8, 2048, dropout=0.0, batch_first=True)
    return nn.TransformerEncoder(block, 4)


def _beside(name: str, x: Tensor) -> tuple[nn.Module, Tensor]:
    """The model on the device of `x`, and `x`. Images are channels last, a CPU's fastest format."""
    model = {"resnet50": _resnet50, "encoder": _encoder}[name]().to(x.device)
    return model, x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x


def inference(name: str, x: Tensor) -> Callable[[], list[Any]]:
    """The forward pass in eval mode."""
    model, x = _beside(name, x)
    model.eval()

    @torch.inference_mode()
    def run() -> list[Any]:
        model(x)
        return []

    return run


def training_step(name: str, x: Tensor) -> Callable[[], list[Any]]:
    """Forward, backward and plain gradient descent."""
    model, x = _beside(name, x)
    descent = torch.optim.SGD(model.parameters(), RATE)
    g = torch.tensor(cotangent(model(x).shape), device=x.device)

    def run() -> list[Any]:
        descent.zero_grad()
        (model(x) * g).mean().backward()
        descent.step()
        return []

    return run
