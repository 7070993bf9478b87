"""radius_graph against brute force and vesin."""

import jax
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from jaxops import spatial
from jaxops._ops.spatial import records, steps
from tests.helpers import (
    f32,
    inf,
    loops_of,
    megabytes,
    nan,
    needs_kernels,
    normal,
    on,
    scratch_megabytes,
    spec,
)
from tests.spatial.clouds import KINDS, cloud
from tests.spatial.radius import by_vesin, jitted, rows_of

pytestmark = pytest.mark.sampled

EVERY_IMPLEMENTATION = on(*loops_of(steps.pairs_within))
CELLS = {
    "box": np.diag([6.0, 7, 8]),
    "slanted": [[5, 0, 0], [14.5, 4, 0], [-3, 6.25, 5]],
    "thin": [[0.75, 0.25, 0], [0, 7, 0], [1, 0, 1.5]],
}


@pytest.mark.exhaustive
@EVERY_IMPLEMENTATION
@pytest.mark.parametrize("periodic", [True, [True, False, True]])
def test_cells_agree_with_vesin(periodic):
    x, search = normal(40, 3) * f32([9, 2, 9]), jitted(12_000, periodic=periodic)
    for cell in map(f32, CELLS.values()):
        assert rows_of(search(x, 2.3, cell=cell)) == by_vesin(x, 2.3, cell, periodic)


@needs_kernels
@pytest.mark.parametrize("shift", [0, 1e4])
def test_a_liquid_of_real_size_agrees_with_vesin(shift):
    x, cell = normal(3000, 3) * 20 + f32(shift), f32(CELLS["slanted"]) * 6
    assert rows_of(spatial.radius_graph(x, 3.0, cell=cell)) == by_vesin(x, 3.0, cell, True)


@EVERY_IMPLEMENTATION
def test_unwrapped_points_and_the_faces_of_a_vast_cell_lose_nothing():
    rng, search = np.random.default_rng(0), jitted(3000)
    for scale, farthest in (1.1, 10**5), (30_001.1, 1):
        cell = f32(CELLS["slanted"]) * f32(scale)
        x = f32(normal(40, 3) + rng.integers(-farthest, farthest + 1, (40, 3)) @ cell.astype(float))
        src, dst, shifts, count = map(np.asarray, search(x, 2.5, cell=cell))
        cell, x = cell.astype(float), x.astype(float)
        wrapped = x - np.rint(x @ np.linalg.inv(cell)) @ cell
        images = (np.argwhere(np.ones((9, 9, 9))) - 4) @ cell
        lengths = np.linalg.norm(wrapped - wrapped[:, None] + images[:, None, None], axis=-1)
        assert count == (lengths < 2.5).sum() - len(x)
        assert np.linalg.norm(x[src] + shifts @ cell - x[dst], axis=1)[:count].max() < 2.5


def assert_exact(count, features):
    search = jitted(count * count)
    for kind in KINDS:
        x = cloud(kind, count, features)
        exact = cdist(x, x) + np.diag(np.full(count, inf))
        r = f32(np.quantile(exact[(exact > 0) & (exact < inf)], 0.05) * 1.0001)
        assert [row[:2] for row in rows_of(search(x, r))] == np.argwhere(exact < r).tolist(), kind


@needs_kernels
@pytest.mark.parametrize("features", [3, 21])
def test_kernels_are_exact(features):
    assert_exact(300, features)


@on("tiles")
def test_tiles_are_exact():
    assert_exact(45, 3)


@EVERY_IMPLEMENTATION
def test_graphs_with_their_own_cells():
    x, ids = normal(30, 3) * 3, np.array([0, 2, -1] * 10)
    x[4, 1], cells = nan, f32([CELLS["box"], np.zeros((3, 3)), CELLS["thin"]])
    options = {"batch": ids, "cell": cells, "loop": True}
    want = records.radius_graph(x.astype(float), 2.0, **options)
    assert rows_of(spatial.radius_graph(x, 2.0, **options)) == rows_of(want)


@EVERY_IMPLEMENTATION
def test_a_pair_at_exactly_the_radius_is_left_out():
    x = f32(np.argwhere(np.ones((3, 3))))
    search = jitted(99, cell=3 * np.eye(2))
    assert [int(search(x, r).num_edges) for r in (0.0, 1.0, 1.001)] == [0, 0, 36]


@EVERY_IMPLEMENTATION
@pytest.mark.usefixtures("dropping")
def test_an_overflow_is_reported_and_keeps_the_first_edges():
    x, cell = normal(20, 3), f32(CELLS["thin"])
    want, got = by_vesin(x, 2.0, cell, True), jitted(50)(x, 2.0, cell=cell)
    assert (int(got.num_edges), rows_of(got)) == (len(want), want[:50])
    with pytest.raises(ValueError, match=f"there are {len(want)} edges, but max_edges is 50"):
        spatial.radius_graph(x, 2.0, 50, cell=cell)


@needs_kernels
@pytest.mark.usefixtures("dropping")
def test_a_cell_that_collapses_costs_no_memory_beyond_max_edges():
    x, cell = normal(32, 3), f32(np.eye(3))
    assert scratch_megabytes(lambda x: jitted(100)(x, 25.0, cell=cell), x) < 24  # Not 150.
    everything = spatial.radius_graph(x[:8], 14.0, cell=cell)  # Enough to be pruned below.
    assert rows_of(jitted(900)(x[:8], 14.0, cell=cell)) == rows_of(everything)[:900]


@pytest.mark.exhaustive
@EVERY_IMPLEMENTATION
@pytest.mark.usefixtures("dropping")
def test_bad_traced_input_gives_no_edges():
    x, good, search = normal(5, 2), f32(np.eye(2)), jitted(3)
    cells = [good * 0, good * nan, f32([[1, 2], [2, 4]]), good * f32(1e-6)]
    cases = [(x, r, good) for r in (-1.0, nan, inf)] + [(x, 1.0, cell) for cell in cells]
    for points, r, cell in [*cases, (x * f32(1e12), 1.0, good)]:
        edges = search(points, r, cell=cell)
        assert (int(edges.num_edges), edges.src_index.tolist()) == (-1, [-1] * 3)
        with pytest.raises(ValueError, match=r"r must|cell"):
            spatial.radius_graph(points, r, cell=cell)


@needs_kernels
@pytest.mark.usefixtures("dropping")
def test_more_edges_than_an_int32_counts():
    x = np.zeros((47_000, 1), np.float32)
    edges = jitted(2)(x, 1.0)
    assert (int(edges.num_edges), edges.dst_index.tolist()) == (2**31 - 1, [-1, -1])


def test_the_size_is_read_only_from_concrete_input():
    x = f32([[0], [1], [5]])
    assert jax.jit(lambda: spatial.radius_graph(x, 2))().src_index.tolist() == [1, 0]
    with pytest.raises(ValueError, match="Pass max_edges"):
        jitted(None)(x, 2.0)


@needs_kernels
def test_the_kernel_holds_no_array_of_all_pairs():
    assert megabytes(jitted(10**6, cell=60 * np.eye(3)), spec(20_000, 3), spec()) < 32
    assert scratch_megabytes(lambda x: jitted(10**4)(x, 0.1), normal(3000, 3)) < 1
