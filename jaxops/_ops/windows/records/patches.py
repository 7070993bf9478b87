"""Records of `unfold` and `fold`."""

import math
from typing import Any

import numpy as np

from jaxops._core.records import B, Call, Refusal, floats
from jaxops._ops.images.records import FLAT, IMAGES, SMALL, image_op
from jaxops._ops.windows.records.common import NO_FIT, sliding


def _unfold(x: Any, kernel: Any, stride: Any = 1, padding: Any = 0, dilation: Any = 1) -> Any:
    padding = np.broadcast_to(padding, 4)[[0, 2, 1, 3]]
    patches = np.moveaxis(sliding(x, kernel, stride, padding, dilation), -1, 2)
    return patches.reshape(len(x), math.prod(patches.shape[1:3]), math.prod(patches.shape[3:]))


def _fold(x: Any, sizes: Any, *args: Any) -> Any:
    pixels = _unfold(np.arange(1, 1 + math.prod(sizes)).reshape(1, 1, *sizes), *args).ravel()
    images = np.zeros(
        (len(x), x.shape[1] * x.shape[2] // len(pixels), 1 + math.prod(sizes)), x.dtype
    )
    np.add.at(images.T, pixels, x.reshape(*images.shape[:2], len(pixels)).T)
    return images[..., 1:].reshape(*images.shape[:2], *sizes)


RECORDS = [
    image_op(
        "unfold",
        _unfold,
        Call(IMAGES, [2, 3], [2, 1], 1),
        [Call(floats(1, 1, 5, 4), 2, 2, [1, 0, 2, 1], [2, 1])],
        FLAT,
        NO_FIT,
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
]
