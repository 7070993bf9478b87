"""Every implementation of the distance steps, against float64 NumPy."""

import functools

import jax
import numpy as np
import pytest
from jax.sharding import AxisType
from jax.sharding import PartitionSpec as P
from scipy.spatial import distance

import jaxops
from jaxops._core.records import Call, floats
from jaxops._ops.distances import records as reference
from jaxops._ops.distances.steps import cdist_vjp, distances
from tests.helpers import (
    assert_close,
    assert_gathers_nothing,
    exported,
    grad_of_sum,
    in_ci,
    mesh_of,
    names_of,
    normal,
    on,
    run_checks,
    split,
)

pytestmark = pytest.mark.sampled

NAMES = names_of(distances, cdist_vjp)
FOR_ANY_ORDER = [name for name in NAMES if not name.startswith("product")]


@on(*NAMES)
@pytest.mark.parametrize(
    "checks",
    [("float64", "gradient_float64"), ("forward",), in_ci(("vmap", "hessian"))],
    ids="-".join,
)
def test_euclidean_distances_over_uneven_tiles(checks):
    run_checks(jaxops.cdist, reference.cdist, Call(floats(2, 7, 19), floats(5, 19)), *checks)


@on(*FOR_ANY_ORDER)
@pytest.mark.parametrize("orders", [(1, np.inf), (1, 0, 0.5, 3)], ids=str)
def test_other_orders_over_uneven_tiles(orders):
    run_checks(
        lambda x, y: [jaxops.cdist(x, y, p) for p in orders],
        lambda x, y: [reference.cdist(x, y, p) for p in orders],
        Call(floats(2, 7, 19), floats(5, 19)),
        "float64",
        "gradient_float64",
    )


@on("product_tiles")
@pytest.mark.parametrize(
    "checks", [("float64", "gradient_float64", "hessian"), in_ci(("forward", "vmap"))], ids="-".join
)
def test_the_unchecked_product(checks):
    op = functools.partial(jaxops.cdist, compute_mode="use_mm_for_euclid_dist")
    run_checks(op, reference.cdist, Call(floats(5, 12), floats(5, 12)), *checks)


@on(*NAMES)
def test_pdist_of_many_small_items():
    def in_scipy(x):
        return np.stack([distance.pdist(item) for item in x])

    run_checks(
        jax.vmap(jaxops.pdist), in_scipy, Call(floats(3, 11, 3)), "float64", "gradient_float64"
    )


@on("product_tiles")
def test_many_small_batch_items():
    run_checks(
        jaxops.cdist,
        reference.cdist,
        Call(floats(11, 2, 12), floats(11, 2, 12)),
        "float64",
        "gradient_float64",
    )


@on(*(name for name in NAMES if name != "native"))
def test_cdist_with_every_size_symbolic():
    program = exported(jaxops.cdist, ("b, n, d", "float32"), ("m, d", "float32"))
    x, y = normal(2, 7, 3), normal(5, 3, seed=1)
    assert_close(program(x, y), reference.cdist(x.astype(float), y), rtol=1e-3)


@on("native", "product_tiles")
@pytest.mark.parametrize("manual", [False, True])
def test_cdist_keeps_sharded_rows_sharded(manual):
    x, y = normal(28, 12), normal(5, 12, seed=1)
    op = (
        jax.shard_map(jaxops.cdist, in_specs=(P("d"), P()), out_specs=P("d"))
        if manual
        else jaxops.cdist
    )

    def step(x, y):
        return op(x, y), grad_of_sum(op, x, y, argnums=(0, 1))

    with jax.set_mesh(mesh := mesh_of(AxisType.Explicit)):
        args = split(mesh, x), split(mesh, y, None)
        assert "[28" not in assert_gathers_nothing(step, *args)
        result, gradients = jax.jit(step)(*args)
    assert result.sharding.spec[0] == gradients[0].sharding.spec[0] == "d"
    assert_close(result, reference.cdist(x.astype(float), y), rtol=1e-3)
    assert_close(
        gradients[1], ((y - x[:, None]) / reference.cdist(x, y)[..., None]).sum(0), atol=1e-4
    )


@on(*NAMES)
def test_a_cotangent_far_from_the_scale_of_the_points():
    vjp = jax.jit(lambda x, y, g: jax.vjp(jaxops.cdist, x, y)[1](g))
    for scale, weight in [(1e13, 1e-27), (1e5, 1e-34), (1e-6, 1e36)]:
        x, y = (np.float32(scale) * normal(5, 20, seed=seed) for seed in (0, 1))
        differences = x[:, None].astype(float) - y
        directions = differences / np.linalg.norm(differences, axis=2, keepdims=True)
        dx, dy = vjp(x, y, np.full((5, 5), weight, np.float32))
        # A term that is subnormal is lost.
        assert_close(dx, weight * directions.sum(1), atol=1e-3 * weight)
        assert_close(dy, -weight * directions.sum(0), atol=1e-3 * weight)
