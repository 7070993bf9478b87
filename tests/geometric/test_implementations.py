"""Every implementation of the graph steps, against float64 NumPy."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxops import geometric
from jaxops._core.records import Call, floats
from jaxops._ops.geometric import records as reference
from tests.geometric.graphs import (
    DST,
    EDGES,
    IDS,
    IMPLEMENTATIONS,
    NODES,
    PADDING,
    SRC,
    TARGETS,
    on_every_implementation,
    unprepared,
)
from tests.helpers import assert_close, exported, grad_of_sum, in_ci, normal, on, run_checks

pytestmark = pytest.mark.sampled

MESSAGES = ["add", "sub", "mul", "div"]


@pytest.fixture
def graph(build_graph):
    return build_graph(SRC, DST, NODES, TARGETS)


def check_pairs(graph, messages, reduce, call, *checks):
    """All the messages in one program."""
    run_checks(
        lambda x, y: [graph.send_ue_recv(x, y, message, reduce) for message in messages],
        lambda x, y: [reference.send_ue_recv(x, y, SRC, DST, m, reduce, TARGETS) for m in messages],
        call,
        *checks,
    )


@on_every_implementation
@pytest.mark.parametrize("reduce", ["sum", "max", in_ci("mean"), in_ci("min")])
def test_every_message_with_every_reduction(graph, reduce):
    call = Call(floats(NODES, 2, 4), floats(EDGES, 2, 1))
    check_pairs(graph, MESSAGES, reduce, call, "float64", "gradient_float64")


@on_every_implementation
def test_messages_between_both_ends(graph):
    run_checks(
        lambda x, y: [graph.send_uv(x, y, message) for message in MESSAGES],
        lambda x, y: [reference.send_uv(x, y, SRC, DST, message) for message in MESSAGES],
        Call(floats(NODES, 2, 4), floats(TARGETS, 2, 1)),
        "float64",
        "gradient_float64",
    )


@on_every_implementation
@pytest.mark.parametrize(
    "checks", [("gradient_float64", "float64"), in_ci(("forward", "vmap"))], ids="-".join
)
def test_an_attention_layer(graph, checks):
    def layer(x, y):
        attention = graph.edge_softmax(graph.send_uv(x[:NODES, :1], x[:, 1:2], "sub") + y)
        return graph.send_ue_recv(x[:NODES], attention, "mul", "max")

    def in_numpy(x, y):
        scores = reference.send_uv(x[:, :1], x[:, 1:2], SRC, DST, "sub") + y
        attention = reference.segment_softmax(scores, IDS)
        return reference.send_ue_recv(x, attention, SRC, DST, "mul", "max", TARGETS)

    run_checks(layer, in_numpy, Call(floats(TARGETS, 8), floats(EDGES, 1)), *checks)


@on_every_implementation
@pytest.mark.parametrize("check", ["bfloat16", in_ci("hessian")])
def test_half_types_and_second_derivatives(graph, check):
    check_pairs(graph, ["mul"], "mean", Call(floats(NODES, 8), floats(EDGES, 1)), check)


@on("chunks", "at_once")
@pytest.mark.parametrize("dtype", ["int32", in_ci("complex64")])
def test_dtypes_that_no_kernel_takes(dtype):
    call = Call(floats(NODES, 8), floats(EDGES, 1))
    check_pairs(unprepared(SRC, DST, NODES, TARGETS), ["mul"], "mean", call, dtype)


@on_every_implementation
@pytest.mark.parametrize(
    "shapes", [((1,), (2, 3)), in_ci(((2, 3), (3,))), in_ci(((2, 1, 4), (3, 1)))], ids=str
)
def test_features_that_broadcast_either_way(graph, shapes):
    call = Call(floats(NODES, *shapes[0]), floats(EDGES, *shapes[1]))
    check_pairs(graph, ["mul"], "sum", call, "float64", "gradient_float64")


@on_every_implementation
@pytest.mark.parametrize("reduce", [in_ci("mean"), "max"])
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


@on_every_implementation
def test_ties_across_chunks_share_the_gradient(graph):
    gradient = grad_of_sum(
        lambda y: graph.send_ue_recv(np.ones((NODES, 1)), y, "add", "min"), np.ones(EDGES)
    )
    assert_close(gradient, np.where(PADDING, 0, 1 / np.bincount(IDS[~PADDING])[IDS]))


@on_every_implementation
def test_a_zero_divisor_outside_the_minimum_gives_no_nan(build_graph):
    graph = build_graph(np.array([0, 0]), np.array([0, 0]), 1, 1)
    dx, dy = grad_of_sum(
        lambda x, y: graph.send_ue_recv(x, y, "div", "min"),
        np.ones(1),
        np.array([0.0, 2]),
        argnums=(0, 1),
    )
    assert (dx.tolist(), dy.tolist()) == ([0.5], [0, -0.25])


@on_every_implementation
def test_a_sum_can_be_transposed_as_linear_solvers_do(graph):
    x, g = normal(NODES, 8), normal(TARGETS, 8, seed=1)
    (got,) = jax.jit(jax.linear_transpose(graph.send_u_recv, x))(g)
    assert_close(got, reference.send_u_recv(g.astype(float), DST, SRC, "sum", NODES), atol=1e-5)


@on(*IMPLEMENTATIONS)
def test_nothing_but_padding():
    for build_graph in (unprepared, geometric.make_graph):
        graph = build_graph(np.full(20, -1), np.full(20, -1), 2, 2)
        assert_close(graph.send_u_recv(np.ones((2, 3)), "max"), np.zeros((2, 3)))
        assert_close(graph.edge_softmax(np.ones(20)), np.zeros(20))


@on("chunks")
def test_no_loop_writes_into_bfloat16():
    """XLA would convert the whole array at each step, in time quadratic in the edges."""
    graph = unprepared(SRC, DST, NODES, TARGETS)

    def loss(x, y):
        return graph.send_ue_recv(x[:NODES], graph.send_uv(x[:NODES], x), "mul").sum() + (
            graph.send_ue_recv(x[:NODES], y, "mul").sum()
        )

    x, y = jnp.ones((TARGETS, 8), "bfloat16"), jnp.ones((EDGES, 1), "bfloat16")
    text = jax.jit(jax.value_and_grad(loss, (0, 1))).lower(x, y).as_text()
    written = re.findall(r"(?:dynamic_update_slice|\}\) :) .*-> tensor<[\dx]*(\w+)>", text)
    assert "f32" in written
    assert "bf16" not in written


@on("chunks", "at_once")
def test_symbolic_nodes_and_edges():
    specs = ("n, 2", "float32"), ("e", "int32"), ("e", "int32")
    layer = exported(lambda x, s, d: geometric.send_u_recv(x, s, d, "max", 2 * x.shape[0]), *specs)
    for nodes, edges in ((1, 1), (4, 11)):
        x, (src, dst) = (
            normal(nodes, 2),
            np.random.default_rng(0).integers(-1, nodes, (2, edges), np.int32),
        )
        assert_close(layer(x, src, dst), reference.send_u_recv(x, src, dst, "max", 2 * nodes))
