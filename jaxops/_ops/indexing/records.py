"""Records of the indexing ops. The references write one element at a time."""

from collections import defaultdict
from typing import Any

import numpy as np

from jaxops._core.records import UNORDERED, B, Call, Record, Refusal, floats, integers

_MERGES: dict[str, Any] = {
    "assign": lambda items: items[-1],
    "add": np.sum,
    "mul": np.prod,
    "multiply": np.prod,
    "mean": np.mean,
    "amax": np.max,
    "amin": np.min,
}


def _take_along_axis(arr: Any, indices: Any, axis: int, broadcast: bool = True) -> Any:
    if not broadcast:
        arr = arr[
            tuple(slice(None if i == axis % arr.ndim else n) for i, n in enumerate(indices.shape))
        ]
    return np.take_along_axis(arr, indices, axis)


def put_along_axis(
    arr: Any,
    indices: Any,
    values: Any,
    axis: int,
    reduce: str = "assign",
    include_self: bool = True,
    broadcast: bool = True,
) -> Any:
    """The reference for put_along_axis."""
    axis %= arr.ndim
    if broadcast:
        indices = np.broadcast_to(
            indices, (*arr.shape[:axis], indices.shape[axis], *arr.shape[axis + 1 :])
        )
    if broadcast or np.ndim(values) == 0:
        values = np.broadcast_to(values, indices.shape)
    arriving = defaultdict(list)
    for place in np.ndindex(indices.shape):
        slot = (*place[:axis], indices[place] % arr.shape[axis], *place[axis + 1 :])
        arriving[slot].append(values[place])
    result = arr.copy()
    for slot, items in arriving.items():
        result[slot] = _MERGES[reduce.lower()]([arr[slot], *items] if include_self else items)
    return result


def _take(x: Any, index: Any, axis: int = 0) -> Any:
    return np.take(x, index[:, 0] if index.ndim == 2 else index, axis)


def _gather_nd(x: Any, index: Any) -> Any:
    rows = [x[tuple(index[place])] for place in np.ndindex(index.shape[:-1])]
    return np.reshape(rows, index.shape[:-1] + x.shape[index.shape[-1] :])


def _scatter(x: Any, index: Any, updates: Any, overwrite: bool = True) -> Any:
    result = x.copy()
    result[index.ravel()] = 0
    for i, row in zip(index.ravel(), updates if index.ndim else [updates], strict=False):
        result[i] = row if overwrite else result[i] + row
    return result


def _scatter_nd_add(x: Any, index: Any, updates: Any) -> Any:
    result = x.copy()
    for place in np.ndindex(index.shape[:-1]):
        result[tuple(index[place])] += updates[place]
    return result


def _index_add(x: Any, index: Any, axis: int, value: Any, alpha: Any = None) -> Any:
    result = x.copy()
    scaled = value if alpha is None else alpha * value
    np.add.at(np.moveaxis(result, axis, 0), index, np.moveaxis(scaled, axis, 0))
    return result


def _topk(x: Any, k: int, axis: int = -1, largest: bool = True) -> Any:
    if x.ndim == 0:
        return x, np.array(0)
    keys = np.where(np.isnan(x), np.inf, x) * (-1.0 if largest else 1.0)
    order = np.take(np.argsort(keys, axis, kind="stable"), np.arange(k), axis)
    return np.take_along_axis(x, order, axis), order


_BAD = np.array([3])
_OUT_OF_RANGE = "holds 3, which is out of range"

