"""Which implementation the benchmark's graph takes, and XLA's memory for it. Nothing runs."""

import functools
import re

import jax
import jax.numpy as jnp
import jaxlib.version
import numpy as np
import pytest

import jaxops
from jaxops import geometric
from tests.helpers import (
    case_for,
    chosen,
    in_ci,
    kernel_calls,
    lowered,
    megabytes,
    needs_kernels,
    spec,
    with_gradients,
)

pytestmark = pytest.mark.sampled

NODES, EDGES, FEATURES = 50_000, 1_000_000, 64
# An array of edges by features would take 256 MB, and one of nodes by features takes 12.8.
X, WEIGHTS, ENDS = spec(NODES, FEATURES), spec(EDGES, 1), spec(EDGES, dtype=np.int32)


@pytest.fixture(scope="module")
def graph():
    ends = (NODES * np.random.default_rng(0).random((2, EDGES)) ** 2).astype(np.int32)
    return geometric.make_graph(*ends, NODES)


@pytest.fixture(params=[case_for("native"), "chunks"])
def expected(request):
    """The implementation that "auto" takes, and the one that "xla" takes."""
    with jaxops.use_implementation("auto" if request.param == "native" else "xla"):
        yield request.param


def layer(message, reduce):
    return lambda x, y, src, dst: geometric.send_ue_recv(x, y, src, dst, message, reduce)


@pytest.mark.parametrize(
    ("message", "reduce", "steps", "limit"),
    [
        ("mul", "sum", {"spmm_sddmm"}, 32),
        ("add", "mean", {"combine", "spmm_sddmm"}, 48),
        ("mul", "max", {"combine", "spmm_sddmm"}, 64),
    ],
)
def test_unsorted_edges(expected, message, reduce, steps, limit):
    step = with_gradients(layer(message, reduce))
    assert chosen(step, X, WEIGHTS, ENDS, ENDS) == {f"{name}.{expected}" for name in steps}
    assert megabytes(step, X, WEIGHTS, ENDS, ENDS) < limit


@needs_kernels
def test_a_weighted_sum_sorts_once_a_side_and_takes_both_gradients_in_one_pass():
    def two_layers(x, y, *ends):
        return layer("mul", "sum")(layer("mul", "sum")(x, y, *ends), y, *ends)

    calls = kernel_calls(with_gradients(two_layers), X, WEIGHTS, ENDS, ENDS)
    assert calls == {"build_csr": 2, "spmm_csr": 4}


@needs_kernels
def test_a_prepared_graph_needs_no_sort_and_no_count(graph):
    step = with_gradients(lambda x, y, graph: graph.send_ue_recv(x, y, "mul"))
    assert kernel_calls(step, X, WEIGHTS, graph) == {"spmm_csr": 2}
    assert megabytes(step, X, WEIGHTS, graph) < 1
    assert kernel_calls(lambda x, g: g.send_u_recv(x, "mean"), X, graph) == {"spmm_csr": 1}


def test_an_attention_layer(expected, graph):
    def attend(x, scores, graph):
        return graph.send_ue_recv(x, graph.edge_softmax(graph.send_uv(scores, scores)), "mul")

    arguments = spec(NODES, 4, 16), spec(NODES, 4, 1), graph
    step = with_gradients(attend)
    assert chosen(step, *arguments) == {f"spmm_sddmm.{expected}", f"combine.{expected}"}
    assert megabytes(step, *arguments) < 96


def test_few_edges_need_no_loop():
    ends, step = spec(100, dtype=np.int32), with_gradients(layer("mul", "sum"))
    with jaxops.use_implementation("xla"):
        assert chosen(step, spec(30, 64), spec(100, 1), ends, ends) == {"spmm_sddmm.at_once"}


def test_the_gradient_of_an_added_weight_reads_one_number_a_node():
    gradient = jax.grad(lambda y, x, *ends: layer("add", "sum")(x, y, *ends).sum())
    with jaxops.use_implementation("xla"):
        text = lowered(gradient, WEIGHTS, X, ENDS, ENDS)
    assert set(re.findall(r"slice_sizes = array<i64: (.*?)>", text)) == {"1, 1"}


