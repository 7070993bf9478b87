"""`triplets` against brute force and ASE, and what it does when `max_triplets` is too small."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops import geometric, spatial
from jaxops._ops.geometric.edge_lists import reverses
from jaxops._ops.geometric.edge_lists.records import paired
from jaxops._ops.search.order import stable_order
from tests.geometric.graphs import lists
from tests.helpers import assert_close, chosen, megabytes, names_of, needs_kernels, on, spec

HIGHEST = 2**31 - 1
exhaustive = pytest.mark.exhaustive


@functools.partial(jax.jit, static_argnums=2)
def traced(src, dst, size, shifts=None):
    return geometric.triplets(src, dst, size, shifts=shifts)


def random_edges(seed, count, nodes):
    """Padding, repeats, loops, and edges with and without reverses."""
    rng = np.random.default_rng(seed)
    return *rng.integers(-1, nodes, (2, count)), rng.integers(-1, 2, (count, 2))


def in_order(src, dst, shifts):
    order = np.lexsort([*shifts.T[::-1], src, dst])
    return src[order], dst[order], shifts[order]


def star(leaves):
    """Both directions of each bond to node 0, sorted by target."""
    rim, hub = np.arange(1, leaves + 1), np.zeros(leaves, int)
    return np.concatenate([rim, hub]), np.concatenate([hub, rim])


@on(*names_of(stable_order))
def test_every_pair_in_its_order(implementation):
    for seed, nodes in enumerate([1, 2, 3, 5, 9, 30] * 3):
        edges = random_edges(seed, 32, nodes)
        for src, dst, shifts in (edges, in_order(*edges)):
            assert lists(traced(src, dst, 700, shifts)) == lists(paired(src, dst, 700, shifts))


def test_a_chain_of_images_of_one_atom():
    """Each edge goes on in its own direction, and does not turn back."""
    assert lists(geometric.triplets([0, 0], [0, 0], shifts=[[-1], [1]])) == [[0, 1], [0, 1], 2]


@exhaustive
def test_exact_sizes_share_their_programs(caplog):
    def check(count):
        src, dst = np.arange(count) * 10**8, np.arange(1, count + 1) * 10**8
        assert lists(geometric.triplets(src, dst)) == lists(paired(src, dst))

    check(11)
    with jax.log_compiles():
        check(14)
    assert "Compiling" not in caplog.text
    assert lists(geometric.triplets([], [])) == [[], [], 0]
    assert lists(traced(np.zeros(0, int), np.zeros(0, int), 2)) == [[-1, -1], [-1, -1], 0]


@exhaustive
def test_overflow_in_each_mode():
    src, dst = star(3)
    first, second, _ = lists(paired(src, dst))
    assert lists(traced(src, dst, 5)) == [[HIGHEST] * 5, [HIGHEST] * 5, 6]
    assert lists(traced(src, dst, 6)) == [first, second, 6]
    with jaxops.check_indices(False):
        assert lists(traced(src, dst, 5)) == [first[:5], second[:5], 6]
        bad = np.array([HIGHEST, -7, *src[2:]])
        assert lists(traced(bad, dst, 5)) == lists(paired(np.array([-1, -1, *src[2:]]), dst, 5))
    message = "triplets: there are 6 triplets, but max_triplets is 5"
    with (
        jaxops.check_indices(),
        pytest.raises((jax.errors.JaxRuntimeError, ValueError), match=message),
    ):
        jax.block_until_ready(traced(src, dst, 5))
    with pytest.raises(ValueError, match=message):
        geometric.triplets(src, dst, 5)
    with pytest.raises(IndexError, match="holds 2147483647, which marks a list that overflowed"):
        geometric.triplets([HIGHEST], [HIGHEST])
    with pytest.raises(ValueError, match="Pass max_triplets"):
        traced(src, dst, None)


@exhaustive
@pytest.mark.parametrize("x64", [False, True])
def test_edges_that_overflowed_spoil_the_triplets(x64):
    def search(x):
        edges = spatial.radius_graph(x, 1.5, 4)
        return geometric.triplets(*edges[:2], 3, shifts=edges.shifts)

    with jax.enable_x64(x64):
        found = jax.jit(jax.vmap(search))(jnp.array([[0, 1, 2.0], [0, 0.5, 1]])[..., None])
    bad = 2**63 - 1 if x64 else HIGHEST
    assert lists(found) == [[[2, 1, -1], [bad] * 3], [[0, 3, -1], [bad] * 3], [2, bad]]


@exhaustive
def test_a_hub_saturates_the_count():
    """65,537 leaves give 2**32 + 65,536 triplets, which would wrap to a plausible count."""
    src, dst = star(65537)
    with jaxops.check_indices(False):
        assert lists(traced(src, dst, 2)) == [[1, 2], [65537, 65537], HIGHEST]
        fewer = np.where(np.maximum(src, dst) > 46341, -1, src)
        assert traced(fewer, dst, 2).num_triplets == 46341 * 46340
    with pytest.raises(ValueError, match="2,147,483,647 triplets or more"):
        geometric.triplets(src, dst)


@exhaustive
def test_sorted_edges_are_not_sorted_again(monkeypatch):
    sorts = []

    def counted(*args, **options):
        jax.debug.callback(lambda: sorts.append(1))
        return stable_order(*args, **options)

    monkeypatch.setattr(reverses, "stable_order", counted)
    mapped = jax.jit(jax.vmap(lambda src, dst, shifts: traced(src, dst, 99, shifts)))
    ordered, shuffled = in_order(*random_edges(0, 13, 4)), random_edges(1, 13, 4)
    for graphs, is_sorted in (([ordered, ordered], True), ([ordered, shuffled], False)):
        found = lists(mapped(*map(np.stack, zip(*graphs, strict=True))))
        jax.effects_barrier()
        assert (not sorts) == is_sorted
        for i, (src, dst, shifts) in enumerate(graphs):
            assert [part[i] for part in found] == lists(paired(src, dst, 99, shifts))


@exhaustive
def test_export_with_symbolic_edges_and_room():
    edges, room = jax.export.symbolic_shape("edges, room")
    function = jax.jit(
        lambda src, dst, shifts, like: geometric.triplets(src, dst, like.shape[0], shifts=shifts)
    )
    shapes = (edges,), (edges,), (edges, 2), (room,)
    program = jax.export.export(function)(*(spec(*shape, dtype=np.int32) for shape in shapes))
    src, dst, shifts = (part.astype(np.int32) for part in random_edges(2, 21, 4))
    found = program.call(src, dst, shifts, np.zeros(150, np.int32))
    assert lists(found) == lists(paired(src, dst, 150, shifts))


@exhaustive
@needs_kernels
def test_a_real_size_sorts_by_kernel_in_linear_memory():
    def function(src, dst, shifts):
        return geometric.triplets(src, dst, 10**7, shifts=shifts)

    args = *[spec(10**6, dtype=np.int32)] * 2, spec(10**6, 3, dtype=np.int32)
    assert chosen(function, *args) == {"stable_order.native"}
    assert megabytes(function, *args) < 4 * (30 * 1 + 3 * 10)  # 30 int32 an edge, and 3 a triplet


@exhaustive
@on(*names_of(stable_order))
def test_three_body_energy_of_thin_silicon(implementation):
    """Stillinger and Weber's angular term, with a cutoff that reaches each atom's own images."""
    from ase import build, geometry, neighborlist  # Slow to import, and no quick test needs it.

    atoms, cutoff = build.bulk("Si"), 4.7
    atoms.rattle(0.1, seed=0)
    shuffle = np.random.default_rng(0).permutation(64)

    def term(a, b, cosine, xp):
        return xp.exp(2.5 / (a - cutoff) + 2.5 / (b - cutoff)) * (cosine + 1 / 3) ** 2

    def by_ase(atoms):
        centres, vectors = neighborlist.neighbor_list("iD", atoms, cutoff)
        pairs = [itertools.combinations(vectors[centres == atom], 2) for atom in range(2)]
        u, v = np.array(list(itertools.chain(*pairs))).transpose(1, 0, 2)
        cosines = np.cos(np.radians(geometry.get_angles(u, v)))
        return term(*np.linalg.norm([u, v], axis=-1), cosines, np).sum(), np.sort(cosines)

    def energy(x, cell):
        src, dst, shifts = (a[shuffle] for a in spatial.radius_graph(x, cutoff, 64, cell=cell)[:3])
        kj, ji, count = geometric.triplets(src, dst, 2000, shifts=shifts)
        vectors = x[src] + shifts.astype(x.dtype) @ cell - x[dst]

        def angular(u, v, _):
            a, b = jnp.linalg.norm(u), jnp.linalg.norm(v)
            return term(a, b, -u @ v / (a * b), jnp), -u @ v / (a * b)

        terms, cosines = geometric.send_recv(
            angular, kj, ji, src=vectors, dst=vectors, reduce_op=None
        )
        return terms.sum() / 2, (cosines, count)

    with jax.enable_x64():
        run = jax.jit(jax.value_and_grad(energy, has_aux=True))
        (found, (cosines, count)), slopes = jax.device_get(run(atoms.positions, atoms.cell.array))
    expected, wanted = by_ase(atoms)
    assert count == 2 * len(wanted)
    assert_close(np.sort(cosines[:count]), np.repeat(wanted, 2), 0, 1e-12)
    assert_close(found, expected, 1e-12)
    moved = [atoms.copy(), atoms.copy()]
    for each, step in zip(moved, (1e-5, -1e-5), strict=True):
        each.positions[0, 0] += step
    assert_close(slopes[0, 0], (by_ase(moved[0])[0] - by_ase(moved[1])[0]) / 2e-5, 1e-6)
