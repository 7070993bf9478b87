"""Records of the sliding-window ops. The NumPy references take channels first."""

import math
from typing import Any

import numpy as np

from jaxops._core.records import UNORDERED, B, Call, Refusal, floats
from jaxops._ops.images.records import FLAT, IMAGES, SMALL, image_op, interpolate


def _windows(
    x: Any, kernel: Any, stride: Any = 1, padding: Any = 0, dilation: Any = 1, *, fill: Any = 0
) -> Any:
    """The windows, as (N, C, rows, columns, height, width). Padding is top, bottom, left, right."""
    kernel, stride, dilation = (np.broadcast_to(a, 2) for a in (kernel, stride, dilation))
    x = np.pad(
        x, [(0, 0), (0, 0), *np.broadcast_to(padding, 4).reshape(2, 2)], constant_values=fill
    )
    view = np.lib.stride_tricks.sliding_window_view(x, (kernel - 1) * dilation + 1, (2, 3))
    return view[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]


def _conv2d(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Any:
    parts = zip(
        np.split(_windows(x * 1.0, weight.shape[2:], stride, padding, dilation), groups, 1),
        np.split(weight, groups),
        strict=True,
    )
    y = np.concatenate([np.einsum("ncijhw,mchw->nmij", *part) for part in parts], 1)
    return y if bias is None else y + bias[:, None, None]


def _max_pool2d(x: Any, kernel: Any, stride: Any, padding: Any, return_mask: bool = False) -> Any:
    indices = np.broadcast_to(np.arange(x.shape[2] * x.shape[3]).reshape(x.shape[2:]), x.shape)
    values, indices = (
        _windows(a * 1.0, kernel, stride, padding, fill=-np.inf) for a in (x, indices)
    )
    values, indices = (a.reshape(*a.shape[:4], a.shape[4] * a.shape[5]) for a in (values, indices))
    argmax = np.take_along_axis(indices, values.argmax(-1, keepdims=True), -1)[..., 0]
    return (values.max(-1), argmax) if return_mask else values.max(-1)


def _avg_pool2d(x: Any, *args: Any, exclusive: bool = True, divisor_override: Any = None) -> Any:
    count = _windows(np.ones(x.shape), *args, fill=float(not exclusive)).sum((4, 5))
    return _windows(x * 1.0, *args).sum((4, 5)) / (divisor_override or count)


def _unfold(x: Any, kernel: Any, stride: Any = 1, padding: Any = 0, dilation: Any = 1) -> Any:
    patches = _windows(
        x, kernel, stride, np.broadcast_to(padding, 4)[[0, 2, 1, 3]], dilation
    ).transpose(0, 1, 4, 5, 2, 3)
    return patches.reshape(len(x), math.prod(patches.shape[1:4]), math.prod(patches.shape[4:]))


def _fold(x: Any, sizes: Any, *args: Any) -> Any:
    pixels = _unfold(np.arange(1, 1 + math.prod(sizes)).reshape(1, 1, *sizes), *args).ravel()
    images = np.zeros(
        (len(x), x.shape[1] * x.shape[2] // len(pixels), 1 + math.prod(sizes)), x.dtype
    )
    np.add.at(images.T, pixels, x.reshape(*images.shape[:2], len(pixels)).T)
    return images[..., 1:].reshape(*images.shape[:2], *sizes)


_NO_FIT = Refusal(Call(SMALL, 4), ValueError, "no window fits")

RECORDS = [
    image_op(
        "conv2d",
        _conv2d,
        Call(IMAGES, floats(3, 2, 2, 3), floats(3), [2, 1], 1),
        [
            Call(
                floats(1, 5, 4, 4),
                floats(2, 2, 2, 2),
                None,
                1,
                [1, 0, 0, 2],
                [2, 1],
                2,
                data_format="NHWC",
            )
        ],
        Refusal(Call(SMALL, floats(1, 2, 1, 1)), ValueError, "does not fit the 1 channels"),
        Refusal(Call(SMALL, floats(1, 1, 4, 1)), ValueError, "no window fits"),
        Refusal(Call(SMALL, SMALL, padding=[[1, 1]] * 4), ValueError, "zeros for the batch"),
        Refusal(Call(SMALL, SMALL, data_format="NCW"), ValueError, "data_format"),
    ),
    image_op(
        "max_pool2d",
        _max_pool2d,
        Call(IMAGES, 3, 2, 1, True),
        [Call(floats(1, 4, 5, 2), [2, 3], 1, [1, 0, 0, 2], data_format="NHWC")],
        FLAT,
        _NO_FIT,
        refuses=UNORDERED,
    ),
    image_op(
        "avg_pool2d",
        _avg_pool2d,
        Call(IMAGES, 3, 2, 1),
        [
            Call(floats(1, 4, 5, 2), [2, 3], 1, [1, 0, 0, 2], exclusive=False, data_format="NHWC"),
            Call(SMALL, 2, 2, 1, divisor_override=5),
        ],
        FLAT,
        _NO_FIT,
        Refusal(Call(SMALL, 2, divisor_override=0), ValueError, "positive"),
    ),
    image_op(
        "unfold",
        _unfold,
        Call(IMAGES, [2, 3], [2, 1], 1),
        [Call(floats(1, 1, 5, 4), 2, 2, [1, 0, 2, 1], [2, 1])],
        FLAT,
        _NO_FIT,
        Refusal(Call(SMALL, 2, 1, [1] * 3), ValueError, "1, 2 or 4"),
    ),
    image_op(
        "fold",
        _fold,
        Call(floats(B, 12, 15), [4, 5], [2, 3], [2, 1], 1),
        [Call(floats(1, 4, 6), [5, 4], 2, 2, [1, 0, 2, 1], [2, 1])],
        Refusal(Call(floats(1, 4, 5), 3, 2), ValueError, "for 2 by 2 windows"),
        Refusal(Call(floats(1, 5, 4), 3, 2), ValueError, "pixels for each channel"),
    ),
    image_op(
        "adaptive_avg_pool2d",
        lambda x, size: interpolate(
            x, [n or old for n, old in zip(size, x.shape[2:], strict=True)], mode="area"
        ),
        Call(IMAGES, [2, 1]),
        [Call(floats(1, 5, 3, 2), [3, None], data_format="NHWC")],
        FLAT,
        Refusal(Call(floats(1, 1, 0, 2), 1), ValueError, "empty along axis 2"),
    ),
]
