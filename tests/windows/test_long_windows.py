"""Windows so long that adding their terms one by one would lose digits."""

import jax
import numpy as np
import pytest
from scipy import signal

import jaxops
from jaxops.nn import functional as F
from tests.helpers import assert_close, exported, in_ci, normal

TENTH = float(np.float32(0.1))


def tenths(*shape):
    """Equal terms are the worst case, since their rounding errors do not cancel."""
    return np.full(shape, TENTH, np.float32)


@pytest.mark.exhaustive
@pytest.mark.parametrize("sizes", [(2_000_003,), (8000,), (90, 90), (3, 700_001)], ids=str)
def test_the_means_of_overlapping_windows(sizes):
    pool = F.avg_pool1d if len(sizes) == 1 else F.avg_pool2d
    means = pool(tenths(1, 1, *sizes[:-1], sizes[-1] + 1), sizes, 1)
    assert_close(means.ravel(), [TENTH, TENTH], 2e-5)


@pytest.mark.parametrize(
    ("kernel", "stride"), [(5003, 2), in_ci(2048, 1), in_ci(1500, 1700), in_ci(3000, 1500)]
)
def test_long_windows_and_their_gradient(kernel, stride):
    x = normal(1, 1, 7001)
    got, pullback = jax.vjp(lambda x: F.avg_pool1d(x, kernel, stride, 3, exclusive=False), x)
    box = np.full(kernel, 1 / kernel)
    means = np.convolve(np.pad(x[0, 0], 3), box, "valid")
    assert_close(got[0, 0], means[::stride], 0, 1e-7)
    g = np.zeros(means.shape)
    g[::stride] = means[::stride]
    assert_close(pullback(got)[0][0, 0], np.convolve(g, box)[3:-3], 0, 1e-7)


@pytest.mark.exhaustive
@pytest.mark.parametrize("kernel_of", [lambda x: x.shape[2], lambda _: 1_000_001])
def test_a_long_window_on_a_symbolic_axis(kernel_of):
    pool = exported(lambda x: F.avg_pool1d(x, kernel_of(x)), ("1, 1, n + 1000001", np.float32))
    means = pool(tenths(1, 1, 2_000_003))
    assert_close(means, np.full(means.shape, TENTH), 2e-5)


@pytest.mark.parametrize("preference", ["xla", in_ci("auto")])
@pytest.mark.parametrize(
    ("channels", "groups", "taps"), [(1, 1, 60_000), in_ci(2, 2, 30_000), in_ci(64, 1, 4000)]
)
def test_the_sum_of_a_long_filter(preference, channels, groups, taps):
    x, w = tenths(1, channels, taps), np.ones((channels, channels // groups, taps), np.float32)
    with jaxops.use_implementation(preference):
        found = F.conv1d(x, w, groups=groups)
        transposed = F.conv1d_transpose(x, w, padding=taps - 1, groups=groups)
    want = np.full((1, channels, 1), TENTH * taps * channels / groups)
    assert_close([found, transposed], [want, want], 1e-4)


@pytest.mark.exhaustive
def test_a_long_filter_with_stride_dilation_and_padding():
    x, w = normal(1, 2, 6, 4600), normal(1, 2, 2, 2201, seed=1)
    with jaxops.use_implementation("xla"):
        got = F.conv2d(x, w, None, (2, 3), (1, 5), (1, 2))
    spread = np.zeros((2, 2, 4401))
    spread[..., ::2] = w[0]
    want = signal.correlate(np.pad(x[0].astype(float), [(0, 0), (1, 1), (5, 5)]), spread, "valid")
    assert_close(got[0], want[:, ::2, ::3], 0, 1e-3)
