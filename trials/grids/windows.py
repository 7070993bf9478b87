"""Convolutions, pools and patches."""

from collections.abc import Iterator

import numpy as np

from trials.calls import (
    BOTH,
    IMAGE,
    Answer,
    Call,
    grid,
    normal,
)

_PADDINGS = [0, 1, [1, 0], [1, 0, 0, 1], "SAME", "VALID"]


def _windows() -> Iterator[Call]:
    pool = {"stride": [None, [2, 1]], "padding": _PADDINGS, "ceil_mode": BOTH}
    formats = ["NCHW", "NHWC"]
    yield from grid("F.max_pool2d", IMAGE, [3, 2], data_format=formats, **pool)
    yield from grid("F.max_pool2d", IMAGE, 3, return_mask=[True], **pool)
    yield from grid("F.avg_pool2d", IMAGE, [3, 2], exclusive=BOTH, data_format=formats, **pool)
    yield from grid("F.avg_pool2d", IMAGE, 3, divisor_override=[5], **pool)
    for groups in (1, 2, 6):
        yield from grid(
            "F.conv2d",
            IMAGE,
            normal(6, 6 // groups, 3, 2),
            normal(6),
            stride=[1, [2, 3]],
            padding=_PADDINGS,
            dilation=[1, [1, 2]],
            groups=[groups],
            data_format=formats,
        )
    pairs = [[0, 0], [0, 0], [1, 2], [0, 1]]
    yield from grid("F.conv2d", IMAGE, normal(2, 6, 3, 3), padding=[pairs])
    steps = {"strides": [1, [3, 2]], "paddings": [0, [1, 2], [1, 0, 2, 1]], "dilations": [1, 2]}
    for call in grid("F.unfold", IMAGE, [3, 2], **steps):
        yield call
        strides, paddings, dilation = (np.resize(v, 4) for v in call.options.values())
        spare = np.array([7, 6]) + paddings[:2] + paddings[2:] - dilation[0] * np.array([2, 1]) - 1
        columns = normal(2, 12, np.prod(spare // strides[:2] + 1))
        yield Call("nn.functional.fold", (columns, [7, 6], [3, 2]), call.options)


CALLS = [*_windows()]


def departures(call: Call, ours: Answer) -> dict[str, object]:
    """Why the two may differ on this call."""
    option = call.options.get
    is_same, is_uneven = option("padding") == "SAME", option("padding") in ("SAME", [1, 0, 0, 1])
    return {
        "SAME with dilation": is_same and option("dilation", 1) != 1,
        "SAME with a pool mask": is_same and option("return_mask"),
        "counting uneven padding": is_uneven and option("exclusive") is False,
        "divisor_override": option("divisor_override"),
        "a window that holds only padding": "max_pool" in call.op and ours[0][0].min() < -1e38,
    }
