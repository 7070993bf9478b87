"""Each implementation of the steps of pooling, against sliding windows in float64."""

import jax
import numpy as np
import pytest
from jax.sharding import AxisType

from jaxops._core import dispatch
from jaxops._ops.windows.pool_steps import window_maxima, window_means
from jaxops._ops.windows.records.common import sliding
from jaxops.nn import functional as F
from tests.helpers import (
    as_users_compile,
    assert_close,
    chosen,
    exported,
    f32,
    inf,
    mesh_of,
    names_of,
    nan,
    normal,
    on,
    run,
    spec,
    with_gradients,
)


def pixels_of(shape, *window):
    """The flat index of each pixel of each window, in the whole array. Padding is -1."""
    return sliding(np.arange(np.prod(shape)).reshape(shape), *window, fill=-1)


def summed_at(pixels, terms, shape):
    sums = np.zeros(np.prod(shape) + 1)
    np.add.at(sums, pixels, terms)
    return sums[:-1].reshape(shape)


def channels_last(op, *args, **options):
    def call(x):
        found = op(jax.numpy.moveaxis(x, 1, -1), *args, data_format="NDHWC", **options)
        return jax.tree.map(lambda y: jax.numpy.moveaxis(y, -1, 1), found)

    return call


WINDOW = [3, 1, 2], [2, 2, 1], [1, 2, 0, 0, 0, 1]


@on(*names_of(window_maxima))
def test_maxima_with_ties_and_nan():
    x = normal(2, 3, 5, 4, 3).round()
    x[0, 0], x[1, 1, 2, 2, 1], x[1, 1, 3, 2, 1] = -inf, nan, nan
    pixels = pixels_of(x.shape, *WINDOW)
    ranks = np.where(pixels < 0, -inf, np.nan_to_num(x, nan=9, neginf=-9).ravel()[pixels])
    winners = np.take_along_axis(pixels, ranks.argmax(-1, keepdims=True), -1)[..., 0]
    g = normal(*winners.shape, seed=1)

    @jax.jit
    def ours(x):
        pool = channels_last(F.max_pool3d, *WINDOW, return_mask=True)
        values, pullback, indices = jax.vjp(pool, x, has_aux=True)
        return values, indices, *pullback(g)

    values, indices, gradient = ours(x)
    assert_close(values, x.ravel()[winners])
    assert_close(indices, winners % x[0, 0].size)
    assert_close(gradient, summed_at(winners, g, x.shape), atol=1e-6)


@on(*names_of(window_maxima))
def test_a_window_with_no_pixel_has_no_winner():
    def pool(x):
        return F.max_pool1d(x, 1, 3, return_mask=True, ceil_mode=True)

    values, pullback, indices = jax.vjp(pool, f32([[[-inf, 2]]]), has_aux=True)
    assert_close(values, [[[-inf, np.finfo(np.float32).min]]])
    assert_close(indices, [[[0, -1]]])
    assert_close(pullback(f32([[[5, 7]]]))[0], [[[5, 0]]])


@on(*names_of(window_means))
def test_means_and_their_gradients():
    long = 40, 18, [20, 3]
    cases = [
        (channels_last(F.avg_pool3d, *WINDOW), normal(2, 3, 5, 4, 3), WINDOW, True),
        (lambda x: F.avg_pool1d(x, *long, exclusive=False), normal(1, 2, 99), long, False),
    ]
    for pool, x, window, exclusive in cases:
        pixels = pixels_of(x.shape, *window)
        shares = pixels >= 0
        shares = shares / (shares.sum(-1, keepdims=True) if exclusive else shares.shape[-1])
        want = (x.ravel()[pixels] * shares).sum(-1)
        means, (gradient,) = jax.jit(with_gradients(pool))(x)
        assert_close(means, want, atol=1e-6)
        assert_close(gradient, summed_at(pixels, want[..., None] * shares, x.shape), atol=1e-6)


@on(*names_of(window_means))
def test_a_last_partial_window_and_a_sum_that_overflows():
    x = f32([[[3e38, 2e38, 1e38, 4, 8]]])
    means, pullback = jax.vjp(lambda x: F.avg_pool1d(x, 3, exclusive=False, ceil_mode=True), x)
    assert_close(means, [[[2e38, 6]]])
    assert_close(pullback(f32([[[3, 4]]]))[0], [[[1, 1, 1, 2, 2]]])


@pytest.mark.exhaustive
def test_real_sizes_take_the_tuned_implementations():
    x, mean = spec(8, 64, 56, 56), with_gradients(lambda x: F.avg_pool2d(x, 28))
    with dispatch.prefer("xla"):
        assert chosen(mean, x) == {"window_means.separable"}
        assert chosen(lambda x: F.max_pool2d(x, 3, 2, 1), x) == {"window_maxima.shifts"}


@pytest.mark.exhaustive
@pytest.mark.parametrize("pool", [F.max_pool1d, F.avg_pool1d])
def test_large_pools_inside_shard_map_and_with_a_symbolic_batch(pool):
    step, x = with_gradients(lambda x: pool(x, 3, 2, 1)), normal(4, 4, 4000)
    sharded = jax.shard_map(
        step, mesh=mesh_of(AxisType.Auto), in_specs=jax.P("d"), out_specs=jax.P("d")
    )
    with dispatch.prefer("library"):
        want = jax.jit(step)(x)
    for program in (jax.jit(sharded), exported(step, ("b, 4, 4000", "float32"))):
        jax.tree.map(lambda *pair: assert_close(*pair, atol=1e-6), program(x), want)


@on("native", "scatter")
def test_the_gradient_of_maxima_is_linear_in_its_cotangent():
    x, g, v = f32([[[1, 5, 2, 0, 7]]]), f32([[[1, 10, 100, 9]]]), f32([[[1, 2, 3, 4, 5]]])

    def spread(g):  # The last window has no pixel.
        return jax.vjp(lambda x: F.max_pool1d(x, 2, 2, [1, 2]), x)[1](g)[0]

    assert_close(jax.jvp(spread, (g,), (g,))[1], [[[1, 10, 0, 0, 100]]])
    assert_close(jax.linear_transpose(spread, g)(v)[0], [[[1, 2, 5, 0]]])
    assert_close(jax.jacrev(spread)(g).reshape(5, 4) @ g[0, 0], [1, 10, 0, 0, 100])


@pytest.mark.exhaustive
def test_the_gradient_of_large_windows_costs_what_an_adaptive_pool_does():
    def cost(pool):
        step = with_gradients(pool)
        return as_users_compile(step, spec(2, 16, 224, 224)).cost_analysis()["flops"]

    # XLA's own transpose would take 112 * 112 additions for each pixel.
    assert cost(lambda x: F.avg_pool2d(x, 112)) < 4 * cost(lambda x: F.adaptive_avg_pool2d(x, 2))
    x = normal(1, 2, 224, 224)
    means, (gradient,) = run(with_gradients(lambda x: F.avg_pool2d(x, 112)), x)
    want = x.astype(float).reshape(1, 2, 2, 112, 2, 112).mean((3, 5))
    assert_close(means, want, atol=1e-7)
    assert_close(gradient * 112**2, want.repeat(112, 2).repeat(112, 3), atol=1e-7)
