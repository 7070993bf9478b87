"""Records of the graph ops. The references visit one node at a time."""

import operator
from typing import Any

import numpy as np

from jaxops._core.records import UNORDERED, B, Call, Record, Refusal, floats, integers
from jaxops._ops.geometric.graph import make_graph

_MESSAGES = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.truediv}
_NUMERIC = {"bool": "messages are numbers"}


def segment_reduce(data: Any, ids: Any, reduce: str, size: int) -> Any:
    """The reference for the segment reductions."""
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
    return segment_reduce(x[src], np.where(src < 0, -1, dst), reduce, max(out_size, 0) or len(x))


def send_ue_recv(
    x: Any, y: Any, src: Any, dst: Any, message: str = "add", reduce: str = "sum", out_size: int = 0
) -> Any:
    """The reference for send_ue_recv."""
    return segment_reduce(
        _message(x[src], y, message), np.where(src < 0, -1, dst), reduce, out_size or len(x)
    )


def send_uv(x: Any, y: Any, src: Any, dst: Any, message: str = "add") -> Any:
    """The reference for send_uv."""
    result = _message(x[src], y[dst], message)
    result[(src < 0) | (dst < 0)] = 0
    return result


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
    )


def _graph_reference(x: Any, y: Any) -> Any:
    src, dst = np.array(_SRC), np.array(_DST)
    return (
        send_u_recv(x, src, dst, "max"),
        send_ue_recv(x, y, src, dst, "mul", "mean"),
        send_uv(x, x, src, dst, "sub"),
        segment_softmax(y, np.where(src < 0, -1, dst)),
    )


def _segments(kind: str, reference: Any = None) -> Record:
    return Record(
        f"geometric.segment_{kind}",
        reference
        or (lambda data, ids, num_segments: segment_reduce(data, ids, kind, num_segments)),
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
        body=None if reference else "segments",
    )


_MANY = 66_001  # Of 64 features, enough edges to be sorted.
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
        body="aggregate",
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
        body="aggregate",
    ),
    Record(
        "geometric.send_uv",
        send_uv,
        Call(floats(5, 3), floats(4, 1), _ids(B, 5), _ids(B, 4), "mul"),
        [Call(floats(3), floats(3), _ids(6, 3), _ids(6, 3), "div")],
        [Refusal(Call(floats(4), floats(3), _ZERO, _THREE), IndexError, "dst_index holds 3")],
        refuses=_NUMERIC,
    ),
    *map(_segments, ("sum", "mean", "max", "min")),
    _segments("softmax", segment_softmax),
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
        body="aggregate",
    ),
]
