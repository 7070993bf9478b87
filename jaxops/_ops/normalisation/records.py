"""Records of the normalisation layers."""

from typing import Any

import numpy as np

from jaxops._core.records import REAL_ONLY, B, Call, Record, Refusal, between, floats


def _layer_norm(x: Any, sizes: Any, weight: Any = 1, bias: Any = 0, epsilon: float = 1e-5) -> Any:
    rows = x.reshape(-1, np.prod(sizes)) * 1.0
    rows = (rows - rows.mean(1, keepdims=True)) / np.sqrt(rows.var(1, keepdims=True) + epsilon)
    return (rows * np.ravel(weight) + np.ravel(bias)).reshape(x.shape)


def _rms_norm(x: Any, sizes: Any, weight: Any = 1, eps: float = 1e-5) -> Any:
    rows = x.reshape(-1, np.prod(sizes)) * 1.0
    factor = ((rows**2).mean(1, keepdims=True) + eps) ** -0.5
    y = rows * factor * np.ravel(weight)
    return y.reshape(x.shape), factor.reshape(x.shape[: -np.size(sizes)])


def _channel_axis(data_format: str) -> int:
    return 1 if data_format[1] == "C" else -1


def _affine(x: Any, weight: Any, bias: Any) -> Any:
    return x * (1 if weight is None else weight) + (0 if bias is None else bias)


def _batch_norm(
    x: Any,
    mean: Any,
    var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    data_format: str = "NCHW",
    use_global_stats: bool | None = None,
    return_statistics: bool = False,
    per_item: bool = False,
) -> Any:
    x, running = np.moveaxis(x * 1.0, _channel_axis(data_format), -1), [mean, var]
    if x.size and (training if use_global_stats is None else not use_global_stats):
        axes = tuple(range(int(per_item), x.ndim - 1))
        mean, var = x.mean(axes, keepdims=True), x.var(axes, keepdims=True)
        if return_statistics:
            pairs = zip(running, (mean, var), strict=True)
            running = [momentum * old + (1 - momentum) * new.mean(0).ravel() for old, new in pairs]
    y = _affine((x - mean) / np.sqrt(var + epsilon), weight, bias) if x.size else x
    y = np.moveaxis(y, -1, _channel_axis(data_format))
    return (y, *running) if return_statistics else y


def _instance_norm(
    x: Any,
    mean: Any = None,
    var: Any = None,
    weight: Any = None,
    bias: Any = None,
    use_input_stats: bool = True,
    *rest: Any,
    **options: Any,
) -> Any:
    options["per_item"] = True
    return _batch_norm(x, mean, var, weight, bias, use_input_stats, *rest, **options)


