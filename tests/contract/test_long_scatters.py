"""Accuracy of scatter-adds in which one row, the hub, gets most of millions of terms."""

import jax
import numpy as np
import pytest

import jaxops
from jaxops import geometric, spatial
from jaxops.nn import functional as F
from tests.helpers import assert_close, grad_of_sum, in_ci, normal

pytestmark = [pytest.mark.usefixtures("either_choice"), pytest.mark.sampled]


def with_a_hub(terms, others, size):
    ids = np.zeros(terms, np.int32)
    rng = np.random.default_rng(0)
    ids[rng.choice(terms, others, replace=False)] = rng.integers(0, size, others)
    return ids


def test_weighted_bincount_beyond_the_exact_integers_of_float32():
    ids = with_a_hub(20_000_000, 60_000, 60_000)
    found = jaxops.bincount(ids, np.ones(len(ids), np.float32))
    assert_close(found, np.bincount(ids), rtol=1e-4)


WRITES = {
    "index_add": lambda x, i, v: jaxops.index_add(x, i, 0, v),
    "scatter": lambda x, i, v: jaxops.scatter(x, i, v, overwrite=False),
    "scatter_nd_add": lambda x, i, v: jaxops.scatter_nd_add(x, i[:, None], v),
    "index_put": lambda x, i, v: jaxops.index_put(x, [i], v, accumulate=True),
    "put_along_axis": lambda x, i, v: jaxops.put_along_axis(
        x, i[:, None] + 0 * v.astype(int), v, 0, "add"
    ),
    "segment_sum": lambda x, i, v: geometric.segment_sum(v, i, num_segments=len(x)),
    "send_recv": lambda x, i, v: geometric.send_recv(lambda u, _, e: e, i, i, src=x, edge=v),
}
READS = {
    "embedding": lambda x, i: F.embedding(i, x),
    "gather": jaxops.gather,
    "gather_nd": lambda x, i: jaxops.gather_nd(x, i[:, None]),
    "take_along_axis": lambda x, i: jaxops.take_along_axis(x, i[:, None], 0),
    "mapped embedding": lambda x, i: jax.vmap(F.embedding, (0, None))(i.reshape(64, -1), x),
    "send_uv": lambda x, i: geometric.send_uv(x, 0 * x, i, i),
}
ROWS, TERMS = 50_000, 2**20


@pytest.mark.parametrize("op", WRITES)
def test_a_write(op):
    ids, values = with_a_hub(TERMS, 400_000, ROWS), np.full((TERMS, 2), 0.1, np.float32)
    found = jax.jit(WRITES[op])(np.zeros((ROWS, 2), np.float32), ids, values)
    assert_close(found[:, 1], 0.1 * np.bincount(ids, minlength=ROWS), rtol=1e-4)


@pytest.mark.parametrize("op", READS)
def test_the_gradient_of_a_read(op):
    ids = with_a_hub(TERMS, 400_000, ROWS)
    found = grad_of_sum(lambda x, i: 0.1 * READS[op](x, i), normal(ROWS, 2), ids)
    assert_close(found[:, 1], 0.1 * np.bincount(ids, minlength=ROWS), rtol=1e-4)


@pytest.mark.parametrize(
    ("shape", "value"), [((10**6, 16), np.float16(0.7)), in_ci((2 * 10**7,), np.float32(0.3))]
)
def test_the_mean_of_a_hub(shape, value):
    ids = with_a_hub(shape[0], 50_000, 5000)
    found = geometric.segment_mean(np.full(shape, value), ids)
    assert_close(found[0], np.full(shape[1:], value), rtol=1e-4)


def test_a_point_that_is_nearest_to_all():
    points = np.arange(50, dtype=np.float32)[:, None]
    queries = np.full((10**6, 1), -1, np.float32)
    found = grad_of_sum(lambda x, y: 0.1 * spatial.knn(y, x, 1).distances, points, queries)
    assert_close(found[:, 0], 1e5 * np.eye(50)[0], rtol=1e-4)


def test_a_pixel_that_every_sample_reads():
    def sample(image, grid):
        return 0.1 * F.grid_sample(image, grid, align_corners=True)

    found = grad_of_sum(sample, normal(1, 1, 64, 64), -np.ones((1, 1000, 1000, 2), np.float32))
    assert_close(found.ravel(), 1e5 * np.eye(1, 4096)[0], rtol=1e-4)