RECORDS = [
    Record(
        "take_along_axis",
        _take_along_axis,
        Call(floats(B, 3), integers(B, 5, low=-3, below=3), 1),
        [
            Call(floats(4, 1, 3), integers(2, 5, 1, below=4), 0),
            Call(floats(4, 3, 5), integers(2, 1, 6, below=5), -1, False),
            Call(floats(2, 3), integers(2, 0, below=3), 1),
        ],
        [
            Refusal(Call(floats(3), _BAD, 0), IndexError, _OUT_OF_RANGE),
            Refusal(Call(floats(3), floats(1), 0), TypeError, "integer dtype"),
            Refusal(Call(floats(2, 3), integers(3, below=1), 0), ValueError, "indices must be 2-D"),
            Refusal(Call(floats(2, 3), integers(0, 1, below=1), 1), ValueError, "sizes 0 and 2"),
            Refusal(Call(floats(1, 3), integers(2, 1, below=1), 1, False), ValueError, "no larger"),
        ],
    ),
    Record(
        "put_along_axis",
        put_along_axis,
        Call(floats(B, 3), integers(B, 5, low=-3, below=3), floats(B, 5), 1),
        [
            *(
                Call(floats(4, 2), integers(6, width, below=3), floats(6, 2), 0, reduce, keep)
                for reduce in ("add", "MUL", "mean", "amax", "amin")
                for keep, width in ((True, 2), (False, 1))
            ),
            Call(floats(3, 4), integers(2, 3, below=2), floats(3, 4), 1, "multiply", True, False),
            Call(floats(3, 4), integers(1, 1, below=3), floats(), 0),
            Call(floats(2), np.array([0, 0, 0, 1, 1]), np.array([2.0, 0, 3, 0, 0]), 0, "mul"),
            Call(np.array([3.0, 1]), np.array([0, 1, 1]), np.array([3.0, 2, 2]), 0, "amax"),
        ],
        [
            Refusal(Call(floats(3), _BAD, 1.0, 0), IndexError, _OUT_OF_RANGE),
            Refusal(Call(floats(3), [0], 1.0, 0, "sum"), ValueError, "reduce must be one of"),
            Refusal(Call(floats(3), [0], floats(2), 0), ValueError, "cannot expand values"),
            Refusal(Call(floats(1, 3), [[0], [0]], 1.0, 1), ValueError, "do not fit arr"),
            Refusal(Call([1, 2], [0], 1.5, 0), TypeError, "cannot be written into"),
        ],
        body="merge",
    ),
    *(
        Record(
            name,
            _take,
            Call(floats(3, 4), integers(B, low=-4, below=4), 1),
            [Call(floats(3, 2), integers(4, 1, below=3)), Call(floats(3, 2), index)],
            [
                Refusal(Call(floats(3), _BAD), IndexError, _OUT_OF_RANGE),
                Refusal(Call(floats(3), integers(2, 2, below=3)), ValueError, "index must be"),
                Refusal(Call(floats(), [0]), ValueError, "x must be at least 1-D"),
            ],
            body="slices",
        )
        for name, index in (("gather", np.array(-1)), ("index_select", np.array([-1])))
    ),
    Record(
        "gather_nd",
        _gather_nd,
        Call(floats(3, 4, 2), integers(B, 2, low=-3, below=3)),
        [
            Call(floats(3, 4), integers(2, below=3)),
            Call(floats(3), integers(2, 0, below=1)),
            Call(floats(), integers(0, below=1)),
        ],
        [
            Refusal(Call(floats(5, 3), np.array([[4, 3]])), IndexError, "index[..., 1] holds 3"),
            Refusal(Call(floats(3), [[0, 0]]), ValueError, "at most 1 coordinates"),
        ],
    ),
    Record(
        "scatter",
        _scatter,
        Call(floats(5, 3), integers(B, low=-4, below=4), floats(B, 3)),
        [
            Call(floats(5, 2), integers(6, 1, below=3), floats(7, 2), False),
            Call(floats(3, 2), np.array(1), floats(2)),
            Call(floats(3), np.array(1), floats()),
        ],
        [
            Refusal(Call(floats(3), _BAD, floats(1)), IndexError, _OUT_OF_RANGE),
            Refusal(Call(floats(3, 2), [0, 1], floats(1, 2)), ValueError, "shape (2, 2)"),
        ],
        body="merge",
    ),
    Record(
        "scatter_nd_add",
        _scatter_nd_add,
        Call(floats(3, 2, 4), integers(B, 2, low=-2, below=2), floats(B, 4)),
        [
            Call(floats(3, 2), integers(2, below=2), floats()),
            Call(floats(3), integers(2, 0, below=1), floats(2, 3)),
        ],
        [
            Refusal(Call(floats(3), _BAD, 1.0), IndexError, _OUT_OF_RANGE),
            Refusal(Call(floats(3, 2), [[0]], floats(2)), ValueError, "shape (1, 2)"),
        ],
        body="merge",
    ),
    Record(
        "index_add",
        _index_add,
        Call(floats(2, 3), integers(B, low=-3, below=3), 1, floats(2, B)),
        [Call(floats(3), integers(4, below=3), 0, floats(4), floats())],
        [
            Refusal(Call(floats(3), _BAD, 0, floats(1)), IndexError, _OUT_OF_RANGE),
            Refusal(Call(floats(3), [0], 0, floats(2)), ValueError, "value must have shape (1,)"),
            Refusal(Call(floats(3), [0], 0, floats(1), floats(2)), ValueError, "alpha must be 0-D"),
        ],
    ),
    Record(
        "topk",
        _topk,
        Call(floats(B, 5), 3),
        [Call(floats(4, 2), 2, 0, False), Call(floats(), 1), Call(floats(3), 0)],
        [Refusal(Call(floats(3), 4), ValueError, "k must be at most 3")],
        refuses=UNORDERED,
    ),
]
