"""Prepared graphs, padded batches and corner cases."""

import dataclasses

import jax
import numpy as np
import pytest

from jaxops import geometric
from jaxops._ops.geometric import records as reference
from tests.geometric.graphs import DST, EDGES, NODES, SRC, unprepared
from tests.helpers import assert_close, f32, inf, normal


def test_graph_is_an_immutable_pytree_that_owns_its_edges():
    src, x = SRC.astype(np.int32), normal(NODES, 3)
    graph = geometric.make_graph(src, DST, NODES)
    src[:] = 0
    got = jax.jit(lambda graph, x: graph.send_u_recv(x))(graph, x)
    assert_close(got, reference.send_u_recv(x.astype(float), SRC, DST), atol=1e-5)
    assert (graph.num_nodes, graph.out_size, graph.num_edges) == (NODES, NODES, EDGES)
    with pytest.raises(dataclasses.FrozenInstanceError):
        graph.num_nodes = 3
    with pytest.raises(ValueError, match=r"Graph\.send_u_recv: x of shape \(2, 3\) has size 2"):
        graph.send_u_recv(x[:2])


def test_padded_graphs_can_be_vmapped():
    x, src, dst = normal(2, NODES, 3), np.stack([SRC, DST]), np.stack([DST, SRC])
    got = jax.vmap(lambda *args: geometric.send_u_recv(*args, "mean"))(x, src, dst)
    want = [
        reference.send_u_recv(*args, "mean") for args in zip(x.astype(float), src, dst, strict=True)
    ]
    assert_close(got, want, atol=1e-6)


def test_prepared_graphs_of_one_size_can_be_stacked(either_choice):
    x, ends = normal(2, NODES, 16), [(SRC, DST), (DST, SRC)]
    graphs = [geometric.make_graph(src, dst, NODES) for src, dst in ends]
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *graphs)
    got = jax.vmap(geometric.Graph.send_u_recv)(stacked, x)
    want = [reference.send_u_recv(x[i].astype(float), *ends[i]) for i in range(2)]
    assert_close(got, want, atol=1e-5)


@pytest.mark.parametrize("build_graph", [unprepared, geometric.make_graph])
def test_no_edges(build_graph):
    graph = build_graph(np.zeros(0, int), np.zeros(0, int), 2, 2)
    assert_close(graph.send_u_recv(np.ones((2, 3)), "max"), np.zeros((2, 3)))
    assert_close(graph.edge_softmax(np.ones(0)), np.zeros(0))


@pytest.mark.usefixtures("dropping")
def test_a_bad_edge_under_vmap_does_not_reach_the_next_graph():
    src, dst = np.int32([[2, 0], [0, -2]]), np.int32([[0, 2], [1, 0]])
    got = jax.jit(jax.vmap(geometric.send_u_recv))(f32([[1, 2], [3, 4]]), src, dst)
    assert got.tolist() == [[0, 0], [0, 3]]


def test_fill_values_of_nan_and_beyond_the_range(compilations):
    def filled(value):
        return geometric.send_uv(*[np.float16([1])] * 2, [-1], [0], fill_value=value)[0, 0]

    assert (filled(-1e9), np.isnan(filled(float("nan")))) == (-inf, True)
    before = compilations()
    filled(float("nan"))
    assert compilations() == before
