"""Selection, counting and scans, on values with ties."""

from collections.abc import Iterator

import numpy as np

from trials.calls import BOTH, RNG, Call, grid, normal, probabilities

_DISTINCT = normal(3, 4, 5)
_TIED = RNG.integers(0, 3, (3, 6)).astype(float)
_SPECIAL = np.array(
    [[1, np.nan, np.nan, 0.0, -0.0, np.inf], [-np.inf, 2, np.nan, 2, np.nan, np.nan]]
)


def _selection() -> Iterator[Call]:
    yield from grid("kthvalue", _DISTINCT, k=[1, 3], axis=[None, 0], keepdim=BOTH)
    yield from grid("mode", _TIED, axis=[0, -1], keepdim=BOTH)
    yield from grid("mode", _SPECIAL)
    methods = ["linear", "lower", "higher", "nearest", "midpoint"]
    yield from grid(
        "quantile", _DISTINCT, q=[0.5, [0.125, 1]], axis=[None, -1, [2, 0]], interpolation=methods
    )
    yield from grid("quantile", _DISTINCT, q=[[0.3], [0.3, 0.6]], axis=[1, None], keepdim=[True])
    yield from grid("isin", _SPECIAL, np.array([0, np.nan, np.inf]), invert=BOTH)
    edges = np.array([0.0, 1, 1, 2])
    yield from grid("bucketize", _TIED, edges, out_int32=BOTH, right=BOTH)
    yield from grid(
        "unique_consecutive",
        _TIED.astype(int) // 2,
        return_inverse=[True],
        return_counts=[True],
        axis=[None, 0, -1],
    )


def _histograms() -> Iterator[Call]:
    weights = [None, probabilities(3, 6)]
    for low, high in ((0, 0), (-1, 1.5)):
        yield from grid(
            "histogram", _TIED, bins=[1, 4], min=[low], max=[high], weight=weights, density=BOTH
        )
    tenths = np.arange(31) / 10
    for x in (tenths, tenths.astype(np.float32), np.arange(-9, 50), np.full(3, 2.0)):
        yield from grid("histogram", x, bins=[5, 30])


def _scans() -> Iterator[Call]:
    for op in ("cummax", "cummin"):
        yield from grid(op, _TIED, axis=[None, 0, -1], dtype=["int32"])
        yield from grid(op, _SPECIAL, axis=[1])
    yield from grid(
        "diff",
        _DISTINCT,
        n=[1, 5],
        axis=[-1],
        prepend=[None, normal(3, 4, 2)],
        append=[None, normal(3, 4, 1)],
    )
    for op in ("trapezoid", "cumulative_trapezoid"):
        yield from grid(
            op, _DISTINCT, x=[None, normal(4), normal(3, 4, 5), normal(1, 4, 1)], axis=[-2]
        )
        yield from grid(op, _DISTINCT, dx=[-0.5], axis=[0, -1])
    for op in ("nansum", "count_nonzero"):
        yield from grid(op, _SPECIAL, axis=[None, 1, [0], []], keepdim=[True])


CALLS = [*_selection(), *_histograms(), *_scans()]
WITHOUT_GRADIENT = {
    "histogram": {0, "weight"},
    "isin": {0, 1},
    "bucketize": {0, 1},
    "count_nonzero": {0},
}
