"""Records of the products."""

from typing import Any

import numpy as np

from jaxops._core.records import MATRIX_BATCH, B, Call, Record, Refusal, floats

_INNER = Refusal(Call(floats(2, 3), floats(2, 3)), ValueError, "but needs 3 to fit")


def _matmul(x: Any, y: Any, transpose_x: bool = False, transpose_y: bool = False) -> Any:
    return (x.mT if transpose_x and x.ndim > 1 else x) @ (y.mT if transpose_y and y.ndim > 1 else y)


def _einsum(equation: str, *operands: Any) -> Any:
    if equation == "i->ii":
        return np.diag(*operands)
    if equation == "...j->j":
        return operands[0].reshape(-1, operands[0].shape[-1]).sum(0)
    return np.einsum(equation, *operands)


def _cross(x: Any, y: Any, axis: int = 9) -> Any:
    product = np.cross(x * 1.0, y * 1.0, axis=x.shape.index(3) if axis == 9 else axis)
    return product != 0 if x.dtype == bool else product


def _tensordot(x: Any, y: Any, axes: Any = 2) -> Any:
    if isinstance(axes, int):
        return np.tensordot(x, y, axes)
    left, right = axes if isinstance(axes[0], list) else (axes, axes)
    left, right = left + right[len(left) :], right + left[len(right) :]
    for i, j in zip(left, right, strict=True):
        x, y = (
            np.repeat(x, y.shape[j], i) if x.shape[i] == 1 else x,
            np.repeat(y, x.shape[i], j) if y.shape[j] == 1 else y,
        )
    return np.tensordot(x, y, (left, right))


def _product(
    name: str, reference: Any, typical: Call, samples: list[Call], *refusals: Refusal
) -> Record:
    return Record(
        name,
        reference,
        typical,
        samples,
        refusals,
        large=[typical.at(MATRIX_BATCH)],
    )


RECORDS = [
    _product(
        "matmul",
        _matmul,
        Call(floats(B, 2, 3), floats(3, 4)),
        [
            Call(floats(2, 1, 3, 2), floats(3, 4, 3), True, True),
            Call(floats(3), floats(2, 3), True, True),
            Call(floats(2, 0), floats(0)),
        ],
        _INNER,
        Refusal(Call(floats(2, 1, 1), floats(3, 1, 1)), ValueError, "the batch of x"),
        Refusal(Call(floats(), floats(1)), ValueError, "at least 1-D"),
    ),
    _product("mm", _matmul, Call(floats(B, 3), floats(3, 2)), [], _INNER),
    _product(
        "bmm",
        _matmul,
        Call(floats(B, 2, 5), floats(B, 5, 2)),
        [],
        Refusal(Call(floats(2, 1, 1), floats(1, 1, 1)), ValueError, "along axis 0, but needs 2"),
    ),
    _product(
        "mv",
        _matmul,
        Call(floats(B, 3), floats(3)),
        [],
        Refusal(Call(floats(2, 2), floats(2, 1)), ValueError, "vec must be 1-D"),
    ),
    _product(
        "addmm",
        lambda base, x, y, beta=1, alpha=1: beta * base + alpha * (x * 1.0 @ y),
        Call(floats(2), floats(B, 3), floats(3, 2)),
        [Call(floats(2, 1), floats(2, 3), floats(3, 2), 0.5, -2)],
        Refusal(Call(floats(3), floats(2, 2), floats(2, 2)), ValueError, "cannot expand input"),
    ),
    _product(
        "dot",
        lambda x, y: np.einsum("...i,...i", x, y),
        Call(floats(B, 3), floats(B, 3)),
        [Call(floats(3), floats(3))],
        Refusal(Call(floats(2, 2), floats(2)), ValueError, "like x"),
    ),
    _product(
        "outer",
        np.outer,
        Call(floats(B), floats(3)),
        [Call(floats(2, 2), floats())],
        Refusal(Call(floats(2), "one"), TypeError, "y must be an array"),
    ),
    _product(
        "kron",
        np.kron,
        Call(floats(B, 2), floats(2, 3)),
        [Call(floats(3), floats(2, 1, 2)), Call(floats(), floats())],
        Refusal(Call(floats(2**16), floats(2**16)), ValueError, "limit"),
    ),
    _product(
        "tensordot",
        _tensordot,
        Call(floats(B, 2, 3), floats(2, 3, 2)),
        [
            Call(floats(3, 2, 4), floats(2, 3, 1), [[0, -1], [1]]),
            Call(floats(2, 3), floats(2, 3), [1, 0]),
            Call(floats(2), floats(3), 0),
        ],
        Refusal(Call(floats(2, 3), floats(2, 3), 1), ValueError, "must be equal or 1"),
        Refusal(Call(floats(2), floats(2, 2)), ValueError, "only 1 and 2 axes"),
        Refusal(Call(floats(2, 2), floats(2, 2), [[1, 0], [0]]), ValueError, "distinct axes"),
    ),
    _product(
        "cross",
        _cross,
        Call(floats(B, 3), floats(B, 3), 1),
        [Call(floats(2, 3, 3), floats(2, 3, 3))],
        Refusal(Call(floats(2), floats(2)), ValueError, "axis of size 3"),
        Refusal(Call(floats(3, 2), floats(3, 2), 1), ValueError, "but needs 3"),
    ),
    Record(
        "einsum",
        _einsum,
        Call("bij,jk->bk", floats(B, 2, 3), floats(3, 2)),
        [
            Call("...ii, ...J", floats(2, 1, 3, 3), floats(4, 2)),
            Call("ij,ij->i", floats(3, 2), floats(1, 2)),
            Call("i->ii", floats(3)),
            Call("...j->j", floats(2, 3, 2)),
        ],
        [
            Refusal(Call("ij,jk", floats(2, 3), floats(2, 3)), ValueError, "'j' has sizes 3 and 2"),
            Refusal(Call("ii", floats(1, 3)), ValueError, "'i' has sizes 1 and 3"),
            Refusal(Call("i->j", floats(2)), ValueError, "'j' in its result"),
            Refusal(Call("i,j", floats(2)), ValueError, "2 terms"),
            Refusal(Call("i", floats(2, 2)), ValueError, "operands[0] of shape (2, 2)"),
            Refusal(Call("i..", floats(2)), ValueError, "only letters"),
        ],
        large=[Call("ij,jk", floats(MATRIX_BATCH, 3), floats(3, 2))],
    ),
]
