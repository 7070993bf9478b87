"""neighbor_list along paths, against vesin and by hand."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import vesin
from jax import lax

import jaxops
from jaxops import geometric, spatial
from jaxops._ops.spatial import steps
from tests.helpers import (
    DEVICES,
    assert_close,
    case_for,
    f32,
    loops_of,
    mesh_of,
    nan,
    needs_kernels,
    normal,
    on,
    split,
)

SLANTED = np.array([[5, 0, 0], [3.5, 4, 0], [-1, 1.25, 2.5]])
OUT_OF_RANGE = np.iinfo(np.int32).max
# The XLA implementation takes seconds to compile.
QUICK_ON_KERNELS = pytest.mark.parametrize(
    "implementation",
    [
        case_for(name) if name == "native" else pytest.param(name, marks=pytest.mark.exhaustive)
        for name in loops_of(steps.pairs_within)
    ],
    indirect=True,
)


@jax.jit
def along(neighbors, path, cells=None):
    """The list after each step, stacked."""

    def advance(neighbors, frame):
        return (neighbors.update(*frame),) * 2

    return lax.scan(advance, neighbors, (path, cells))[1]


def edges_of(neighbors, step=()):
    parts = neighbors.dst_index, neighbors.src_index, neighbors.shifts
    rows = np.column_stack([np.asarray(part)[step] for part in parts])
    return {tuple(row) for row in rows.tolist() if row[0] >= 0}


def by_vesin(x, r, cell, periodic, members):
    """The edges among `members`, for a cutoff or for radii."""
    radii = np.broadcast_to(r if np.ndim(r) else r / 2, len(x))
    search = vesin.NeighborList(cutoff=2 * float(radii[members].max()), full_list=True)
    x, cell = x.astype(float), cell.astype(float)
    i, j, shifts, lengths = search.compute(x[members], cell, periodic, "ijSd")
    rows = np.column_stack([members[i], members[j], shifts])
    return set(map(tuple, rows[lengths < radii[members[i]] + radii[members[j]]].tolist()))


def walk(x, cells, ids, steps):
    """Points that diffuse, in cells that are sheared and compressed and carry them along."""
    rates = normal(len(cells), 3, 3, seed=1) * 0.002 - 0.002 * np.eye(3)
    maps = np.eye(3) + np.arange(1, steps + 1)[:, None, None, None] * rates
    path = x + (normal(steps, *x.shape, seed=2) * 0.012).cumsum(0)
    return np.einsum("tni,tnij->tnj", path, maps[:, ids]), cells @ maps


def pairs_at(*gaps):
    """Frames of two points on a line, each of which makes half of the move."""
    return f32([[[-gap / 2], [gap / 2]] for gap in gaps])


@QUICK_ON_KERNELS
def test_no_pair_is_missed_under_shear_and_compression(implementation):
    x, everyone = f32(normal(24, 3) * 20), np.arange(24)  # Many cells from the origin.
    path, cells = map(f32, walk(x, SLANTED[None], everyone * 0, 80))
    first = jax.jit(lambda x: spatial.neighbor_list(x, 2.0, 0.5, 1500, cell=SLANTED))(x)
    lists, searches = along(first, path, cells[:, 0]), 1
    assert edges_of(first) == by_vesin(x, 2.5, SLANTED, True, everyone)
    for step, (x, (cell,)) in enumerate(zip(path, cells, strict=True)):
        assert edges_of(lists, step) >= by_vesin(x, 2.0, cell, True, everyone)
        if np.asarray(lists.num_searches)[step] > searches:
            assert edges_of(lists, step) == by_vesin(x, 2.5, cell, True, everyone)
            searches += 1
    assert 3 <= searches <= 10


@needs_kernels
@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_crystal_a_slab_and_a_molecule_with_radii_and_padding(dtype):
    ids, radii = np.tile([2, 0, -1, 1], 12), np.linspace(0.5, 1.2, 48)
    flags = np.array([[1, 1, 1], [1, 0, 1], [0, 0, 0], [1, 1, 1]], bool)
    start = np.stack([SLANTED, SLANTED.T, np.zeros((3, 3)), np.full((3, 3), nan)])
    path, cells = (a.astype(dtype) for a in walk(normal(48, 3) * 1.5, start, ids, 60))
    path[:, ids < 0], path[:, 0], radii[ids < 0] = normal(60, 12, 3) * 99, nan, nan
    options = {"batch": ids, "cell": cells[0], "periodic": flags, "half": True}
    with jax.enable_x64(dtype == np.float64):
        lists = along(spatial.neighbor_list(path[0], radii, 0.5, 900, **options), path, cells)
    for step, x in enumerate(path):
        half = edges_of(lists, step)
        both = half | {(j, i, -a, -b, -c) for i, j, a, b, c in half}
        assert len(both) == 2 * len(half)
        for graph in range(3):
            members = np.flatnonzero((ids == graph) & np.isfinite(x[:, 0]))
            assert both >= by_vesin(x, radii, cells[step, graph], flags[graph], members)
    assert 2 <= np.asarray(lists.num_searches)[-1] <= 10


@QUICK_ON_KERNELS
def test_a_head_on_approach(implementation):
    start, *path = pairs_at(2.50001, 2.0001, 1.99999)
    lists = along(spatial.neighbor_list(start, 2.0, 0.5, 3), f32(path))
    assert lists.num_searches.tolist() == [1, 2]
    assert lists.src_index.tolist() == [[-1, -1, -1], [1, 0, -1]]


@needs_kernels
def test_a_cell_that_shrinks_brings_images_near():
    x, cell = f32([[1000.0]]), f32([[2.501]])
    first = spatial.neighbor_list(x, 2.0, 0.5, 2, cell=cell)
    scales = f32([0.9, 0.81, 0.799])[:, None, None]
    lists = along(first, x * scales, cell * scales)
    assert (lists.num_searches.tolist(), lists.num_edges.tolist()) == ([1, 1, 2], [0, 0, 2])
    # A point that stays behind has moved against the cell, and None keeps the newer cell.
    assert first.update(x, cell * f32(0.9)).num_searches == 2
    assert first.update(x * f32(0.9), cell * f32(0.9)).update(x * f32(0.9)).num_searches == 1


@needs_kernels
def test_strain_and_motion_share_the_skin():
    start, end = pairs_at(2.501, 1.999)
    first = spatial.neighbor_list(start, 2.0, 0.5, 2, cell=f32([[50]]))
    assert first.update(end, f32([[45]])).num_edges == 2


@needs_kernels
def test_points_that_vanish_and_return():
    path = pairs_at(1, 1, 1, 1)
    path[1:3, 0] = nan
    lists = along(spatial.neighbor_list(path[0], 2.0, 0.5, 2), path)
    assert (lists.num_searches.tolist(), lists.num_edges.tolist()) == ([1, 2, 2, 3], [2, 0, 0, 2])


@needs_kernels
def test_an_overflow_is_remembered():
    start, *path = pairs_at(9, 9, 1, 1, 9)
    first, path = spatial.neighbor_list(start, 2.0, 0.5, 1), f32(path)
    lists = along(first, path)
    assert lists.src_index.tolist() == lists.dst_index.tolist() == [[-1]] + [[OUT_OF_RANGE]] * 3
    assert lists.overflowed.tolist() == [False, True, True, True]
    assert (lists.num_edges.tolist(), lists.peak_edges.tolist()) == ([0, 2, 2, 0], [0, 2, 2, 2])
    assert lists.num_searches.tolist() == [1, 2, 2, 3]
    with pytest.raises(ValueError, match="update: a search found 2 edges, but max_edges is 1"):
        first.update(path[1])


@needs_kernels
@pytest.mark.exhaustive
def test_an_overflow_under_check_indices():
    start, *path = pairs_at(9, 1, 9)
    first, path = spatial.neighbor_list(start, 2.0, 0.5, 1), f32(path)
    with jaxops.check_indices(False):
        lists = along(first, path)
    assert (lists.src_index.tolist(), lists.overflowed.tolist()) == ([[1], [-1]], [True, True])
    with jaxops.check_indices():
        assert along(first, path[[1, 1]]).num_edges[1] == 0
        with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="found 2 edges"):
            jax.block_until_ready(along(first, path))


@needs_kernels
@pytest.mark.exhaustive
def test_bad_traced_input_is_remembered_but_hides_no_overflow():
    x, cell = f32([[0]]), f32([[3]])
    build = jax.jit(lambda r, skin: spatial.neighbor_list(x, r, skin, 1, cell=cell))
    for r, skin, sizes, peak in [
        (2.0, 0.5, [nan, 3], -1),
        (2.0, 0.5, [2, nan], 2),
        (-0.1, 0.5, [3, 3], -1),
        (2.0, -0.1, [3, 3], -1),
    ]:
        lists = along(build(r, skin), f32([x, x]), f32(sizes)[:, None, None])
        assert lists.peak_edges.tolist() == [peak] * 2
        assert lists.src_index.tolist() == [[OUT_OF_RANGE]] * 2
        assert lists.overflowed.all()


@pytest.mark.exhaustive
@on("native")
def test_under_vmap_each_item_keeps_its_own_list(monkeypatch):
    paths = f32([pairs_at(2.6, 2.4, 2.4), pairs_at(2.6, 1.0, 1.1)])
    first, calls = spatial.neighbor_list(pairs_at(2.6)[0], 2.0, 0.5, 5), []

    def counted(*args, **options):
        jax.debug.callback(lambda: calls.append(1))
        return spatial.radius_graph(*args, **options)

    monkeypatch.setattr("jaxops._ops.spatial.rebuilding.radius_graph", counted)
    lists = jax.vmap(along, (None, 0))(first, paths)
    assert lists.num_searches.tolist() == [[1, 1, 1], [1, 2, 2]]
    assert lists.src_index[..., 0].tolist() == [[-1, -1, -1], [-1, 1, 1]]
    jax.effects_barrier()
    assert len(calls) == 1


@needs_kernels
@pytest.mark.exhaustive
def test_gradients_pass_through_a_scan_that_holds_the_list():
    def drift(x, pull):
        def advance(state, _):
            x, neighbors = state
            neighbors = neighbors.update(x)
            return (x + pull(x, neighbors) / 8, neighbors), None

        x, neighbors = lax.scan(advance, (x, spatial.neighbor_list(x, 2.0, 0.3, 30)), length=8)[0]
        return (x**3).sum(), neighbors.num_searches

    def spring(source, target, _=None):
        return (source - target) * jnp.maximum(1 - (source - target) ** 2 / 4, 0) ** 2

    def by_list(x, neighbors):
        return geometric.send_recv(spring, neighbors.src_index, neighbors.dst_index, src=x, dst=x)

    x, gradient = f32([[0], [0.9], [2.4], [3.0], [5.5]]), jax.grad(drift, has_aux=True)
    got, searches = jax.jit(gradient, static_argnums=1)(x, by_list)
    want, _ = jax.jit(gradient, static_argnums=1)(x, lambda x, _: spring(x.T, x).sum(1)[:, None])
    assert_close(got, want)
    assert searches > 1


@needs_kernels
def test_eager_updates_compile_once_and_have_room_to_spare(compilations):
    x = normal(50, 2)
    neighbors = spatial.neighbor_list(x, 1.0, 0.2).update(x)
    assert 1.2 < neighbors.max_edges / int(neighbors.num_edges) < 1.5
    before = compilations()
    for scale in f32([0.99, 0.95, 1.2]):
        neighbors = neighbors.update(x * scale)
    assert (compilations(), int(neighbors.num_searches)) == (before, 3)


@needs_kernels
def test_update_refuses_what_does_not_fit_the_list():
    (x,), cell = pairs_at(1), f32([[50]])
    in_space, in_cell = (spatial.neighbor_list(x, 2.0, 0.5, 2, cell=c) for c in (None, cell))
    with pytest.raises(ValueError, match=r"x must have shape \(2, 1\)"):
        in_space.update(x[:1])
    with pytest.raises(ValueError, match="built without a cell"):
        in_space.update(x, cell)
    with pytest.raises(ValueError, match=r"cell must have shape \(1, 1\)"):
        in_cell.update(x, cell[None])
    with pytest.raises(ValueError, match="finite and independent"):
        in_cell.update(x, cell * 0)
    with jax.enable_x64(True), pytest.raises(TypeError, match="x is float64"):
        in_space.update(x.astype(float))


@pytest.mark.exhaustive
def test_a_replica_on_each_device_with_a_shared_cell():
    x, cell = normal(DEVICES, 12, 3), f32(SLANTED)

    @jax.shard_map(in_specs=jax.P("d"), out_specs=jax.P("d"))
    def simulate(x):
        first = spatial.neighbor_list(x[0], 1.0, 0.5, 200, cell=cell)
        last = lax.scan(lambda old, t: (old.update(x[0] * t), None), first, f32([1, 2]))[0]
        return last.num_edges[None]

    with jax.set_mesh(mesh := mesh_of(jax.sharding.AxisType.Auto)):
        counts = jax.jit(simulate)(split(mesh, x))
    lists = vesin.NeighborList(cutoff=1.5, full_list=True)
    assert counts.tolist() == [len(lists.compute(2 * each, cell, True, "i")[0]) for each in x]
