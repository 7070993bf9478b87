"""`roi_align` against a loop over its samples in NumPy."""

import jax
import numpy as np
import pytest

import jaxops
from jaxops._ops.detection import pooling, records
from jaxops.vision.ops import roi_align
from tests.helpers import (
    assert_close,
    f32,
    grad_of_sum,
    inf,
    megabytes,
    names_of,
    nan,
    normal,
    on,
    run,
    spec,
    with_gradients,
)


@pytest.fixture
def short_chunks(monkeypatch):
    monkeypatch.setattr(pooling, "TILE_ELEMENTS", 5 * 6 * 16)
    monkeypatch.setattr(pooling, "BLOCK_ELEMENTS", 7 * 6 * 16)


@pytest.mark.sampled
@pytest.mark.usefixtures("short_chunks")
@on(*names_of(pooling.pool_regions))
@pytest.mark.parametrize(("ratio", "aligned"), [(-1, True), (3, False)])
def test_values_and_gradients_over_many_chunks(ratio, aligned):
    """The boxes are tiny, larger than the image, partly outside it, and inverted."""
    x, counts, rng = normal(3, 2, 9, 14), np.array([7, 0, 16], np.int32), np.random.default_rng(0)
    start = rng.uniform(-8, 20, (23, 2))
    boxes = f32(np.concatenate([start, start + rng.uniform(-1, 3.3, (23, 2)) ** 3], 1))
    options = (2, 3), 0.6, ratio, aligned
    step = jax.jit(with_gradients(lambda *arrays: roi_align(*arrays, *options)))
    y, (dx, d_boxes) = step(x, boxes, counts)

    def reference(x, boxes):
        return records.roi_align(x, boxes, counts, *options)

    boxes, want = boxes.astype(float), reference(x, boxes)
    assert_close(y, want, atol=1e-5)
    change = normal(*x.shape, seed=1)
    assert_close(np.vdot(dx, change), np.vdot(want, reference(change, boxes)), 1e-4)
    move = normal(23, 4, seed=2, dtype=float)
    slopes = (reference(x, boxes + 1e-7 * move) - reference(x, boxes - 1e-7 * move)) / 2e-7
    assert_close((np.asarray(d_boxes) * move).sum(1), (want * slopes).sum((1, 2, 3)), 1e-3, 1e-4)


def test_awkward_boxes():
    x = normal(1, 1, 30, 60)
    x[0, 0, 0, 0] = nan
    # Bins of a whole number of pixels, which a rounded division would give one sample too many.
    whole = [[2.25, 3.25, 2.25 + 7 * n, 3.25 + 7 * min(n, 3)] for n in range(1, 9)]
    others = [[5, 5, 5, 5], [9, 9, 4, 4], [nan, 1, 4, 4], [2, 2, inf, 4], [-9, -9, -3, -3]]
    boxes = f32([*whole, *others, [0, 0, 7, 7], [3, 3, 7e9 + 3, 10]])
    got = np.asarray(run(lambda x, boxes: roi_align(x, boxes, [len(boxes)], 7), x, boxes))
    assert_close(got[:-1], records.roi_align(x, boxes[:-1], [len(boxes) - 1], 7), atol=1e-5)
    # Each bin has 1e9 samples, of which 58 lie on a pixel's centre or reach the last.
    assert_close(got[-1, 0, :, 0] * 1e9, x[0, 0, 3:10, 3:].sum(1) + x[0, 0, 3:10, -1], 1e-3, 1e-3)
    assert not got[-1, 0, :, 1:].any()


@pytest.mark.exhaustive
def test_counts_that_do_not_add_up():
    x, boxes = np.ones((2, 1, 3, 3), np.float32), f32([[0, 0, 2, 2]] * 2 + [[nan] * 4])
    pool = jax.jit(lambda counts: roi_align(x, boxes[np.array([0, 1, 1])], counts, 1, 1, 1))
    assert pool(np.array([0, 3])).ravel().tolist() == [1, 1, 1]
    for counts in ([1, 1], [3, 1], [4, -1], [3, -1], [2**31 - 1, 4]):
        assert np.isnan(pool(np.array(counts))).all()
    with pytest.raises(ValueError, match="their sum is 3 and the least is -1"):
        roi_align(x, boxes, [4, -1], 1)
    failures = (jax.errors.JaxRuntimeError, ValueError)
    with jaxops.check_indices(), pytest.raises(failures, match=r"roi_align: boxes_num .* sum is 2"):
        pool(np.array([1, 1])).block_until_ready()
    with jaxops.check_indices(False):
        step = jax.jit(with_gradients(lambda *arrays: roi_align(*arrays, 1, 1, 1)))
        y, gradients = step(x, boxes, np.array([1, 1]))
    assert y.ravel().tolist() == [1, 1, 0]
    assert all(np.isfinite(gradient).all() for gradient in gradients)


@pytest.mark.exhaustive
def test_many_boxes_on_one_pixel():
    boxes = np.tile(f32([0.1, 0.1, 0.9, 0.9]), (5000, 1))

    def pool(x, boxes):
        return roi_align(x, boxes, [5000], 7, sampling_ratio=2) * 0.1

    assert_close(grad_of_sum(pool, f32([[[[1]]]]), boxes).item(), 5000 * 4.9, 1e-4)


@pytest.mark.exhaustive
def test_no_array_of_all_samples():
    def gradients(x, boxes, counts, g):
        y, pullback = jax.vjp(lambda x, boxes: roi_align(x, boxes, counts, 7), x, boxes)
        return y, pullback(g)

    x, counts = spec(2, 16, 100, 150), spec(2, dtype=np.int32)
    # The result takes 31 MB, and so would the indices of just 16 taps for each bin.
    assert megabytes(gradients, x, spec(10_000, 4), counts, spec(10_000, 16, 7, 7)) < 12
