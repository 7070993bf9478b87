"""Records of the sorts and searches."""

import itertools
from typing import Any

import numpy as np

from jaxops._core.records import (
    UNORDERED,
    B,
    Call,
    Drawn,
    Record,
    Refusal,
    between,
    floats,
    integers,
)
from jaxops._ops.search.bisection import bucketize, searchsorted
from jaxops._ops.search.medians import median

_NO_AXIS = Refusal(Call(floats(2), 1), ValueError, "axis 1 is out of range")
_SPECIAL_VALUES = np.array([1, -np.inf, 0.0, np.nan, -0.0, -np.nan, np.inf])
# Values so far apart that finite differences do not change their order.
_SPACED = Drawn((2000, 20), lambda rng, shape, _: 1 + rng.random(shape).argsort(0) / shape[0])


def _argsort(x: Any, axis: int = -1, descending: bool = False) -> Any:
    rows = np.atleast_1d(x)
    if not descending:
        return np.argsort(rows, axis, stable=True).reshape(x.shape)
    return rows.shape[axis] - 1 - np.flip(np.argsort(np.flip(rows, axis), axis, stable=True), axis)


def _sort(x: Any, axis: int = -1, descending: bool = False) -> Any:
    return np.take_along_axis(x, _argsort(x, axis, descending), axis) if x.ndim else x


def _arg_extreme(name: str) -> Record:
    return Record(
        name,
        lambda x, axis=None, keepdim=False: getattr(np, name)(x, axis, keepdims=keepdim),
        Call(floats(B, 3), 0),
        [Call(floats(2, 3), None, True), Call(_SPECIAL_VALUES), Call(floats())],
        [
            _NO_AXIS,
            Refusal(Call(floats(2, 0)), ValueError, "empty along axis 1"),
            Refusal(Call(floats(2), dtype="int8"), TypeError, "'int32' or 'int64'"),
        ],
        UNORDERED,
    )


