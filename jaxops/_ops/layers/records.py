"""Records of the layers."""

from typing import Any

import jax
import numpy as np

from jaxops._core.records import (
    MATRIX_BATCH,
    UNORDERED,
    B,
    Call,
    Record,
    Refusal,
    flags,
    floats,
    integers,
)
from jaxops._ops.layers.dropout import dropout, dropout2d

_BAD_IDS: list[Any] = [
    (np.array([4]), IndexError, "x holds 4"),
    (np.array([-1]), IndexError, "x holds -1"),
    (floats(2), TypeError, "integer dtype"),
]


def _embedding(
    x: Any,
    weight: Any,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
) -> Any:
    rows = weight[x]
    if padding_idx is not None:
        rows[x == padding_idx % len(weight)] = 0
    return (
        rows * np.minimum(max_norm / np.linalg.norm(rows, norm_type, -1, True), 1)
        if max_norm
        else rows
    )


def _seeded(function: Any) -> Any:
    return lambda *args, **options: function(*args, **{"key": jax.random.key(0), **options})


def _dropout(
    x: Any, p: float = 0.5, axis: Any = None, training: bool = True, mode: str = "upscale_in_train"
) -> Any:
    upscales = mode == "upscale_in_train"
    if not training:
        return x * (1.0 if upscales else 1 - p)
    axes = range(x.ndim) if axis is None else np.ravel(axis) % x.ndim
    shape = [size if i in axes else 1 for i, size in enumerate(x.shape)]
    draws = np.asarray(jax.random.uniform(jax.random.key(0), shape, np.float32))
    return np.where(draws < 1 - p, x / (1 - p if upscales else 1.0), 0)


def _dropout2d(x: Any, p: float = 0.5, training: bool = True, data_format: str = "NCHW") -> Any:
    return _dropout(x, p, [0, data_format.index("C")], training)


