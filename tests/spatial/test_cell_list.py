"""The radius search in XLA, at sizes where its grid has many cells, against vesin and SciPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial import KDTree

import jaxops
from jaxops import spatial
from jaxops._ops.spatial.lattices import Lattices
from jaxops._ops.spatial.xla import grid, row_order
from jaxops._ops.spatial.xla.wrapping import wrap
from tests.helpers import chosen, f32, in_ci, megabytes, normal, run, spec
from tests.spatial.radius import by_vesin, rows_of

TURNED = np.linalg.qr(normal(3, 3).astype(float))[0]
CELLS = {
    "cube": 24 * np.eye(3),
    "slanted": np.array([[20, 0, 0], [61, 22, 0], [-15, 30, 25]]) @ TURNED,
    "thin": np.array([[1.5, 0, 0], [0.5, 90, 0], [3, 4, 80]]) @ TURNED,
    "two cells wide": np.diag([4.5, 5.5, 400]),
}


@pytest.fixture(autouse=True)
def _on_xla():
    with jaxops.use_implementation("xla"):
        yield


@pytest.mark.exhaustive
def test_cells_of_every_kind_with_clusters_and_distant_images():
    rng = np.random.default_rng(0)
    search = jax.jit(
        lambda x, cell, flags: spatial.radius_graph(2 * x, 2.0, 500_000, cell=cell, periodic=flags)
    )
    for name, cell in CELLS.items():
        for flags in np.array([[1, 1, 1], [1, 1, 0], [0, 1, 0], [0, 0, 0]], bool):
            x = (rng.random((1500, 3)) + rng.integers(-50, 50, (1500, 3)) * flags) @ cell
            x[:200] = x[0] + rng.normal(0, 0.3, (200, 3))
            x, cell = f32(x), f32(cell)
            assert rows_of(search(x / 2, cell, flags)) == by_vesin(x, 2.0, cell, flags), name


@pytest.mark.parametrize("features", [in_ci(1), 2, in_ci(5)])
def test_open_space_has_no_bounds(features):
    """Some clusters are a whole turn of the grid apart, and one is too crowded to sort by moves."""
    rng, crowd = np.random.default_rng(0), row_order.LONGEST_COMPARED + 40
    x = rng.integers(-40, 40, (1500, features)) / 8
    x += rng.choice([0, 2**14, -(2**15), 2**20], x.shape)
    x[:crowd] = rng.integers(0, 3, (crowd, features)) / 8
    pairs = KDTree(x).query_pairs(1.001, output_type="ndarray")
    src, dst, *_ = run(lambda x: spatial.radius_graph(x, 1.001, 2 * len(pairs)), f32(x))
    assert np.array_equal(np.column_stack([dst, src]), np.unique([*pairs, *pairs[:, ::-1]], axis=0))


@pytest.mark.exhaustive
@pytest.mark.parametrize(("count", "has_cell"), [(3000, True), (30_000, False)])
def test_each_point_has_few_candidates_however_far_the_graphs_reach(count, has_cell):
    rng = np.random.default_rng(0)
    x, ids = rng.random((3, count)) * (count / 3) ** (1 / 3), rng.integers(0, 3, count, np.int32)
    x[:, ::100] *= 1e9

    def candidates(x, ids, flags):
        lattices = Lattices.of(jnp.eye(3), (0, 1, 2), flags, jnp)
        cells = None if flags is None else wrap(x, ids, jnp.float32(1), lattices).cells
        spans = grid.cell_list(x, ids, jnp.float32(1), cells)[1]
        return (spans.ends - spans.begins).sum()

    flags = np.zeros(3, bool) if has_cell else None
    assert jax.jit(candidates)(f32(x), ids, flags) < 20 * count  # They fill a volume of about 18.


@pytest.mark.exhaustive
@pytest.mark.parametrize("times", [1, 10])
def test_memory_is_linear(times):
    def search(x, cell):
        return spatial.radius_graph(x, 5.0, 10**6 * times, cell=cell)

    args = spec(20_000 * times, 3), spec(3, 3)
    assert chosen(search, *args) == {"pairs_within.tiles"}
    assert megabytes(search, *args) < 48 * times  # The results take 20 for each million edges.
