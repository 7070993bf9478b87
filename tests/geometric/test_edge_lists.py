"""Sampling, reindexing and batching."""

import collections
import itertools

import jax
import numpy as np
import pytest
from scipy import stats

from jaxops import geometric
from jaxops._ops.geometric.edge_lists.first_occurrences import first_occurrences
from jaxops._ops.geometric.edge_lists.records import reindexed
from tests.geometric.graphs import lists
from tests.helpers import f32, names_of, normal, on

pytestmark = pytest.mark.sampled

KEY = jax.random.key(0)
# The graph of Paddle's documentation.
ROW, COLPTR = [3, 7, 0, 9, 1, 4, 2, 9, 3, 9, 1, 9, 7], [0, 2, 4, 5, 6, 7, 9, 11, 11, 13, 13]


def test_paddles_results():
    """Recorded from Paddle 3.3.1."""
    found = geometric.sample_neighbors(ROW, COLPTR, [0, 8, 7, 2], 2, np.arange(13) * 2, True)
    assert lists(found) == [[3, 7, 9, 7, 1], [2, 2, 0, 1], [0, 2, 22, 24, 8]]
    found = geometric.reindex_graph([0, 1, 0], [8, 9, 0, 4, 9], [2, 1, 2])
    assert lists(found) == [[3, 4, 2, 5, 4], [2, 2, 1, 2, 2], [0, 1, 0, 8, 9, 4]]
    found = geometric.reindex_heter_graph([5, 1], [[8, 9, 5], [1, 7, 8]], [[2, 1], [0, 3]])
    assert lists(found) == [[2, 3, 0, 1, 4, 2], [0, 0, 1, 1, 1, 1], [5, 1, 8, 9, 7]]


@pytest.mark.parametrize("weights", [None, f32([1, 0, 2, 3, 4])], ids=["uniform", "weighted"])
def test_every_subset_has_its_probability(weights):
    graph, nodes = (np.arange(5), [0, 5]), np.zeros(8000, int)
    if weights is None:
        drawn, shares = geometric.sample_neighbors(*graph, nodes, 3, key=KEY)[0], np.ones(5)
    else:
        drawn = geometric.weighted_sample_neighbors(*graph, weights, nodes, 3, key=KEY)[0]
        shares = weights.astype(float)
    expected = collections.Counter()
    for order in map(list, itertools.permutations(np.flatnonzero(shares), 3)):
        left = shares.sum() - np.cumsum([0, *shares[order[:2]]])
        expected[frozenset(order)] += len(nodes) * np.prod(shares[order] / left)
    seen = collections.Counter(map(frozenset, np.asarray(drawn).reshape(-1, 3)))
    assert set(seen) == set(expected)
    assert stats.chisquare([seen[s] for s in expected], list(expected.values())).pvalue > 1e-3


