"""Records of the layers."""

from typing import Any

import numpy as np

from jaxops._core.records import (
    MATRIX_BATCH,
    REAL_ONLY,
    UNORDERED,
    B,
    Call,
    Record,
    Refusal,
    between,
    flags,
    floats,
    integers,
)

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


def _layer_norm(x: Any, sizes: Any, weight: Any = 1, bias: Any = 0, epsilon: float = 1e-5) -> Any:
    rows = x.reshape(-1, np.prod(sizes)) * 1.0
    rows = (rows - rows.mean(1, keepdims=True)) / np.sqrt(rows.var(1, keepdims=True) + epsilon)
    return (rows * np.ravel(weight) + np.ravel(bias)).reshape(x.shape)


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


_HEADS = floats(1, 2, 2, 2)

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
        exceptions={"sharing": "each item has its own scores, which are as large as the mask"},
        largest=1e18,  # Its scores are a matrix product.
    ),
]