def _median(x: Any, axis: Any = None, keepdim: bool = False, mode: str = "avg") -> Any:
    if mode == "avg":
        return np.median(x * 1.0, axis, keepdims=keepdim)
    index = np.take(_argsort(x, axis), [(x.shape[axis] - 1) // 2], axis)
    return np.take_along_axis(x, index, axis).squeeze(axis), index.squeeze(axis)


def _median_in_own_dtype(x: Any, *args: Any, **options: Any) -> Any:
    """The audit expects a half type to stay, but as in Paddle an average is float32."""
    result: Any = median(x, *args, **options)
    return result.astype(x.dtype) if x.dtype.itemsize == 2 else result


def _kthvalue(x: Any, k: int, axis: int = -1, keepdim: bool = False) -> Any:
    if k > x.shape[axis]:
        raise ValueError
    return _picked(x, np.take(_argsort(x, axis), [k - 1], axis), axis, keepdim)


def _mode(x: Any, axis: int = -1, keepdim: bool = False) -> Any:
    def of_row(row: Any) -> Any:
        values, counts = np.unique(row, return_counts=True, equal_nan=False)
        return np.flatnonzero(row == values[counts.argmax()])[-1:]

    return _picked(x, np.apply_along_axis(of_row, axis, x), axis, keepdim)


def _picked(x: Any, index: Any, axis: int, keepdim: bool) -> Any:
    return [a if keepdim else a.squeeze(axis) for a in (np.take_along_axis(x, index, axis), index)]


def _quantile(
    x: Any, q: Any, axis: Any = None, keepdim: bool = False, method: Any = "linear"
) -> Any:
    if not x.size or np.isnan(q).any():
        return np.full((*np.shape(q), *x.sum(axis).shape), np.nan)
    return np.quantile(x * 1.0, q, axis, method=method, keepdims=keepdim)


def _histogram(x: Any, bins: int, low: float = 0, high: float = 0, *options: Any) -> Any:
    weight, density = options or (None, False)
    if low == high and x.size:
        low, high = (
            (1.0 * x.min(), 1.0 * x.max()) if x.min() != x.max() else x.flat[0] + np.array([-1, 1])
        )
    if np.isnan(low):
        return np.full(bins, np.iinfo(np.int32).max)
    return np.histogram(x * 1.0, bins, (low, high), weights=weight, density=density)[0]


def _sized(a: Any, size: int, fill: int, axis: int = 0) -> Any:
    margins = [(0, size * (i == axis)) for i in range(a.ndim)]
    return np.pad(a, margins, constant_values=fill).take(range(size), axis)


def _unique(x: Any, *wanted: bool, axis: Any = None, size: int) -> Any:
    values, index, inverse, counts = np.unique(x, True, True, True, axis, equal_nan=False)
    extras = _sized(index, size, -1), inverse.ravel(), _sized(counts, size, 0)
    return _sized(values, size, 0, axis or 0), *itertools.compress(extras, wanted)


def _unique_consecutive(x: Any, *wanted: bool, axis: Any = None, size: int) -> Any:
    x, axis = (x.ravel(), 0) if axis is None else (x, axis)
    items = np.moveaxis(x, axis, 0)
    is_first = np.array(
        [i == 0 or np.any(items[i] != items[i - 1]) for i in range(len(items))], bool
    )
    inverse = is_first.cumsum() - 1
    extras = inverse, _sized(np.bincount(inverse), size, 0)
    return _sized(x.compress(is_first, axis), size, 0, axis), *itertools.compress(extras, wanted)


def _bincount(x: Any, weights: Any = None, *, size: int) -> Any:
    return np.array([np.sum((x == i) if weights is None else weights[x == i]) for i in range(size)])


def _searchsorted(sequence: Any, values: Any, right: bool = False, sorter: Any = None) -> Any:
    if sequence.ndim > 1:
        return np.array(
            [_searchsorted(*pair, right) for pair in zip(sequence, values, strict=True)]
        )
    return np.searchsorted(sequence, values, "right" if right else "left", sorter)


def _topk(x: Any, k: int, axis: int = -1, largest: bool = True) -> Any:
    if x.ndim == 0:
        return x, np.array(0)
    keys = np.where(np.isnan(x), np.inf, x) * (-1.0 if largest else 1.0)
    order = np.take(np.argsort(keys, axis, kind="stable"), np.arange(k), axis)
    return np.take_along_axis(x, order, axis), order


RECORDS = [
    Record(
        "sort",
        _sort,
        Call(floats(B, 3), 0),
        [Call(floats(2, 4), -1, True), Call(floats())],
        [_NO_AXIS],
        UNORDERED,
        large=[Call(_SPACED, 0)],
    ),
    Record(
        "argsort",
        _argsort,
        Call(floats(B, 3), 0, True),
        [Call(_SPECIAL_VALUES), Call(_SPECIAL_VALUES, 0, True)],
        [_NO_AXIS],
        UNORDERED,
    ),
    _arg_extreme("argmax"),
    _arg_extreme("argmin"),
    Record(
        "median",
        _median,
        Call(floats(B, 3), 0),
        [Call(floats(3, 3), None, True), Call(floats(2, 4), 1, mode="min")],
        [
            _NO_AXIS,
            Refusal(Call(floats(2), mode="max"), ValueError, "mode must be one of"),
            Refusal(Call(floats(0), mode="min"), ValueError, "empty"),
        ],
        UNORDERED,
        adapter=_median_in_own_dtype,
    ),
    Record(
        "unique",
        _unique,
        Call(floats(B, 2), True, True, True, size=30),
        [
            Call(integers(2, 9, below=2), True, True, True, axis=1, size=5),
            Call(integers(9, below=5), False, False, True, size=2),
        ],
        [Refusal(Call(floats(2), axis=1), ValueError, "axis 1 is out of range")],
        UNORDERED,
    ),
    Record(
        "bincount",
        _bincount,
        Call(integers(B, below=4), floats(B), size=5),
        [Call(integers(9, below=3), size=3)],
        [
            Refusal(Call(np.array([0, -1])), IndexError, "x holds -1"),
            Refusal(Call(np.array([3]), size=3), IndexError, "x holds 3"),
            Refusal(Call([0], floats(2)), ValueError, "weights must have shape"),
            Refusal(Call(floats(2)), TypeError, "integer dtype"),
        ],
    ),
    Record(
        "searchsorted",
        lambda values, sequence=(-1, 1, 1, 2), **options: _searchsorted(
            np.asarray(sequence), values, **options
        ),
        Call(floats(B, 3)),
        [
            Call(_SPECIAL_VALUES, np.sort(_SPECIAL_VALUES), right=True),
            Call(floats(2, 3), np.array([[-1.0, 1], [0, 3]])),
            Call(floats(5), np.array([1.0, -1, 0]), sorter=np.array([1, 2, 0])),
        ],
        [
            Refusal(Call(floats(3, 1), floats(2, 2)), ValueError, "all axes but the last"),
            Refusal(Call(1, side="left", right=True), ValueError, "only one"),
        ],
        UNORDERED,
        # The audit varies arrays freely, which would leave the sequence unsorted.
        adapter=lambda values, sequence=(-1, 1, 1, 2), **options: searchsorted(
            sequence, values, **options
        ),
    ),
    Record(
        "bucketize",
        lambda x, edges=(-1, 1, 1, 2), right=False: _searchsorted(np.asarray(edges), x, right),
        Call(floats(B, 3)),
        [Call(_SPECIAL_VALUES, np.sort(_SPECIAL_VALUES), right=True)],
        [Refusal(Call(floats(2, 2), floats(2, 2)), ValueError, "sorted_sequence must be 1-D")],
        UNORDERED,
        adapter=lambda x, edges=(-1, 1, 1, 2), right=False: bucketize(x, edges, right=right),
    ),
    Record(
        "isin",
        lambda x, test_x, invert=False: np.isin(x, test_x, invert=invert),
        Call(floats(B, 2), floats(33)),
        [
            Call(_SPECIAL_VALUES, _SPECIAL_VALUES[3:], invert=True),
            Call(integers(20, below=90), integers(5, 8, low=10, below=80)),
        ],
        [Refusal(Call(floats(2), floats(2), invert="no"), TypeError, "invert must be")],
        UNORDERED,
    ),
    Record(
        "kthvalue",
        _kthvalue,
        Call(floats(3, B), 2, 0),
        [Call(floats(2, 4), 4, -1, True)],
        [
            Refusal(Call(floats(3), 4), ValueError, "k must be at most 3"),
            Refusal(Call(floats(3), 0), ValueError, "k must be at least 1"),
            Refusal(Call(floats(2, 0), 1), ValueError, "empty along axis 1"),
        ],
        UNORDERED,
        large=[Call(_SPACED, 700, 0)],
    ),
    Record(
        "mode",
        _mode,
        Call(floats(B, 3), 0),
        [Call(integers(3, 9, below=4), -1, True)],
        [_NO_AXIS, Refusal(Call(floats(2, 0)), ValueError, "empty along axis 1")],
        UNORDERED,
        large=[Call(_SPACED, 0)],
    ),
    Record(
        "quantile",
        _quantile,
        Call(floats(B, 3), [0.3, 1.0], 0),
        [
            Call(floats(2, 3, 4), between(0.1, 0.9, 2), (0, 2), True),
            Call(floats(6), 0.5, None, False, "nearest"),
        ],
        [
            Refusal(Call(floats(2), 1.5), ValueError, "q must lie between 0 and 1, got 1.5"),
            Refusal(Call(floats(2), []), ValueError, "empty"),
            Refusal(Call(floats(2), [[0.5]]), ValueError, "q must be 0-D or 1-D"),
            Refusal(Call(floats(2), 0.5, interpolation="cubic"), ValueError, "must be one of"),
        ],
        UNORDERED,
        large=[Call(_SPACED, [0.3, 1.0], 0)],
    ),
    Record(
        "histogram",
        _histogram,
        Call(floats(B, 3), 4),
        [
            Call(floats(9), 3, -1.5, 1.0, between(1, 2, 9), True),
            Call(integers(9, below=12), 5, 1, 11),
            Call(_SPECIAL_VALUES, 2, -1, 1),
        ],
        [
            Refusal(Call(floats(2), 0), ValueError, "bins must be at least 1"),
            Refusal(Call(floats(2), 3, 1, 0), ValueError, "min must be at most max"),
            Refusal(Call(floats(2), 3, 0, np.inf), ValueError, "must be finite"),
            Refusal(Call(floats(2), weight=floats(3)), ValueError, "weight must have shape"),
        ],
        UNORDERED,
    ),
    Record(
        "unique_consecutive",
        _unique_consecutive,
        Call(floats(B, 2), True, True, size=30),
        [Call(integers(2, 9, below=2), True, True, axis=1, size=3)],
        [Refusal(Call(floats(2), axis=1), ValueError, "axis 1 is out of range")],
        large=[Call(integers(5000, below=3), True, True, size=4000)],
    ),
    Record(
        "topk",
        _topk,
        Call(floats(B, 5), 3),
        [Call(floats(4, 2), 2, 0, False), Call(floats(), 1), Call(floats(3), 0)],
        [Refusal(Call(floats(3), 4), ValueError, "k must be at most 3")],
        refuses=UNORDERED,
        large=[Call(_SPACED, 9, 0)],
    ),
]
