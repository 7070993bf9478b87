"""Which implementation is chosen at the benchmark's sizes, and how much memory it needs."""

import functools
import os

import jax
import numpy as np
import pytest

import jaxops
from tests.helpers import (
    chosen,
    in_ci,
    kernel_calls,
    lowered,
    megabytes,
    needs_kernels,
    normal,
    scratch_megabytes,
    spec,
    with_gradients,
)

pytestmark = pytest.mark.sampled


@pytest.fixture
def in_xla():
    with jaxops.use_implementation("xla"):
        yield


def both(name, p=2):
    return {f"distances.{name}", f"{'cdist_vjp' if p == 2 else 'cdist_vjp_any_p'}.{name}"}


@needs_kernels
@pytest.mark.parametrize(("shape", "p"), [((2048, 64), 2), ((1024, 64), 1), ((8, 1024, 3), 2)])
def test_cdist_uses_the_kernels(shape, p):
    step = with_gradients(functools.partial(jaxops.cdist, p=p))
    assert chosen(step, spec(*shape), spec(*shape)) == both("native", p)
    assert megabytes(step, spec(*shape), spec(*shape)) < 2


@needs_kernels
def test_pdist_stores_no_square_matrix():
    assert kernel_calls(with_gradients(jaxops.pdist), spec(1024, 64)) == {
        "distances": 1,
        "cdist_vjp": 1,
    }
    assert megabytes(with_gradients(jaxops.pdist), spec(1024, 64)) < 1


@needs_kernels
@pytest.mark.parametrize("features", [3, 64])
def test_the_kernels_allocate_no_square_matrix(features):
    x = normal(2048, features)  # The square matrix takes 17 MB. Each thread holds a few tiles.
    limit = 0.2 + 0.5 * min(os.cpu_count(), 16)
    assert scratch_megabytes(with_gradients(jaxops.cdist), x, x) < limit
    assert scratch_megabytes(with_gradients(jaxops.pdist), x) < limit


@needs_kernels
def test_a_gradient_that_is_not_wanted_is_not_computed():
    gradient = jax.grad(lambda x, y: jax.vmap(jaxops.cdist, (0, None))(x, y).sum())
    arguments = spec(1000, 1, 64), spec(10_000, 64)
    assert kernel_calls(gradient, *arguments) == {"distances": 1, "cdist_vjp": 1}
    assert megabytes(gradient, *arguments) < 3 * 40


@needs_kernels
def test_training_on_forces_stays_in_the_kernels():
    def loss(scale, x):
        forces = jax.grad(lambda x: jax.numpy.exp(-scale * jaxops.cdist(x, x)).sum())(x)
        return (forces**2).sum()

    found = chosen(jax.grad(loss, (0, 1)), spec(), spec(1024, 3))
    assert found == {"distances.native", "cdist_vjp.native", "cdist_jvp.native"}


@pytest.mark.usefixtures("in_xla")
@pytest.mark.parametrize(
    ("shape", "p", "name"),
    [
        ((2048, 64), 2, "product_tiles"),
        ((1024, 64), 1, "difference_tiles"),
        ((8, 1024, 3), 2, "difference_tiles"),
        in_ci((1024, 64), np.inf, "difference_tiles"),
    ],
)
def test_xla_stores_only_tiles(shape, p, name):
    step = with_gradients(functools.partial(jaxops.cdist, p=p))
    assert chosen(step, spec(*shape), spec(*shape)) == both(name, p)
    assert megabytes(step, spec(*shape), spec(*shape)) < 8


@pytest.mark.usefixtures("in_xla")
def test_differences_are_unrolled_sixteen_at_a_time():
    text = lowered(lambda x: jaxops.cdist(x, x, 1), spec(1024, 64))
    assert "tensor<16x1x512xf32>" in text


@pytest.mark.exhaustive
@pytest.mark.usefixtures("in_xla")
def test_pdist_in_xla():
    step, x = with_gradients(jaxops.pdist), spec(1024, 64)
    assert chosen(step, x) == both("product_tiles")
    assert megabytes(step, x) < 16


@pytest.mark.usefixtures("in_xla")
@pytest.mark.parametrize(
    ("platform", "count", "p", "name"),
    [
        ("cpu", 30, 2, "difference_blocks"),
        ("cuda", 2048, 2, "product_blocks"),
        ("tpu", 2048, 1, "difference_blocks"),
    ],
)
def test_few_points_and_accelerators_use_blocks(platform, count, p, name):
    step, x = with_gradients(functools.partial(jaxops.cdist, p=p)), spec(count, 64)
    assert chosen(step, x, x, platform=platform) == both(name, p)


@pytest.mark.usefixtures("in_xla")
def test_forward_mode_is_chosen_by_platform_too():
    def tangent(x):
        return jax.jvp(lambda x: jaxops.cdist(x, x, 3), (x,), (x,))[1]

    assert "cdist_vjp_any_p.difference_tiles" in chosen(tangent, spec(2048, 64))
    assert "tiles" not in "".join(chosen(tangent, spec(2048, 64), platform="cuda"))


@pytest.mark.usefixtures("in_xla")
def test_the_fallback_stays_a_branch_under_vmap():
    points = spec(4, 1024, 64)
    assert "stablehlo.case" in lowered(jax.vmap(jaxops.cdist), points, points)


@pytest.mark.usefixtures("either_choice")
def test_vmap_does_not_copy_shared_points():
    queries = jax.vmap(jaxops.cdist, (0, None))
    assert megabytes(queries, spec(1000, 1, 64), spec(10_000, 64)) < 48
