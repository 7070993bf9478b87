"""An operand whose batch axes broadcast is not copied along them."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops import linalg, spatial
from tests.helpers import assert_close, megabytes, normal, spec, with_gradients

pytestmark = pytest.mark.sampled


def nearest(x, y):
    return spatial.knn(x, y, 1)[0][..., 0]


def all_pairs(function):
    return jax.vmap(jax.vmap(function, (None, 0)), (0, None))


MIXTURE = (10, 128, 128), (1024, 10, 128, 1)
# The function, its operands' shapes, and a limit in megabytes. The copies take over 3 times that.
LARGE = {
    "cdist to a codebook": (jaxops.cdist, [(128, 8, 256), (8192, 256)], 200),
    "cdist to 8 codebooks": (jaxops.cdist, [(1024, 8, 1, 96), (8, 256, 96)], 60),
    "knn in 8 codebooks": (nearest, [(1024, 8, 1, 96), (8, 256, 96)], 40),
    "knn of shared queries": (nearest, [(4096, 256), (128, 8, 256)], 120),
    "knn of all pairs": (nearest, [(64, 1, 8, 256), (64, 8, 256)], 30),
    "knn in two vmaps": (all_pairs(nearest), [(64, 8, 256)] * 2, 30),
    "chamfer_distance": (spatial.chamfer_distance, [(128, 8, 256), (4096, 256)], 120),
    "solve": (linalg.solve, MIXTURE, 60),
    "triangular_solve": (linalg.triangular_solve, MIXTURE, 60),
    "cholesky_solve": (linalg.cholesky_solve, MIXTURE[::-1], 60),
    "lu_solve": (lambda a, b: linalg.lu_solve(b, *linalg.lu(a)), MIXTURE, 60),
}


@pytest.mark.parametrize("case", LARGE)
def test_memory_at_a_real_size(case):
    function, shapes, limit = LARGE[case]
    assert megabytes(with_gradients(function), *(spec(*shape) for shape in shapes)) < limit


def distances(x, y):
    return jnp.linalg.norm(x[..., None, :] - y[..., None, :, :], axis=-1)


def chamfer(x, y):
    squares = distances(x, y) ** 2
    return squares.min(-1).mean(-1) + squares.min(-2).mean(-1)


PLAIN = {
    "cdist": (jaxops.cdist, distances),
    "knn": (nearest, lambda x, y: distances(x, y).min(-1)),
    "chamfer_distance": (spatial.chamfer_distance, chamfer),
    "solve": (linalg.solve, jnp.linalg.solve),
}


@pytest.mark.parametrize("op", PLAIN)
def test_values_and_gradients_where_each_operand_repeats_along_some_axes(op):
    x, y = normal(2, 1, 3, 5, 4, 4, dtype=float), normal(6, 3, 1, 4, 4, seed=1, dtype=float)
    with jax.enable_x64(True):
        got = jax.jit(with_gradients(PLAIN[op][0]))(x, y)
        want = jax.jit(with_gradients(lambda *xs: PLAIN[op][1](*jnp.broadcast_arrays(*xs))))(x, y)
    jax.tree.map(functools.partial(assert_close, rtol=1e-7, atol=1e-9), got, want)


def test_each_item_has_its_own_ids_among_shared_points():
    ids = np.array([[0, 0, 1], [1, 0, 0]])
    queries, points = np.zeros((2, 1, 1), np.float32), np.float32([[1], [2], [3]])
    found = spatial.knn(queries, points, 1, query_batch=[1], point_batch=ids)
    assert found.indices.tolist() == [[[2]], [[0]]]
