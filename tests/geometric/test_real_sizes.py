"""Which implementation the benchmark's graph takes, and the memory that it needs. Nothing runs."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxops import geometric
from jaxops._numerics import workarounds
from tests.helpers import chosen, in_ci, lowered, megabytes, spec, with_gradients

NODES, EDGES, FEATURES = 50_000, 1_000_000, 64
X, WEIGHTS, ENDS = spec(NODES, FEATURES), spec(EDGES, 1), spec(EDGES, dtype=np.int32)
# An array of edges by features would take 256 MB, and one of nodes by features takes 12.8.
SORTED = "rows" if workarounds.updates_in_place() else "chunks"


@pytest.fixture(scope="module")
def graph():
    ends = (NODES * np.random.default_rng(0).random((2, EDGES)) ** 2).astype(np.int32)
    return geometric.make_graph(*ends, NODES)


def layer(message, reduce):
    return lambda x, y, src, dst: geometric.send_ue_recv(x, y, src, dst, message, reduce)


@pytest.mark.parametrize(
    ("message", "reduce", "steps", "limit"),
    [
        ("mul", "sum", {f"partials.{SORTED}"}, 24),
        ("add", "mean", {f"combine.{SORTED}", f"partials.{SORTED}", "partials.chunks"}, 48),
        ("mul", "max", {f"combine.{SORTED}", f"partials.{SORTED}", "partials.chunks"}, 64),
    ],
)
def test_unsorted_edges_are_sorted(message, reduce, steps, limit):
    step = with_gradients(layer(message, reduce))
    assert chosen(step, X, WEIGHTS, ENDS, ENDS) == steps
    assert megabytes(step, X, WEIGHTS, ENDS, ENDS) < limit


def test_a_prepared_graph_needs_no_sort_and_no_count(graph):
    step = with_gradients(lambda x, y, graph: graph.send_ue_recv(x, y, "mul"))
    assert chosen(step, X, WEIGHTS, graph) == {"partials.rows"}
    text = lowered(step, X, WEIGHTS, graph)
    assert "jaxops.one_pass" in text
    assert re.search(r"gather.*-> tensor<\d+x8x1xf32>", text)  # All of a row's weights at once.
    assert megabytes(step, X, WEIGHTS, graph) < 2
    assert chosen(lambda x, graph: graph.send_u_recv(x, "max"), X, graph) == {"combine.rows"}


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_accelerators_take_all_edges_at_once(graph, platform):
    def both(x, y, src, dst, graph):
        return graph.send_ue_recv(layer("mul", "max")(x, y, src, dst), graph.edge_softmax(y), "mul")

    found = chosen(with_gradients(both), X, WEIGHTS, ENDS, ENDS, graph, platform=platform)
    assert found == {"combine.at_once", "partials.at_once", "softmax.at_once"}


@pytest.mark.parametrize(
    ("nodes", "edges", "features", "name"),
    [(30, 100, 64, "at_once"), (NODES, EDGES, 16, "chunks"), (EDGES, EDGES, 64, "chunks")],
    ids=["small", "narrow", "sparse"],
)
def test_where_sorting_does_not_pay(nodes, edges, features, name):
    ends = spec(edges, dtype=np.int32)
    step, x = with_gradients(layer("mul", "sum")), spec(nodes, features)
    assert chosen(step, x, spec(edges, 1), ends, ends) == {f"partials.{name}"}


def test_chunks_prefetch_and_stay_small():
    arguments = spec(EDGES, 32), WEIGHTS, ENDS, ENDS
    step = with_gradients(layer("mul", "sum"))
    text = lowered(step, *arguments)
    assert "jaxops.prefetch" in text
    assert "dot_general" in text  # Each edge's features are summed by a product.
    assert megabytes(step, *arguments) < 2


def test_the_gradient_of_an_added_weight_reads_one_number_a_node():
    gradient = jax.grad(lambda y, x, *ends: layer("add", "sum")(x, y, *ends).sum())
    assert set(
        re.findall(r"slice_sizes = array<i64: (.*?)>", lowered(gradient, WEIGHTS, X, ENDS, ENDS))
    ) == {"1, 1"}


def test_half_precision_edge_rows_are_not_copied():
    def total(data, ids):
        return geometric.segment_sum(data, ids, num_segments=NODES)

    text = lowered(total, spec(EDGES, FEATURES, dtype=jnp.float16), ENDS)
    assert f"{EDGES}x{FEATURES}xf32" not in text


def test_edges_that_are_closed_over_are_not_folded():
    ends = np.arange(1000) % 7
    assert "optimization_barrier" in lowered(
        lambda x: geometric.send_u_recv(x, ends, ends), spec(7)
    )


def forward(function):
    return lambda x, y: jax.jvp(function, (x, y), (x, y))[1]


def reverse(function):
    return jax.grad(
        lambda x, y: sum((a * a).sum() for a in jax.tree.leaves(function(x, y))), (0, 1)
    )


@pytest.mark.parametrize(
    ("outer", "inner"),
    [(reverse, forward), in_ci(forward, reverse), in_ci(reverse, reverse), in_ci(forward, forward)],
)
def test_second_orders_stay_on_the_fast_path(outer, inner):
    def step(x, y, src, dst):
        return outer(inner(lambda x, y: layer("mul", "sum")(x, y, src, dst)))(x, y)

    # A dot product by edge, with no sum beside it, needs no sorted edges.
    assert chosen(step, X, WEIGHTS, ENDS, ENDS) | {"partials.chunks"} == {
        f"partials.{SORTED}",
        "partials.chunks",
    }
    assert megabytes(step, X, WEIGHTS, ENDS, ENDS) < 128


def test_a_transpose_stays_on_the_fast_path(graph):
    def transposed(x, graph):
        return jax.linear_transpose(graph.send_u_recv, x)(x)

    assert chosen(transposed, X, graph) == {"partials.rows"}
    assert megabytes(transposed, X, graph) < 2


def test_vmap_is_one_call_on_the_fast_path():
    ends, function = spec(100, 10_000, dtype=np.int32), jax.vmap(geometric.send_u_recv)
    assert chosen(function, spec(100, 500, 64), ends, ends) == {f"partials.{SORTED}"}
    function = jax.vmap(geometric.send_u_recv, (0, None, None))
    assert chosen(function, spec(64, NODES), ENDS, ENDS) == {f"partials.{SORTED}"}


def test_graphs_under_vmap_share_a_table_without_copying_it():
    ends = spec(100, 1000, dtype=np.int32)
    function = jax.vmap(functools.partial(geometric.send_u_recv, out_size=10), (None, 0, 0))
    assert megabytes(function, X, ends, ends) < 2


def test_reverse_over_forward_of_send_uv_holds_little_beside_its_result():
    def step(x, y, src, dst):
        return reverse(forward(lambda x, y: geometric.send_uv(x, y, src, dst, "mul")))(x, y)

    # The tangent and its cotangent are themselves arrays of edges by features.
    assert megabytes(step, X, X, ENDS, ENDS) < 2 * 256 + 64


@pytest.mark.parametrize(
    ("axes", "y_batch", "ends_batch"),
    [((None, 0, None, None), (8,), ()), ((None, None, 0, 0), (), (8,))],
)
def test_vmap_copies_no_array_of_edges_by_features(axes, y_batch, ends_batch):
    ends, y = spec(*ends_batch, 200_000, dtype=np.int32), spec(*y_batch, 200_000, FEATURES)
    assert (
        megabytes(jax.vmap(layer("mul", "sum"), axes), spec(20_000, FEATURES), y, ends, ends) < 51
    )


def test_the_loops_of_a_step_do_not_copy_their_zeros():
    arguments = spec(NODES, 16), WEIGHTS, ENDS, ENDS, spec(NODES, 16)

    def step(x, y, src, dst, g):
        result, pullback = jax.vjp(lambda x: layer("mul", "sum")(x, y, src, dst), x)
        return result, pullback(g)

    assert megabytes(step, *arguments) < 2
