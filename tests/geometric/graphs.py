"""A small graph, and a decorator that runs a test on every implementation."""

import types

import numpy as np
import pytest

from jaxops import geometric
from jaxops._ops.geometric.combining import combine
from jaxops._ops.geometric.trilinear import spmm_sddmm
from tests.helpers import case_for, loops_of

NODES, TARGETS, EDGES = 6, 7, 70
_rng = np.random.default_rng(0)
# Node 0 has a high degree, the last nodes are isolated, and either end may be padding.
SRC, DST = np.where(_rng.random((2, EDGES)) < 0.3, 0, _rng.integers(-1, 5, (2, EDGES)))
PADDING = (SRC < 0) | (DST < 0)
IDS = np.where(PADDING, -1, DST)

IMPLEMENTATIONS = loops_of(spmm_sddmm, combine)


def lists(arrays):
    return [array.tolist() for array in arrays]


def unprepared(src, dst, num_nodes, out_size):
    """An object with `Graph`'s methods that calls the plain functions."""
    ids = np.where(src < 0, -1, dst)
    return types.SimpleNamespace(
        send_u_recv=lambda x, *ops: geometric.send_u_recv(x, src, dst, *ops, out_size=out_size),
        send_ue_recv=lambda x, y, *ops, **named: geometric.send_ue_recv(
            x, y, src, dst, *ops, **named, out_size=out_size
        ),
        send_uv=lambda x, y, *ops: geometric.send_uv(x, y, src, dst, *ops),
        edge_softmax=lambda y: geometric.segment_softmax(y, ids, num_segments=out_size),
    )


def on_every_implementation(test):
    """Run a test on each implementation, with `build_graph` as `unprepared` or `make_graph`."""
    cases = [
        *(case_for(name, unprepared, id=name) for name in IMPLEMENTATIONS),
        # In XLA a prepared graph differs only if it is large, as in `test_hard_cases.py`.
        case_for("native", geometric.make_graph, id="prepared"),
    ]
    mark = pytest.mark.parametrize(
        ("implementation", "build_graph"), cases, indirect=["implementation"]
    )
    return mark(pytest.mark.usefixtures("implementation")(test))
