"""The distance kernels over several uneven tiles, against float64 NumPy."""

import jax
import numpy as np
import pytest

import jaxops
from tests.helpers import assert_close, in_ci, kernel_calls, normal, on

pytestmark = pytest.mark.sampled


def reference(x, y, g, p):
    """Distances, both gradients, and the JVP along the tangents `x**2` and `y**2`."""
    x, y = x.astype(float), y.astype(float)
    differences = x[:, None] - y
    norms = np.linalg.norm(differences, p, axis=-1)
    derivatives = (
        np.sign(differences) if p == 1 else differences / np.maximum(norms, 1e-300)[..., None]
    )
    tangent = np.einsum("ijk,ijk->ij", derivatives, x[:, None] ** 2 - y**2)
    return (
        norms,
        np.einsum("ij,ijk->ik", g, derivatives),
        -np.einsum("ij,ijk->jk", g, derivatives),
        tangent,
    )


def assert_all_close(found, wanted, dtype):
    for got, want in zip(found, wanted, strict=True):
        assert_close(got, want, rtol=0, atol=50 * np.finfo(dtype).eps * abs(want).max())


@on("native")
@pytest.mark.parametrize(
    ("p", "dtype"), [(2, np.float32), (1, np.float32), in_ci(2, np.float64), in_ci(1, np.float64)]
)
@pytest.mark.parametrize(
    ("rows", "columns", "features"), [(261, 1100, 3), (35, 1027, 7), (150, 141, 39), (9, 45, 1030)]
)
def test_cdist(rows, columns, features, p, dtype):
    x, y = normal(rows, features, dtype=dtype), normal(columns, features, seed=1, dtype=dtype)
    # Tiles with a near pair use differences, and the others use centred products.
    y[0], y[1] = x[0], x[1] + 1e-4
    g = normal(rows, columns, seed=2, dtype=dtype)

    @jax.jit
    def everything(x, y, g):
        norms, pullback = jax.vjp(lambda x, y: jaxops.cdist(x, y, p), x, y)
        _, tangent = jax.jvp(lambda x, y: jaxops.cdist(x, y, p), (x, y), (x**2, y**2))
        return norms, *pullback(g), tangent

    with jax.enable_x64(dtype == np.float64):
        assert_all_close(everything(x, y, g), reference(x, y, g, p), dtype)


@on("native")
@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("last", [1e30, np.nan])
def test_an_extreme_point_when_both_gradients_share_a_pass(p, last):
    x, y, g = normal(2, 37, 3), normal(2, 1027, 3, seed=1), normal(2, 37, 1027, seed=2)
    y[1, -1] = last

    def gradients(x, y):
        return jax.vjp(lambda x, y: jaxops.cdist(x, y, p), x, y)[1](g)

    assert kernel_calls(gradients, x, y) == {"distances": 1, "cdist_vjp": 1}
    found = jax.jit(gradients)(x, y)
    for item in range(2):
        for got, want in zip(found, reference(x[item], y[item], g[item], p)[1:3], strict=True):
            assert_close(got[item], want, atol=1e-4)


@on("native")
@pytest.mark.parametrize(("features", "p"), [(21, 2), (3, 1)])
def test_pdist(features, p):
    x, upper = normal(301, features), np.triu_indices(301, 1)
    g = np.triu(normal(301, 301, seed=1), 1)

    @jax.jit
    def everything(x, g):
        norms, pullback = jax.vjp(lambda x: jaxops.pdist(x, p), x)
        return norms, *pullback(g), jax.jvp(lambda x: jaxops.pdist(x, p), (x,), (x**2,))[1]

    norms, dx, dy, tangent = reference(x, x, g, p)
    assert_all_close(everything(x, g[upper]), (norms[upper], dx + dy, tangent[upper]), x.dtype)


@on("native")
@pytest.mark.parametrize(
    ("dtype", "scale"),
    [(np.float32, 1e30), (np.float32, 1e-30), (np.float64, 1e200), (np.float64, 1e-200)],
)
def test_range_in_every_mode(dtype, scale):
    x, y = np.array([[3, 4], [0, 0]], dtype) * scale, np.zeros((1, 2), dtype)

    @jax.jit
    def everything(x, y):
        norms, pullback = jax.vjp(jaxops.cdist, x, y)
        tangent = jax.jvp(jaxops.cdist, (x, y), (x, y))[1]
        return norms, pullback(np.ones((2, 1), dtype))[0], tangent

    with jax.enable_x64(dtype == np.float64):
        norms, gradient, tangent = everything(x, y)
    assert_close(norms, [[5 * scale], [0]])
    assert_close(gradient, [[0.6, 0.8], [0, 0]])
    assert_close(tangent, [[5 * scale], [0]])


@on("native")
@pytest.mark.parametrize(("columns", "features"), [(1, 1), (1024, 1), (1, 32)])
def test_a_tiny_cotangent_at_a_long_distance(columns, features):
    x, y = np.zeros((1, features), np.float32), np.zeros((columns, features), np.float32)
    x[0, 0] = 5e5
    dx, dy = jax.vjp(jaxops.cdist, x, y)[1](np.full((1, columns), 1e-33, np.float32))
    assert_close(dx[:, 0], [1e-33 * columns], atol=0)
    assert_close(dy[:, 0], [-1e-33] * columns, atol=0)
