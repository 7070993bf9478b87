"""cdist and pdist on the paths that large inputs take."""

import functools
import math
import re

import jax
import numpy as np
import pytest
from scipy.spatial import distance

import jaxops
from jaxops.testing._records import distances as reference
from jaxops.testing._records.schema import Call, floats
from tests.helpers import assert_close, grad_of_sum, normal, run_checks

COUNT, FEATURES = 601, 24


@pytest.mark.usefixtures("platform_path")
@pytest.mark.parametrize("p", [0, 0.5, 1, 2, 3, np.inf])
def test_every_order_over_uneven_tiles(p):
    call = Call(floats(2, 7, 19), floats(5, 19))
    run_checks(
        functools.partial(jaxops.cdist, p=p),
        functools.partial(reference.cdist, p=p),
        call,
        "float64",
        "slopes",
    )


@pytest.mark.usefixtures("short_loops")
@pytest.mark.parametrize("mode", ["use_mm_for_euclid_dist_if_necessary", "use_mm_for_euclid_dist"])
def test_transformations_of_the_product_form(mode):
    op = functools.partial(jaxops.cdist, compute_mode=mode)
    run_checks(
        op,
        reference.cdist,
        Call(floats(5, 12), floats(5, 12)),
        "float64",
        "forward",
        "vmap",
        "hessian",
    )


@pytest.mark.usefixtures("short_loops")
def test_many_small_batch_items():
    run_checks(
        jaxops.cdist,
        reference.cdist,
        Call(floats(11, 2, 12), floats(11, 2, 12)),
        "float64",
        "slopes",
    )


def point_sets():
    cloud, other = normal(COUNT, FEATURES), normal(COUNT, FEATURES, seed=1)
    sides = np.sign(other[:, :1])
    yield "apart", cloud, other
    yield "same", cloud, cloud
    yield "shuffled", cloud, cloud[::-1]
    yield "offset", cloud + 4096, other + 4096
    yield "two clusters", cloud + 4096 * sides, other + 4096 * sides
    yield "outlier", cloud, np.concatenate([other[1:], other[:1] * 1e6])
    yield "huge", cloud * 1e30, other * 1e30
    yield "tiny", cloud * 1e-25, other * 1e-25
    for gap in (1e-5, 1e-2, 0.05, 0.1, 0.2):
        yield f"gap {gap}", cloud, cloud + gap * other


@pytest.mark.parametrize(("x", "y"), [pytest.param(x, y, id=name) for name, x, y in point_sets()])
def test_every_distance_and_gradient_is_accurate(x, y):
    want = distance.cdist(x, y)
    assert_close(jaxops.cdist(x, y), want, rtol=1e-3)
    weights = np.divide(1, want, out=np.zeros_like(want), where=want > 0)
    gradient = ((x[:, None].astype(float) - y) * weights[..., None]).sum(1)
    assert_close(gradient_of_total(x, y), gradient, atol=0.01)


@jax.jit
def gradient_of_total(x, y):
    return grad_of_sum(jaxops.cdist, x, y)


def test_a_bad_point_spoils_only_its_own_row():
    x, y = normal(COUNT, FEATURES), normal(COUNT, FEATURES, seed=1)
    x[3, 0], x[550, 1] = np.nan, np.inf
    assert_close(jaxops.cdist(x, y), distance.cdist(x, y), rtol=1e-3)


@pytest.mark.parametrize("count", [2, 3, 3001])
def test_pdist_orders_pairs_as_scipy_does(count):
    x = normal(count, 1)
    assert_close(jaxops.pdist(x, 1), distance.pdist(x, "cityblock"))


@pytest.mark.parametrize("p", [1, 2, np.inf])
def test_no_array_of_all_differences(p):
    x = normal(COUNT, FEATURES)
    step = jax.jit(jax.grad(lambda x, y: jaxops.cdist(x, y, p).sum(), (0, 1)))
    shapes = re.findall(r"f32\[([\d,]+)\]", step.lower(x, x).compile().as_text())
    assert max(math.prod(map(int, shape.split(","))) for shape in shapes) <= COUNT**2


@pytest.mark.usefixtures("short_loops")
def test_pdist_over_the_upper_tiles():
    run_checks(jaxops.pdist, distance.pdist, Call(floats(11, 12)), "float64", "slopes", "forward")
