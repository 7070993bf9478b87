"""Message passing on both routes, and on the paths that large graphs take."""

import dataclasses
import functools
import math
import re
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxops import geometric
from jaxops.testing._records import geometric as reference
from jaxops.testing._records.schema import Call, floats
from tests.helpers import assert_close, grad_of_sum, normal, run_checks

NODES, TARGETS, EDGES = 6, 7, 70
_rng = np.random.default_rng(0)
# Node 0 is a hub, the last nodes are isolated, and either end may be padding.
SRC, DST = np.where(_rng.random((2, EDGES)) < 0.3, 0, _rng.integers(-1, 5, (2, EDGES)))
PADDING = (SRC < 0) | (DST < 0)
IDS = np.where(PADDING, -1, DST)


def unprepared(src, dst, num_nodes, out_size):
    """The plain functions behind Graph's methods."""
    ids = np.where(src < 0, -1, dst)
    return types.SimpleNamespace(
        send_u_recv=lambda x, *ops: geometric.send_u_recv(x, src, dst, *ops, out_size=out_size),
        send_ue_recv=lambda x, y, *ops, **named: geometric.send_ue_recv(
            x, y, src, dst, *ops, **named, out_size=out_size
        ),
        send_uv=lambda x, y, *ops: geometric.send_uv(x, y, src, dst, *ops),
        edge_softmax=lambda y: geometric.segment_softmax(y, ids, num_segments=out_size),
    )


@pytest.fixture(params=["chunks", "sorted", "prepared"])
def route(request):
    """The plain functions on either of their paths, and `make_graph`."""
    if request.param == "sorted":
        request.getfixturevalue("always_sort")
    return geometric.make_graph if request.param == "prepared" else unprepared


@pytest.fixture
def graph(route):
    return route(SRC, DST, NODES, TARGETS)


def check_pair(graph, message, reduce, call, *checks):
    run_checks(
        lambda x, y: graph.send_ue_recv(x, y, message, reduce),
        lambda x, y: reference.send_ue_recv(x, y, SRC, DST, message, reduce, TARGETS),
        call,
        *checks,
    )


@pytest.mark.parametrize("message", ["add", "sub", "mul", "div"])
@pytest.mark.parametrize("reduce", ["sum", "mean", "max", "min"])
@pytest.mark.usefixtures("short_loops")
def test_all_sixteen_pairs(graph, message, reduce):
    check_pair(
        graph, message, reduce, Call(floats(NODES, 2, 4), floats(EDGES, 2, 1)), "float64", "slopes"
    )


@pytest.mark.parametrize("route", ["chunks", "prepared"], indirect=True)
@pytest.mark.usefixtures("platform_path")
def test_transformations_of_a_layer(graph):
    def layer(x, y):
        attention = graph.edge_softmax(graph.send_uv(x[:NODES, :1], x[:, 1:2], "sub") + y)
        return graph.send_ue_recv(x[:NODES], attention, "mul", "max")

    def in_numpy(x, y):
        scores = reference.send_uv(x[:, :1], x[:, 1:2], SRC, DST, "sub") + y
        attention = reference.segment_softmax(scores, IDS)
        return reference.send_ue_recv(x, attention, SRC, DST, "mul", "max", TARGETS)

    run_checks(
        layer,
        in_numpy,
        Call(floats(TARGETS, 8), floats(EDGES, 1)),
        "float64",
        "slopes",
        "forward",
        "vmap",
    )


@pytest.mark.usefixtures("short_loops")
def test_second_derivatives_and_other_dtypes(graph):
    check_pair(
        graph,
        "mul",
        "mean",
        Call(floats(NODES, 8), floats(EDGES, 1)),
        "hessian",
        "bfloat16",
        "int32",
    )


@pytest.mark.usefixtures("short_loops")
@pytest.mark.parametrize("shapes", [((1,), (2, 3)), ((2, 3), (3,))])
def test_features_that_broadcast_either_way(graph, shapes):
    call = Call(floats(NODES, *shapes[0]), floats(EDGES, *shapes[1]))
    check_pair(graph, "mul", "sum", call, "float64", "slopes")


@pytest.mark.usefixtures("short_loops")
@pytest.mark.parametrize("reduce", ["mean", "max"])
def test_padding_and_unused_nodes_may_hold_nan(graph, reduce):
    x, y = normal(NODES, 2), normal(EDGES, 1, seed=1)
    dirty_x = np.where(np.arange(NODES)[:, None] == 5, np.nan, x)
    dirty_y = np.where(PADDING[:, None], np.nan, y)

    @jax.jit
    def everything(x, y):
        def run(x, y):
            return graph.send_ue_recv(x, y, "div", reduce), graph.edge_softmax(y)

        results, pullback = jax.vjp(run, x, y)
        return results, pullback(results), jax.jvp(run, (x, y), (x, y))[1]

    for got, want in zip(
        *map(jax.tree.leaves, (everything(dirty_x, dirty_y), everything(x, y))), strict=True
    ):
        assert np.isfinite(got).all()
        assert_close(got, want)


