"""cdist and pdist on ill-conditioned points, sized to use the kernels or the checked product."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial import distance

import jaxops
from jaxops._ops.distances.xla import product
from tests.helpers import (
    as_users_compile,
    assert_close,
    case_for,
    chosen,
    f32,
    grad_of_sum,
    normal,
    spec,
)

pytestmark = pytest.mark.sampled

COUNT, FEATURES = 601, 24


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


@pytest.fixture(scope="module", params=[case_for("native"), "xla"])
def program(request):
    def distances_and_gradient(x, y):
        return jaxops.cdist(x * 2, y * 2), grad_of_sum(jaxops.cdist, x * 2, y * 2)

    points, name = spec(COUNT, FEATURES), request.param.replace("xla", "product_tiles")
    with jaxops.use_implementation(request.param):
        assert f"distances.{name}" in chosen(distances_and_gradient, points, points)
        compiled = as_users_compile(distances_and_gradient, points, points)
    return lambda x, y: compiled(f32(x / 2), f32(y / 2))


@pytest.mark.parametrize(("x", "y"), [pytest.param(x, y, id=name) for name, x, y in point_sets()])
def test_every_distance_and_gradient_is_accurate(program, x, y):
    want, (got, gradient) = distance.cdist(x, y), program(x, y)
    assert_close(got, want, rtol=1e-3)
    weights = np.divide(1, want, out=np.zeros_like(want), where=want > 0)
    assert_close(gradient, ((x[:, None].astype(float) - y) * weights[..., None]).sum(1), atol=0.01)


def test_a_non_finite_point_affects_only_its_own_row(program):
    x, y = normal(COUNT, FEATURES), normal(COUNT, FEATURES, seed=1)
    x[3, 0], x[550, 1] = np.nan, np.inf
    assert_close(program(x, y)[0], distance.cdist(x, y), rtol=1e-3)


def test_a_nan_is_the_only_largest_difference():
    x, y = np.float32([[1, np.nan, -2], [1, 3, -2]]), np.zeros((1, 3), np.float32)
    gradient = jax.grad(lambda x: jaxops.cdist(x, y, np.inf).sum())(x)
    assert_close(gradient, [[0, np.nan, 0], [0, 1, 0]])


@pytest.mark.parametrize("seed", [0, 1], ids=["the same points", "other points"])
def test_ordinary_points_need_no_fallback(seed):
    x, y = normal(1, 50, FEATURES) + 100, normal(1, 50, FEATURES, seed=seed) + 100
    unusable = jnp.full((1, 50, 50), np.nan)
    got = jax.jit(lambda x, y: product.distances(x, y, lambda: unusable, squared=False))(x, y)
    assert_close(got[0], distance.cdist(x[0], y[0]), rtol=1e-3)


@pytest.mark.usefixtures("either_choice")
@pytest.mark.parametrize("count", [2, 3, 3001])
def test_pdist_orders_pairs_as_scipy_does(count):
    x = normal(count, 1)
    assert_close(jaxops.pdist(x, 1), distance.pdist(x, "cityblock"))


def test_gradient_of_points_on_a_line():
    x = f32([[i, 0] for i in range(26)])
    want = [[2 * (i - (25 - i)), 0] for i in range(26)]
    assert_close(grad_of_sum(lambda x: jaxops.cdist(x, x), x), want)


@pytest.mark.parametrize("clusters", [[4096], [4096, -4096]])
def test_near_points_far_from_the_origin(clusters):
    points = f32([[centre + i, centre] for centre in clusters for i in range(26)])
    assert_close(jaxops.cdist(points, points)[0, :5], [0, 1, 2, 3, 4])
    assert_close(jaxops.pdist(points)[:4], [1, 2, 3, 4])


@pytest.mark.usefixtures("either_choice")
def test_squared_distances_are_exact_and_smooth_at_zero():
    x = np.round(normal(300, 24) * 4) + 4096
    want = ((x[:, None].astype(float) - x) ** 2).sum(-1)
    assert_close(jaxops.cdist(x, x, squared=True), want, 1e-3)
    assert jaxops.pdist([[[0, 0], [1, 1]]], squared=True).tolist() == [[2]]
    gradient = jax.grad(lambda x: jaxops.pdist(x, squared=True).sum())
    assert_close(jax.jit(gradient)(x), 600 * (x - x.mean(0, dtype=float)), atol=0.1)
    hessian = jax.jit(jax.jacfwd(gradient))(np.ones((2, 1), np.float32))
    assert hessian.ravel().tolist() == [2, -2, -2, 2]
