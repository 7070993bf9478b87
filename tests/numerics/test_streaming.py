"""Large reductions of a computed operand store no array of all their terms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops._core.internals.producers import is_pairwise
from jaxops.nn import functional as F
from tests.helpers import assert_close, in_ci, megabytes, mesh_of, normal, run, spec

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


def test_the_gradient_of_pairwise_distance_between_all_pairs():
    def total(x, y):
        return jnp.square(F.pairwise_distance(x[:, None], y[None], epsilon=0)).sum()

    gradient = jax.grad(total, (0, 1))
    assert megabytes(gradient, spec(4096, 256), spec(64, 256)) < 60  # The differences take 268.
    x, y = normal(300, 67), normal(100, 67, seed=1)
    doubled = 2 * (x[:, None].astype(float) - y)
    for got, want in zip(run(gradient, x, y), (doubled.sum(1), -doubled.sum(0)), strict=True):
        assert_close(got, want, atol=1e-3)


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


# Each with its NumPy reference. They stream only an operand that `is_pairwise`.
OF_PAIRS = {
    "max": (jaxops.max, np.max),
    "min": (jaxops.min, np.min),
    "var": (jaxops.var, lambda d, axis: d.var(axis, ddof=1)),
    "std": (jaxops.std, lambda d, axis: d.std(axis, ddof=1)),
    "sum": (lambda d, axis: jaxops.sum(d * d, axis), lambda d, axis: (d * d).sum(axis)),
    "guarded sum": (
        lambda d, axis: jaxops.sum(jaxops.minimum(d * d, 1), axis),
        lambda d, axis: np.minimum(d * d, 1).sum(axis),
    ),
    "mean": (lambda d, axis: jaxops.mean(abs(d), axis), lambda d, axis: abs(d).mean(axis)),
} | {
    f"{p}-norm": (
        lambda d, axis, p=p: jaxops.linalg.vector_norm(d, p, axis),
        lambda d, axis, p=p: np.linalg.vector_norm(d, axis=axis, ord=p),
    )
    for p in (np.inf, 2, 3, 1.5)
}


def differences(x, y):
    return x[:, None] - y[None]


@pytest.mark.parametrize("axis", [2, 0, in_ci((0, 2))], ids=str)
@pytest.mark.parametrize("op", OF_PAIRS)
def test_reductions_of_pairs(op, axis):
    ours, reference = OF_PAIRS[op]

    def function(x, y):
        return ours(differences(x, y), axis)

    x, y = normal(301, 131), normal(100, 131, seed=1)
    assert megabytes(function, x, y) < 4  # The differences take 16.
    assert_close(run(function, x, y), reference(differences(np.float64(x), y), axis))


@pytest.mark.parametrize("stage", [jax.jit, jax.checkpoint])
@pytest.mark.parametrize("op", ["max", "std", "guarded sum", "inf-norm"])
def test_pairs_that_only_a_vmap_around_a_staged_function_makes(op, stage):
    ours, reference = OF_PAIRS[op]
    function = PAIRINGS["two vmaps"](stage(lambda x, y: ours(x - y, -1)))
    x, y, direction = normal(301, 131), normal(100, 131, seed=1), normal(100, 131, seed=2)

    def exact(step):
        return reference(differences(np.float64(x), y + step * np.float64(direction)), -1)

    assert megabytes(function, x, y) < 4  # The differences take 16.
    assert_close(run(function, x, y), exact(0))
    gradient = run(jax.grad(lambda y: function(x, y).mean()), y)
    assert_close(
        (gradient * direction).sum(), (exact(1e-8) - exact(-1e-8)).mean() / 2e-8, atol=1e-6
    )


@pytest.mark.parametrize("length", [6, 11])
def test_the_variance_of_short_pairs(length):
    def function(x, y):
        return jaxops.var(differences(x, y), -1)

    x, y = normal(512, length), normal(512, length, seed=1)
    assert megabytes(function, x, y) < 12  # A result takes 1.
    assert_close(run(function, x, y), differences(np.float64(x), y).var(-1, ddof=1))


@pytest.mark.parametrize("op", ["max", "std", "inf-norm", "2-norm", "3-norm"])
def test_gradients_of_reductions_of_pairs(op):
    ours, reference = OF_PAIRS[op]
    x, y, direction = normal(2, 100, 64), normal(100, 64, seed=1), normal(100, 64, seed=2)

    def loss(y):
        return jax.vmap(lambda x: ours(differences(x, y), -1))(x).mean()

    def exact(step):
        return reference(np.float64(x)[:, :, None] - y - step * np.float64(direction), -1).mean()

    value, gradient = run(jax.value_and_grad(loss), y)
    assert_close(value, exact(0))
    assert_close((gradient * direction).sum(), (exact(1e-8) - exact(-1e-8)) / 2e-8, atol=1e-6)


@pytest.mark.parametrize("op", ["max", "min", "std", "3-norm", "1.5-norm"])
def test_reductions_of_pairs_keep_their_range_and_nan(op):
    ours, reference = OF_PAIRS[op]
    x = 1 + abs(normal(4, 1031)) / np.float32([[4], [1e3], [1e6], [1e9]])  # The last row is level.
    x = np.concatenate([x, -x, x])
    x[8, 5], x[9, 1030], x[10, 700] = np.nan, np.nan, np.inf
    scales = np.resize(np.float32(2) ** np.float32([-100, -60, 0, 60, 115]), 100)
    got = run(lambda x, scales: ours(x[:, None] * scales[None, :, None], -1), x, scales)
    with np.errstate(invalid="ignore"):
        assert_close(got, reference(np.float64(x)[:, None] * scales[:, None], -1))


def test_the_gradient_of_norms_of_pairs_at_zero_and_at_any_magnitude():
    x = np.zeros((16, 1024), np.float32)
    x[:, :2] = np.resize([0, 1e-30, 1, 3e37, np.inf], (16, 1)) * [3, 4]
    want = np.zeros(x.shape)
    want[:, :2] = np.resize([0, 1, 1, 1, 0], (16, 1)) * [0.6, 0.8]

    def gradient(x, y):
        norms, pullback = jax.vjp(lambda x: jaxops.norm(differences(x, y), axis=-1), x)
        return pullback(jnp.ones_like(norms) / 128)[0]

    assert_close(run(gradient, x, np.zeros((128, 1024), np.float32)), want)


def test_pairs_of_equal_values_have_no_deviation():
    def deviation(x, y):
        return jaxops.std(differences(x, y), -1).sum()

    x, y = np.repeat(normal(16, 1), 50_000, 1), np.repeat(normal(8, 1, seed=1), 50_000, 1)
    value, gradient = run(jax.value_and_grad(deviation), x, y)
    assert value == 0
    assert not np.any(gradient)
    assert run(lambda x, y: deviation(x * 1.37, y), x, y) == 0


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (differences, True),
        (lambda x, y: jaxops.square(jnp.where(x > 0, jaxops.subtract(x[:, None], y), 0)), True),
        (lambda x, y: jnp.einsum("bi,bj->bij", x, y), True),
        (lambda x, y: differences(x[:9], y), False),
        (lambda x, y: differences(x, y) @ y, False),
        (lambda x, y: jaxops.cumsum(differences(x, y), 0), False),
    ],
)
@pytest.mark.parametrize("transform", [jax.jit, jax.grad, jax.vmap])
def test_what_counts_as_pairwise(make, expected, transform):
    found = []

    def function(x):
        items = x.reshape(-1, 128, 128)
        found.append(is_pairwise(make(items[0], items[-1] * 2)))
        return x.sum()

    jax.make_jaxpr(transform(function))(spec(2, 128, 128))
    assert found == [expected]


def test_an_argument_is_not_pairwise():
    assert not jax.eval_shape(
        lambda x: jnp.zeros(int(is_pairwise(x + 1))), spec(128, 128, 128)
    ).size
