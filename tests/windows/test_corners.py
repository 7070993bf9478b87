"""Edge cases of pooling, and options that Paddle gets wrong, against closed-form answers."""

import numpy as np
import pytest

from jaxops.nn import functional as F
from tests.helpers import assert_close, f32, grad_of_sum, inf, nan


def row(*values):
    return f32(values).reshape(1, 1, 1, -1)


def test_max_pool_selects_a_nan_or_the_first_of_a_tie():
    x = row(2, 2, 1, nan, -inf, -inf)
    values, indices = F.max_pool2d(x, [1, 2], return_mask=True)
    assert_close(values, row(2, nan, -inf))
    assert_close(indices, row(0, 3, 4))
    assert_close(grad_of_sum(lambda x: F.max_pool2d(x, [1, 2]), x), row(1, 0, 0, 1, 1, 0))


def test_a_nan_survives_a_large_pool():
    x = np.zeros((2, 8, 64, 64), np.float32)
    x[1, 3, 5, 7] = nan
    assert np.argwhere(np.isnan(F.max_pool2d(x, 2))).tolist() == [[1, 3, 2, 3]]


def test_a_window_that_holds_only_padding():
    options = {"kernel_size": 1, "stride": [1, 3], "ceil_mode": True}
    values, indices = F.max_pool2d(row(1, 2), return_mask=True, **options)
    assert_close(values, row(1, np.finfo(np.float32).min))
    assert_close(indices, row(0, -1))
    assert_close(F.avg_pool2d(row(1, 2), **options), row(1, nan))


def test_uneven_padding_and_a_divisor():
    x, window = row(2, 4, 6), ([1, 2], 1, [0, 0, 0, 1])
    assert_close(F.avg_pool2d(x, *window), row(3, 5, 6))
    assert_close(F.avg_pool2d(x, *window, exclusive=False), row(3, 5, 3))
    assert_close(F.avg_pool2d(x, *window, divisor_override=4), row(1.5, 2.5, 1.5))
    assert_close(F.avg_pool2d(row(2e38, 3e38), [1, 2]), row(2.5e38))


def test_same_padding_with_dilation_or_a_mask():
    x = row(1, 2, 3)
    assert_close(F.conv2d(x, row(1, 10), padding="SAME", dilation=2), row(20, 31, 2))
    assert_close(F.max_pool2d(x, [1, 2], padding="SAME", return_mask=True)[1], row(1, 2))


@pytest.mark.parametrize("size", [10**9, 2**31, 2**70])
@pytest.mark.parametrize(
    "op",
    [
        lambda x, n: F.conv2d(x, x, padding=n),
        lambda x, n: F.conv2d(x, x, padding=n, stride=n),
        lambda x, n: F.max_pool2d(x, 1, padding=n),
        lambda x, n: F.avg_pool2d(x, n, padding=n),
        lambda x, n: F.unfold(x, 1, paddings=n),
        lambda x, n: F.fold(x[0], n, 1, n),
    ],
)
def test_absurd_sizes_are_refused(op, size):
    with pytest.raises(ValueError, match="the limit"):
        op(np.ones((1, 1, 1, 1), np.float32), size)
