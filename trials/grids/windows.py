"""Convolutions, pools and patches."""

from collections.abc import Iterator

import numpy as np

from trials.calls import BOTH, IMAGE, LINE, VOLUME, Answer, Call, grid, normal

_PADDINGS = [0, 1, [1, 0], [1, 0, 0, 1], "SAME", "VALID"]
_2D, _3D = ["NCHW", "NHWC"], ["NCDHW", "NDHWC"]


def _windows() -> Iterator[Call]:
    pool = {"stride": [None, [2, 1]], "padding": _PADDINGS, "ceil_mode": BOTH}
    yield from grid("F.max_pool2d", IMAGE, [3, 2], data_format=_2D, **pool)
    yield from grid("F.max_pool2d", IMAGE, 3, return_mask=[True], **pool)
    yield from grid("F.avg_pool2d", IMAGE, [3, 2], exclusive=BOTH, data_format=_2D, **pool)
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
            data_format=_2D,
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


def _one_and_three_axes() -> Iterator[Call]:
    line = {"stride": [2], "padding": [1, [1, 0], "SAME"]}
    volume = {"stride": [[1, 2, 2]], "padding": [[1, 0, 1], [1, 0, 0, 1, 1, 1], "SAME"]}
    yield from grid("F.conv1d", LINE, normal(6, 2, 3), dilation=[1, 2], groups=[2], **line)
    yield from grid("F.conv1d", LINE, normal(3, 7, 2), normal(3), data_format=["NLC"], **line)
    yield from grid(
        "F.conv3d", VOLUME, normal(6, 1, 2, 3, 2), groups=[3], data_format=_3D, **volume
    )
    yield from grid("F.max_pool1d", LINE, 3, return_mask=BOTH, **line)
    yield from grid("F.max_pool3d", VOLUME, 3, return_mask=BOTH, **volume)
    yield from grid("F.avg_pool1d", LINE, 3, exclusive=BOTH, **line)
    yield from grid("F.avg_pool3d", VOLUME, 3, exclusive=BOTH, **volume)
    yield from grid("F.avg_pool3d", VOLUME, 2, padding=[0, 1], divisor_override=[5])
    yield from grid("F.max_pool1d", LINE, 2, ceil_mode=[True], return_mask=BOTH)
    yield from grid("F.avg_pool1d", LINE, 2, ceil_mode=[True], exclusive=BOTH)
    for op in ("F.max_pool3d", "F.avg_pool3d"):
        yield from grid(op, VOLUME, 2, ceil_mode=[True], data_format=_3D)


def _transposed() -> Iterator[Call]:
    image = "F.conv2d_transpose", IMAGE, normal(6, 2, 3, 2)
    yield from grid(*image, stride=[[2, 3]], padding=_PADDINGS, dilation=[1, [1, 2]])
    yield from grid(*image, stride=[2], output_padding=[[1, 0]], groups=[2, 6], data_format=_2D)
    yield from grid(*image, normal(2), stride=[2], output_size=[[15, 13], [16, 12]])
    yield from grid(*image, dilation=[3], output_padding=[1, 2])
    line = "F.conv1d_transpose", LINE, normal(4, 2, 3), normal(4)
    yield from grid(*line, stride=[2], padding=[[1, 2], "SAME"], output_padding=[0, 1], groups=[2])
    yield from grid(*line, stride=[3], dilation=[2], output_size=[25], groups=[2])
    volume = "F.conv3d_transpose", VOLUME, normal(3, 2, 2, 3, 2)
    paddings = [1, [1, 0, 0, 1, 1, 1], "SAME"]
    yield from grid(*volume, stride=[[1, 2, 3]], padding=paddings, groups=[3], data_format=_3D)


def _adaptive() -> Iterator[Call]:
    yield from grid("F.adaptive_avg_pool1d", LINE, output_size=[3, 9])
    yield from grid("F.adaptive_avg_pool3d", VOLUME, output_size=[2, [3, None, 4]], data_format=_3D)
    for rank, x in enumerate((LINE, IMAGE, VOLUME), 1):
        sizes = [1, 5, [3, None, 2][:rank]]
        yield from grid(f"F.adaptive_max_pool{rank}d", x, output_size=sizes, return_mask=[True])
    indices = np.arange(IMAGE.size, dtype=np.int32).reshape(IMAGE.shape) * 5 % 101
    unpool = {"stride": [None, 2], "padding": [0, [1, 0]]}
    yield from grid("F.max_unpool2d", IMAGE, indices, [2, 3], **unpool)
    yield from grid("F.max_unpool2d", IMAGE, indices, 2, output_size=[[15, 11], [2, 6, 13, 13]])
    yield from grid("F.max_unpool2d", IMAGE, indices // 9, 2, stride=[1])


CALLS = [*_windows(), *_one_and_three_axes(), *_transposed(), *_adaptive()]


def departures(call: Call, ours: Answer) -> dict[str, object]:
    """Why the two may differ on this call."""
    option = call.options.get
    is_same = option("padding") == "SAME"
    is_uneven = is_same or np.size(option("padding", 0)) == 2 * (call.args[0].ndim - 2)
    return {
        "SAME with dilation": is_same and option("dilation", 1) != 1,
        "SAME with a pool mask": is_same and option("return_mask"),
        "counting uneven padding": is_uneven and option("exclusive") is False,
        "divisor_override": option("divisor_override"),
        "a window that holds only padding": "max_pool" in call.op and ours[0][0].min() < -1e38,
        "an index that repeats": "unpool" in call.op and option("stride") == 1,
    }
