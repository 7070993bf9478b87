"""`nms` against a greedy loop in NumPy, over many tiles and on awkward boxes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxops._ops.detection import greedy, records
from jaxops.vision.ops import nms
from tests.helpers import f32, inf, megabytes, names_of, nan, on, run, spec


@pytest.fixture
def short_tiles(monkeypatch):
    monkeypatch.setattr(greedy, "TILE", 16)
    monkeypatch.setattr(greedy, "BLOCK", 23)


def whole_boxes(*shape, seed=0):
    """On a small grid, so that many overlaps equal the threshold."""
    rng = np.random.default_rng(seed)
    start = rng.integers(0, 12, (*shape, 2))
    return f32(np.concatenate([start, start + rng.integers(1, 7, (*shape, 2))], -1))


@pytest.mark.sampled
@pytest.mark.usefixtures("short_tiles")
@on(*names_of(greedy.survivors))
def test_many_tiles_under_vmap():
    rng = np.random.default_rng(1)
    boxes, scores = whole_boxes(4, 150), f32(rng.integers(-3, 4, (4, 150)))
    labels = rng.integers(-1, 4, (4, 150), dtype=np.int32)
    labels[1], labels[2], labels[3] = -1, 0, np.where(np.arange(150) < 40, 2, 1)
    # Each box of this chain suppresses only the next, so each decision waits for the one before.
    boxes[2], scores[2] = f32([0, 0, 3, 1]) + f32([1, 0, 1, 0]) * np.arange(150)[:, None], 0

    def of_item(*item, nms=nms):
        return nms(item[0], 0.25, *item[1:], [3, 0, 2], size=70)

    want = [of_item(*item, nms=records.nms) for item in zip(boxes, scores, labels, strict=True)]
    assert want[2].tolist() == list(range(0, 140, 2))
    np.testing.assert_array_equal(jax.jit(jax.vmap(of_item))(boxes, scores, labels), want)


def test_concrete_boxes_compile_once_for_many_counts(compilations):
    boxes, scores = whole_boxes(32), f32(np.arange(32) % 5) - 3
    nms(boxes, 0.3, scores)
    before = compilations()
    for count in (17, 20, 31):
        got = nms(jax.device_put(boxes[:count]), 0.3, scores[:count])
        assert got.tolist() == records.nms(boxes[:count], 0.3, scores[:count]).tolist()
    assert compilations() == before
    closed = jax.jit(lambda: nms(boxes, 0.3, scores))()
    assert closed.tolist() == records.nms(boxes, 0.3, scores).tolist()


def test_traced_boxes_need_a_size():
    with pytest.raises(TypeError, match=r"nms: .* Pass size="):
        jax.eval_shape(lambda boxes: nms(boxes, top_k=2), spec(3, 4))


def test_nothing_to_keep():
    assert nms(np.zeros((0, 4))).shape == nms([[0, 0, 1, 1]], 0.3, None, [0], []).shape == (0,)
    assert nms([[0, 0, 1, 1]], top_k=0, size=2).tolist() == [-1, -1]


def test_awkward_boxes_and_scores():
    select = jax.jit(lambda boxes, scores: nms(boxes, 0.5, scores, size=5))
    box, falling = f32([0, 0, 1, 1]), f32([4, 3, 2, 1])
    # Areas that overflow or vanish in float32, side by side; and widths that overflow.
    assert select(f32([box * 1e30] * 2 + [box * 1e-30] * 2), falling).tolist() == [0, 2, -1, -1, -1]
    assert select(f32([(box * 2 - 1) * 3e38] * 4), falling).tolist() == [0, -1, -1, -1, -1]
    for odd in ([1, 1, 1, 1], [1, 1, 0, 0], [nan, 0, 1, 1]):
        assert select(f32([odd, odd, box, box]), falling).tolist() == [0, 1, 2, -1, -1]
    apart = f32([box + 2 * i for i in range(4)])
    assert select(apart, f32([-0.0, -inf, 0.0, nan])).tolist() == [3, 0, 2, 1, -1]


@pytest.mark.exhaustive
def test_half_precision_and_large_categories():
    """Areas overflow float16, and shifting each category's boxes apart would round them."""
    boxes = np.array([[0, 0, 300, 300], [1, 0, 301, 300]] * 2, np.float16)
    labels = np.array([2**30, 2**30, 2**30 + 1, 2**30 + 1])
    assert nms(boxes, 0.9, None, labels, labels).tolist() == [0, 2]


@pytest.mark.exhaustive
def test_an_overlap_that_equals_the_threshold_is_kept():
    """Each pair overlaps by exactly 0.7, or by 1."""
    widths = np.arange(1, 60)[:, None]
    pairs = f32(np.stack([widths * [0, 0, 10, 3], widths * [0, 0, 7, 3]], 1))

    def kept(pairs):
        twins = jnp.stack([pairs[:, 0]] * 2, 1) * 1.37
        cases = (pairs, 0.7), (twins, 1), (pairs, 0.6999)
        return [jax.vmap(lambda b, t=t: nms(b, t, size=2)[1])(boxes) for boxes, t in cases]

    assert [set(second.tolist()) for second in run(kept, pairs)] == [{1}, {1}, {-1}]


@pytest.mark.exhaustive
def test_no_array_of_all_pairs():
    def select(boxes, scores, labels):
        return nms(boxes, 0.5, scores, labels, range(1200), size=10_000)

    assert megabytes(select, spec(10_000, 4), spec(10_000), spec(10_000, dtype=np.int32)) < 3


def test_differentiating_outside_jit_needs_no_size():
    boxes, scores = f32([[0, 0, 4, 4], [1, 0, 5, 4], [6, 0, 8, 2]]), f32([0.8, 0.9, 0.7])
    gradients = jax.grad(lambda b, s: s[nms(b, 0.5, s)].sum(), (0, 1))(boxes, scores)
    assert gradients[1].tolist() == [0, 1, 1]
