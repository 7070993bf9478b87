"""Records of the edge-list ops. The references work on Python lists."""

import collections
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._core.records import B, Call, Drawn, Record, Refusal, flags, floats, integers
from jaxops._ops.geometric.edge_lists.reindexing import reindex_graph, reindex_heter_graph
from jaxops._ops.geometric.edge_lists.sampling import sample_neighbors, weighted_sample_neighbors


def _padded(values: Any, size: int) -> Any:
    return np.array([*values, *[-1] * (size - len(values))], int)


def _with_loops(src: Any, dst: Any, count: int, mask: Any = True, replace: bool = False) -> Any:
    stays = (src >= 0) & (dst >= 0) & ~(replace & (src == dst))
    loops = np.where(mask, np.arange(count), -1)
    return [np.concatenate([np.where(stays, end, -1), loops]) for end in (src, dst)]


def _subgraph(src: Any, dst: Any, mask: Any, relabel: bool = False) -> Any:
    nodes = np.flatnonzero(mask).tolist()
    old = _padded(nodes, len(mask)) if relabel else np.where(mask, np.arange(len(mask)), -1)
    stays = np.isin(src, nodes) & np.isin(dst, nodes)
    new = {node: number for number, node in enumerate(old)}
    ends = [np.where(stays, [new.get(node, -1) for node in end], -1) for end in (src, dst)]
    return *ends, old


def _batch(
    src: Any, dst: Any, nodes: Any, num_nodes: Any = None, num_edges: Any = None, edges: Any = ()
) -> Any:
    counts = [len(rows) for rows in nodes]
    graphs = list(zip(src, dst, np.cumsum([0, *counts]), strict=False))
    ends = np.hstack([np.where((s < 0) | (d < 0), -1, np.stack([s, d]) + n) for s, d, n in graphs])
    sizes = num_nodes or sum(counts), num_edges or ends.shape[1]
    rows = [np.concatenate(parts) for parts in (nodes, edges) if parts]
    rows = [
        np.concatenate([x, np.zeros((n - len(x), *x.shape[1:]))])
        for x, n in zip(rows, sizes, strict=False)
    ]
    ids = np.repeat(np.arange(len(counts)), counts)
    return *(_padded(end, sizes[1]) for end in ends), _padded(ids, sizes[0]), *rows


# Each node's edges all come from one neighbour, so the result does not depend on the key.
_ROW, _COLPTR = [3, 3, 3, 0, 1, 1, 1, 1], [0, 3, 4, 4, 8]


def _sample(nodes: Any, k: int, weights: Any = None, **options: Any) -> Any:
    options = {"key": jax.random.key(0), "size": 4 * nodes.shape[0], **options}
    colptr = options.pop("colptr", _COLPTR)
    if weights is None:
        return sample_neighbors(_ROW, colptr, nodes, k, **options)
    return weighted_sample_neighbors(_ROW, colptr, weights, nodes, k, **options)


def _sampled(nodes: Any, k: int, weights: Any = None) -> Any:
    lists = [
        _ROW[_COLPTR[n] : _COLPTR[n + 1]][: k if k >= 0 else None] if n >= 0 else [] for n in nodes
    ]
    neighbours = _padded([n for part in lists for n in part], 4 * len(nodes))
    return neighbours, np.array(list(map(len, lists)))


def reindexed(x: Any, neighbours: Any, counts: Any) -> Any:
    """The reference for reindex_heter_graph, with its results padded as under jit."""
    nodes = [node for node in x.tolist() if node >= 0]
    numbers, edges = {node: number for number, node in enumerate(nodes)}, []
    for ids, count in zip(neighbours, counts, strict=True):
        for source, target in zip(ids.tolist(), np.repeat(x, count).tolist(), strict=False):
            if source >= 0 and target >= 0:
                nodes += [] if source in numbers else [source]
                edges.append((numbers.setdefault(source, len(nodes) - 1), numbers[target]))
    size = sum(map(len, neighbours))
    src, dst = (_padded([edge[i] for edge in edges], size) for i in (0, 1))
    return src, dst, _padded(nodes, size + len(x))


def _as_under_jit(reindex: Callable[..., Any], x: Any, neighbours: Any, count: Any) -> Any:
    found = reindex(x, neighbours, count)
    size = sum(ids.shape[0] for ids in jax.tree.leaves(neighbours))
    pairs = zip(found, (size, size, size + x.shape[0]), strict=True)
    return [jnp.pad(part, (0, n - part.shape[0]), constant_values=-1) for part, n in pairs]


def paired(src: Any, dst: Any, size: Any = None, shifts: Any = None) -> Any:
    """The reference for triplets, which tries each edge with all that lead into it."""
    images = np.zeros((len(src), 0), int) if shifts is None else np.asarray(shifts).astype(int)
    rows = zip(src.tolist(), dst.tolist(), images.tolist(), range(len(src)), strict=True)
    edges = [edge for edge in rows if min(edge[:2]) >= 0]
    into = collections.defaultdict(list)
    for edge in sorted(edges):
        into[edge[1]].append(edge)
    pairs = [
        (first, second)
        for j, i, shift, second in edges
        for k, _, other, first in into[j]
        if (k, other) != (i, [-step for step in shift])
    ]
    size = len(pairs) if size is None else size
    return *(_padded([pair[i] for pair in pairs], size) for i in (0, 1)), np.array(len(pairs))


def _ids(count: int, below: int) -> Any:
    return integers(count, low=-1, below=below)


