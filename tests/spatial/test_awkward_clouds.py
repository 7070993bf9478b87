"""Clouds that are collapsed, padded or uneven, and counts that change from call to call."""

import numpy as np
import pytest
from scipy.spatial import KDTree

import jaxops
from jaxops import spatial
from tests.helpers import assert_close, normal


def test_a_cloud_that_has_collapsed_to_a_point():
    sphere = normal(8000, 3)
    sphere /= np.linalg.norm(sphere, axis=1, keepdims=True)
    assert_close(spatial.chamfer_distance(np.zeros((8000, 3), np.float32), sphere), 2)


def test_queries_that_are_padded_far_away():
    points, queries = normal(20_000, 3), normal(5000, 3, seed=1)
    queries[::50] = 1e4
    assert_close(spatial.knn(queries, points, 4).distances, KDTree(points).query(queries, 4)[0])


def test_one_large_cloud_among_tiny_ones():
    batch = np.repeat(np.arange(21), [5000] + [5] * 20)
    x = normal(len(batch), 6)
    found = np.asarray(spatial.knn_graph(x, 3, batch=batch)[0]).reshape(-1, 3)
    for cloud in (np.flatnonzero(batch == i) for i in range(21)):
        assert (found[cloud] == cloud[KDTree(x[cloud]).query(x[cloud], 4)[1][:, 1:]]).all()


@pytest.mark.parametrize(
    "call",
    [
        lambda x: spatial.radius_graph(x, 1.5)[0],
        lambda x: jaxops.nonzero(x > 0),
        lambda x: jaxops.masked_select(x, x > 0),
        lambda x: jaxops.unique(np.round(20 * x)),
    ],
)
def test_an_eager_call_does_not_compile_for_each_count(call, compilations):
    call(normal(24, 3))
    warm = compilations()
    counts = {len(call(normal(24, 3, seed=seed))) for seed in range(60)}
    assert len(counts) > 10
    assert compilations() - warm <= 2  # For other powers of two.
