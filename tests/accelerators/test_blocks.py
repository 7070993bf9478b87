"""The accelerators' loops at their own block sizes, over several blocks, against float64."""

import functools

import jax
import numpy as np
import pytest
from scipy import sparse, spatial

import jaxops
from jaxops import geometric
from jaxops._core import dispatch
from jaxops._ops.distances.xla import differences, tiles
from jaxops._ops.geometric import xla
from jaxops._ops.geometric.edge_lists import random_choice
from jaxops._ops.spatial import gradient
from jaxops._ops.spatial.xla import ranking
from tests.helpers import assert_close, chosen, normal, run, with_gradients

pytestmark = pytest.mark.exhaustive


def in_blocks(function, *args, name="blocks"):
    """Run `function` on the named implementation, with its floats computed in the same jit."""

    def computed(*args):
        return function(*(x * 2 if x.dtype.kind == "f" else x for x in args))

    args = [x / 2 if x.dtype.kind == "f" else x for x in args]
    with dispatch.prefer(name):
        assert any(way.endswith(f".{name}") for way in chosen(computed, *args))
        return run(computed, *args)


def assert_near(got, want):
    assert_close(got, want, 0, 1e-5 * np.abs(want).max())


@pytest.fixture(scope="module")
def graph():
    count = 2 * xla.BLOCK_ELEMENTS // 64 + 1001
    ends = (5000 * np.random.default_rng(0).random((2, count)) ** 2).astype(np.int32)
    return normal(5000, 64), normal(count, 1, seed=1), *ends


def test_a_weighted_sum(graph):
    x, weights, src, dst = graph
    step = with_gradients(lambda *args: geometric.send_ue_recv(*args, "mul"))
    result, (by_x, by_weights) = in_blocks(step, *graph)
    matrix = sparse.csr_array((weights[:, 0].astype(float), (dst, src)))
    want = matrix @ x
    assert_near(result, want)
    assert_near(by_x, matrix.T @ want)
    assert_near(by_weights[::50, 0], (want[dst[::50]] * x[src[::50]]).sum(1))


def test_a_maximum(graph):
    x, _, src, dst = graph
    step = with_gradients(lambda *args: geometric.send_u_recv(*args, "max"))
    result, (by_x,) = in_blocks(step, x, src, dst)
    column, want = x[src, 7].astype(float), np.full(len(x), -np.inf)
    np.maximum.at(want, dst, column)
    is_selected = column == want[dst]
    assert_close(result[:, 7], want)
    assert_near(
        by_x[:, 7], np.bincount(src, is_selected * column / np.bincount(dst, is_selected)[dst])
    )


def test_a_message_of_the_user(graph):
    x, _, src, dst = graph

    def layer(x, gain, src, dst):
        return geometric.send_recv(lambda u, *_: u * gain, src, dst, src=x)

    gain, matrix = normal(64, seed=2), sparse.csr_array((np.ones(len(src)), (dst, src)))
    result, (by_x, by_gain) = in_blocks(with_gradients(layer), x, gain, src, dst)
    assert_near(result, matrix @ x * gain)
    assert_near(by_x, matrix.T @ (matrix @ x) * gain**2)
    assert_near(by_gain, ((matrix @ x) ** 2).sum(0) * gain)
    of_padding = in_blocks(with_gradients(layer), x * np.nan, gain, src * 0 - 1, dst)
    assert not any(map(np.any, jax.tree.leaves(of_padding)))


@pytest.mark.parametrize(("p", "name"), [(2, "product_blocks"), (3, "difference_blocks")])
def test_cdist(p, name):
    rows, columns = tiles.BLOCK_SIDE + 77, 900
    features = differences.BLOCK_ELEMENTS // (rows // 2 * columns) + 3
    x, y = normal(rows, features), normal(columns, features, seed=1)
    y[5] = x[-1]  # A zero distance makes one block take the fallback.
    step = with_gradients(functools.partial(jaxops.cdist, p=p))
    result, (by_x, by_y) = in_blocks(step, x, y, name=name)
    want = spatial.distance.cdist(x, y, "minkowski", p=p)
    assert_close(result, want)

    def vjp(points, others, lengths):
        apart = points[:, None].astype(float) - others
        return (apart * (abs(apart) / np.maximum(lengths, 1e-9)[..., None]) ** (p - 2)).sum(1)

    assert_near(by_x[::64], vjp(x[::64], y, want[::64]))
    assert_near(by_y[::64], vjp(y[::64], x, want.T[::64]))


def test_knn_among_all_pairs():
    queries, points = normal(ranking.BLOCK[0] + 77, 3), normal(ranking.BLOCK[1] + 501, 3, seed=1)
    distances, indices = in_blocks(lambda *sets: jaxops.spatial.knn(*sets, 5), queries, points)
    want = spatial.KDTree(points).query(queries, 5)
    assert_close(distances, want[0])
    assert np.array_equal(indices, want[1])


def test_the_gradient_of_knn():
    k, features = 32, 128
    queries = normal(gradient.BLOCK_ELEMENTS // (k * features) + 77, features)
    points = normal(k, features, seed=1)
    step = with_gradients(lambda *sets: jaxops.spatial.knn(*sets, k).distances)
    by_queries, by_points = in_blocks(step, queries, points)[1]
    assert_near(by_queries, k * queries - points.sum(0, dtype=float))
    assert_near(by_points, len(queries) * points - queries.sum(0, dtype=float))


def test_weighted_sampling_draws_what_a_cpu_does(monkeypatch):
    monkeypatch.setattr(random_choice, "BLOCK_EDGES", 7 * 64)
    k, rng = 3, np.random.default_rng(0)
    colptr = np.cumsum([0, *rng.permutation([0, 1, 64, 65, 128, 448, 2000, *range(60, 200, 9)])])
    weights = np.float32(rng.integers(0, 4, colptr[-1]))

    def draw(weights, nodes):
        row, key = np.arange(colptr[-1]), jax.random.key(0)
        return geometric.weighted_sample_neighbors(row, colptr, weights, nodes, k, key=key)[0]

    nodes = rng.integers(0, len(colptr) - 1, 90, np.int32)
    assert np.array_equal(in_blocks(draw, weights, nodes), run(draw, weights, nodes))


def test_weighted_sampling():
    nodes = np.zeros(random_choice.BLOCK_EDGES // random_choice.PART_EDGES + 5001, np.int32)
    weights = np.float32([1, 0, 3])

    def draw(weights, nodes):
        key = jax.random.key(0)
        return geometric.weighted_sample_neighbors([0, 1, 2], [0, 3], weights, nodes, 1, key=key)[0]

    drawn = in_blocks(draw, weights, nodes)
    assert_close(np.bincount(drawn) / len(nodes), weights / 4, 0.04)