def test_half_precision_edge_rows_are_not_copied():
    def total(data, ids):
        return geometric.segment_sum(data, ids, num_segments=NODES)

    text = lowered(total, spec(EDGES, FEATURES, dtype=jnp.float16), ENDS)
    assert f"{EDGES}x{FEATURES}xf32" not in text


@needs_kernels
def test_half_precision_nodes_and_weights_are_widened_for_the_kernels():
    x, y = (spec(*a.shape, dtype=jnp.bfloat16) for a in (X, WEIGHTS))
    assert chosen(with_gradients(layer("mul", "sum")), x, y, ENDS, ENDS) == {"spmm_sddmm.native"}


def test_edges_that_are_closed_over_are_not_folded():
    ends = np.arange(1000) % 7
    text = lowered(lambda x: geometric.send_u_recv(x, ends, ends), spec(7))
    # Newer versions do not fold them.
    assert ("optimization_barrier" in text) == (jaxlib.version.__version_info__ < (0, 12, 1))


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
def test_second_orders_stay_on_the_fast_path(expected, outer, inner):
    def step(x, y, src, dst):
        return outer(inner(lambda x, y: layer("mul", "sum")(x, y, src, dst)))(x, y)

    assert chosen(step, X, WEIGHTS, ENDS, ENDS) == {f"spmm_sddmm.{expected}"}
    assert megabytes(step, X, WEIGHTS, ENDS, ENDS) < 128


def test_a_transpose_stays_on_the_fast_path(expected, graph):
    def transposed(x, graph):
        return jax.linear_transpose(graph.send_u_recv, x)(x)

    assert chosen(transposed, X, graph) == {f"spmm_sddmm.{expected}"}
    assert megabytes(transposed, X, graph) < 16


@needs_kernels
@pytest.mark.parametrize(
    ("axes", "shapes"),
    [
        (0, [(100, 500, 64), (100, 10_000, 1), (100, 10_000)]),
        ((0, None, None, None), [(64, NODES, 1), (EDGES, 1), (EDGES,)]),
        ((None, 0, None, None), [(NODES, 64), (4, EDGES, 64), (EDGES,)]),
    ],
    ids=["graphs", "features", "wide edge rows"],
)
@pytest.mark.usefixtures("dropping")  # Poisoning bad indices with NaN adds a loop.
def test_vmap_is_one_call(axes, shapes):
    ends, function = spec(*shapes[2], dtype=np.int32), jax.vmap(layer("mul", "sum"), axes)
    arguments = spec(*shapes[0]), spec(*shapes[1]), ends, ends
    assert kernel_calls(function, *arguments) == {"build_csr": 1, "spmm_csr": 1}
    assert "stablehlo.while" not in lowered(function, *arguments)


@pytest.mark.usefixtures("expected")
def test_graphs_under_vmap_share_a_table_without_copying_it():
    ends = spec(100, 1000, dtype=np.int32)
    function = jax.vmap(functools.partial(geometric.send_u_recv, out_size=10), (None, 0, 0))
    assert megabytes(function, X, ends, ends) < 2


@pytest.mark.usefixtures("expected")
def test_reverse_over_forward_of_send_uv_holds_little_beside_its_result():
    def step(x, y, src, dst):
        return reverse(forward(lambda x, y: geometric.send_uv(x, y, src, dst, "mul")))(x, y)

    # The tangent and its cotangent are themselves arrays of edges by features.
    assert megabytes(step, X, X, ENDS, ENDS) < 2 * 256 + 64


@pytest.mark.usefixtures("expected")
@pytest.mark.parametrize(
    ("axes", "y_batch", "ends_batch"),
    [((None, 0, None, None), (8,), ()), ((None, None, 0, 0), (), (8,))],
)
def test_vmap_copies_no_array_of_edges_by_features(axes, y_batch, ends_batch):
    ends, y = spec(*ends_batch, 200_000, dtype=np.int32), spec(*y_batch, 200_000, FEATURES)
    assert (
        megabytes(jax.vmap(layer("mul", "sum"), axes), spec(20_000, FEATURES), y, ends, ends) < 51
    )
