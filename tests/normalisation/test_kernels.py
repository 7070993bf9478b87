"""Every implementation of the norms' step, in each of its layouts, against NumPy in float64."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxops._ops.normalisation.steps import normalise
from jaxops.nn import functional as F
from tests.helpers import (
    assert_close,
    kernel_calls,
    names_of,
    nan,
    needs_kernels,
    normal,
    on,
    run,
    scratch_megabytes,
)

# The view (items, before, channels, after), and the number of groups.
LAYOUTS = {
    "rows": ((45, 1, 87, 1), 1),
    "long rows": ((2, 1, 3 * 1043, 1), 3),
    "planes": ((3, 1, 6, 83), 2),
    "planes of a batch": ((1, 5, 7, 17), 7),
    "columns": ((1, 1900, 37, 1), 37),
    "groups of columns": ((3, 35, 21, 1), 3),
}
# Each group's mean and standard deviation.
MOMENTS = [
    *((0, 10.0**power) for power in (0, -36, -25, -19, -10, 10, 19, 25, 35)),
    *((1e4, 1), (-1e7, 4), (2e38, 1e35), (1e-30, 1e-35), (2.0**41, 2.0**19)),
    *((0, 0), (0.3, 0), (-3e38, 0), (nan, 1)),
]


def both(g, x, weight, bias, **options):
    y, pullback = jax.vjp(lambda *args: normalise(*args, **options)[0], x, weight, bias)
    return y, *pullback(g)


def in_float64(g, x, weight, bias, *, groups, epsilon, centred):
    """The result, the gradient of x as a factor times `rstd`, and the terms of the weight's."""
    shape = *x.shape[:2], groups, -1
    mean = functools.partial(np.mean, axis=(1, 3), keepdims=True)
    h, values = ((a * np.float64(1)).reshape(shape) for a in (g * weight[:, None], x))
    values -= centred * mean(values)
    padded = mean(values**2) + epsilon
    rstd = np.where(padded == 0, np.inf, padded) ** -0.5
    z = values * rstd
    factor = h - centred * mean(h) - z * mean(h * z)
    z, factor, rstd = (np.broadcast_to(a, z.shape).reshape(x.shape) for a in (z, factor, rstd))
    return z * weight[:, None] + bias[:, None], factor, rstd, g * z


@pytest.mark.sampled
@on(*names_of(normalise))
@pytest.mark.parametrize(("epsilon", "centred"), [(1e-5, True), (0.0, True), (0.0, False)])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_hard_groups_beside_each_other(layout, epsilon, centred):
    shape, groups = LAYOUTS[layout]
    options = {"groups": groups, "epsilon": epsilon, "centred": centred}
    program = jax.jit(functools.partial(both, **options))
    g, weight, bias = normal(*shape, seed=1), normal(shape[2], seed=2), normal(shape[2], seed=3)
    count = shape[0] * groups
    for first in range(0, len(MOMENTS), count):
        pairs = np.resize(np.roll(MOMENTS, -first, 0), (shape[0], 1, groups, 1, 2))
        x = pairs[..., 0] + pairs[..., 1] * normal(*shape).reshape(*shape[:2], groups, -1)
        x = np.where(abs(x) < 1.2e-38, 0, x).astype(np.float32).reshape(shape)
        y, dx, d_weight, d_bias = program(g, x, weight, bias)
        want, factor, rstd, terms = in_float64(g, x, weight, bias, **options)
        assert_close(y, want, 1e-5, 1e-5)
        # A gradient that would be subnormal is 0.
        assert_close(np.isnan(dx), np.isnan(factor))
        assert not (abs(np.asarray(dx) - factor * rstd) > 1e-5 * rstd + 1e-37).any()
        assert_close(d_weight, terms.sum((0, 1, 3)), atol=1e-6 * x.size / shape[2] + 1e-5)
        assert_close(d_bias, g.sum((0, 1, 3), float), atol=1e-4)


@needs_kernels
@pytest.mark.sampled
@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16, jnp.float16])
def test_computed_operands_at_a_size_that_takes_the_kernels(dtype):
    x, g = (normal(700, 203, seed=seed).astype(dtype) for seed in range(2))
    weight = normal(203, seed=2)

    def results(g, x, weight):
        y, pullback = jax.vjp(lambda x, weight: F.layer_norm(x * 2, 203, weight), x, weight)
        return y, *pullback(g)

    assert kernel_calls(results, g, x, weight) == {"normalise": 1, "normalise_vjp": 1}
    y, dx, d_weight = run(results, g, x, weight)
    assert (y.dtype, dx.dtype) == (dtype, dtype)
    views = (a.astype(float)[:, None, :, None] for a in (g, x * 2))
    found = in_float64(*views, weight, 0 * weight, groups=1, epsilon=1e-5, centred=True)
    want, factor, rstd, terms = map(np.squeeze, found)
    assert_close(y, want, float(jnp.finfo(dtype).eps), 1e-5)
    assert_close(dx, 2 * factor * rstd, float(jnp.finfo(dtype).eps), 1e-5)
    assert_close(d_weight, terms.sum(0), atol=1e-4)


@needs_kernels
def test_a_few_long_rows_need_less_scratch_memory_than_themselves():
    x, vector = normal(32, 1, 8192, 1), normal(8192)  # 1 MB.
    results = functools.partial(both, groups=1, epsilon=1e-5, centred=True)
    assert scratch_megabytes(results, x, x, vector, vector) < 0.6


@needs_kernels
def test_the_gradients_of_mapped_rows_take_one_kernel_call():
    x, g, weight = normal(300, 48), normal(300, 48, seed=1), normal(48, seed=2)

    def of_row(x, g):
        return jax.vjp(lambda *a: F.layer_norm(a[0], [48], *a[1:]), x, weight, weight)[1](g)

    assert kernel_calls(jax.vmap(of_row), x, g) == {"normalise": 1, "normalise_vjp": 1}
    std = np.sqrt(np.float64(x).var(1, keepdims=True) + 1e-5)
    z, dz = (x - np.float64(x).mean(1, keepdims=True)) / std, np.float64(g) * weight
    dx = (dz - dz.mean(1, keepdims=True) - z * (dz * z).mean(1, keepdims=True)) / std
    for got, want in zip(jax.jit(jax.vmap(of_row))(x, g), (dx, g * z, g), strict=True):
        assert_close(got, want, atol=1e-5)
