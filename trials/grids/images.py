"""Resizing, sampling and padding."""

from collections.abc import Iterator

from trials.calls import BOTH, IMAGE, LINE, VOLUME, Answer, Call, grid, normal

_LAYOUTS = [(LINE, ["NCW", "NWC"]), (IMAGE, ["NCHW", "NHWC"]), (VOLUME, ["NCDHW", "NDHWC"])]


def _resizing() -> Iterator[Call]:
    for (x, formats), linear in zip(_LAYOUTS, ["linear", "bilinear", "trilinear"], strict=True):
        rank = x.ndim - 2
        targets = [
            {"size": [[3, 11, 4][:rank], [13, 2, 7][:rank]]},
            {"scale_factor": [0.7, 2, 1.6, 1.1]},
        ]
        for target in targets:
            common = {**target, "data_format": formats}
            yield from grid("F.interpolate", x, mode=["nearest", "area"], **common)
            yield from grid(
                "F.interpolate", x, mode=[linear], align_corners=BOTH, align_mode=[0, 1], **common
            )
            if rank == 2:
                yield from grid(
                    "F.interpolate",
                    x,
                    mode=["bicubic", "bilinear"],
                    align_corners=BOTH,
                    antialias=BOTH,
                    **common,
                )
    modes = ["nearest", "bilinear", "bicubic"]
    factors = [0.7, [1.6, 2.5]]
    yield from grid(
        "F.interpolate", IMAGE, scale_factor=factors, mode=modes, recompute_scale_factor=BOTH
    )
    yield from grid("F.upsample", IMAGE, scale_factor=factors, mode=modes)
    yield from grid("F.interpolate", normal(1, 1, 14, 26), size=[[46, 22], [82, 74], [6, 94]])
    yield from grid(
        "F.adaptive_avg_pool2d",
        IMAGE,
        output_size=[1, 3, [4, None], [9, 5]],
        data_format=["NCHW", "NHWC"],
    )


def _sampling() -> Iterator[Call]:
    for x, points in ((IMAGE, normal(2, 5, 4, 2)), (VOLUME, normal(1, 3, 4, 2, 3))):
        yield from grid(
            "F.grid_sample",
            x,
            1.5 * points,
            mode=["bilinear", "nearest"],
            padding_mode=["zeros", "border", "reflection"],
            align_corners=BOTH,
        )
    for theta, shape in ((normal(2, 2, 3), [2, 1, 4, 5]), (normal(2, 3, 4), [2, 1, 2, 4, 3])):
        yield from grid("F.affine_grid", theta, shape, align_corners=BOTH)


def _padding() -> Iterator[Call]:
    for (x, formats), sizes in zip(_LAYOUTS, [2, 4, 6], strict=True):
        formats = [name.replace("W", "L") for name in formats] if x.ndim == 3 else formats
        modes = ["constant", "reflect", "replicate", "circular"]
        margins = [1, 2, 0, 1, 2, 1][:sizes]
        yield from grid("F.pad", x, margins, mode=modes, value=[1.5], data_format=formats)
        yield from grid("F.pad", x, [1, 0, 0, 2, *margins], pad_from_left_axis=BOTH)
    yield from grid("F.pad", IMAGE, pad=[[1, 2], [1, 2, 0, 1, 1, 0], [-1, 2, 1, -2]])


CALLS = [*_resizing(), *_sampling(), *_padding()]


def departures(call: Call, ours: Answer) -> dict[str, object]:
    """Why the two may differ on this call."""
    option = call.options.get
    is_last = option("data_format", "").endswith("C")
    return {"area mode with the channels last": option("mode") == "area" and is_last}