_ONES = Drawn((B,), lambda _, shape, __: np.ones(shape, np.int32))
_WEIGHTS = Drawn((8,), lambda rng, shape, _: rng.uniform(0.5, 2, shape))
_ZERO, _FOUR = np.array([0]), np.array([4])

RECORDS = [
    Record(
        "geometric.add_self_loops",
        _with_loops,
        Call(_ids(B, 3), _ids(B, 3), 3),
        [Call(_ids(9, 2), _ids(9, 2), 4, mask=flags(4), replace=True)],
        [
            Refusal(Call(_ZERO, _FOUR, 4), IndexError, "dst_index holds 4"),
            Refusal(Call([0], [0], 2, mask=[True]), ValueError, "one flag per node"),
        ],
    ),
    Record(
        "geometric.subgraph",
        _subgraph,
        Call(_ids(B, 5), _ids(B, 5), flags(5), relabel=True),
        [Call(_ids(9, 6), _ids(9, 6), flags(6))],
        [
            Refusal(Call(_FOUR, _ZERO, flags(4)), IndexError, "src_index holds 4"),
            Refusal(Call([0], [0], [0, 1]), TypeError, "mask must have dtype bool"),
        ],
    ),
    Record(
        "geometric.triplets",
        paired,
        Call(_ids(B, 3), _ids(B, 3), 64, shifts=integers(B, 1, low=-1, below=2)),
        [Call(_ids(12, 4), _ids(12, 4), 144)],
        [
            Refusal(Call(np.array([-2]), _ZERO, 1), IndexError, "src_index holds -2"),
            Refusal(Call([0, 1], [1, 2], 0), ValueError, "there are 1 triplets"),
            Refusal(Call(_ZERO, _ZERO, -1), ValueError, "max_triplets must be at least 0"),
            Refusal(Call(_ZERO, _ZERO, 1, shifts=floats(1, 3)), TypeError, "integer dtype"),
            Refusal(Call(_ZERO, _ZERO, 1, shifts=[[0], [0]]), ValueError, "one row per edge"),
        ],
        large=[Call(_ids(5000, 2000), _ids(5000, 2000), 20000)],
    ),
    Record(
        "geometric.batch_graphs",
        _batch,
        Call([_ids(B, 3), _ids(2, 5)], [_ids(B, 3), _ids(2, 5)], [floats(3, 2), floats(5, 2)], 9),
        [Call([_ids(2, 3)] * 2, [_ids(2, 3)] * 2, [floats(3)] * 2, 7, 6, edges=[floats(2, 4)] * 2)],
        [
            Refusal(Call([_ZERO], [_FOUR], [floats(4)]), IndexError, "dst_index[0] holds 4"),
            Refusal(Call([_ZERO], [_ZERO], [floats(4)], 3), ValueError, "num_nodes is 3"),
            Refusal(
                Call([_ZERO] * 2, [_ZERO] * 2, [floats(1, 2), floats(1, 3)]), ValueError, "nodes[1]"
            ),
            Refusal(Call(_ZERO, _ZERO, floats(4)), TypeError, "an entry per graph"),
        ],
    ),
    Record(
        "geometric.sample_neighbors",
        _sampled,
        Call(_ids(B, 4), 2),
        [Call(_ids(5, 4), k) for k in (-1, 0)],
        [
            Refusal(Call(_FOUR, 2), IndexError, "input_nodes holds 4"),
            Refusal(Call(_ZERO, -2), ValueError, "sample_size must be at least -1"),
            Refusal(Call(_ZERO, 2, key=None), ValueError, "needs key"),
            Refusal(Call(_ZERO, 2, key=0), TypeError, "key must be one random key"),
            Refusal(Call(_ZERO, 2, return_eids=True), ValueError, "eids must be given"),
            Refusal(Call(_ZERO, 2, colptr=[0, 9]), ValueError, "colptr must rise"),
        ],
        adapter=_sample,
    ),
    Record(
        "geometric.weighted_sample_neighbors",
        _sampled,
        Call(_ids(B, 4), 2, _WEIGHTS),
        [],
        [
            Refusal(Call(_ZERO, 2, [-1.0] * 8), ValueError, "must not be negative"),
            Refusal(Call(_ZERO, 2, [1.0]), ValueError, "like row"),
        ],
        refuses={"complex64": "weights are probabilities"},
        adapter=_sample,
    ),
    Record(
        "geometric.reindex_graph",
        lambda x, ids, count: reindexed(x, [ids], [count]),
        Call(_ids(B, 9), _ids(B, 20), _ONES),
        [Call(np.array([5, 2, -1]), np.array([2, 7, 7, 5, -1]), np.array([1, 3, 0]))],
        [
            Refusal(Call([1], [2, 3], [1]), ValueError, "count adds up to 1"),
            Refusal(Call(_ZERO, _ZERO, np.array([1, 0])), ValueError, "like x"),
            Refusal(Call(np.array([-2]), _ZERO, _ZERO), IndexError, "x holds -2"),
        ],
        adapter=functools.partial(_as_under_jit, reindex_graph),
    ),
    Record(
        "geometric.reindex_heter_graph",
        reindexed,
        Call(_ids(B, 9), [_ids(B, 20), _ids(B, 12)], [_ONES, _ONES]),
        [],
        [Refusal(Call(_ZERO, [_ZERO], []), ValueError, "equally many edge types")],
        adapter=functools.partial(_as_under_jit, reindex_heter_graph),
    ),
]
