"""Records of the pools, the adaptive ones, and `max_unpool2d`."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxops._core.records import UNORDERED, B, Call, Refusal, floats, integers
from jaxops._ops.images.records import FLAT, IMAGES, SMALL, image_op
from jaxops._ops.windows.records.common import CUBE, LINE, LINES, NO_FIT, VOLUMES, sliding


def _indices(x: Any) -> Any:
    return np.broadcast_to(np.arange(math.prod(x.shape[2:])).reshape(x.shape[2:]), x.shape)


def _largest(values: Any, indices: Any) -> tuple[Any, Any]:
    argmax = np.take_along_axis(indices, values.argmax(-1, keepdims=True), -1)[..., 0]
    return values.max(-1), argmax


def _max_pool(x: Any, kernel: Any, stride: Any, padding: Any, return_mask: bool = False) -> Any:
    pair = (sliding(a * 1.0, kernel, stride, padding, fill=-np.inf) for a in (x, _indices(x)))
    found = _largest(*pair)
    return found if return_mask else found[0]


def _avg_pool(x: Any, *args: Any, exclusive: bool = True, divisor_override: Any = None) -> Any:
    count = sliding(np.ones(x.shape), *args, fill=float(not exclusive)).sum(-1)
    return sliding(x * 1.0, *args).sum(-1) / (divisor_override or count)


def _adaptive(reduce: Callable[..., Any], size: Any, *arrays: Any) -> Any:
    """The results of `reduce`, stacked, on each window of the arrays with its pixels flattened."""
    shape = arrays[0].shape
    given = size if isinstance(size, list) else [size] * len(shape[2:])
    old = np.array(shape[2:])
    new = np.array([n or kept for n, kept in zip(given, old, strict=True)])

    def read(x: Any, at: Any) -> Any:
        window = x[:, :, *map(slice, at * old // new, -(-(at + 1) * old // new))]
        return window.reshape(*shape[:2], math.prod(window.shape[2:]))

    found = [reduce(*(read(x * 1.0, np.array(at)) for x in arrays)) for at in np.ndindex(*new)]
    return [np.stack(each, -1).reshape(*shape[:2], *new) for each in zip(*found, strict=True)]


def _adaptive_avg_pool(x: Any, size: Any) -> Any:
    return _adaptive(lambda window: [window.mean(-1)], size, x)[0]


def _adaptive_max_pool(x: Any, size: Any, return_mask: bool = False) -> Any:
    found = _adaptive(_largest, size, x, _indices(x))
    return found if return_mask else found[0]


def _max_unpool(
    x: Any, indices: Any, kernel: Any, stride: Any, padding: Any = 0, output_size: Any = None
) -> Any:
    sizes = output_size or (np.array(x.shape[2:]) - 1) * stride + kernel - 2 * np.array(padding)
    y = np.zeros((*x.shape[:2], *sizes), x.dtype)
    for at in np.ndindex(x.shape):
        if indices[at] != -1:
            y[*at[:2], *divmod(indices[at], sizes[1])] = x[at]
    return y


_MANY_CHANNELS = floats(2, 12, 19, 17)
_ONE_INDEX = floats(1, 1, 1, 1), np.full((1, 1, 1, 1), 4, np.int32)

RECORDS = [
    image_op(
        "max_pool1d",
        _max_pool,
        Call(LINES, 3, 2, 1, True),
        [Call(floats(1, 2, 4), 2, 1, [0, 1])],
        FLAT,
        Refusal(Call(LINE, 4), ValueError, "no window fits"),
        refuses=UNORDERED,
    ),
    image_op(
        "max_pool2d",
        _max_pool,
        Call(IMAGES, 3, 2, 1, True),
        [Call(floats(1, 4, 5, 2), [2, 3], 1, [1, 0, 0, 2], data_format="NHWC")],
        FLAT,
        NO_FIT,
        refuses=UNORDERED,
        large=[Call(_MANY_CHANNELS, 3, 2, 1, True)],
    ),
    image_op(
        "max_pool3d",
        _max_pool,
        Call(VOLUMES, 2, [1, 2, 1], [0, 0, 1, 0, 0, 0], True),
        [Call(floats(1, 3, 2, 3, 2), [3, 1, 2], 2, [1, 1, 0, 0, 0, 1], data_format="NDHWC")],
        FLAT,
        Refusal(Call(CUBE, [2, 2]), ValueError, "a list of 3"),
        refuses=UNORDERED,
    ),
    image_op(
        "avg_pool1d",
        _avg_pool,
        Call(LINES, 3, 2, 1),
        [Call(floats(1, 2, 4), 2, 1, [0, 1], exclusive=False)],
        FLAT,
        Refusal(Call(LINE, 2, 0), ValueError, "stride must be at least 1"),
    ),
    image_op(
        "avg_pool2d",
        _avg_pool,
        Call(IMAGES, 3, 2, 1),
        [
            Call(floats(1, 4, 5, 2), [2, 3], 1, [1, 0, 0, 2], exclusive=False, data_format="NHWC"),
            Call(SMALL, 2, 2, 1, divisor_override=5),
        ],
        FLAT,
        NO_FIT,
        Refusal(Call(SMALL, 2, divisor_override=0), ValueError, "positive"),
        large=[Call(_MANY_CHANNELS, 3, 2, 1)],
    ),
    image_op(
        "avg_pool3d",
        _avg_pool,
        Call(VOLUMES, 2, [1, 2, 1], [0, 0, 1, 0, 0, 0]),
        [Call(floats(1, 3, 2, 3, 2), 2, 2, 1, divisor_override=3, data_format="NDHWC")],
        FLAT,
        Refusal(Call(CUBE, 3), ValueError, "no window fits"),
    ),
    image_op(
        "adaptive_avg_pool1d",
        _adaptive_avg_pool,
        Call(LINES, 3),
        [Call(LINE, 5)],
        FLAT,
        Refusal(Call(LINE, 0), ValueError, "output_size must be at least 1"),
    ),
    image_op(
        "adaptive_avg_pool2d",
        _adaptive_avg_pool,
        Call(IMAGES, [2, 1]),
        [Call(floats(1, 5, 3, 2), [3, None], data_format="NHWC")],
        FLAT,
        Refusal(Call(floats(1, 1, 0, 2), 1), ValueError, "empty along axis 2"),
    ),
    image_op(
        "adaptive_avg_pool3d",
        _adaptive_avg_pool,
        Call(VOLUMES, [1, 3, 1]),
        [Call(floats(1, 3, 2, 2, 2), [2, None, 3], data_format="NDHWC")],
        FLAT,
    ),
    image_op(
        "adaptive_max_pool1d",
        _adaptive_max_pool,
        Call(LINES, 3, True),
        [Call(LINE, 5)],
        FLAT,
        Refusal(Call(floats(1, 1, 0), 1), ValueError, "empty along axis 2"),
        refuses=UNORDERED,
    ),
    image_op(
        "adaptive_max_pool2d",
        _adaptive_max_pool,
        Call(IMAGES, [3, 2], True),
        [Call(floats(1, 2, 4, 3), [2, None], True)],
        FLAT,
        Refusal(Call(SMALL, [1, 0]), ValueError, "must be at least 1"),
        refuses=UNORDERED,
    ),
    image_op(
        "adaptive_max_pool3d",
        _adaptive_max_pool,
        Call(VOLUMES, [1, 3, 1], True),
        [Call(floats(1, 1, 3, 2, 3), [2, 3, 2], True)],
        FLAT,
        refuses=UNORDERED,
    ),
    image_op(
        "max_unpool2d",
        _max_unpool,
        Call(floats(B, 2, 2, 2), integers(B, 2, 2, 2, below=9), 2, 1),
        [
            Call(
                floats(1, 1, 2, 3),
                np.array([[[[0, -1, 7], [7, 19, 3]]]], np.int32),
                3,
                2,
                1,
                output_size=[4, 5],
            )
        ],
        Refusal(Call(*_ONE_INDEX, 2), IndexError, "indices holds 4"),
        Refusal(Call(*_ONE_INDEX, 3, output_size=[6, 3]), ValueError, "(1, 1) and (5, 5)"),
        Refusal(Call(*_ONE_INDEX, 2, padding=1), ValueError, "each must be at least 1"),
        Refusal(Call(SMALL, _ONE_INDEX[1], 2), ValueError, "indices must have shape"),
        Refusal(Call(SMALL, SMALL, 2), TypeError, "integer dtype"),
    ),
]
