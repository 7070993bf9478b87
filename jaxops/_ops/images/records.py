"""Records of the image ops. The NumPy references take channels first, and a pad pair per axis."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxops._core.records import REAL_ONLY, B, Call, Record, Refusal, between, floats
from jaxops._ops.images.grids import affine_grid
from jaxops._ops.images.shuffling import temporal_shift

IMAGES = floats(B, 2, 4, 5)
SMALL = floats(1, 1, 3, 3)
FLAT = Refusal(Call(floats(3, 3), 2), ValueError, "x must be")


def _in_any_format(reference: Callable[..., Any]) -> Callable[..., Any]:
    def call(x: Any, *args: Any, data_format: str = "NC", **options: Any) -> Any:
        if data_format.startswith("NC"):
            return reference(x, *args, **options)
        return np.moveaxis(reference(np.moveaxis(x, -1, 1), *args, **options), 1, -1)

    return call


def _pad(x: Any, pad: Any, mode: str = "constant", value: Any = 0) -> Any:
    pairs = np.reshape(pad, (-1, 2))
    pairs = (
        pairs if len(pairs) == x.ndim else np.pad(pairs[::-1], ((x.ndim - len(pairs), 0), (0, 0)))
    )
    options: Any = {"mode": {"replicate": "edge", "circular": "wrap"}.get(mode, mode)}
    x = np.pad(
        x, np.maximum(pairs, 0), **({"constant_values": value} if mode == "constant" else options)
    )
    return x[tuple(slice(max(-a, 0), b if b < 0 else None) for a, b in pairs)]


def _resized_row(row: Any, new: int, mode: str, align_corners: bool) -> Any:
    old, index = len(row), np.arange(new)
    if mode == "nearest":
        return row[index * old // new]
    if mode == "area":
        return np.array([row[i * old // new : -(-(i + 1) * old // new)].mean() for i in index])
    at = np.linspace(0, old - 1, new) if align_corners else (index + 0.5) * old / new - 0.5
    return np.interp(at, np.arange(old), row)


def interpolate(
    x: Any,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool = False,
) -> Any:
    size = size or [n * scale_factor for n in x.shape[2:]]
    if not x.size:
        return np.zeros((*x.shape[:2], *size))
    for axis, new in enumerate(size, 2):
        x = np.apply_along_axis(_resized_row, axis, x * 1.0, new, mode, align_corners)
    return x


def _grid_sample(
    x: Any,
    grid: Any,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = True,
) -> Any:
    result = np.zeros((*x.shape[:2], *grid.shape[1:-1]), (x * 1.0).dtype)
    sizes = np.array(x.shape[2:])
    for n, *index in np.ndindex(grid.shape[:-1]):
        point = grid[(n, *index)][::-1] * 1.0
        if padding_mode == "reflection":
            point = np.arcsin(np.sin(point * np.pi / 2)) * 2 / np.pi
        at = (point + 1) * (sizes - 1) / 2 if align_corners else ((point + 1) * sizes - 1) / 2
        at = at if padding_mode == "zeros" else np.clip(at, 0, sizes - 1)
        for pixel in np.ndindex(*sizes):
            weight = np.maximum(
                1 - abs((np.round(at) if mode == "nearest" else at) - pixel), 0
            ).prod()
            result[(n, ..., *index)] += weight * x[(n, ..., *pixel)] if weight else 0
    return result


def _affine_grid(theta: Any, shape: Any, align_corners: bool = True) -> Any:
    axes = (
        np.linspace(-1, 1, n) * (1 if align_corners else 1 - 1 / n) * (n > 1) for n in shape[2:]
    )
    points = np.stack([*np.meshgrid(*axes, indexing="ij")[::-1], np.ones(shape[2:])], -1)
    return np.einsum("nij,...j->n...i", theta, points)


def _with_batch(function: Callable[..., Any]) -> Callable[..., Any]:
    """None as the first size stands for the batch of `theta`, which the audit varies."""
    return lambda theta, shape, *args: function(
        theta, [shape[0] or theta.shape[0], *shape[1:]], *args
    )


def _pixel_shuffle(x: Any, r: int) -> Any:
    n, c, h, w = x.shape
    y = np.zeros((n, c // r**2, h * r, w * r), x.dtype)
    for i, j in np.ndindex(r, r):
        y[:, :, i::r, j::r] = x[:, i * r + j :: r * r]
    return y


def _pixel_unshuffle(x: Any, r: int) -> Any:
    planes = [x[:, c, i::r, j::r] for c, i, j in np.ndindex(x.shape[1], r, r)]
    return np.stack(planes, 1)


def _channel_shuffle(x: Any, groups: int) -> Any:
    size = x.shape[1] // groups
    return x[:, [group * size + i for i in range(size) for group in range(groups)]]


def _temporal_shift(x: Any, frames: int, ratio: float = 0.25) -> Any:
    y, one, two = x.copy(), int(x.shape[1] * ratio), int(2 * x.shape[1] * ratio)
    for i in range(len(x)):
        y[i, :one] = x[i - 1, :one] if i % frames else 0
        y[i, one:two] = x[i + 1, one:two] if (i + 1) % frames else 0
    return y


def _on_clips(function: Callable[..., Any]) -> Callable[..., Any]:
    """A 5-D `x` has an axis of clips, so that the audit varies their number and not the frames'."""

    def call(x: Any, *args: Any, **options: Any) -> Any:
        frames = x.reshape(x.shape[0] * x.shape[1], *x.shape[2:]) if x.ndim == 5 else x
        return function(frames, *args, **options)

    return call


