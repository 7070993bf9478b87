"""Records of the searches. The references compare all pairs."""

import itertools
from typing import Any

import numpy as np

from jaxops._core.records import B, Call, Record, Refusal, flags, floats, integers
from jaxops._ops.spatial.skin import neighbor_list

_REAL_ONLY = {"complex64": "points have real coordinates"}


def _distances(x: Any, y: Any, p: float = 2) -> Any:
    """NaN where either point is not finite."""
    x, y = (np.where(np.isfinite(a), a * 1.0, np.nan) for a in (x, y))
    differences = x[..., :, None, :] - y[..., None, :, :]
    if not differences.size:
        return differences.sum(-1)
    return np.linalg.norm(differences, p, axis=-1) + 0 * differences.sum(-1)


def _have_same_id(a: Any, b: Any) -> Any:
    return True if a is None else (a[..., :, None] == b[..., None, :]) & (a[..., :, None] >= 0)


def _k_smallest(distances: Any, k: int) -> tuple[Any, Any]:
    padded = np.concatenate([distances, np.full((*distances.shape[:-1], k), np.nan)], -1)
    order = np.argsort(padded, -1, kind="stable")[..., :k]
    found = np.take_along_axis(padded, order, -1)
    return np.where(np.isnan(found), np.inf, found), np.where(np.isnan(found), -1, order)


def knn(
    x: Any, y: Any, k: int, p: float = 2, query_batch: Any = None, point_batch: Any = None
) -> Any:
    """The reference for knn."""
    return _k_smallest(
        np.where(_have_same_id(query_batch, point_batch), _distances(x, y, p), np.nan), k
    )


def knn_graph(x: Any, k: int, p: float = 2, batch: Any = None, loop: bool = False) -> Any:
    """The reference for knn_graph."""
    count = x.shape[-2]
    may_join = _have_same_id(batch, batch) & (loop | ~np.eye(count, dtype=bool))
    sources = _k_smallest(np.where(may_join, _distances(x, x, p), np.nan), k)[1]
    ends = sources, np.where(sources < 0, -1, np.arange(count)[:, None])
    return [end.reshape(*x.shape[:-2], count * k) for end in ends]


def radius_graph(
    x: Any,
    r: Any,
    max_edges: int | None = None,
    batch: Any = None,
    cell: Any = None,
    periodic: Any = True,
    loop: bool = False,
    half: bool = False,
    max_neighbors: int | None = None,
) -> Any:
    """The reference for radius_graph. It tries every shift that could give an edge."""
    x, ids = x * 1.0, np.zeros(len(x), int) if batch is None else batch
    is_finite, features = np.isfinite(x).all(1), x.shape[1]
    found: list[Any] = []
    for graph in np.unique(ids[(ids >= 0) & is_finite]):
        members = np.flatnonzero((ids == graph) & is_finite)
        cutoffs = r[members] + r[members, None] if np.ndim(r) else r
        flags = periodic[graph] if np.ndim(periodic) == 2 else periodic
        repeats = np.broadcast_to(flags, features) & (cell is not None)
        lattice = np.eye(features) if cell is None else cell if cell.ndim == 2 else cell[graph]
        lattice = np.where(repeats[:, None], lattice * 1.0, 0)
        duals = np.linalg.pinv(np.nan_to_num(lattice))
        reach = np.nan_to_num(np.max(cutoffs) * np.linalg.norm(duals, axis=0))
        spans = np.ceil((np.ptp(x[members] @ duals, axis=0) + reach) * repeats).astype(int)
        for shift in itertools.product(*(range(-n, n + 1) for n in spans)):
            vectors = x[members] - x[members, None] + np.array(shift) @ lattice
            lengths = np.linalg.norm(vectors, axis=-1)
            for i, j in np.argwhere(lengths < cutoffs):
                side, middle = (j - i, *(-n for n in shift)), (0,) * (1 + features)
                if side < middle or (loop if side == middle else not half):
                    found.append((members[i], lengths[i, j], members[j], *shift))
    rows = (list(row) for _, row in itertools.groupby(sorted(found), lambda edge: edge[0]))
    edges = [(i, *rest) for row in rows for i, _, *rest in row[:max_neighbors]]
    padding = [(-1, -1, *[0] * features)] * ((max_edges or 0) - len(edges))
    table = np.array([*sorted(edges), *padding][:max_edges], int).reshape(-1, 2 + features)
    return table[:, 1], table[:, 0], table[:, 2:], np.array(len(edges))


