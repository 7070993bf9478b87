"""The calls that are compared with Paddle: for each op, a cross product of its options."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

_RNG = np.random.default_rng(0)


class Call(NamedTuple):
    """An op's name below `paddle` and `jaxops`, and its arguments."""

    op: str
    args: tuple[Any, ...]
    options: dict[str, Any]


def _grid(op: str, *args: Any, **choices: list[Any]) -> Iterator[Call]:
    for values in itertools.product(*choices.values()):
        yield Call(
            op.replace("F.", "nn.functional."), args, dict(zip(choices, values, strict=True))
        )


def _normal(*shape: int) -> np.ndarray:
    return _RNG.standard_normal(shape)


def _probabilities(*shape: int) -> np.ndarray:
    return _RNG.uniform(0.05, 0.95, shape)


_BOTH = [False, True]
_REDUCTIONS = ["mean", "sum", "none"]
_LINE, _IMAGE, _VOLUME = _normal(2, 4, 7), _normal(2, 6, 7, 6), _normal(1, 3, 4, 5, 3)
_LAYOUTS = [(_LINE, ["NCW", "NWC"]), (_IMAGE, ["NCHW", "NHWC"]), (_VOLUME, ["NCDHW", "NDHWC"])]
_PADDINGS = [0, 1, [1, 0], [1, 0, 0, 1], "SAME", "VALID"]


def _resizing() -> Iterator[Call]:
    for (x, formats), linear in zip(_LAYOUTS, ["linear", "bilinear", "trilinear"], strict=True):
        rank = x.ndim - 2
        targets = [
            {"size": [[3, 11, 4][:rank], [13, 2, 7][:rank]]},
            {"scale_factor": [0.7, 2, 1.6, 1.1]},
        ]
        for target in targets:
            common = {**target, "data_format": formats}
            yield from _grid("F.interpolate", x, mode=["nearest", "area"], **common)
            yield from _grid(
                "F.interpolate", x, mode=[linear], align_corners=_BOTH, align_mode=[0, 1], **common
            )
            if rank == 2:
                yield from _grid(
                    "F.interpolate",
                    x,
                    mode=["bicubic", "bilinear"],
                    align_corners=_BOTH,
                    antialias=_BOTH,
                    **common,
                )
    modes = ["nearest", "bilinear", "bicubic"]
    factors = [0.7, [1.6, 2.5]]
    yield from _grid(
        "F.interpolate", _IMAGE, scale_factor=factors, mode=modes, recompute_scale_factor=_BOTH
    )
    yield from _grid("F.upsample", _IMAGE, scale_factor=factors, mode=modes)
    yield from _grid("F.interpolate", _normal(1, 1, 14, 26), size=[[46, 22], [82, 74], [6, 94]])
    yield from _grid(
        "F.adaptive_avg_pool2d",
        _IMAGE,
        output_size=[1, 3, [4, None], [9, 5]],
        data_format=["NCHW", "NHWC"],
    )


def _sampling() -> Iterator[Call]:
    for x, points in ((_IMAGE, _normal(2, 5, 4, 2)), (_VOLUME, _normal(1, 3, 4, 2, 3))):
        yield from _grid(
            "F.grid_sample",
            x,
            1.5 * points,
            mode=["bilinear", "nearest"],
            padding_mode=["zeros", "border", "reflection"],
            align_corners=_BOTH,
        )
    for theta, shape in ((_normal(2, 2, 3), [2, 1, 4, 5]), (_normal(2, 3, 4), [2, 1, 2, 4, 3])):
        yield from _grid("F.affine_grid", theta, shape, align_corners=_BOTH)


def _padding() -> Iterator[Call]:
    for (x, formats), sizes in zip(_LAYOUTS, [2, 4, 6], strict=True):
        formats = [name.replace("W", "L") for name in formats] if x.ndim == 3 else formats
        modes = ["constant", "reflect", "replicate", "circular"]
        margins = [1, 2, 0, 1, 2, 1][:sizes]
        yield from _grid("F.pad", x, margins, mode=modes, value=[1.5], data_format=formats)
        yield from _grid("F.pad", x, [1, 0, 0, 2, *margins], pad_from_left_axis=_BOTH)
    yield from _grid("F.pad", _IMAGE, pad=[[1, 2], [1, 2, 0, 1, 1, 0], [-1, 2, 1, -2]])


