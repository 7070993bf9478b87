"""Records of the graph ops. The references visit one node at a time."""

import functools
import operator
from typing import Any

import numpy as np

from jaxops._core.records import UNORDERED, B, Call, Record, Refusal, floats, integers
from jaxops._ops.geometric.custom import send_recv as custom
from jaxops._ops.geometric.edge_lists import records as edge_lists
from jaxops._ops.geometric.graph import make_graph

_MESSAGES = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.truediv}
_NUMERIC = {"bool": "messages are numbers"}


def _segment_reduce(data: Any, ids: Any, reduce: str, size: int) -> Any:
    result = np.zeros((size, *data.shape[1:]), data.dtype)
    for segment in np.unique(ids[ids >= 0]):
        result[segment] = getattr(np, reduce.lower())(data[ids == segment], axis=0)
    return result


def segment_softmax(data: Any, ids: Any, num_segments: int | None = None) -> Any:
    """The reference for segment_softmax and edge_softmax."""
    result = np.zeros(data.shape)
    for segment in np.unique(ids[ids >= 0]):
        weights = np.exp(data[ids == segment])
        result[ids == segment] = weights / np.maximum(weights.sum(0), 1e-300)
    return result


def _message(a: Any, b: Any, kind: str) -> Any:
    rank = max(a.ndim, b.ndim, 2)
    a, b = (v.reshape(len(v), *[1] * (rank - v.ndim), *v.shape[1:]) for v in (a, b))
    return _MESSAGES[kind.lower()](a, b)


def send_u_recv(x: Any, src: Any, dst: Any, reduce: str = "sum", out_size: int = 0) -> Any:
    """The reference for send_u_recv."""
    return _segment_reduce(x[src], np.where(src < 0, -1, dst), reduce, max(out_size, 0) or len(x))


def send_ue_recv(
    x: Any, y: Any, src: Any, dst: Any, message: str = "add", reduce: str = "sum", out_size: int = 0
) -> Any:
    """The reference for send_ue_recv."""
    return _segment_reduce(
        _message(x[src], y, message), np.where(src < 0, -1, dst), reduce, out_size or len(x)
    )


def send_uv(x: Any, y: Any, src: Any, dst: Any, message: str = "add", fill_value: Any = 0) -> Any:
    """The reference for send_uv."""
    if message.startswith("copy"):
        rows = x[src] if message == "copy_src" else y[dst]
        result = _message(rows, np.ones(len(rows)), "mul")
    else:
        result = _message(x[src], y[dst], message.replace("dot", "mul"))
    result = result.sum(-1, keepdims=True) if message == "dot" else result
    result[(src < 0) | (dst < 0)] = fill_value
    return result


def _gated(scale: Any, source: Any, target: Any, weight: Any) -> Any:
    return source * (scale * weight) + target


def _send_gated(scale: Any, *ends: Any, message: Any = _gated, **options: Any) -> Any:
    return custom.send_recv(functools.partial(message, scale), *ends, **options)


def _gated_reference(
    scale: Any, *ends: Any, src: Any, dst: Any, edge: Any, reduce_op: Any = "sum", out_size: int = 0
) -> Any:
    is_real = np.minimum(*ends) >= 0
    messages = _gated(scale, src[ends[0]], dst[ends[1]], edge)
    if reduce_op is None:
        return np.where(is_real[:, None], messages, 0)
    return _segment_reduce(
        messages, np.where(is_real, ends[1], -1), reduce_op, out_size or len(dst)
    )


def _gated_call(edges: int, features: int = 3, **options: Any) -> Call:
    rows = {"src": floats(5, features), "dst": floats(3, features), "edge": floats(edges, features)}
    return Call(floats(), _ids(edges, 5), _ids(edges, 3), **{**rows, **options})


def _by_segment(function: Any, empty: Any) -> Any:
    """Make a reference from `function(rows, their indices)`, which reduces one segment."""

    def reference(data: Any, ids: Any, num_segments: int) -> Any:
        result = np.full((num_segments, *data.shape[1:]), empty)
        for segment in np.unique(ids[ids >= 0]):
            result[segment] = function(data[ids == segment], np.flatnonzero(ids == segment))
        return result

    return reference


_STATISTICS = {
    "var": _by_segment(lambda x, _: x.var(0), 0.0),
    "std": _by_segment(lambda x, _: x.std(0), 0.0),
    "logsumexp": _by_segment(lambda x, _: np.logaddexp.reduce(x * 1.0), -np.inf),
    "argmax": _by_segment(lambda x, rows: rows[x.argmax(0)], -1),
    "argmin": _by_segment(lambda x, rows: rows[x.argmin(0)], -1),
}