def _list_after_a_move(x: Any, *args: Any, **options: Any) -> Any:
    moved = neighbor_list(x, *args, **options).update(x[::-1])
    return moved.src_index, moved.dst_index, moved.shifts, moved.num_edges


def _edges_after_a_move(x: Any, r: Any, skin: Any, max_edges: int, **options: Any) -> Any:
    return radius_graph(x[::-1], r + (skin / 2 if np.ndim(r) else skin), max_edges, **options)


def chamfer_distance(x: Any, y: Any, x_mask: Any = True, y_mask: Any = True) -> Any:
    """The reference for chamfer_distance."""
    batch = np.broadcast_shapes(x.shape[:-2], y.shape[:-2])
    x, y = (np.broadcast_to(a, (*batch, *a.shape[-2:])) for a in (x, y))
    x_mask, y_mask = np.broadcast_to(x_mask, x.shape[:-1]), np.broadcast_to(y_mask, y.shape[:-1])
    result = np.full(batch, np.nan)
    for item in np.ndindex(batch):
        squares = _distances(x[item][x_mask[item]], y[item][y_mask[item]]) ** 2
        if squares.size:
            result[item] = squares.min(0).mean() + squares.min(1).mean()
    return result


def farthest_point_sample(x: Any, k: int, start: Any = 0, mask: Any = True) -> Any:
    """The reference for farthest_point_sample."""
    are_valid, starts = np.isfinite(x).all(-1) & mask, np.broadcast_to(start, x.shape[:-2])
    result = np.full((*x.shape[:-2], k), -1)
    for item in np.ndindex(x.shape[:-2]):
        gaps = np.where(are_valid[item], np.inf, -1)
        for i in range(min(k, are_valid[item].sum())):
            is_start = i == 0 and gaps[starts[item]] > 0
            result[(*item, i)] = chosen = starts[item] % len(gaps) if is_start else gaps.argmax()
            gaps = np.fmin(gaps, _distances(x[item][chosen, None], x[item])[0])
            gaps[chosen] = -1
    return result


def _ids(*shape: int) -> Any:
    return integers(*shape, low=-1, below=2)


_SLANTED = np.array([[3, 0, 0], [1.25, 2.5, 0], [-0.5, 0.75, 2.75]])
_CELLS = np.stack([_SLANTED, _SLANTED.T / 2])

