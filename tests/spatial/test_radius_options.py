"""radius_graph's options for simulation, against ASE and brute force."""

import ase
import jax
import numpy as np
import pytest
from ase.neighborlist import neighbor_list

import jaxops
from jaxops._ops.spatial import records, steps
from tests.helpers import f32, loops_of, normal, on
from tests.spatial.radius import jitted, rows_of

pytestmark = pytest.mark.exhaustive

EVERY_IMPLEMENTATION = on(*loops_of(steps.pairs_within))
THIN = f32([[1.25, 0.25, 0], [2.5, 4, 0], [1, 0, 3.5]])


def by_ase(x, r, cell, periodic=True):
    """Sorted rows of target, source and shift."""
    atoms = ase.Atoms(positions=x, cell=cell, pbc=periodic)
    return sorted(np.column_stack(neighbor_list("ijS", atoms, np.array(r).tolist())).tolist())


def assert_same(got, want):
    for part, wanted in zip(got, want, strict=True):
        np.testing.assert_array_equal(part, wanted)


@EVERY_IMPLEMENTATION
def test_a_half_list_holds_each_pair_once_and_counts_an_overflow():
    x, search = normal(13, 3) * 3, jitted(200, half=True)
    got = search(x, 2.0, cell=THIN)
    half = rows_of(got)
    mirrored = [[j, i, -a, -b, -c] for i, j, a, b, c in half]
    assert sorted(half + mirrored) == by_ase(x, 2.0, THIN)
    assert any(i == j for i, j, *_ in half)
    assert_same(got, records.radius_graph(x.astype(float), 2.0, 200, cell=THIN, half=True))
    too_many = search(x, 3.0, cell=THIN)
    assert 2 * int(too_many.num_edges) == len(by_ase(x, 3.0, THIN)) > 400
    assert np.all(np.asarray(too_many[:2]) == np.iinfo(np.int32).max)


@EVERY_IMPLEMENTATION
def test_max_neighbors_keeps_the_nearest_and_breaks_ties_by_index_and_shift():
    with jaxops.check_indices(False):
        search = jitted(70, max_neighbors=8)
        # Of a cubic lattice's 6 nearest and 12 next nearest, two of the latter are kept.
        lattice, box = f32(np.argwhere(np.ones((2, 2, 2)))), f32(2 * np.eye(3))
        for x, r, cell in (lattice, 1.5, box), (normal(8, 3), 2.5, THIN), (normal(8, 3), 1.5, THIN):
            got, rows = search(x, r, cell=cell), np.array(by_ase(x, r, cell))
            vectors = x[rows[:, 1]] + rows[:, 2:] @ cell.astype(float) - x[rows[:, 0]]
            rows = rows[np.argsort((vectors**2).sum(1).round(9), kind="stable")]
            nearest = [row for i in range(8) for row in rows[rows[:, 0] == i][:8].tolist()]
            assert rows_of(got) == sorted(nearest)
        want = records.radius_graph(lattice.astype(float), 1.5, 70, cell=box, max_neighbors=8)
        assert_same(search(lattice, 1.5, cell=box), want)


@EVERY_IMPLEMENTATION
def test_an_overflow_with_max_neighbors_counts_only_the_edges_that_are_kept():
    x = normal(11, 2)
    want = records.radius_graph(x.astype(float), 1.5, 15, loop=True, max_neighbors=3)
    assert 15 < want[3] <= 33
    with jaxops.check_indices(False):
        assert_same(jitted(15, loop=True, max_neighbors=3)(x, 1.5), want)


@EVERY_IMPLEMENTATION
def test_max_neighbors_keeps_the_nearest_however_large_the_radius():
    x, search = f32([[0, 0], [3, 4], [5, 0], [5, 1], [5, 1]]), jitted(5, max_neighbors=1)
    for unit, r in (1, np.inf), (1, 1e30), (2.0**-100, 1), (2.0**100, np.inf):
        assert search(x * f32(unit), f32(r)).src_index.tolist() == [1, 3, 3, 4, 3], (unit, r)


@EVERY_IMPLEMENTATION
def test_an_infinite_radius_of_one_point_leaves_the_other_pairs():
    got = jitted(9, half=True)(f32([[0], [5], [7], [6.5]]), f32([np.inf, 1, 1, 1]))
    assert [row[:2] for row in rows_of(got)] == [[1, 0], [2, 0], [3, 0], [3, 1], [3, 2]]


@EVERY_IMPLEMENTATION
def test_lengths_whose_squares_overflow_float64():
    with jax.enable_x64(True):
        got = jitted(4)(np.array([[0], [1e299], [5e300]]), 1e300)
        assert got.src_index.tolist() == [1, 0, -1, -1]


@EVERY_IMPLEMENTATION
def test_radii_and_traced_flags_for_a_crystal_a_slab_and_a_molecule():
    x, ids, radii = normal(28, 3), np.tile([2, 0, -1, 1], 7), f32(np.linspace(0, 1.3, 28))
    cells, search = f32([THIN, THIN.T, np.zeros((3, 3))]), jitted(400)
    radii[ids < 0] = np.nan
    for flags in [[1, 1, 1], [1, 0, 1], [0, 0, 0]], [[0, 0, 0], [0, 1, 0], [0, 0, 0]]:
        options, want = {"batch": ids, "cell": cells, "periodic": np.array(flags, bool)}, []
        for graph in range(3):
            members = np.flatnonzero(ids == graph)
            rows = by_ase(x[members], radii[members], cells[graph], flags[graph])
            want += [[members[i], members[j], *shift] for i, j, *shift in rows]
        got = search(x, radii, **options)
        assert rows_of(got) == sorted(want)
        assert_same(got, records.radius_graph(x.astype(float), radii, 400, **options))
    assert search(x, -radii, **options).num_edges == -1
    # The molecule's zero cell is bad only if it is marked as periodic.
    assert search(x, radii, **{**options, "periodic": np.ones((3, 3), bool)}).num_edges == -1
