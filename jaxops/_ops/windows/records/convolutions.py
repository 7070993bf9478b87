"""Records of the convolutions and the transposed ones."""

from typing import Any

import numpy as np

from jaxops._core.records import B, Call, Refusal, floats
from jaxops._ops.images.records import IMAGES, SMALL, image_op
from jaxops._ops.windows.records.common import CUBE, LINE, LINES, VOLUMES, pad_pairs, sliding


def _plus(y: Any, bias: Any) -> Any:
    return y if bias is None else y + bias.reshape(-1, *(1,) * (y.ndim - 2))


def _conv(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Any:
    windows = sliding(x * 1.0, weight.shape[2:], stride, padding, dilation)
    weight = weight.reshape(*weight.shape[:2], windows.shape[-1])
    parts = zip(np.split(windows, groups, 1), np.split(weight, groups), strict=True)
    return _plus(np.concatenate([np.einsum("nc...t,mct->nm...", *p) for p in parts], 1), bias)


def _conv_transpose(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    *,
    dilation: Any = 1,
    groups: int = 1,
    output_size: Any = None,
) -> Any:
    """Each tap adds its products to every `stride`-th pixel, and then the padding is cropped."""
    before, after = pad_pairs(padding, x.ndim - 2).T
    steps, kernel = np.broadcast_to(stride, x.ndim - 2), np.array(weight.shape[2:])
    reach = (np.array(x.shape[2:]) - 1) * steps + 1
    whole = reach + (kernel - 1) * dilation
    ends = whole - after + output_padding if output_size is None else before + output_size
    shape = (len(x), groups * weight.shape[1], *np.maximum(whole, ends))
    y = np.zeros(shape, np.result_type(x, weight, 1.0))
    for tap in np.ndindex(*kernel):
        first = np.multiply(tap, dilation)
        parts = zip(np.split(x * 1.0, groups, 1), np.split(weight[..., *tap], groups), strict=True)
        terms = np.concatenate([np.einsum("nc...,cm->nm...", *part) for part in parts], 1)
        y[:, :, *map(slice, first, first + reach, steps)] += terms
    return _plus(y[:, :, *map(slice, before, ends)], bias)


RECORDS = [
    image_op(
        "conv1d",
        _conv,
        Call(LINES, floats(4, 1, 3), floats(4), 2, 1, 1, 2),
        [Call(floats(1, 6, 2), floats(3, 2, 2), None, 1, [4, 0], 3, data_format="NLC")],
        Refusal(Call(LINE, SMALL), ValueError, "weight must be 3-D"),
        Refusal(Call(LINE, LINE, floats(2)), ValueError, "bias must have shape (1,)"),
        Refusal(Call(LINE, LINE, padding=[1, 1, 1]), ValueError, "1 or 2 integers"),
    ),
    image_op(
        "conv2d",
        _conv,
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
        large=[Call(floats(2, 10, 13, 12), floats(18, 10, 3, 3), floats(18), [2, 1], 1)],
    ),
    image_op(
        "conv3d",
        _conv,
        Call(VOLUMES, floats(3, 2, 2, 1, 2), floats(3), [1, 2, 1]),
        [
            Call(
                floats(1, 3, 2, 2, 2),
                floats(2, 1, 2, 2, 1),
                padding=[1, 0, 0, 1, 0, 0],
                dilation=[2, 1, 1],
                groups=2,
                data_format="NDHWC",
            )
        ],
        Refusal(Call(CUBE, CUBE, dilation=2), ValueError, "no window fits"),
        Refusal(Call(CUBE, CUBE, stride=[1, 1]), ValueError, "a list of 3"),
    ),
    image_op(
        "conv1d_transpose",
        _conv_transpose,
        Call(LINES, floats(2, 2, 3), floats(4), 2, 1, 1, groups=2),
        [Call(floats(1, 4, 2), floats(2, 3, 2), None, 1, [4, 0], 2, dilation=3, data_format="NLC")],
        Refusal(Call(LINE, LINE, padding=3), ValueError, "may be empty"),
        Refusal(Call(LINE, LINE, groups=2), ValueError, "groups must divide"),
    ),
    image_op(
        "conv2d_transpose",
        _conv_transpose,
        Call(floats(B, 2, 2, 3), floats(2, 3, 3, 2), floats(3), [2, 1], 1, [1, 0]),
        [
            Call(
                floats(1, 2, 2, 4),
                floats(4, 1, 2, 2),
                stride=[3, 2],
                padding=[1, 0, 0, 2],
                dilation=[1, 2],
                groups=2,
                output_size=[6, 3],
                data_format="NHWC",
            )
        ],
        Refusal(Call(SMALL, floats(2, 1, 1, 1)), ValueError, "does not fit the 1 channels"),
        Refusal(Call(SMALL, SMALL, None, 2, 0, 2), ValueError, "less than the stride"),
        Refusal(Call(SMALL, SMALL, None, 2, output_size=9), ValueError, "(7, 7) and (8, 8)"),
        Refusal(Call(SMALL, SMALL, None, 2, 0, 1, output_size=8), ValueError, "not both"),
        large=[Call(floats(2, 10, 7, 6), floats(10, 18, 3, 3), floats(18), 2, 1, [1, 0])],
    ),
    image_op(
        "conv3d_transpose",
        _conv_transpose,
        Call(floats(B, 2, 2, 1, 3), floats(2, 3, 2, 2, 1), floats(3), [1, 2, 2], 0, [0, 1, 0]),
        [
            Call(
                floats(1, 2, 2, 2, 2),
                floats(2, 1, 2, 3, 2),
                None,
                2,
                1,
                groups=2,
                data_format="NDHWC",
            )
        ],
        Refusal(Call(CUBE, CUBE, data_format="NCHW"), ValueError, "data_format"),
    ),
]