def _group_norm(
    x: Any,
    groups: int,
    epsilon: float = 1e-5,
    weight: Any = None,
    bias: Any = None,
    data_format: str = "NCHW",
) -> Any:
    x = np.moveaxis(x, _channel_axis(data_format), 1)
    x = _layer_norm(x, np.prod(x.shape[1:]) // groups, epsilon=epsilon)
    x = _affine(np.moveaxis(x, 1, -1), weight, bias)
    return np.moveaxis(x, -1, _channel_axis(data_format))


def _local_response_norm(
    x: Any,
    size: int,
    alpha: float = 1e-4,
    beta: float = 0.75,
    k: float = 1,
    data_format: str = "NCHW",
) -> Any:
    x = np.moveaxis(x * 1.0, _channel_axis(data_format), 0)
    sums = [(x[max(c - size // 2, 0) : c + (size + 1) // 2] ** 2).sum(0) for c in range(len(x))]
    y = x / (k + alpha * np.array(sums) / size) ** beta
    return np.moveaxis(y, 0, _channel_axis(data_format))


_X, _VECTOR = floats(2, 2, 3), floats(2)
_RUNNING = _VECTOR, between(0.5, 2, 2)
_WIDE = floats(11), between(0.5, 2, 11), floats(11), floats(11)

RECORDS = [
    Record(
        "nn.functional.layer_norm",
        _layer_norm,
        Call(floats(B, 5), 5, floats(5), floats(5)),
        [
            Call(floats(2, 2, 3), [2, 3], floats(6), floats(2, 3), 0.5),
            Call(between(100, 102, 2, 4), 4),
        ],
        [
            Refusal(Call(floats(2, 3), 2), ValueError, "last sizes of x"),
            Refusal(Call(floats(2, 3), 3, floats(2)), ValueError, "weight must have shape (3,)"),
        ],
        REAL_ONLY,
        large=[Call(floats(600, 203), 203, floats(203), floats(203))],
    ),
    Record(
        "nn.functional.rms_norm",
        _rms_norm,
        Call(floats(B, 5), 5, floats(5)),
        [Call(_X, [2, 3], floats(2, 3), 0.5), Call(floats(3), 3, eps=0)],
        [
            Refusal(Call(floats(2, 3), 2), ValueError, "last sizes of input"),
            Refusal(Call(floats(3), 3, eps=-1), ValueError, "eps must be at least 0"),
        ],
        REAL_ONLY,
        widens_half=True,
    ),
    Record(
        "nn.functional.batch_norm",
        _batch_norm,
        Call(floats(B, 2, 3), *_RUNNING, _VECTOR, _VECTOR, True, return_statistics=True),
        [
            Call(_X, *_RUNNING, _VECTOR, _VECTOR),
            Call(
                between(100, 102, 2, 3, 2),
                *_RUNNING,
                epsilon=0.5,
                data_format="NLC",
                use_global_stats=False,
                return_statistics=False,
            ),
        ],
        [
            Refusal(Call(_X, *_RUNNING, training=True), ValueError, "return_statistics=True"),
            Refusal(Call(_X, *_RUNNING, use_global_stats=False), ValueError, "return_statistics="),
            Refusal(Call(_X, floats(3), _VECTOR), ValueError, "running_mean must have shape (2,)"),
            Refusal(Call(_VECTOR, *_RUNNING), ValueError, "x must be at least 2-D"),
            Refusal(Call(_X, *_RUNNING, momentum=2), ValueError, "momentum must lie"),
        ],
        REAL_ONLY,
        large=[
            Call(floats(*shape), *_WIDE, True, data_format=layout, return_statistics=True)
            for shape, layout in (((20, 11, 403), "NCL"), ((20, 403, 11), "NLC"))
        ],
    ),
    Record(
        "nn.functional.instance_norm",
        _instance_norm,
        Call(floats(B, 2, 3), weight=_VECTOR, bias=_VECTOR),
        [
            Call(
                floats(2, 3, 2),
                *_RUNNING,
                None,
                None,
                True,
                0.7,
                0.5,
                "NLC",
                return_statistics=True,
            ),
            Call(_X, *_RUNNING, use_input_stats=False),
        ],
        [
            Refusal(Call(_X, use_input_stats=False), ValueError, "needs both running_mean"),
            Refusal(Call(_X, return_statistics=True), ValueError, "needs both"),
            Refusal(Call(_X, _VECTOR), ValueError, "pass those by keyword"),
            Refusal(Call(_X, bias=floats(3)), ValueError, "bias must have shape (2,)"),
        ],
        REAL_ONLY,
    ),
    Record(
        "nn.functional.group_norm",
        _group_norm,
        Call(floats(B, 4, 3), 2, 1e-5, floats(4), floats(4)),
        [Call(floats(2, 2, 2, 6), 3, 0.5, floats(6), None, "NHWC"), Call(floats(2, 3), 1)],
        [
            Refusal(Call(_X, 3), ValueError, "num_groups must divide the 2 channels"),
            Refusal(Call(_X, 2, _VECTOR), TypeError, "epsilon must be"),
            Refusal(Call(_X, 2, data_format="CHWN"), ValueError, "data_format must be one of"),
        ],
        REAL_ONLY,
    ),
    Record(
        "nn.functional.local_response_norm",
        _local_response_norm,
        Call(floats(B, 3, 2), 2, 0.5),
        [Call(floats(1, 2, 2, 3), 7, 2, 1.5, 0, "NHWC"), Call(floats(1, 10, 1), 18, 3, 0.25, 2)],
        [
            Refusal(Call(floats(2, 3), 3), ValueError, "x must be at least 3-D"),
            Refusal(Call(_X, 0), ValueError, "size must be at least 1"),
            Refusal(Call(_X, 3, k=-1), ValueError, "k must be at least 0"),
            Refusal(Call(_X, 3, 0, k=0), ValueError, "alpha and k are both 0"),
        ],
        REAL_ONLY,
    ),
]
