"""Convolution and pooling over one and three spatial axes, against sliding windows in NumPy."""

import jax
import numpy as np
import pytest

from jaxops._ops.windows.convolution import conv
from jaxops._ops.windows.pooling import adaptive_avg_pool, avg_pool, max_pool
from tests.helpers import assert_close, normal


@pytest.mark.parametrize("data_format", ["NCL", "NLC", "NCDHW", "NDHWC"])
def test_one_and_three_spatial_axes(data_format):
    rank, channel = len(data_format) - 2, data_format.index("C")
    sizes, kernel, pads = (6, 4, 2)[:rank], (3, 2, 2)[:rank], [1, 0, 0, 1, 1, 1][: 2 * rank]
    x, weight = normal(2, 3, *sizes), normal(4, 3, *kernel, seed=1)
    within = tuple(range(-rank, 0))

    def windows(x, fill):
        x = np.pad(x, [(0, 0), (0, 0), *np.reshape(pads, (-1, 2))], constant_values=fill)
        view = np.lib.stride_tricks.sliding_window_view(x, kernel, within)
        return view[:, :, *[slice(None, None, 2)] * rank]

    @jax.jit
    def ours(x, weight):
        x = jax.numpy.moveaxis(x, 1, channel)
        (largest, indices), pullback = jax.vjp(
            lambda x: max_pool(rank, x, kernel, 2, pads, True, False, data_format), x
        )
        found = [
            conv(rank, x, weight, np.ones(4, np.float32), 2, pads, 1, 1, data_format),
            avg_pool(rank, x, kernel, 2, pads, False, True, None, data_format),
            adaptive_avg_pool(rank, x, 1, data_format),
            largest,
            indices,
            *pullback((largest, np.zeros(indices.shape, jax.dtypes.float0))),
        ]
        return [jax.numpy.moveaxis(y, channel, 1) for y in found]

    convolved, means, overall, largest, indices, gradient = map(np.asarray, ours(x, weight))
    products = np.tensordot(weight, windows(x, 0), ((1, *within), (1, *within)))
    assert_close(convolved, products.swapaxes(0, 1) + 1, atol=1e-5)
    assert_close(means, np.nanmean(windows(x, np.nan), within), atol=1e-6)
    assert_close(overall, x.mean(within, keepdims=True), atol=1e-6)
    assert_close(largest, windows(x, -np.inf).max(within))
    flat, indices, largest = (a.reshape(6, -1) for a in (x, indices, largest))
    assert_close(np.take_along_axis(flat, indices, 1), largest)
    sums = [np.bincount(i, g, flat.shape[1]) for i, g in zip(indices, largest, strict=True)]
    assert_close(gradient.reshape(6, -1), sums)