def segment_topk(data: Any, ids: Any, k: int, num_segments: int) -> Any:
    """The reference for segment_topk."""
    order, rows = np.lexsort((-data, ~np.isnan(data))), np.full((num_segments, k), -1)
    for segment in range(num_segments):
        best = order[ids[order] == segment][:k]
        rows[segment, : len(best)] = best
    return np.append(data, 0)[rows], rows


def _ids(count: int, below: int) -> Any:
    return integers(count, low=-1, below=below)


_SRC, _DST = [0, 1, 2, -1, 2, 3, 0], [1, 1, 0, 2, 1, 3, -1]


def _graph_methods(x: Any, y: Any, src: Any = _SRC, dst: Any = _DST) -> Any:
    graph = make_graph(src, dst, 4)
    return (
        graph.send_u_recv(x, "max"),
        graph.send_ue_recv(x, y, "mul", "mean"),
        graph.send_uv(x, x, "sub"),
        graph.edge_softmax(y),
        graph.recv(y, "mean"),
        graph.send_recv(lambda u, v, w: u * w + v, src=x, dst=x, edge=y, reduce_op="min"),
        graph.in_degree,
        graph.out_degree,
    )


def _graph_reference(x: Any, y: Any) -> Any:
    src, dst = np.array(_SRC), np.array(_DST)
    return (
        send_u_recv(x, src, dst, "max"),
        send_ue_recv(x, y, src, dst, "mul", "mean"),
        send_uv(x, x, src, dst, "sub"),
        segment_softmax(y, np.where(src < 0, -1, dst)),
        _segment_reduce(y, np.where(src < 0, -1, dst), "mean", 4),
        _gated_reference(1, src, dst, src=x, dst=x, edge=y, reduce_op="min"),
        np.array([1, 3, 0, 1]),
        np.array([1, 1, 2, 1]),
    )


def _segments(kind: str, reference: Any = None) -> Record:
    return Record(
        f"geometric.segment_{kind}",
        reference
        or (lambda data, ids, num_segments: _segment_reduce(data, ids, kind, num_segments)),
        Call(floats(B, 3), _ids(B, 3), num_segments=4),
        [Call(np.array([3.0, 3, np.nan, 1]), np.array([2, 2, -1, 0]), num_segments=3)],
        [
            Refusal(
                Call(floats(1), np.array([3]), num_segments=3), IndexError, "segment_ids holds 3"
            ),
            Refusal(Call(floats(2), [0]), ValueError, "one row per segment id"),
            Refusal(Call(floats(1), [0], num_segments=-1), ValueError, "num_segments must be"),
        ],
        refuses=_NUMERIC if kind in ("sum", "mean") else {**_NUMERIC, **UNORDERED},
    )


_MANY = 66_001  # With 64 features, this many edges are sorted into a CSR.
_ZERO, _THREE = np.array([0]), np.array([3])