@pytest.mark.parametrize("route", ["sorted", "prepared"], indirect=True)
@pytest.mark.usefixtures("short_loops")
def test_a_sum_can_be_transposed_as_linear_solvers_do(graph):
    x, g = normal(NODES, 8), normal(TARGETS, 8, seed=1)
    (got,) = jax.linear_transpose(graph.send_u_recv, x)(g)
    assert_close(got, reference.send_u_recv(g.astype(float), DST, SRC, "sum", NODES), atol=1e-5)


@pytest.mark.usefixtures("short_loops")
def test_ties_across_chunks_share_the_gradient(graph):
    gradient = grad_of_sum(
        lambda y: graph.send_ue_recv(np.ones((NODES, 1)), y, "add", "min"), np.ones(EDGES)
    )
    assert_close(gradient, np.where(PADDING, 0, 1 / np.bincount(IDS[~PADDING])[IDS]))


def test_a_losing_zero_divisor_gives_no_nan(route):
    graph = route(np.array([0, 0]), np.array([0, 0]), 1, 1)
    dx, dy = grad_of_sum(
        lambda x, y: graph.send_ue_recv(x, y, "div", "min"),
        np.ones(1),
        np.array([0.0, 2]),
        argnums=(0, 1),
    )
    assert (dx.tolist(), dy.tolist()) == ([0.5], [0, -0.25])


@pytest.mark.usefixtures("short_loops")
@pytest.mark.parametrize("count", [0, 20])
def test_nothing_but_padding(route, count):
    graph = route(np.full(count, -1), np.full(count, -1), 2, 2)
    assert_close(graph.send_u_recv(np.ones((2, 3)), "max"), np.zeros((2, 3)))
    assert_close(graph.edge_softmax(np.ones(count)), np.zeros(count))


@pytest.mark.parametrize("mode", ["reverse", "forward"])
def test_no_array_of_edges_by_features(route, mode):
    edges, nodes, features = 50_021, 20_000, 64
    graph = route(*np.random.default_rng(0).integers(0, nodes, (2, edges)), nodes, nodes)

    def step(x, y):
        layer = functools.partial(graph.send_ue_recv, message_op="mul")
        return jax.jvp(layer, (x, y), (x, y)) if mode == "forward" else jax.vjp(layer, x, y)[1](x)

    text = jax.jit(step).lower(normal(nodes, features), normal(edges, 1)).compile().as_text()
    sizes = [
        math.prod(map(int, shape.split(","))) for shape in re.findall(r"f32\[([\d,]+)\]", text)
    ]
    assert max(sizes) == nodes * features


@pytest.mark.usefixtures("short_loops")
def test_no_loop_writes_into_bfloat16(graph):
    """XLA would convert the whole array at each step, in time quadratic in the edges."""

    def loss(x, y):
        return graph.send_ue_recv(x[:NODES], graph.send_uv(x[:NODES], x), "mul").sum() + (
            graph.send_ue_recv(x[:NODES], y, "mul").sum()
        )

    x, y = jnp.ones((TARGETS, 8), "bfloat16"), jnp.ones((EDGES, 1), "bfloat16")
    text = jax.jit(jax.value_and_grad(loss, (0, 1))).lower(x, y).as_text()
    written = re.findall(r"(?:dynamic_update_slice|\}\) :) .*-> tensor<[\dx]*(\w+)>", text)
    assert set(written) - {"i32"} == {"f32"}


def test_padded_graphs_can_be_vmapped():
    x, src, dst = normal(2, NODES, 3), np.stack([SRC, DST]), np.stack([DST, SRC])
    got = jax.vmap(lambda *args: geometric.send_u_recv(*args, "mean"))(x, src, dst)
    want = [
        reference.send_u_recv(*args, "mean") for args in zip(x.astype(float), src, dst, strict=True)
    ]
    assert_close(got, want, atol=1e-6)


@pytest.mark.usefixtures("short_loops")
def test_graph_is_an_immutable_pytree_that_owns_its_edges():
    src, x = SRC.astype(np.int32), normal(NODES, 3)
    graph = geometric.make_graph(src, DST, NODES)
    src[:] = 0
    got = jax.jit(lambda graph, x: graph.send_u_recv(x))(graph, x)
    assert_close(got, reference.send_u_recv(x.astype(float), SRC, DST), atol=1e-5)
    assert (graph.num_nodes, graph.out_size, graph.num_edges) == (NODES, NODES, EDGES)
    with pytest.raises(dataclasses.FrozenInstanceError):
        graph.num_nodes = 3
    with pytest.raises(ValueError, match=r"Graph\.send_u_recv: x must have shape \(6, 3\)"):
        graph.send_u_recv(x[:2])
