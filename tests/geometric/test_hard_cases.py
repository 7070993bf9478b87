"""Extremes of computed operands, long sums and overflow, on every implementation at full size."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.scipy.sparse.linalg import bicgstab

from jaxops import geometric
from jaxops._core.dispatch import prefer
from jaxops._ops.geometric import records as reference
from tests.geometric.graphs import IMPLEMENTATIONS, unprepared
from tests.helpers import assert_close, case_for, f32, in_ci, normal, run

pytestmark = pytest.mark.sampled

X, Y = normal(100, 16), normal(5000, 16, seed=1)
SRC, DST = np.random.default_rng(0).integers(0, 100, 5000), np.arange(5000) % 100


@pytest.fixture(params=[*map(case_for, IMPLEMENTATIONS), in_ci("blocks")])
def full_size_implementation(request):
    """Each implementation with its real loop lengths, unlike the fixture `implementation`."""
    with prefer(request.param):
        yield


@pytest.fixture(params=[unprepared, geometric.make_graph])
def build_graph(request, full_size_implementation):
    return request.param


def total_gradient(function, y, *others):
    """The sum of the gradient of the sum."""
    gradient = jax.grad(lambda y, *others: function(y, *others).astype(jnp.float32).sum())
    return np.asarray(run(gradient, y, *others), float).sum()


def test_a_max_of_scaled_operands_keeps_its_gradient(build_graph):
    graph = build_graph(SRC, DST, 100, 100)
    assert_close(
        total_gradient(lambda y, x: graph.send_ue_recv(x * 1.37, y, "add", "max"), Y, X), 1600
    )


@pytest.mark.exhaustive
def test_a_min_inside_a_scan_keeps_its_gradient(build_graph):
    graph = build_graph(SRC, DST, 100, 100)

    def layers(ys, x):
        return lax.map(
            lambda y: graph.send_ue_recv(x * 1.37 + y[:100], y * 0.7 + 0.1, "mul", "min"), ys
        )

    def by_a_step(y):
        return layers(jnp.stack([y, y]), X)[0]

    want = jax.grad(
        lambda y: graph.send_ue_recv(X * 1.37 + y[:100], y * 0.7 + 0.1, "mul", "min").sum()
    )(Y)
    assert_close(run(jax.grad(lambda y: by_a_step(y).sum()), Y), want, atol=1e-4)


@pytest.mark.exhaustive
@pytest.mark.usefixtures("full_size_implementation")
def test_a_max_in_bfloat16_keeps_its_gradient():
    y, bias, eye = (
        jnp.asarray(a, "bfloat16") for a in (Y, normal(1, 16, seed=2), np.eye(16)[::-1])
    )
    biased = total_gradient(lambda y, b: geometric.segment_max(y + b, DST), y, bias)
    multiplied = total_gradient(
        lambda y, w: geometric.segment_max(y @ w * 1.37, DST) / 1.37, y, eye
    )
    assert_close([biased, multiplied], [1600, 1600], rtol=0.01)


def test_a_node_with_a_million_edges(build_graph):
    ends = np.zeros(10**6, np.int32)
    graph, tenth = build_graph(ends, ends, 1, 1), np.full((1, 2), 0.1, np.float32)
    mean, pullback = jax.vjp(lambda x: graph.send_u_recv(x, "mean"), tenth)
    assert_close([mean, *pullback(tenth)], [tenth, tenth], rtol=1e-4)


@pytest.mark.usefixtures("full_size_implementation")
def test_a_high_degree_node_in_a_prepared_graph():
    ends = np.where(np.arange(10**6) % 10, 7, np.arange(10**6) // 100).astype(np.int32)
    total = geometric.make_graph(ends, ends, 10**4).send_u_recv(
        np.full((10**4, 2), 0.1, np.float32)
    )
    assert_close(total[:, 0], 0.1 * np.bincount(ends), rtol=1e-4)


@pytest.mark.exhaustive
@pytest.mark.usefixtures("full_size_implementation")
def test_long_segments():
    ids = np.zeros(2 * 10**7, np.int8)
    assert_close(
        geometric.segment_mean(np.full(10**6, 0.1, np.float32), ids[: 10**6]), [0.1], rtol=1e-4
    )
    assert_close(geometric.segment_sum(np.ones(ids.size, np.float32), ids), [2e7], rtol=1e-4)


@pytest.mark.usefixtures("full_size_implementation")
@pytest.mark.parametrize("pattern", [np.repeat, np.tile])
def test_long_segments_whose_ids_are_sorted_or_periodic(pattern):
    ids = pattern(np.arange(8), 2**17)
    assert_close(
        geometric.segment_mean(np.full(ids.size, 0.1, np.float32), ids), [0.1] * 8, rtol=1e-4
    )


def test_a_mean_whose_sum_overflows_beside_a_tiny_one(build_graph):
    graph = build_graph(np.tile(np.arange(4), 2000), np.tile([0, 0, 1, 1], 2000), 4, 2)
    assert_close(
        graph.send_u_recv(f32([2e38, 3e38, 1e-36, 3e-36]), "mean"), [2.5e38, 2e-36], rtol=1e-4
    )


@pytest.mark.usefixtures("full_size_implementation")
def test_a_softmax_of_large_computed_logits():
    got = run(
        lambda x: geometric.segment_softmax(x * 1.37, np.arange(64) // 2),
        f32(normal(32).repeat(2) * 1e10),
    )
    assert_close(got, np.full(64, 0.5))


def test_an_iterative_solver_over_a_mean(build_graph):
    graph = build_graph(SRC, DST, 100, 100)
    solved = jax.jit(lambda b: bicgstab(lambda v: v - 0.5 * graph.send_u_recv(v, "mean"), b)[0])(X)
    solved = np.asarray(solved, float)
    assert_close(solved - 0.5 * reference.send_u_recv(solved, SRC, DST, "mean"), X, atol=1e-3)