def image_op(
    name: str, reference: Any, typical: Call, samples: list[Call], *refusals: Refusal, **more: Any
) -> Record:
    return Record(
        f"nn.functional.{name}", _in_any_format(reference), typical, samples, refusals, **more
    )


RECORDS = [
    image_op(
        "pad",
        _pad,
        Call(IMAGES, [1, 2, 3, 0], "reflect"),
        [
            Call(floats(2, 3), [1, 0, -1, 2], "constant", floats()),
            Call(floats(1, 3, 2), [-1, 4], "replicate", data_format="NLC"),
            Call(floats(1, 1, 2), [5, 1], "circular"),
        ],
        Refusal(Call(SMALL, [3, 0, 0, 0], "reflect"), ValueError, "shorter than the axis"),
        Refusal(Call(floats(2), [1]), ValueError, "pairs"),
        Refusal(Call(floats(2), [-2, -1]), ValueError, "removes more"),
        Refusal(Call(floats(0), [1, 0], "circular"), ValueError, "nothing to repeat"),
    ),
    image_op(
        "interpolate",
        interpolate,
        Call(IMAGES, [7, 3], mode="bilinear"),
        [
            Call(floats(1, 3, 2), [5], mode="linear", align_corners=True, data_format="NWC"),
            Call(floats(1, 1, 2, 3, 2), [3, 2, 5], mode="trilinear"),
            Call(floats(1, 1, 40), [3], mode="area"),
        ],
        FLAT,
        Refusal(Call(SMALL), ValueError, "exactly one of size and scale_factor"),
        Refusal(Call(SMALL, [2]), ValueError, "size must be one integer or a list of 2"),
        Refusal(Call(SMALL, 2, mode="linear"), ValueError, "must be 3-D"),
        Refusal(Call(SMALL, 2, align_corners=True), ValueError, "no meaning"),
        Refusal(Call(SMALL, 2, antialias=True), ValueError, "antialias is for"),
        Refusal(Call(SMALL, scale_factor=0.1), ValueError, "the result"),
    ),
    image_op(
        "upsample",
        interpolate,
        Call(IMAGES, scale_factor=2),
        [Call(SMALL, [2, 5])],
        FLAT,
    ),
    image_op(
        "grid_sample",
        _grid_sample,
        Call(floats(B, 2, 2, 3), between(-1.3, 1.6, B, 2, 2, 2)),
        [
            Call(SMALL, floats(1, 3, 3, 2), "nearest", "border", False),
            Call(
                floats(1, 2, 2, 3, 2),
                between(-5, 5, 1, 2, 2, 2, 3),
                "bilinear",
                "reflection",
                False,
            ),
        ],
        Refusal(Call(SMALL, floats(1, 2, 2, 3)), ValueError, "a coordinate along each"),
        Refusal(Call(SMALL, floats(2, 2, 2, 2)), ValueError, "for the images of x"),
        Refusal(Call(SMALL, floats(1, 1, 1, 2), "bicubic"), ValueError, "mode must be one of"),
        refuses={"complex64": "the grid holds coordinates"},
    ),
    image_op(
        "affine_grid",
        _with_batch(_affine_grid),
        Call(floats(B, 2, 3), [None, 1, 2, 3]),
        [Call(floats(1, 3, 4), [1, 1, 2, 1, 3], False)],
        Refusal(Call(floats(1, 2, 3), [2, 1, 2, 2]), ValueError, "theta must have shape (2, 2, 3)"),
        Refusal(Call(floats(1, 2, 3), [1, 2, 2]), ValueError, "4 or 5 sizes"),
        refuses=REAL_ONLY,
        adapter=_with_batch(affine_grid),
    ),
    image_op(
        "pixel_shuffle",
        _pixel_shuffle,
        Call(floats(B, 4, 1, 3), 2),
        [Call(floats(1, 2, 3, 18), 3, data_format="NHWC"), Call(floats(1, 8, 2, 3), 2)],
        FLAT,
        Refusal(Call(floats(1, 6, 1, 1), 2), ValueError, "6 channels, but needs a multiple of 4"),
        Refusal(Call(SMALL, 0), ValueError, "upscale_factor must be at least 1"),
    ),
    image_op(
        "pixel_unshuffle",
        _pixel_unshuffle,
        Call(floats(B, 2, 2, 4), 2),
        [Call(floats(1, 6, 9, 2), 3, data_format="NHWC")],
        FLAT,
        Refusal(Call(floats(1, 1, 2, 3), 2), ValueError, "3 columns, but needs a multiple of 2"),
    ),
    image_op(
        "channel_shuffle",
        _channel_shuffle,
        Call(floats(B, 6, 1, 2), 2),
        [Call(floats(1, 2, 1, 6), 3, data_format="NHWC")],
        FLAT,
        Refusal(Call(floats(1, 3, 2, 2), 2), ValueError, "3 channels, but needs a multiple of 2"),
    ),
    Record(
        "nn.functional.temporal_shift",
        _on_clips(_in_any_format(_temporal_shift)),
        Call(floats(B, 3, 4, 1, 2), 3),
        [Call(floats(4, 1, 2, 7), 2, 0.4, data_format="NHWC"), Call(floats(2, 3, 1, 1), 1, 0.5)],
        [
            FLAT,
            Refusal(Call(SMALL, 2), ValueError, "1 frames, but needs a multiple of 2"),
            Refusal(Call(SMALL, 1, 0.75), ValueError, "between 0 and 0.5"),
        ],
        adapter=_on_clips(temporal_shift),
    ),
]
