"""A GPU waits for the host after each step of a loop whose length depends on data.

These run each such loop on a CPU at the accelerators' block size, and count its steps.
"""

import jax
import numpy as np
import pytest
from jax import lax
from scipy import spatial

import jaxops
from jaxops import geometric, linalg
from jaxops._core import dispatch
from jaxops._ops.detection import greedy
from jaxops._ops.geometric.edge_lists import random_choice
from jaxops._ops.spatial.xla import within
from jaxops.vision import ops
from tests.helpers import assert_close, f32, normal, run

pytestmark = pytest.mark.exhaustive


@pytest.fixture
def steps(monkeypatch):
    """A list that gains an entry for each step of such a loop, on the accelerators' path."""
    taken, while_loop, fori_loop = [], lax.while_loop, lax.fori_loop

    def counted(body):
        def step(*args):
            jax.debug.callback(lambda: taken.append(body.__name__))
            return body(*args)

        return step

    def counting_fori_loop(lower, upper, body, start):
        is_traced = isinstance(upper, jax.core.Tracer)
        return fori_loop(lower, upper, counted(body) if is_traced else body, start)

    monkeypatch.setattr(lax, "fori_loop", counting_fori_loop)
    monkeypatch.setattr(lax, "while_loop", lambda go, body, x: while_loop(go, counted(body), x))
    with jaxops.check_indices(False):  # On a CPU, poisoning adds a loop.
        yield taken
    jax.clear_caches()  # No other test may get a program that counts.


def on_blocks(function, *args, name="blocks"):
    with dispatch.prefer(name):
        result = jax.block_until_ready(run(function, *args))
    jax.effects_barrier()
    return jax.tree.map(np.asarray, result)


def test_a_hub_takes_a_step_for_each_block_of_edges(steps):
    degrees = np.array([3, 70, random_choice.BLOCK_EDGES + 5000, 0, 500])
    colptr, k, rng = np.int32(np.cumsum([0, *degrees])), 5, np.random.default_rng(0)
    row, weights = np.arange(colptr[-1], dtype=np.int32), np.zeros(colptr[-1], np.float32)
    # Only k edges of a node have any weight, and the hub has some in each block.
    want = [colptr[i] + rng.choice(degrees[i] - 1, k - 1, replace=False) for i in (1, 2, 4)]
    want = np.sort(np.column_stack([want, colptr[[2, 3, 5]] - 1]))
    weights[want] = 1

    def draw(row, colptr, weights, nodes):
        key = jax.random.key(0)
        return geometric.weighted_sample_neighbors(row, colptr, weights, nodes, k, key=key)[0]

    drawn = on_blocks(draw, row, colptr, weights, np.int32([1, 2, 4]))
    assert np.array_equal(np.sort(drawn.reshape(3, k)), want)
    assert len(steps) == 2


def greedy_suppression(boxes, threshold):
    boxes, is_kept = boxes.astype(float), np.ones(len(boxes), bool)
    areas, tree = (boxes[:, 2:] - boxes[:, :2]).prod(1), spatial.KDTree(boxes[:, :2])
    pairs = tree.query_pairs((boxes[:, 2:] - boxes[:, :2]).max(), np.inf, output_type="ndarray")
    a, b = boxes[pairs.T]
    sides = np.minimum(a[:, 2:], b[:, 2:]) - np.maximum(a[:, :2], b[:, :2])
    shared = sides.clip(0).prod(1)
    overlapping = pairs[shared > threshold * (areas[pairs].sum(1) - shared)]
    for earlier, later in sorted(overlapping.tolist()):
        is_kept[later] &= ~is_kept[earlier]
    return np.flatnonzero(is_kept)


