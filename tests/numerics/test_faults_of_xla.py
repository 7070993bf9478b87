"""Ops and chains of ops that an XLA bug would break, compiled with the options that users get."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops.nn import functional as F
from jaxops.testing._records import RECORDS
from tests.compiler import USERS_OPTIONS
from tests.helpers import as_users_compile, assert_close, in_ci, normal, run
from trials import sweep

pytestmark = pytest.mark.sampled


def assert_always(want, function, *args):
    program = as_users_compile(function, *args)
    for _ in range(50):  # A race may not show in a single run.
        assert_close(program(*args), want, 1e-4)


@pytest.mark.exhaustive
def test_a_mask_that_is_broadcast_along_the_first_axis():
    x, mask = np.ones((8, 64, 64, 64), np.float32), np.ones((64, 1, 1), bool)
    assert_always(1, lambda x, mask: jaxops.mean(x, where=mask), x, mask)
    x[::2] = 3
    assert_always(1, lambda x, mask: jaxops.var(x, where=mask), x, mask)
    gradient_by_scale = jax.grad(
        lambda scale, x, mask: jaxops.mean(jaxops.multiply(scale, x), where=mask)
    )
    assert_always(2, gradient_by_scale, np.float32(1), x, mask)


def test_a_sum_over_a_broadcast():
    x = np.ones((1024, 1), np.float32)
    assert_always(614_400, lambda x: jaxops.sum(jaxops.expand(x, [2, 1024, 300])), x)
    assert_always(614_400**0.5, lambda x: jaxops.norm(jaxops.tile(x, [2, 1, 300])), x)


@pytest.mark.parametrize("total", [jaxops.sum, jax.numpy.sum])
def test_a_short_product_and_then_a_sum(total):
    matrix, rows = normal(3, 3), normal(40_001, 3, seed=1)
    found = run(jax.vmap(lambda row: total(jaxops.square(jaxops.mv(matrix, row)))), rows)
    assert_close(found, ((rows @ matrix.T.astype(float)) ** 2).sum(1), 1e-4, 1e-6)


@pytest.mark.parametrize("items", [8, 31, 64])  # From the smallest result that XLA fuses.
def test_a_product_by_a_broadcast_and_then_a_sum(items):
    x, scales = abs(normal(items, 16, 24)), abs(normal(items, 1, 1, seed=1))

    def total(x, scales):
        return jaxops.sum(jaxops.matmul(x, jaxops.expand(scales, [items, 24, 32])), 0)

    assert_always((np.float64(x) * scales).sum((0, 2))[:, None] * np.ones(32), total, x, scales)


def test_the_gradient_of_shared_values_before_a_mean():
    queries, keys = normal(64, 16, 4, 32), normal(16, 4, 32, seed=1)

    def mean(values, keys, queries):
        attend = jax.vmap(F.scaled_dot_product_attention, (0, None, None))
        return jaxops.mean(attend(queries, keys, values))

    weights = np.exp(np.einsum("bqhd,khd->bqkh", np.float64(queries), keys) / 32**0.5)
    want = (weights / weights.sum(2, keepdims=True)).sum((0, 1))[..., None] / queries.size
    assert_always(want * np.ones(32), jax.grad(mean), keys, keys, queries)


@pytest.mark.parametrize(
    "dots",
    [
        lambda x, y: jaxops.sum(jaxops.multiply(x, y), -1),
        lambda x, y: jaxops.einsum("abcd,abcd->abc", x, y),
        lambda x, y: jaxops.dot(x.reshape(-1, 16), y.reshape(-1, 16)),
        lambda x, y: jaxops.matmul(x[..., None, :], y[..., None]),
        lambda x, y: jax.vjp(lambda w: jaxops.multiply(x, w), x[..., :1])[1](y)[0],
        lambda x, y: jax.vjp(lambda w: jaxops.einsum("...d,...->...d", x, w), x[..., 0])[1](y)[0],
    ],
)
def test_a_sum_of_products_of_broadcasts(dots):
    """The first axis is in no operand, and is not summed."""
    parts = [normal(*shape) for shape in ((64, 1, 16), (64, 64, 16), (64, 1))]

    def function(*parts):
        a, b, c = (jaxops.expand(part, (8, 64, 64, 16)) for part in parts)
        return dots(a + b, c).reshape(8, 64, 64)

    a, b, c = parts
    assert_close(run(function, *parts), np.stack([((a + b) * c).sum(-1)] * 8), atol=1e-4)


def _for_each_row(function):
    return jax.vmap(jax.vmap(function, (0, None)), (0, None))


# Each adds the bias to something that does not depend on it, and is followed by a mean.
BIASED = {
    "layer_norm": (lambda x, b: F.layer_norm(x, 256, None, b), jax.numpy.mean),
    "add in two vmaps": (_for_each_row(jaxops.add), jax.numpy.mean),
    "linear in two vmaps": (
        _for_each_row(lambda x, b: F.linear(x, np.eye(256, dtype=np.float32), b)),
        jax.numpy.mean,
    ),
    "plain sum before our mean": (lambda x, b: x + b[None, None], jaxops.mean),
    "plain sum before our sum": (lambda x, b: (x + b[None, None]) / 8, jaxops.sum),
}


@pytest.mark.parametrize("case", BIASED)
def test_the_gradient_of_a_bias_before_a_mean_over_the_first_axis(case):
    biased, mean = BIASED[case]
    x, g = normal(8, 512, 256), abs(normal(512, 256, seed=1))

    def gradient(bias, x, g):
        return jax.vjp(lambda bias: mean(biased(x, bias), 0), bias)[1](g)[0]

    assert_always(g.astype(float).sum(0), gradient, normal(256), x, g)


def test_short_rows_of_layer_norm_with_a_broadcast_cotangent():
    x, weight, g = normal(40_001, 3), normal(3, seed=1), normal(1, 3, seed=2)

    def gradient(x, weight, g):
        pullback = jax.vjp(lambda x: F.layer_norm(x, 3, weight), x)[1]
        return pullback(jax.numpy.broadcast_to(g, x.shape))[0]

    rstd = (x.astype(float).var(1, keepdims=True) + 1e-5) ** -0.5
    y, h = (x - x.astype(float).mean(1, keepdims=True)) * rstd, (g * weight).astype(float)
    want = (h - h.mean() - y * (h * y).mean(1, keepdims=True)) * rstd
    assert_close(run(gradient, x, weight, g), want, atol=1e-4 * abs(want).max())


def test_padding_as_wide_as_the_filter():
    x, weight, g = normal(1, 2, 6, 6), normal(2, 2, 2, 2, seed=1), normal(1, 2, 7, 7, seed=2)

    def gradient(x, weight, g):
        return jax.vjp(lambda x: F.conv2d(x, weight, padding=[2, 0, 2, 0]), x)[1](g)[0]

    pixels = np.eye(x.size).reshape(-1, *x.shape[1:])
    responses = RECORDS["nn.functional.conv2d"].reference(pixels, weight, padding=[2, 0, 2, 0])
    assert_close(run(gradient, x, weight, g).ravel(), (responses * g).sum((1, 2, 3)), atol=1e-5)


@pytest.mark.parametrize("seed", [*range(8), *map(in_ci, range(8, 64))])
def test_the_sweep(seed):
    assert sweep.problem_of(seed, USERS_OPTIONS) is None


def test_sums_of_products_of_seven_axes():
    a, b = (normal(3, 1, 2, 2, 8, 8, 8, seed=seed) for seed in range(2))
    dots = (a * b).sum(3)
    assert_close(run(lambda a, b: jaxops.sum(jaxops.multiply(a, b), 3), a, b), dots, atol=1e-5)
    cosines = dots / np.linalg.norm(a, axis=3) / np.linalg.norm(b, axis=3)
    assert_close(run(lambda a, b: F.cosine_similarity(a, b, 3), a, b), cosines, atol=1e-5)
    y = np.exp(a) / np.exp(a).sum(3, keepdims=True)
    found = run(lambda a, b: jax.vjp(lambda a: F.softmax(a, 3), a)[1](b)[0], a, b)
    assert_close(found, y * (b - (b * y).sum(3, keepdims=True)), atol=1e-5)


@pytest.mark.exhaustive
def test_a_penalty_on_jacobians_of_attention_with_grouped_heads():
    def plain(q, k, v):
        k, v = (jnp.repeat(a, 4, 2) for a in (k, v))
        weights = jax.nn.softmax(jnp.einsum("bqhd,bkhd->bhqk", q, k) / 4)
        return jnp.einsum("bhqk,bkhd->bqhd", weights, v)

    def penalty(attend, q, k):
        jacobian = jax.jacrev(lambda k, q: jnp.tanh(attend(q, k, k)).mean((0, 1, 2))[:10])
        return jnp.square(jax.vmap(jacobian)(k, q)).sum()

    q, k = normal(8, 1, 32, 8, 16), normal(8, 1, 32, 2, 16, seed=1)
    with jax.enable_x64():
        want = np.asarray(jax.grad(penalty, 2)(plain, np.float64(q), np.float64(k)))
    got = run(lambda q, k: jax.grad(penalty, 2)(F.scaled_dot_product_attention, q, k), q, k)
    assert_close(got, want, rtol=1e-4, atol=1e-5 * abs(want).max())


@pytest.mark.parametrize("op", [jaxops.maximum, jaxops.minimum, jaxops.clip])
def test_a_nan_reaches_the_sum_that_follows(op):
    x = np.full(2**15, np.nan, np.float32)
    assert np.isnan(run(lambda x: op(x, 0.0).sum(), x))