def _attention(
    q: Any, k: Any, v: Any, mask: Any = None, is_causal: bool = False, scale: float | None = None
) -> Any:
    k, v = (np.repeat(x * 1.0, q.shape[-2] // x.shape[-2], -2) for x in (k, v))
    weights = np.exp(np.einsum("...qhd,...khd->...hqk", q, k) * (scale or q.shape[-1] ** -0.5))
    if mask is not None:
        weights = weights * (mask if mask.dtype == bool else np.exp(mask))
    weights = np.tril(weights) if is_causal else weights
    total = weights.sum(-1, keepdims=True)
    return np.einsum("...hqk,...khd->...qhd", weights / np.where(total == 0, 1, total), v)


_PAIRS, _FORMS, _HEADS = floats(2, 2), floats(2, 2, 2), floats(1, 2, 2, 2)

RECORDS = [
    Record(
        "nn.functional.linear",
        lambda x, weight, bias=0: x @ weight + bias,
        Call(floats(B, 3), floats(3, 2), floats(2)),
        [Call(floats(3), floats(3, 2)), Call(floats(2, 2, 0), floats(0, 3), floats(3))],
        [
            Refusal(Call(floats(3), floats(2, 3)), ValueError, "it is (in, out)"),
            Refusal(Call(floats(2), floats(2, 2), floats(3)), ValueError, "cannot expand bias"),
        ],
        large=[Call(floats(MATRIX_BATCH, 3), floats(3, 2), floats(2))],
    ),
    Record(
        "nn.functional.one_hot",
        lambda x, classes: np.eye(classes)[x],
        Call(integers(B, 2, below=4), 4),
        [Call(integers(below=2), 2)],
        [Refusal(Call(ids, 4), *rest) for ids, *rest in _BAD_IDS],
    ),
    Record(
        "nn.functional.embedding",
        _embedding,
        Call(integers(B, 2, below=4), floats(4, 3), -1),
        [
            Call(integers(6, below=4), floats(4, 3), None, 3.5, 1),
            Call(integers(below=2), floats(2, 0)),
        ],
        [
            *(Refusal(Call(ids, floats(4, 2)), *rest) for ids, *rest in _BAD_IDS),
            Refusal(Call([0], floats(4, 2), 4), ValueError, "padding_idx must lie"),
            Refusal(Call([0], floats(4, 2), sparse=True), ValueError, "dense"),
        ],
    ),
    Record(
        "nn.functional.bilinear",
        lambda x1, x2, weight, bias=0: np.einsum("ni,kij,nj->nk", x1 * 1.0, weight, x2) + bias,
        Call(floats(B, 2), floats(B, 3), floats(4, 2, 3), floats(1, 4)),
        [
            Call(floats(2, 3), floats(2, 2), floats(1, 3, 2)),
            Call(floats(2, 0), floats(2, 2), floats(3, 0, 2), floats(3)),
        ],
        [
            Refusal(Call(_PAIRS, floats(3, 2), _FORMS), ValueError, "to fit x1"),
            Refusal(Call(_PAIRS, floats(2, 3), _FORMS), ValueError, "(out, in1, in2)"),
            Refusal(
                Call(_PAIRS, _PAIRS, _FORMS, _PAIRS), ValueError, "bias must have shape (1, 2)"
            ),
        ],
        large=[Call(floats(MATRIX_BATCH, 2), floats(MATRIX_BATCH, 3), floats(4, 2, 3))],
    ),
    Record(
        "nn.functional.sequence_mask",
        lambda x, maxlen, dtype="int64": (np.arange(maxlen) < x[..., None]).astype(dtype),
        Call(integers(B, low=-1, below=6), 4),
        [Call(integers(2, 2, below=4), 3, "bool"), Call(integers(below=2), 0, "float32")],
        [
            Refusal(Call([1], -2), ValueError, "maxlen must be at least -1"),
            Refusal(Call([np.nan]), ValueError, "no largest length"),
            Refusal(Call([1], 2, "text"), TypeError, "dtype must be"),
        ],
    ),
    Record(
        "nn.functional.dropout",
        _dropout,
        Call(floats(B, 3), 0.25),
        [
            Call(floats(2, 3, 4), 0.5, [0, -1], mode="downscale_in_infer"),
            Call(floats(3), 0.25, training=False, mode="downscale_in_infer"),
            Call(floats(3), 1),
        ],
        [
            Refusal(Call(_PAIRS, key=None), ValueError, "Pass key=jax.random.key"),
            Refusal(Call(_PAIRS, key=0), TypeError, "key must be one random key"),
            Refusal(Call(_PAIRS, 1.5), ValueError, "p must lie between 0 and 1"),
            Refusal(Call(_PAIRS, axis=2), ValueError, "axis 2 is out of range"),
            Refusal(Call(_PAIRS, inplace=True), ValueError, "use the result"),
        ],
        adapter=_seeded(dropout),
    ),
    Record(
        "nn.functional.dropout2d",
        _dropout2d,
        Call(floats(B, 3, 1, 2), 0.25),
        [Call(floats(2, 2, 1, 3), data_format="NHWC"), Call(_HEADS, training=False)],
        [
            Refusal(Call(_HEADS, key=None), ValueError, "Pass key=jax.random.key"),
            Refusal(Call(_PAIRS), ValueError, "x must be 4-D"),
        ],
        adapter=_seeded(dropout2d),
    ),
    Record(
        "nn.functional.scaled_dot_product_attention",
        _attention,
        Call(floats(B, 3, 2, 2), floats(B, 3, 1, 2), floats(B, 3, 1, 3)),
        [
            Call(
                floats(2, 3, 4, 2),
                floats(2, 5, 2, 2),
                floats(2, 5, 2, 3),
                floats(4, 3, 5),
                is_causal=True,
                scale=0.3,
            ),
            Call(
                floats(2, 1, 2),
                floats(3, 1, 2),
                floats(3, 1, 2),
                np.array([[True, False, True], [False] * 3]),
            ),
        ],
        [
            Refusal(Call(floats(1, 2, 3, 2), _HEADS, _HEADS), ValueError, "a divisor of the 3"),
            Refusal(Call(_HEADS, _HEADS, floats(1, 3, 2, 2)), ValueError, "value must have shape"),
            Refusal(Call(_HEADS, _HEADS, _HEADS, flags(3)), ValueError, "cannot expand attn_mask"),
            Refusal(Call(_HEADS, _HEADS, _HEADS, [1, 0]), TypeError, "attn_mask must be boolean"),
            Refusal(Call(_HEADS, _HEADS, _HEADS, None, 0.1), ValueError, "dropout_key="),
        ],
        UNORDERED,
        large=[
            Call(floats(2, 301, 4, 9), floats(2, 530, 2, 9), floats(2, 530, 2, 5), flags(301, 530))
        ],
        largest=1e18,  # Its scores are a matrix product.
    ),
]