RECORDS = [
    Record(
        "geometric.send_ue_recv",
        send_ue_recv,
        Call(floats(5, 3), floats(B, 1), _ids(B, 5), _ids(B, 3), "mul", "mean"),
        [
            Call(floats(4, 2, 3), floats(9, 3), _ids(9, 4), _ids(9, 6), "SUB", "Max", 6),
            Call(floats(4), floats(9), _ids(9, 4), _ids(9, 4), "div", "min"),
            Call(floats(4, 1), floats(9, 2, 3), _ids(9, 4), _ids(9, 4)),
        ],
        [
            Refusal(Call(floats(3), floats(1), _ZERO, _THREE), IndexError, "dst_index holds 3"),
            Refusal(
                Call(floats(3), floats(1), np.array([-2]), _ZERO), IndexError, "src_index holds -2"
            ),
            Refusal(Call(floats(3), floats(2), [0], [0]), ValueError, "one row per edge"),
            Refusal(Call(floats(3), floats(1), [0], [0, 1]), ValueError, "like src_index"),
            Refusal(Call(floats(3, 2), floats(1, 3), [0], [0]), ValueError, "the features of x"),
            Refusal(Call([1], [1], [0], [0], "div"), TypeError, "needs floats"),
            Refusal(Call(floats(3), floats(1), [0], [0], "pow"), ValueError, "message_op must be"),
        ],
        large=[
            Call(floats(300, 64), floats(_MANY, 1), _ids(_MANY, 300), _ids(_MANY, 300), *ops)
            for ops in (("mul", "sum"), ("add", "max"))
        ],
        refuses=_NUMERIC,
    ),
    Record(
        "geometric.send_u_recv",
        send_u_recv,
        Call(floats(5, 3), _ids(B, 5), _ids(B, 3)),
        [
            Call(floats(4), _ids(9, 4), _ids(9, 2), reduce, size)
            for reduce, size in (("mean", 2), ("max", -1))
        ],
        [
            Refusal(Call(floats(3), _THREE, _ZERO), IndexError, "src_index holds 3"),
            Refusal(Call(floats(3), [0], [0], "prod"), ValueError, "reduce_op must be"),
            Refusal(Call([1j], [0], [0], "max"), TypeError, "no order"),
        ],
        large=[Call(floats(300, 64), _ids(_MANY, 300), _ids(_MANY, 3), "mean")],
        refuses=_NUMERIC,
    ),
    Record(
        "geometric.send_uv",
        send_uv,
        Call(floats(5, 3), floats(4, 1), _ids(B, 5), _ids(B, 4), "mul"),
        [
            Call(floats(3), floats(3), _ids(6, 3), _ids(6, 3), "div"),
            Call(floats(3, 2, 4), floats(3, 4), _ids(6, 3), _ids(6, 3), "dot", fill_value=-np.inf),
            Call(floats(3, 2), floats(3, 5), _ids(6, 3), _ids(6, 3), "copy_src"),
            Call(floats(3, 2), floats(3), _ids(6, 3), _ids(6, 3), "copy_dst", fill_value=7),
        ],
        [
            Refusal(Call(floats(4), floats(3), _ZERO, _THREE), IndexError, "dst_index holds 3"),
            Refusal(Call([1], [1], [0], [0], fill_value=0.5), ValueError, "does not fit int"),
        ],
        refuses=_NUMERIC,
    ),
    *map(_segments, ("sum", "mean", "max", "min")),
    _segments("softmax", segment_softmax),
    *(_segments(kind, reference) for kind, reference in _STATISTICS.items()),
    Record(
        "geometric.segment_topk",
        segment_topk,
        Call(floats(B), _ids(B, 3), 2, num_segments=4),
        [Call(np.array([3.0, 4, np.nan, 1]), np.array([2, 2, 2, 0]), 2, num_segments=3)],
        [
            Refusal(Call(floats(1, 2), [0], 1), ValueError, "data must be 1-D"),
            Refusal(Call(floats(1), [0], -1), ValueError, "k must be at least 0"),
        ],
        refuses={**_NUMERIC, **UNORDERED},
    ),
    Record(
        "geometric.edge_softmax",
        lambda logits, src, dst, _: segment_softmax(logits, np.where(src < 0, -1, dst)),
        Call(floats(B, 2), _ids(B, 3), _ids(B, 3), 3),
        [],
        [
            Refusal(Call(floats(1), _THREE, _ZERO, 3), IndexError, "src_index holds 3"),
            Refusal(Call(floats(2), [0], [0], 3), ValueError, "one row per edge"),
        ],
        refuses={**_NUMERIC, **UNORDERED},
    ),
    Record(
        "geometric.send_recv",
        _gated_reference,
        _gated_call(B),
        [_gated_call(9, reduce_op="Max", out_size=4), _gated_call(9, reduce_op=None)],
        [
            Refusal(_gated_call(9, dst=floats(1, 3)), IndexError, "dst_index holds"),
            Refusal(_gated_call(9, edge={"w": floats(8)}), ValueError, "edge['w']"),
            Refusal(_gated_call(9, src=None, dst=None), ValueError, "pass out_size"),
            Refusal(_gated_call(9, message=lambda _, u: u), TypeError, "three arguments"),
            Refusal(_gated_call(9, message=lambda *_: None), ValueError, "must return an array"),
            Refusal(_gated_call(9, message=lambda *_: True), TypeError, "must hold numbers"),
            Refusal(_gated_call(9, reduce_op="prod"), ValueError, "reduce_op must be"),
        ],
        large=[_gated_call(5001, 64, reduce_op="mean")],
        refuses=_NUMERIC,
        adapter=_send_gated,
    ),
    *edge_lists.RECORDS,
    Record(
        "geometric.degree",
        lambda index, size: np.bincount(index[index >= 0], minlength=size),
        Call(_ids(B, 4), 5),
        [Call(_ids(2, 0), 0)],
        [
            Refusal(Call(_THREE, 3), IndexError, "index holds 3"),
            Refusal(Call([0], 2.0), TypeError, "num_nodes"),
        ],
    ),
    Record(
        "geometric.make_graph",
        _graph_reference,
        Call(floats(4, B), floats(7, 1)),
        [],
        [
            Refusal(Call(floats(4), floats(1), [0], [4]), IndexError, "dst_index holds 4"),
            Refusal(Call(floats(4), floats(1), [0], [0, 1]), ValueError, "like src_index"),
        ],
        refuses={**_NUMERIC, **UNORDERED},
        adapter=_graph_methods,
    ),
]
