"""Which implementation the benchmark's points take, and the memory that it needs. Nothing runs."""

import functools

import jax
import numpy as np
import pytest

import jaxops
from tests.helpers import chosen, in_ci, lowered, megabytes, spec, with_gradients


def both(name):
    return {f"distances.{name}", f"distance_gradients.{name}"}


@pytest.mark.parametrize(
    ("shape", "p", "name", "limit"),
    [
        ((2048, 64), 2, "product_tiles", 8),
        ((1024, 64), 1, "difference_tiles", 8),
        ((8, 1024, 3), 2, "difference_tiles", 8),
        in_ci((1024, 64), np.inf, "difference_tiles", 8),
    ],
)
def test_cdist_holds_only_tiles(shape, p, name, limit):
    step = with_gradients(functools.partial(jaxops.cdist, p=p))
    assert chosen(step, spec(*shape), spec(*shape)) == both(name)
    assert megabytes(step, spec(*shape), spec(*shape)) < limit


def test_differences_are_written_out_sixteen_at_a_time():
    text = lowered(lambda x: jaxops.cdist(x, x, 1), spec(1024, 64))
    assert "tensor<16x1x512xf32>" in text


def test_pdist_skips_the_lower_tiles():
    step, x = with_gradients(jaxops.pdist), spec(1024, 64)
    assert chosen(step, x) == both("product_tiles")
    assert "jaxops.upper_tiles" in lowered(step, x)
    assert megabytes(step, x) < 16


@pytest.mark.parametrize(
    ("platform", "count", "p", "name"),
    [
        ("cpu", 30, 2, "difference_blocks"),
        ("cuda", 2048, 2, "product_blocks"),
        ("tpu", 2048, 1, "difference_blocks"),
    ],
)
def test_few_points_and_accelerators_take_blocks(platform, count, p, name):
    step, x = with_gradients(functools.partial(jaxops.cdist, p=p)), spec(count, 64)
    assert chosen(step, x, x, platform=platform) == both(name)


def test_forward_mode_is_chosen_by_platform_too():
    def tangent(x):
        return jax.jvp(lambda x: jaxops.cdist(x, x), (x,), (x,))[1]

    assert "distance_gradients.product_tiles" in chosen(tangent, spec(2048, 64))
    assert "tiles" not in "".join(chosen(tangent, spec(2048, 64), platform="cuda"))


def test_vmap_keeps_the_repair_a_branch():
    points = spec(4, 1024, 64)
    assert "stablehlo.case" in lowered(jax.vmap(jaxops.cdist), points, points)


def test_vmap_does_not_copy_shared_points():
    queries = jax.vmap(jaxops.cdist, (0, None))
    assert megabytes(queries, spec(1000, 1, 64), spec(10_000, 64)) < 48