RECORDS = [
    Record(
        "spatial.knn",
        knn,
        Call(floats(B, 3), floats(5, 3), 2),
        [
            *(Call(floats(2, 1, 3, 4), floats(3, 2, 4), 3, p) for p in (1, 3, np.inf)),
            Call(floats(2, 4, 2), floats(9, 2), 2, query_batch=_ids(2, 4), point_batch=_ids(9)),
            Call(floats(3, 0), floats(2, 0), 1),
        ],
        [
            Refusal(Call(floats(2, 3), floats(2, 4), 1), ValueError, "features of queries"),
            Refusal(Call(floats(2, 3), floats(2, 3), -1), ValueError, "k must be at least 0"),
            Refusal(Call(floats(2, 3), floats(2, 3), 1.0), TypeError, "k must be an integer"),
            Refusal(Call(floats(2, 3), floats(2, 3), 1, query_batch=[0, 0]), ValueError, "both"),
        ],
        large=[Call(floats(300, 3), floats(2100, 3), 3)],
        refuses=_REAL_ONLY,
    ),
    Record(
        "spatial.knn_graph",
        knn_graph,
        Call(floats(B, 3), 2, batch=_ids(B)),
        [Call(floats(2, 3, 2), 4, 1, loop=True)],
        [
            Refusal(Call(floats(2, 3), 1, batch=[0]), ValueError, "one entry per point"),
            Refusal(Call(floats(1, 3), 1, batch=np.array([-2])), IndexError, "batch holds -2"),
        ],
        large=[Call(floats(300, 24), 3)],
        refuses=_REAL_ONLY,
    ),
    Record(
        "spatial.radius_graph",
        radius_graph,
        Call(floats(B, 3), np.array(1.3), 90, cell=_SLANTED),
        [
            Call(floats(9, 2), 2.1, 40, batch=_ids(9), loop=True),
            Call(floats(5, 3), 1.6, 99, batch=_ids(5), cell=_CELLS, periodic=[True, False, True]),
            Call(floats(6, 3), 1.9, 60, cell=_SLANTED, half=True),
            Call(
                floats(6, 3),
                np.linspace(0.2, 1.3, 6),
                30,
                batch=_ids(6),
                cell=_CELLS,
                periodic=np.array([[False, False, False], [True, False, True]]),
                max_neighbors=3,
            ),
        ],
        [
            Refusal(Call(floats(2, 3), -1.0, 4), ValueError, "r must be at least 0"),
            Refusal(Call(floats(2, 3), [1.0, -1.0], 4), ValueError, "r must be at least 0"),
            Refusal(Call(floats(2, 33), 1.0, 4, cell=np.eye(33)), ValueError, "at most 32 vectors"),
            Refusal(Call(floats(2, 3), [1.0], 4), ValueError, "one radius per point"),
            Refusal(Call(floats(2, 3), 1.0, half=True, max_neighbors=1), ValueError, "not both"),
            Refusal(Call(floats(2, 1), 1.0, cell=[[1]], periodic=[1, 1]), ValueError, "periodic"),
            Refusal(Call(floats(2, 1), 1.0, 4, cell=[[0.0]]), ValueError, "independent"),
            Refusal(Call(floats(2, 1), 1e9, 4, cell=[[1.0]]), ValueError, "images"),
            Refusal(Call(floats(2, 3), 1.0, 4, cell=floats(3)), ValueError, "cell must have shape"),
            Refusal(Call(floats(2, 3), 1.0, 4, cell=_CELLS), ValueError, "batch must give"),
            Refusal(
                Call(floats(1, 3), 1.0, 4, batch=np.array([2]), cell=_CELLS),
                IndexError,
                "batch holds 2",
            ),
        ],
        large=[Call(floats(600, 3), np.array(0.3), 5000)],
        refuses=_REAL_ONLY,
    ),
    Record(
        "spatial.neighbor_list",
        _edges_after_a_move,
        Call(floats(B, 3), np.array(2.05), np.array(0.25), 60),
        [
            Call(floats(8, 3), 1.05, 0.25, 90, cell=_SLANTED),
            Call(floats(6, 2), np.linspace(0.2, 1.3, 6), 0.5, 20, batch=_ids(6), half=True),
        ],
        [
            Refusal(Call(floats(2, 3), -0.5, 1.0, 4), ValueError, "r must be at least 0"),
            Refusal(Call(floats(2, 3), [1.0, -0.1], 1.0, 4), ValueError, "r must be at least 0"),
            Refusal(Call(floats(2, 3), 1.0, -0.5, 4), ValueError, "skin must be at least 0"),
            Refusal(Call(floats(2, 3), 1.0, [1.0, 1.0], 4), ValueError, "skin must be"),
        ],
        large=[Call(floats(600, 3), np.array(0.2), np.array(0.1), 5000)],
        refuses=_REAL_ONLY,
        adapter=_list_after_a_move,
    ),
    Record(
        "spatial.chamfer_distance",
        chamfer_distance,
        Call(floats(B, 3), floats(5, 3)),
        [Call(floats(2, 1, 6, 2), floats(3, 5, 2), x_mask=flags(2, 1, 6), y_mask=flags(5))],
        [
            Refusal(Call(floats(2, 3), floats(2, 3), x_mask=[1, 0]), TypeError, "x_mask must have"),
            Refusal(Call(floats(2, 1, 3), floats(3, 1, 3)), ValueError, "the batch of x"),
        ],
        large=[Call(floats(2100, 3), floats(2, 3))],
        refuses=_REAL_ONLY,
    ),
    Record(
        "spatial.farthest_point_sample",
        farthest_point_sample,
        Call(floats(B, 3), 4),
        [Call(floats(3, 5, 2), 6, start=integers(3, low=-5, below=5), mask=flags(3, 5))],
        [
            Refusal(Call(floats(2, 3), 1, start=np.array(2)), IndexError, "start holds 2"),
            Refusal(Call(floats(3), 1), ValueError, "x must be at least 2-D"),
        ],
        large=[Call(floats(900, 3), 30)],
        refuses=_REAL_ONLY,
    ),
]
