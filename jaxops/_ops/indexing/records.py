"""Records of the indexing ops. The references write one element at a time."""

from collections import defaultdict
from typing import Any

import numpy as np

from jaxops._core.records import B, Call, Record, Refusal, flags, floats, integers

_REDUCERS: dict[str, Any] = {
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
    updates_at = defaultdict(list)
    for position in np.ndindex(indices.shape):
        slot = (*position[:axis], indices[position] % arr.shape[axis], *position[axis + 1 :])
        updates_at[slot].append(values[position])
    result = arr.copy()
    for slot, items in updates_at.items():
        result[slot] = _REDUCERS[reduce.lower()]([arr[slot], *items] if include_self else items)
    return result


def _take(x: Any, index: Any, axis: int = 0) -> Any:
    return np.take(x, index[:, 0] if index.ndim == 2 else index, axis)


def _gather_nd(x: Any, index: Any) -> Any:
    rows = [x[tuple(index[position])] for position in np.ndindex(index.shape[:-1])]
    return np.reshape(rows, index.shape[:-1] + x.shape[index.shape[-1] :])


def _scatter(x: Any, index: Any, updates: Any, overwrite: bool = True) -> Any:
    result = x.copy()
    result[index.ravel()] = 0
    for i, row in zip(index.ravel(), updates if index.ndim else [updates], strict=False):
        result[i] = row if overwrite else result[i] + row
    return result


def _scatter_nd_add(x: Any, index: Any, updates: Any) -> Any:
    result = x.copy()
    for position in np.ndindex(index.shape[:-1]):
        result[tuple(index[position])] += updates[position]
    return result


def _index_add(x: Any, index: Any, axis: int, value: Any, alpha: Any = None) -> Any:
    result = x.copy()
    scaled = value if alpha is None else alpha * value
    np.add.at(np.moveaxis(result, axis, 0), index, np.moveaxis(scaled, axis, 0))
    return result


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
]


def _index_put(
    x: Any, indices: Any, value: Any, accumulate: bool = False, size: int | None = None
) -> Any:
    result = x.copy()
    if accumulate:
        np.add.at(result, tuple(indices), value)
    else:
        result[tuple(indices)] = value
    return result


def _pad_or_cut(found: Any, size: int, fill: Any) -> Any:
    return np.concatenate([found, np.full((size, *found.shape[1:]), fill)])[:size]


def _nonzero(x: Any, as_tuple: bool = False, *, size: int, fill_value: int = -1) -> Any:
    found = _pad_or_cut(np.argwhere(x), size, fill_value)
    return tuple(found.T) if as_tuple else found


def _masked_select(x: Any, mask: Any, *, size: int, fill_value: Any = 0) -> Any:
    x, mask = np.broadcast_arrays(x, mask)
    return _pad_or_cut(x[mask], size, fill_value)


def _index_fill(x: Any, index: Any, axis: int, value: Any) -> Any:
    result = x.copy()
    np.moveaxis(result, axis, 0)[index] = value
    return result


def _masked_scatter(x: Any, mask: Any, value: Any) -> Any:
    result, mask = map(np.array, np.broadcast_arrays(x, mask))
    result[mask] = value.ravel()[: mask.sum()]
    return result


RECORDS += [
    Record(
        "index_fill",
        _index_fill,
        Call(floats(B, 4), np.array([1, -1, 1]), 1, floats()),
        [Call(floats(3, 2), np.array(2), 0, 0.5)],
        [
            Refusal(Call(floats(3), _BAD, 0, 1.0), IndexError, _OUT_OF_RANGE),
            Refusal(Call(floats(3), [0], 0, floats(2)), ValueError, "value must be one number"),
            Refusal(Call(floats(3), 0, [1], 1.0), TypeError, "PyTorch's order"),
        ],
    ),
    Record(
        "masked_scatter",
        _masked_scatter,
        Call(floats(B, 3), flags(B, 3), floats(B, 3)),
        [
            Call(floats(3, 2), np.array([[True], [False], [True]]), floats(5)),
            Call(floats(2, 1), flags(3), floats(2, 4)),
        ],
        [
            Refusal(Call(floats(2, 2), [True, False], floats(1)), ValueError, "selects 2 elements"),
            Refusal(Call(floats(2), floats(2), floats(2)), TypeError, "mask must have dtype bool"),
        ],
    ),
    Record(
        "index_sample",
        lambda x, index: np.take_along_axis(x, index, 1),
        Call(floats(B, 3), integers(B, 4, low=-3, below=3)),
        [],
        [
            Refusal(Call(floats(2, 3), integers(1, 2, below=3)), ValueError, "for the rows of x"),
            Refusal(Call(floats(1, 3), np.array([[3]])), IndexError, "index holds 3"),
        ],
    ),
    Record(
        "scatter_nd",
        lambda index, updates, shape: _scatter_nd_add(
            np.zeros(shape, updates.dtype), index, updates
        ),
        Call(integers(B, 1, below=3), floats(B, 2), [3, 2]),
        [Call(integers(2, below=2), floats(), [2, 2])],
        [
            Refusal(
                Call(integers(2, 1, below=2), floats(3), [2]), ValueError, "updates must have shape"
            ),
            Refusal(Call(np.array([[2]]), floats(1), [2]), IndexError, "holds 2"),
        ],
    ),
    Record(
        "index_put",
        _index_put,
        Call(floats(3, 4, 2), [integers(B, below=3), integers(B, low=-4, below=4)], floats(B, 2)),
        [
            Call(floats(3, 2), [integers(4, 1, below=3), integers(2, below=2)], floats(), True),
            Call(floats(4, 2), [flags(4)], floats(2), True),
            Call(
                floats(3, 2), [np.array([True, False, True]), np.array([1, 0])], floats(2), size=2
            ),
        ],
        [
            Refusal(Call(floats(2), [[0], [0]], 1), ValueError, "between 1 and 1 axes"),
            Refusal(Call(floats(3), [[0, 1]], floats(3)), ValueError, "cannot expand value"),
            Refusal(Call(floats(3), [flags(2)], 0), ValueError, "to mask those axes"),
            Refusal(Call(floats(3), [np.array([3])], 0), IndexError, "indices[0] holds 3"),
        ],
    ),
    Record(
        "nonzero",
        _nonzero,
        Call(floats(B, 3), size=30),
        [Call(flags(2, 3, 2), True, size=4), Call(np.zeros(2), size=1, fill_value=7)],
        [
            Refusal(Call(floats()), ValueError, "at least 1-D"),
            Refusal(Call(floats(2), size=-1), ValueError, "size must be at least 0"),
        ],
    ),
    Record(
        "masked_select",
        _masked_select,
        Call(floats(B, 1), flags(B, 3), size=30),
        [Call(floats(5), flags(5), size=2), Call(floats(2), flags(2), size=4, fill_value=floats())],
        [
            Refusal(Call(floats(2), flags(3)), ValueError, "cannot broadcast"),
            Refusal(Call(floats(2), floats(2)), TypeError, "mask must have dtype bool"),
        ],
    ),
]
