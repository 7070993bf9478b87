"""Records of the ops on diagonals and triangles."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxops._core.records import B, Call, Record, Refusal, flags, floats
from jaxops._ops.shape import triangle_indices


def _diag(x: Any, offset: int = 0, padding_value: Any = 0) -> Any:
    if x.ndim == 2:
        return np.diag(x, offset)
    return np.where(np.diag(np.ones(len(x), bool), offset), np.diag(x, offset), padding_value)


def _diag_embed(x: Any, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Any:
    side, steps = x.shape[-1] + abs(offset), np.arange(x.shape[-1])
    matrices = np.zeros((*x.shape[:-1], side, side), x.dtype)
    matrices[..., steps + max(-offset, 0), steps + max(offset, 0)] = x
    return np.moveaxis(matrices, (-2, -1), (dim1, dim2))


def _triangle_indices(name: str) -> Record:
    def rows_from_array(function: Callable[..., Any]) -> Callable[..., Any]:
        """Let an array supply the number of rows, so that the audit can vary it."""
        return lambda row, *args: function(row.shape[0] if hasattr(row, "shape") else row, *args)

    def reference(row: int, col: int | None, offset: int = 0, dtype: Any = None) -> Any:
        return np.stack(getattr(np, name)(row, offset, col))

    return Record(
        name,
        rows_from_array(reference),
        Call(flags(B), 3, -1),
        [Call(3, None, 1), Call(2, 5, -9, "int8")],
        [
            Refusal(Call(2, -1), ValueError, "col must be at least 0"),
            Refusal(Call(2, 2, 0, "float32"), TypeError, "must be an integer dtype"),
            Refusal(Call(200, 2, 0, "int8"), ValueError, "holds 199"),
            Refusal(Call(2**17, 2**17), ValueError, "limit"),
        ],
        adapter=rows_from_array(getattr(triangle_indices, name)),
    )


_VECTOR = Refusal(Call(floats(3)), ValueError, "x must be at least 2-D")

RECORDS = [
    *(
        Record(
            name, getattr(np, name), Call(floats(B, 3), 1), [Call(floats(2, 3, 2), -1)], [_VECTOR]
        )
        for name in ("tril", "triu")
    ),
    Record(
        "diag",
        _diag,
        Call(floats(B), -1),
        [Call(floats(2), 1, floats()), Call(floats(3, 4), 2)],
        [Refusal(Call(floats(1, 1, 1)), ValueError, "1-D or 2-D")],
    ),
    *(
        Record(
            name,
            getattr(np, name),
            Call(floats(B, 3, 4), 1, 1, 2),
            [Call(floats(3, 2, 4), -1, -1, 0), Call(floats(2, 2), 5)],
            [_VECTOR, Refusal(Call(floats(2, 2), 0, 1, -1), ValueError, "must differ")],
        )
        for name in ("diagonal", "trace")
    ),
    Record(
        "diag_embed",
        _diag_embed,
        Call(floats(B, 2), 1),
        [Call(floats(2, 3), -1, 2, 0)],
        [Refusal(Call(floats(2), 0, 1, -1), ValueError, "dim1 and dim2 must differ")],
    ),
    *map(_triangle_indices, ("tril_indices", "triu_indices")),
]
