"""farthest_point_sample against brute force in float64."""

import jax
import numpy as np
import pytest

from jaxops import spatial
from jaxops._ops.spatial import records, steps
from tests.helpers import f32, names_of, nan, on
from tests.spatial.clouds import KINDS, cloud

pytestmark = pytest.mark.sampled

EVERY_IMPLEMENTATION = on(*names_of(steps.farthest))


@EVERY_IMPLEMENTATION
@pytest.mark.parametrize("features", [3, 18])
def test_each_sample_is_the_farthest(features):
    x = np.stack([cloud(kind, 1500, features) for kind in KINDS])
    samples = np.asarray(spatial.farthest_point_sample(x, 200, start=7))
    want = records.farthest_point_sample(x.astype(float), 200, start=7)
    for kind, points, taken, expected in zip(KINDS, x.astype(float), samples, want, strict=True):
        assert (taken[0], len(set(taken))) == (7, 200)
        assert kind != "grid" or np.array_equal(taken, expected)
        gaps = np.minimum.accumulate(np.linalg.norm(points - points[taken, None], axis=-1))[:-1]
        assert (gaps[np.arange(199), taken[1:]] >= gaps.max(1) * (1 - 1e-6)).all(), kind


@EVERY_IMPLEMENTATION
def test_masked_and_nan_points_are_never_taken():
    x, mask = f32([[nan], [9], [2], [2], [7]]), np.array([1, 0, 1, 1, 1], bool)
    assert spatial.farthest_point_sample(x, 5, start=1, mask=mask).tolist() == [2, 4, 3, -1, -1]
    assert spatial.farthest_point_sample(x, 5, start=1, mask=mask & False).tolist() == [-1] * 5


@EVERY_IMPLEMENTATION
def test_a_huge_outlier_does_not_hide_small_distances():
    with jax.enable_x64(True):
        x = np.array([[0], [1e200], [1], [9]])
        assert spatial.farthest_point_sample(x, 4).tolist() == [0, 1, 3, 2]
