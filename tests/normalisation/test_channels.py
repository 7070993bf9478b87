"""Batch, group and instance norm: hard values, real sizes, devices and running statistics."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType

from jaxops.nn import functional as F
from tests.helpers import (
    as_users_compile,
    assert_close,
    assert_gathers_nothing,
    exported,
    f32,
    in_ci,
    inf,
    megabytes,
    mesh_of,
    nan,
    normal,
    on,
    run,
    spec,
    split,
)


def train(x, weight=None, bias=None, **options):
    """Batch norm by the batch's statistics."""
    zeros = jnp.zeros(x.shape[-1 if options.get("data_format") == "NLC" else 1])
    options = {"return_statistics": False, **options}
    return F.batch_norm(x, zeros, zeros, weight, bias, True, **options)


def with_pullback(function):
    def both(g, *args):
        y, pullback = jax.vjp(function, *args)
        return y, *pullback(g)

    return both


def in_float64(g, x, weight, axes, epsilon=1e-5):
    """The result and the gradient of x, and the terms of the weight's gradient."""
    x, h = x.astype(float), g.astype(float) * weight
    rstd = (x.var(axes, keepdims=True) + epsilon) ** -0.5
    z = (x - x.mean(axes, keepdims=True)) * rstd
    dx = (h - h.mean(axes, keepdims=True) - z * (h * z).mean(axes, keepdims=True)) * rstd
    return z * weight, dx, g * z


@on("native", "plain")
def test_hard_channels_beside_each_other():
    """The variance overflows in pytorch/pytorch#162489, and is negative in tensorflow#118701."""
    means = f32([0, 1e4, -1e7, 0, 2e38, 0, 0.3, 3e38, 2**41, nan])
    stds = f32([1, 1, 4, 1e30, 1e37, 1e-30, 0, 0, 2**19, 1])
    x, g = means + stds * normal(33, 10), normal(33, 10, seed=1)
    y, dx = run(with_pullback(train), g, x)
    want, want_dx, _ = in_float64(g, x, 1, 0)
    assert_close(y, want, 1e-5, 2e-6)
    assert_close(y[:, 5] * 1e28, want[:, 5] * 1e28, atol=1e-5)
    assert not np.asarray(y)[:, 6:8].any()
    fits = np.arange(10) != 4  # That gradient is subnormal.
    unit = abs(want_dx).max(0)
    assert_close((np.asarray(dx) / unit)[:, fits], (want_dx / unit)[:, fits], atol=1e-5)


@on("native", "plain")
def test_without_epsilon_tiny_channels_are_right_and_computed_constant_ones_are_zeros():
    x, g = f32([1e-30, 0, 0]) * normal(7, 3) + f32([0, 0.3, 1e6]), normal(7, 3, seed=1)
    both = with_pullback(lambda x, weight: train(x * 1.37, weight, epsilon=0))
    y, dx, d_weight = map(np.asarray, run(both, g, x, f32([1, 1, 1])))
    want, want_dx, _ = in_float64(g[:, 0], x[:, 0], 1, 0, epsilon=0)
    assert_close(y[:, 0], want, atol=1e-5)
    assert_close(dx[:, 0], want_dx, atol=1e25)
    assert not np.any([*y[:, 1:], *dx[:, 1:], d_weight[1:]])


@on("native", "plain")
def test_running_statistics_of_hard_channels():
    x, old = f32([[1e7, -3e19, 3e38], [1e7 + 2, 3e19, 3e38]]), f32([10, 10, 10])

    @jax.jit
    def statistics(x):
        options = {"use_global_stats": False, "return_statistics": True}
        return [
            F.batch_norm(x, old, old, **options)[1:],
            F.batch_norm(x, old * inf, old * inf, momentum=0, **options)[1:],
            F.batch_norm(x * nan, old, old, momentum=1, **options)[1:],
            F.batch_norm(x[:0], old, old, **options)[1:],
            F.batch_norm(x, old, old, return_statistics=True)[1:],
        ]

    moved, replaced, *unchanged = statistics(x)
    assert_close(moved, [[1e6 + 9.1, 9, 3e37], [9.1, 9e37, 9]], 1e-6)
    assert_close(replaced, [[1e7 + 1, 0, 3e38], [1, inf, 0]], 1e-7)
    assert_close(unchanged, np.full((3, 2, 3), 10))


@on("native", "plain")
def test_float16_images_with_float32_parameters():
    """Neither the count nor the variance fits float16."""
    x, ones = np.tile(np.float16([-512, 512]), (2, 1, 40_000)), f32([1])
    y, mean, variance = F.batch_norm(x, ones, ones, 2 * ones, ones, True, return_statistics=True)
    assert (y.dtype, mean.dtype, variance.dtype) == (np.float16, np.float32, np.float32)
    assert_close(y, x / 256 + 1)
    assert_close([mean, variance], [[0.9], [0.9 + 0.1 * 512**2]])


def test_running_statistics_far_from_x():
    y = F.batch_norm(f32([[3e38, 1e7 + 1]]), f32([-3e38, 1e7]), f32([1e20, 9]), epsilon=0)
    assert_close(y, [[6e28, 1 / 3]])