def _windows() -> Iterator[Call]:
    pool = {"stride": [None, [2, 1]], "padding": _PADDINGS, "ceil_mode": _BOTH}
    formats = ["NCHW", "NHWC"]
    yield from _grid("F.max_pool2d", _IMAGE, [3, 2], data_format=formats, **pool)
    yield from _grid("F.max_pool2d", _IMAGE, 3, return_mask=[True], **pool)
    yield from _grid("F.avg_pool2d", _IMAGE, [3, 2], exclusive=_BOTH, data_format=formats, **pool)
    yield from _grid("F.avg_pool2d", _IMAGE, 3, divisor_override=[5], **pool)
    for groups in (1, 2, 6):
        yield from _grid(
            "F.conv2d",
            _IMAGE,
            _normal(6, 6 // groups, 3, 2),
            _normal(6),
            stride=[1, [2, 3]],
            padding=_PADDINGS,
            dilation=[1, [1, 2]],
            groups=[groups],
            data_format=formats,
        )
    pairs = [[0, 0], [0, 0], [1, 2], [0, 1]]
    yield from _grid("F.conv2d", _IMAGE, _normal(2, 6, 3, 3), padding=[pairs])
    steps = {"strides": [1, [3, 2]], "paddings": [0, [1, 2], [1, 0, 2, 1]], "dilations": [1, 2]}
    for call in _grid("F.unfold", _IMAGE, [3, 2], **steps):
        yield call
        strides, paddings, dilation = (np.resize(v, 4) for v in call.options.values())
        spare = np.array([7, 6]) + paddings[:2] + paddings[2:] - dilation[0] * np.array([2, 1]) - 1
        columns = _normal(2, 12, np.prod(spare // strides[:2] + 1))
        yield Call("nn.functional.fold", (columns, [7, 6], [3, 2]), call.options)


def _classifying() -> Iterator[Call]:
    scores, labels, soft = (
        _probabilities(5, 4),
        np.array([0, 3, 2, 2, 1]),
        _RNG.dirichlet([1] * 4, 5),
    )
    common = {"weight": [None, _probabilities(4)], "reduction": _REDUCTIONS}
    kinds = {"use_softmax": _BOTH, "label_smoothing": [0.0, 0.2], **common}
    for label in (labels, labels[:, None]):
        yield from _grid("F.cross_entropy", scores, label, ignore_index=[-100, 2], **kinds)
    yield from _grid("F.cross_entropy", scores, np.array([0, -100, 2, 2, 1]), **common)
    yield from _grid("F.cross_entropy", scores, soft, soft_label=[True], **kinds)
    pixels, classes = _normal(2, 4, 3, 2), _RNG.integers(0, 4, (2, 3, 2))
    yield from _grid("F.cross_entropy", pixels, classes, axis=[1], ignore_index=[-100, 2], **common)
    for x, label in ((scores, labels), (pixels, classes)):
        yield from _grid("F.nll_loss", x, label, ignore_index=[-100, 2], **common)
    op = "F.softmax_with_cross_entropy"
    yield from _grid(op, scores, labels[:, None], ignore_index=[-100, 2], return_softmax=_BOTH)
    yield from _grid(op, scores, soft, soft_label=[True])
    yield from _grid(op, scores.T, soft.T, soft_label=[True], axis=[0])
    yield from _grid(
        "F.label_smooth", soft, prior_dist=[None, _probabilities(1, 4)], epsilon=[0.1, 0.6]
    )


def _other_losses() -> Iterator[Call]:
    x, y, p, q = _normal(5, 4), _normal(5, 4), _probabilities(5, 4), _probabilities(5, 4)
    each, weights = {"reduction": _REDUCTIONS}, [None, _probabilities(4)]
    yield from _grid("F.binary_cross_entropy", p, q, weight=weights, **each)
    yield from _grid(
        "F.binary_cross_entropy_with_logits", x, q, weight=weights, pos_weight=weights, **each
    )
    focal = {"normalizer": [None, _probabilities(1)], "alpha": [0.25, 0.8], "gamma": [2.0, 0.5]}
    yield from _grid("F.sigmoid_focal_loss", x, q, **focal, **each)
    yield from _grid("F.kl_div", x, q, reduction=[*_REDUCTIONS, "batchmean"], log_target=_BOTH)
    yield from _grid("F.smooth_l1_loss", x, y, delta=[1.0, 0.4], is_huber=_BOTH, **each)
    yield from _grid("F.margin_ranking_loss", x, y, np.sign(p - q), margin=[0.0, 0.5], **each)
    for op in ("F.mse_loss", "F.l1_loss"):
        yield from _grid(op, x, y, **each)
    yield from _grid("F.log_loss", *(a[:, :1].astype("f") for a in (p, q)), epsilon=[1e-4, 0.1])


def _layers() -> Iterator[Call]:
    keep = (_probabilities(2, 1, 3, 5) < 0.7) | (np.arange(5) == 0)
    for heads in (4, 2, 1):
        operands = _normal(2, 3, 4, 8), _normal(2, 5, heads, 8), _normal(2, 5, heads, 8)
        for masking in ({"attn_mask": [None, keep, _normal(2, 4, 3, 5)]}, {"is_causal": [True]}):
            yield from _grid(
                "F.scaled_dot_product_attention", *operands, scale=[None, 0.7], **masking
            )
    yield from _grid(
        "F.embedding",
        np.array([[0, 3, 3], [4, 3, 1]]),
        _normal(5, 4),
        padding_idx=[None, 1, -1],
        scale_grad_by_freq=_BOTH,
    )
    yield from _grid("F.layer_norm", _LINE, 7, weight=[None, _normal(7)], bias=[None, _normal(7)])
    yield from _grid("F.layer_norm", _LINE, [4, 7], _normal(28), _normal(28), epsilon=[1e-5, 0.5])


def _kinks() -> Iterator[Call]:
    corners = np.array([-7.0, -3, -1, 0, 0.5, 3, 6, 25])
    for name in ("relu", "relu6", "leaky_relu", "elu", "selu", "hardswish", "softplus", "tanh"):
        yield from _grid(f"F.{name}", corners)
    yield from _grid("F.selu", corners, scale=[1.5], alpha=[0.3])
    yield from _grid("F.hardsigmoid", corners, slope=[0.5], offset=[0.5])
    for name in ("abs", "cosh", "sinh"):
        yield from _grid(name, corners)


def _matrices() -> Iterator[Call]:
    x = _normal(3, 4, 4)
    for op in ("norm", "linalg.norm"):
        orders = [None, "fro", 1, -1, 2, -2, np.inf, -np.inf]
        yield from _grid(op, x, p=orders, axis=[None, 1, [2, 0]], keepdim=_BOTH)
    yield from _grid("norm", x, p=[0, 0.5, 3], axis=[None, -1])
    yield from _grid("norm", x, p=["nuc"], axis=[[1, 2]], keepdim=_BOTH)
    yield from _grid("cholesky", x @ x.mT + np.eye(4), upper=_BOTH)
    yield from _grid("trace", x, offset=[0, 1, -2, 9], axis1=[0, -1], axis2=[1])
    yield from _grid("lerp", x, _normal(4), weight=[0.25, _normal(4, 1)])
    yield from _grid("view_as", x, np.zeros((6, 8), np.int64))
    yield from _grid("as_complex", _normal(3, 2))
    yield from _grid("as_real", _normal(3) + 1j * _normal(3))


CALLS = [
    call
    for part in (
        _resizing,
        _sampling,
        _padding,
        _windows,
        _classifying,
        _other_losses,
        _layers,
        _kinks,
        _matrices,
    )
    for call in part()
]
