"""What the audit's samples of the shuffles do not show."""

import jax
import numpy as np
import pytest

from jaxops.nn import functional as F
from tests.helpers import assert_close, exported, f32, inf, nan, normal


def test_temporal_shift_counts_channels_in_single_precision():
    """In double precision, 100 * 0.29 is just below 29."""
    y = np.asarray(F.temporal_shift(np.ones((2, 100, 1, 1), np.int8), 2, 0.29)).reshape(2, 100)
    assert np.flatnonzero(y[0] == 0).tolist() == list(range(29))
    assert np.flatnonzero(y[1] == 0).tolist() == list(range(29, 58))


def test_nothing_leaks_from_one_clip_into_the_next():
    x = f32([[nan, inf], [1, 2]]).reshape(2, 2, 1, 1)
    assert not np.asarray(F.temporal_shift(x, 1, 0.5)).any()


def test_symbolic_sizes():
    def there_and_back(x):
        return F.pixel_shuffle(F.pixel_unshuffle(x, 2, "NHWC"), 2, "NHWC")

    x = normal(1, 4, 6, 3)
    assert_close(exported(there_and_back, ("n, 2 * h, 2 * w, c", np.float32))(x), x, 0)
    clips = jax.ShapeDtypeStruct(jax.export.symbolic_shape("2, c, 1, 1"), np.float32)
    with pytest.raises(ValueError, match=r"temporal_shift: .* fixed number of channels"):
        jax.eval_shape(lambda x: F.temporal_shift(x, 2), clips)