@pytest.mark.parametrize(
    ("shape", "data_format"),
    [
        ((2**18, 2, 3), "NCL"),
        in_ci((2, 2, 2**20), "NCL"),
        in_ci((64, 16, 512), "NCL"),
        in_ci((30, 69_999, 2), "NLC"),
    ],
)
@on("native", "plain")
def test_many_repeating_values_in_a_channel(shape, data_format):
    """Like-signed terms that repeat are the worst case of a sum."""
    axes = (0, 2) if data_format == "NCL" else (0, 1)
    x, g = (np.resize(abs(normal(35, seed=seed)) + 1, shape) for seed in range(2))
    weight = np.expand_dims(normal(shape[3 - axes[1]]), axes)
    both = with_pullback(lambda x, w, b: train(x, w.ravel(), b.ravel(), data_format=data_format))
    y, dx, d_weight, d_bias = run(both, g, x, weight, 0 * weight)
    want, want_dx, terms = in_float64(g, x, weight, axes)
    assert abs(y - want).max() < 2e-5
    assert abs(dx - want_dx).max() < 2e-5
    assert_close(d_weight.ravel(), terms.sum(axes), atol=1e-6 * abs(terms).sum(axes).max())
    assert_close(d_bias.ravel(), g.sum(axes, dtype=float))


@pytest.mark.exhaustive
@pytest.mark.parametrize("data_format", ["NCL", "NLC"])
@on("native", "plain")
def test_groups_of_a_broadcast_with_a_broadcast_cotangent_and_tangent(data_format):
    """XLA's threads race on sums over an axis along which the operand is broadcast."""
    x, g, weight = normal(1, 32, 512) + 3, normal(1, 32, 512, seed=1) + 1, normal(32, seed=2)

    def norm(x, weight, bias):
        if data_format == "NCL":
            return F.group_norm(x, 4, 1e-5, weight, bias)
        return F.group_norm(x.mT, 4, 1e-5, weight, bias, data_format).mT

    def results(g, x, weight):
        g, x = (jnp.broadcast_to(each, (8, 32, 512)) for each in (g, x))
        return *with_pullback(norm)(g, x, weight, 0 * weight), jax.jvp(train, [x], [g])[1]

    grouped = (each.reshape(4, 8, -1) for each in (g, x, weight))
    y, dx, terms = (each.reshape(32, 512) for each in in_float64(*grouped, (1, 2)))
    tangent = in_float64(g[0], x[0], 1, 1)[1]
    want = [y] * 8, [dx] * 8, 8 * terms.sum(1), 8 * g[0].sum(1, float), [tangent] * 8
    program = as_users_compile(results, g, x, weight)
    for _ in range(10):
        for got, expected in zip(program(g, x, weight), want, strict=True):
            assert abs(np.asarray(got) - expected).max() < 1e-5 * np.abs(expected).max()


@pytest.mark.parametrize("kind", [AxisType.Auto, in_ci(AxisType.Explicit)])
def test_a_sharded_batch_has_one_mean_and_is_not_gathered(kind):
    x = normal(4, 330, 2) + f32([0, 1e5]) + f32([0, 1, 2, 3])[:, None, None]
    g, both = normal(4, 330, 2, seed=1), with_pullback(lambda x: train(x, data_format="NLC"))
    with jax.set_mesh(mesh := mesh_of(kind)):
        args = split(mesh, g), split(mesh, x)
        assert "collective-permute" not in assert_gathers_nothing(both, *args)
        got = jax.jit(both)(*args)
    assert_close(got, in_float64(g, x, 1, (0, 1))[:2], atol=1e-5)


@pytest.mark.sampled
@pytest.mark.parametrize(
    "norm",
    [
        lambda x, w, b: train(x, w, b),
        lambda x, w, b: train(x, w, b, data_format="NLC"),
        lambda x, w, b: F.batch_norm(x, b, w, w, b),
        lambda x, w, b: F.group_norm(x, 32, 1e-5, w, b, "NLC"),
    ],
)
def test_no_copy_of_the_input_is_stored(norm):
    x, vector = spec(64, 256, 256), spec(256)  # 17 MB.
    assert megabytes(with_pullback(norm), x, x, vector, vector) < 2


@pytest.mark.exhaustive
@on("native", "plain")
def test_an_ensemble_of_weights_on_one_batch():
    x, weights = normal(2, 4, 5), normal(3, 4, seed=1)
    got = jax.jit(jax.vmap(lambda weight: F.instance_norm(x, weight=weight)))(weights)
    assert_close(got, [in_float64(x, x, w[:, None], 2)[0] for w in weights], atol=1e-5)


@pytest.mark.exhaustive
def test_export_with_symbolic_image_sizes():
    def norms(x):
        first = F.group_norm(x.transpose(0, 3, 1, 2), 1).transpose(0, 2, 3, 1)
        return first, F.instance_norm(x, data_format="NHWC")

    x = normal(2, 3, 5, 4)
    got = exported(norms, ("b, h, w, 4", np.float32))(x)
    assert_close(got, [in_float64(x, x, 1, axes)[0] for axes in ((1, 2, 3), (1, 2))], atol=1e-5)