def test_nms_of_the_proposals_of_an_image(steps):
    rng, count = np.random.default_rng(0), 12_000
    corners = rng.integers(0, 1000, (count, 2))
    boxes = f32(np.concatenate([corners, corners + rng.integers(10, 40, (count, 2))], 1))
    want = greedy_suppression(boxes, 0.5)
    assert 4 * greedy.BLOCK < len(want) < 0.95 * count
    kept = on_blocks(lambda boxes: ops.nms(boxes, 0.5, size=count), boxes)
    assert np.array_equal(kept[kept >= 0], want)
    assert 6 < len(steps) <= 24


def test_nms_of_a_chain_in_which_each_box_waits_for_the_one_before(steps):
    boxes = f32([0, 0, 3, 1] + np.arange(400)[:, None] * [1, 0, 1, 0])
    kept = on_blocks(lambda boxes: ops.nms(boxes, 0.25, size=200), boxes)
    assert kept.tolist() == list(range(0, 400, 2))
    assert 1 < len(steps) <= 400 // 8 + 2


def test_roi_align_of_boxes_up_to_the_whole_image(steps):
    rng, size = np.random.default_rng(0), np.array([76, 50])
    low, high = np.sort(rng.random((2, 1000, 2)) * (size - 2) + 1, 0)
    x = np.broadcast_to(np.arange(size[0], dtype=np.float32), (1, 16, *size[::-1]))
    pooled = on_blocks(lambda *a: ops.roi_align(*a, [1000], 7), x, f32(np.hstack([low, high])))
    # The mean of a ramp is its value at the centre.
    assert_close(pooled.mean((1, 2, 3)), (low + high)[:, 0] / 2 - 0.5, 1e-4)
    assert 1 < len(steps) <= 40


def test_matrix_exp_of_a_large_norm(steps):
    decay = on_blocks(linalg.matrix_exp, f32(np.diag([-1e6, -1, 0])))
    assert_close(decay, np.diag([0, np.exp(-1), 1]), atol=1e-7)
    assert 1 < len(steps) <= 24


# `max_neighbors` sorts 16 slots for each item of a block, which would take a CPU a minute.
@pytest.mark.parametrize(
    ("count", "most", "block"), [(50_000, None, within.BLOCK), (10_000, 4, within.BLOCK // 32)]
)
def test_radius_graph_of_a_liquid(steps, monkeypatch, count, most, block):
    monkeypatch.setattr(within, "BLOCK", block)
    r = 1 / 16 + 2**-20  # No pair is within rounding of it.
    x = np.random.default_rng(0).integers(0, 1024, (count, 3)) / 1024
    pairs = spatial.KDTree(x, boxsize=1).query_pairs(r, output_type="ndarray")
    dst, src = np.concatenate([pairs, pairs[:, ::-1]]).T
    if most:
        apart = x[dst] - x[src]
        order = np.lexsort((src, ((apart - apart.round()) ** 2).sum(1), dst))
        dst, src = dst[order], src[order]
        is_near = np.arange(len(dst)) - np.searchsorted(dst, dst) < most
        dst, src = dst[is_near], src[is_near]

    def search(x):
        cell = np.eye(3, dtype=np.float32)
        return jaxops.spatial.radius_graph(x, r, len(dst), cell=cell, max_neighbors=most)

    got = on_blocks(search, f32(x))
    assert got.num_edges == len(dst)
    assert np.array_equal(
        np.int64(got.dst_index) * count + got.src_index, np.sort(dst * count + src)
    )
    assert 2 <= steps.count("visit") < len(steps) <= 40


def test_knn_by_boxes(steps):
    x, k = normal(17_000, 3), 8
    got = on_blocks(lambda x: jaxops.spatial.knn(x, x, k), x, name="pruned_blocks")
    want = spatial.KDTree(x).query(x, k)
    assert_close(got.distances, want[0])
    assert_close(np.linalg.norm(x[got.indices] - x[:, None].astype(float), axis=2), want[0])
    assert (np.diff(np.sort(got.indices)) > 0).all()
    assert 3 <= len(steps) <= 40
