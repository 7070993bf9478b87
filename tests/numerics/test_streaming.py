"""Large reductions of a computed operand store no array of all their terms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops.nn import functional as F
from tests.helpers import assert_close, megabytes, mesh_of, normal, run, spec

pytestmark = pytest.mark.sampled

# Each as a function of two vectors, and of their difference in NumPy.
DISTANCES = {
    "sum": (lambda x, y: jaxops.sum(jaxops.square(x - y), -1), lambda d: (d * d).sum(-1)),
    "mean": (lambda x, y: jaxops.mean(jaxops.abs(x - y), -1), lambda d: abs(d).mean(-1)),
    "power": (lambda x, y: jaxops.sum(jaxops.pow(x - y, 2), -1), lambda d: (d * d).sum(-1)),
    "1-norm": (lambda x, y: jaxops.norm(x - y, 1, -1), lambda d: abs(d).sum(-1)),
    "pairwise_distance": (
        lambda x, y: F.pairwise_distance(x, y, epsilon=0),
        lambda d: np.linalg.norm(d, axis=-1),
    ),
}
PAIRINGS = {
    "broadcast": lambda function: lambda x, y: function(x[:, None], y[None]),
    "two vmaps": lambda function: jax.vmap(jax.vmap(function, (None, 0)), (0, None)),
}


@pytest.mark.parametrize("pairing", PAIRINGS)
@pytest.mark.parametrize("distance", DISTANCES)
def test_distances_between_all_pairs(distance, pairing):
    ours, reference = DISTANCES[distance]
    function = PAIRINGS[pairing](ours)
    assert megabytes(function, spec(8192, 67), spec(512, 67)) < 180  # The terms take 1,124.
    x, y = normal(300, 67), normal(100, 67, seed=1)
    assert_close(run(function, x, y), reference(x[:, None].astype(float) - y))


@pytest.mark.parametrize("scale", [0, 1e-30, 3e-13, 0.1, 3e12, 1e30, np.inf, np.nan])
def test_norms_and_means_of_long_rows_keep_their_range(scale):
    x = np.full((2, 300, 2048), scale, np.float32)
    norm, mean = run(lambda x: (jaxops.norm(x, axis=-1), jaxops.mean(x * 1e7, -1)), x)
    assert_close(norm, np.full((2, 300), scale * 2048**0.5))
    assert_close(mean, np.full((2, 300), scale * 1e7))


@pytest.mark.parametrize(
    ("reduce", "reference"),
    [
        (lambda g: jaxops.mean(g, 0), lambda g: g.mean(0)),
        (lambda g: jaxops.sum(g, 1), lambda g: g.sum(1)),
        (jax.vmap(jaxops.norm), lambda g: np.linalg.norm(g, axis=(1, 2))),
        (jaxops.sum, np.sum),
        (lambda g: jaxops.sum(g.reshape(-1, 259), -1), lambda g: g.sum(-1).ravel()),
    ],
    ids=["mean", "middle axis", "norms", "all", "matrix"],
)
def test_reductions_of_per_example_gradients(reduce, reference):
    def function(x, y):
        return reduce(jax.vmap(jnp.outer)(x, y))

    x, y = abs(normal(255, 257)), abs(normal(255, 259, seed=1))
    assert megabytes(function, x, y) < 10  # The gradients take 68.
    assert_close(run(function, x, y), reference(x[..., None].astype(float) * y[:, None]))


def test_on_each_device_of_a_mesh():
    mesh, x = mesh_of(jax.sharding.AxisType.Auto), abs(normal(8, 1024, 600))
    mean = jax.shard_map(
        lambda x: jaxops.mean(x, -1), mesh=mesh, in_specs=jax.P("d"), out_specs=jax.P("d")
    )
    assert_close(run(mean, x), x.astype(float).mean(-1))


def test_rows_that_are_broadcast_or_come_from_a_short_product():
    a, b, c = normal(1, 128, 3), normal(3, 64, seed=1), normal(1, 1, 64, seed=2)

    def function(a, b, c):
        return jaxops.sum(jnp.broadcast_to(a @ b, (512, 128, 64)) * c, -1)

    want = np.broadcast_to((a.astype(float) @ b * c).sum(-1), (512, 128))
    assert_close(run(function, a, b, c), want, atol=1e-4)
