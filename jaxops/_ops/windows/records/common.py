"""Sliding windows in NumPy, and the arrays that the records share."""

from typing import Any

import numpy as np

from jaxops._core.records import B, Call, Refusal, floats
from jaxops._ops.images.records import SMALL

LINES, LINE = floats(B, 2, 5), floats(1, 1, 3)
VOLUMES, CUBE = floats(B, 2, 2, 3, 3), floats(1, 1, 2, 2, 2)
NO_FIT = Refusal(Call(SMALL, 4), ValueError, "no window fits")


def pad_pairs(padding: Any, rank: int) -> Any:
    """A pair for each axis, from one size or from the sizes before and after each axis."""
    return np.broadcast_to(padding, 2 * rank).reshape(rank, 2)


def sliding(
    x: Any, kernel: Any, stride: Any = 1, padding: Any = 0, dilation: Any = 1, *, fill: Any = 0
) -> Any:
    """The windows, as (N, C, *counts, taps)."""
    rank = x.ndim - 2
    kernel, stride, dilation = (np.broadcast_to(a, rank) for a in (kernel, stride, dilation))
    x = np.pad(x, [(0, 0), (0, 0), *pad_pairs(padding, rank)], constant_values=fill)
    spans = (kernel - 1) * dilation + 1
    view = np.lib.stride_tricks.sliding_window_view(x, spans, tuple(range(2, x.ndim)))
    view = view[:, :, *(slice(None, None, step) for step in (*stride, *dilation))]
    return view.reshape(*view.shape[: x.ndim], kernel.prod())