def test_weights_count_across_the_tiles_of_a_high_degree_node():
    weights, nodes = np.arange(300.0) // 100 * 1e-30, np.zeros(3000, int)
    drawn, _ = geometric.weighted_sample_neighbors(
        np.arange(300), [0, 300], weights, nodes, 1, key=KEY
    )
    thirds = np.bincount(np.asarray(drawn) // 100)
    assert thirds[0] == 0
    assert stats.binomtest(int(thirds[2]), 3000, 2 / 3).pvalue > 1e-3


@pytest.mark.exhaustive
@pytest.mark.parametrize("weights", [(), (np.ones(4000),)], ids=["uniform", "weighted"])
def test_two_hops_under_jit_are_those_of_the_eager_calls(weights):
    rng = np.random.default_rng(0)
    row, colptr = rng.integers(0, 200, 4000), np.sort([0, 4000, *rng.integers(0, 4000, 199)])
    sample = geometric.weighted_sample_neighbors if weights else geometric.sample_neighbors

    def hops(nodes):
        for _ in range(2):
            neighbours, count, ids = sample(
                row, colptr, *weights, nodes, 5, np.arange(4000), True, key=KEY
            )
            src, dst, nodes = geometric.reindex_graph(nodes, neighbours, count)
        return src, dst, nodes, ids

    seeds = np.int32([3, 100, 7, 150, 9])
    eager = src, dst, nodes, ids = [np.asarray(part) for part in hops(seeds)]
    for exact, padded in zip(eager, lists(jax.jit(hops)(seeds)), strict=True):
        assert padded == exact.tolist() + [-1] * (len(padded) - len(exact))
    assert len(set(ids)) == len(ids)
    assert np.array_equal(nodes[src], row[ids])
    assert np.array_equal(nodes[dst], np.searchsorted(colptr, ids, "right") - 1)


@pytest.mark.usefixtures("dropping")
def test_all_neighbours_of_traced_nodes_need_a_size():
    with pytest.raises(ValueError, match="size as a static int"):
        jax.jit(lambda nodes: geometric.sample_neighbors(ROW, COLPTR, nodes))(np.int32([0]))
    cut = jax.jit(lambda nodes: geometric.sample_neighbors(ROW, COLPTR, nodes, size=3))
    assert lists(cut(np.int32([0, 99, 1]))) == [[3, 7, 0], [2, 0, 2]]


@on(*names_of(first_occurrences))
def test_reindexing_at_size():
    rng = np.random.default_rng(0)
    x, counts = rng.permutation(5000)[:900] * 4096, rng.integers(0, 9, (2, 900))
    neighbours = [rng.integers(0, 5000, count.sum()) * 4096 for count in counts]
    got = jax.jit(geometric.reindex_heter_graph)(x, neighbours, list(counts))
    assert lists(got) == lists(reindexed(x, neighbours, counts))


def test_a_loader_compiles_nothing_for_new_sizes(compilations):
    def load(nodes):
        geometric.reindex_graph(nodes, *geometric.sample_neighbors(ROW, COLPTR, nodes, 1, key=KEY))
        geometric.batch_graphs([nodes] * 2, [nodes] * 2, [normal(10, 2), normal(11, 2)], 30, 30)

    load(np.arange(7))
    before = compilations()
    load(np.arange(8))
    assert compilations() == before


def test_each_mapped_key_draws_what_it_draws_alone():
    def draw(key):
        return geometric.sample_neighbors(np.arange(50), [0, 50], [0, 0], 9, key=key)[0]

    keys = jax.random.split(KEY, 3)
    drawn = jax.vmap(draw)(keys)
    assert drawn.tolist() == lists(map(draw, keys))
    assert len({frozenset(row) for row in drawn.reshape(6, 9).tolist()}) == 6


def test_unsigned_ids_beyond_the_signed_range_are_refused():
    ids = np.uint32([3_000_000_000])
    with pytest.raises(IndexError, match="neighbors holds 3000000000"):
        geometric.reindex_graph([0], ids, [1])
    with pytest.raises(IndexError, match="row holds 3000000000"):
        geometric.sample_neighbors(ids, [0, 1], [0])


def test_a_graph_without_edges_changes_no_dtype():
    batch = geometric.batch_graphs([[], [0]], [[], [0]], [[1], [2]], edges=[[], [[2**24 + 1]]])
    assert batch.edges.tolist() == [[2**24 + 1]]


def test_many_draws_are_distinct_and_uniform():
    """Above 128 draws, they are not compared in pairs."""
    degree, draws, seeds = 300, 200, 2000
    drawn, _ = geometric.sample_neighbors(
        np.arange(degree), [0, degree], np.zeros(seeds, int), draws, key=KEY
    )
    assert (np.diff(np.sort(np.asarray(drawn).reshape(seeds, draws))) > 0).all()
    share = draws / degree
    deviations = (np.bincount(drawn) - seeds * share) ** 2 / (seeds * share * (1 - share))
    assert stats.chi2.sf(deviations.sum(), degree - 1) > 1e-3
