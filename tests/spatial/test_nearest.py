"""knn, knn_graph and chamfer_distance against brute force in float64."""

import itertools

import jax
import numpy as np
import pytest
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

import jaxops
from jaxops import spatial
from jaxops._ops.spatial import records, steps
from tests.helpers import (
    assert_close,
    chosen,
    f32,
    grad_of_sum,
    inf,
    loops_of,
    megabytes,
    nan,
    needs_kernels,
    normal,
    on,
    run,
    scratch_megabytes,
    spec,
    with_gradients,
)
from tests.spatial.clouds import KINDS, cloud

pytestmark = pytest.mark.sampled

EVERY_IMPLEMENTATION = on(*loops_of(steps.nearest))


def assert_nearest(found, x, y, p=2):
    """Only distances within a few ulps may swap, and equal ones come by index."""
    distances, indices = map(np.asarray, found)
    exact = cdist(x.astype(float), y.astype(float), "minkowski", p=p)
    assert_close(distances, np.sort(exact)[:, : indices.shape[1]], 1e-6)
    assert_close(distances, np.take_along_axis(exact, indices, 1), 1e-6)
    assert ((np.diff(distances) > 0) | (np.diff(indices) > 0)).all()


def assert_exact(queries, points, features, k, p):
    for kind in KINDS:
        x, y = cloud(kind, queries, features), cloud(kind, points, features, seed=1)
        found = spatial.knn(x, y, k, p)
        assert_nearest(found, x, y, p)
        if kind in ("grid", "identical"):
            assert np.array_equal(found.indices, records.knn(x * np.ones(1), y, k, p)[1])


@needs_kernels
@pytest.mark.parametrize(
    ("features", "k", "p"), [(3, 9, 2), (2, 150, 2), (37, 9, 2), (3, 4, 1), (20, 4, inf), (3, 4, 3)]
)
def test_kernels_are_exact(features, k, p):
    assert_exact(300, 1500, features, k, p)


@on("tiles")
def test_tiles_are_exact():
    for kind in KINDS:
        x, y = cloud(kind, 30, 3), cloud(kind, 50, 3, seed=1)
        assert_nearest(spatial.knn(x, y, 5), x, y)


@on("pruned_tiles")
@pytest.mark.parametrize(
    ("features", "k", "p"), [(3, 5, 2), (3, 1, 2), (2, 40, 1), (4, 3, inf), (3, 4, 3), (11, 3, 2)]
)
def test_pruning_is_exact(features, k, p):
    assert_exact(90, 250, features, k, p)


@pytest.mark.exhaustive
def test_pruning_at_a_real_size_with_graph_ids_and_operands_computed_in_the_same_jit():
    x, ids = normal(2, 6000, 3), np.random.default_rng(0).choice([-1, 0, 0, 0, 7], 6000)

    def search(x):
        with jaxops.use_implementation("xla"):
            return spatial.knn(x * 1.37, x * 1.37, 8, query_batch=ids, point_batch=ids)

    assert "nearest.pruned_tiles" in chosen(search, x)
    distances, indices = map(np.asarray, run(search, x))
    assert (indices[:, ids < 0] == -1).all()
    for item, graph in itertools.product((0, 1), (0, 7)):
        members = np.flatnonzero(ids == graph)
        points = x[item, members] * f32(1.37)
        want = cKDTree(points).query(points, 8)
        assert_close(distances[item, members], want[0], 1e-6)
        assert np.array_equal(indices[item, members], members[want[1]])


@EVERY_IMPLEMENTATION
@pytest.mark.parametrize("features", [2, 19])
def test_graph_ids_duplicate_points_and_nan(features):
    x, ids = (
        cloud("grid", 80, features).reshape(2, 40, -1),
        np.arange(80).reshape(2, 40) * 7 % 4 - 1,
    )
    x[0, 5], x[0, 9], x[1, 2, 0], x[1, 3, 1] = x[0, 1], x[0, 1], nan, inf
    got = spatial.knn_graph(x, 11, batch=ids)
    assert np.array_equal(got, records.knn_graph(x.astype(float), 11, batch=ids))
    assert got[0][0].reshape(40, 11)[5, :2].tolist() == [1, 9]


@EVERY_IMPLEMENTATION
def test_gradients_reach_only_the_chosen():
    x, y = normal(2, 20, 3), normal(2, 4, 3, seed=1)
    x[0, 0], x[1, 1], y[1, 0] = y[0, 2], nan, nan
    distances, indices = records.knn(x.astype(float), y.astype(float), 4)
    picks = indices[..., None] == np.arange(4)
    weights = np.einsum("bikj,bik->bij", picks, 1 / np.where(distances > 0, distances, inf))
    terms = np.nan_to_num(weights[..., None] * (x[:, :, None] - y[:, None]))
    got = grad_of_sum(lambda x, y: spatial.knn(x, y, 4).distances, x, y, argnums=(0, 1))
    assert_close(got[0], terms.sum(2), atol=1e-5)
    assert_close(got[1], -terms.sum(1), atol=1e-5)


@EVERY_IMPLEMENTATION
def test_a_distance_that_overflows_still_has_its_point():
    found = spatial.knn(f32([[3e38]]), f32([[-3e38], [1e38]]), 3)
    assert_close(found.distances, [[2e38, inf, inf]])
    assert found.indices.tolist() == [[1, 0, -1]]


@needs_kernels
def test_a_real_size_with_operands_computed_in_the_same_jit():
    x = normal(30_000, 3)
    found = run(lambda x: spatial.knn(x * 1.37, x * 1.37, 8), x)
    assert_close(found.distances, cKDTree(x * f32(1.37)).query(x * f32(1.37), 8)[0], 1e-6)


def test_a_point_that_is_nearest_to_a_million_keeps_its_gradient():
    x, y = np.full((1_000_000, 1), 0.1, np.float32), np.zeros((2, 1), np.float32)
    assert_close(grad_of_sum(lambda y: spatial.chamfer_distance(x, y), y), [[-0.3], [-0.1]], 1e-4)
    gradients = grad_of_sum(lambda y: spatial.knn(x, y, 1).distances / 10, y)
    assert_close(gradients, [[-1e5], [0]], 1e-4)


def test_chamfer_of_masked_empty_and_nan_clouds():
    x, y = f32([[[0], [nan]], [[0], [4]], [[0], [nan]]]), f32([[1], [nan]])
    masks = {"x_mask": np.array([[1, 0], [0, 0], [1, 1]], bool), "y_mask": np.array([True, False])}
    distances, (by_x,) = with_gradients(lambda x: spatial.chamfer_distance(x, y, **masks))(x)
    assert_close(distances, [2, nan, nan])
    assert_close(by_x[:2, :, 0], [[-8, 0], [0, 0]])


@pytest.mark.exhaustive
@pytest.mark.usefixtures("either_choice")
def test_no_array_of_all_pairs():
    x = spec(20_000, 3)
    assert megabytes(with_gradients(spatial.chamfer_distance), x, x) < 16
    wide = spec(20_000, 256)  # Its neighbours' coordinates alone would take 330 MB.
    assert megabytes(with_gradients(lambda x: spatial.knn(x, x, 16)[0]), wide) < 110


@needs_kernels
def test_kernels_hold_little_and_share_points_under_vmap():
    x = normal(20_000, 3)
    assert scratch_megabytes(spatial.chamfer_distance, x, x + 1) < 4
    mapped = jax.vmap(lambda queries, points: spatial.knn(queries, points, 1), (0, None))
    assert chosen(mapped, spec(500, 2, 3), x) == {"nearest.native"}
    assert megabytes(mapped, spec(500, 2, 3), x) < 1
