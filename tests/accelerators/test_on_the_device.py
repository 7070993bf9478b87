"""Where a GPU's atomics, division and sorts could break a rule. Each case runs on the CPU too."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops import geometric, linalg
from jaxops.nn import functional as F
from tests.helpers import assert_close, f32, grad_of_sum, nan, normal

pytestmark = pytest.mark.exhaustive

MANY = 200_000
IDS = np.random.default_rng(0).integers(0, 7, MANY, np.int32)


@pytest.fixture(autouse=True, params=["cpu", "gpu"])
def device(request):
    if request.param not in ("cpu", jax.default_backend()):
        pytest.skip("needs an NVIDIA GPU, and JAX_PLATFORMS=cuda,cpu")
    with jax.default_device(request.param):
        yield


def test_the_last_of_many_duplicates_wins_and_alone_gets_gradient():
    def write(values):
        return jaxops.scatter(jnp.zeros(7), IDS, values)

    values, last = (
        np.arange(MANY, dtype=np.float32),
        [np.flatnonzero(i == IDS)[-1] for i in range(7)],
    )
    assert jax.jit(write)(values).tolist() == last
    assert np.flatnonzero(grad_of_sum(write, values)).tolist() == sorted(last)


def test_the_last_duplicate_wins_in_the_other_writes():
    values, zeros = np.arange(MANY, dtype=np.float32), np.zeros(7, np.float32)
    last = [np.flatnonzero(i == IDS)[-1] for i in range(7)]
    assert jaxops.put_along_axis(zeros, IDS, values, 0).tolist() == last
    assert jaxops.index_put(zeros, (IDS,), values).tolist() == last


def test_ties_go_to_the_lowest_index():
    assert np.array_equal(jaxops.argsort(f32(IDS), stable=True), np.argsort(IDS, kind="stable"))
    assert np.array_equal(jaxops.topk(f32(IDS), 50)[1], np.flatnonzero(IDS == 6)[:50])
    points = np.zeros((3000, 3), np.float32)
    assert (jaxops.spatial.knn(points, points, 4).indices == np.arange(4)[None]).all()
    image = np.ones((2, 3, 64, 64), np.float32)
    corners = np.zeros_like(image)
    corners[..., ::2, ::2] = 1
    assert_close(grad_of_sum(lambda x: F.max_pool2d(x, 2), image), corners)


def test_many_ties_share_equally():
    gradients = grad_of_sum(lambda x: geometric.segment_max(x, IDS, num_segments=7), np.ones(MANY))
    assert_close(gradients, 1 / np.bincount(IDS)[IDS])


@pytest.mark.parametrize(
    ("dtype", "rtol"), [("bfloat16", 4e-3), ("float16", 5e-4), ("float32", 1e-4)]
)
def test_long_scatters_keep_their_digits(dtype, rtol):
    terms = jnp.full(MANY, 0.1, dtype)
    want = np.bincount(IDS) * float(terms[0])
    assert_close(geometric.segment_sum(terms, IDS), want, rtol)
    assert_close(jaxops.index_add(jnp.zeros(7, dtype), IDS, 0, terms), want, rtol)


def test_millions_of_atomic_additions_to_one_element_keep_three_digits():
    """Added one by one in float32, these terms would lose several per cent."""
    terms, ids = np.full(4_000_000, 0.1, np.float32), np.zeros(4_000_000, np.int32)
    table, want = np.zeros(3, np.float32), [terms.sum(dtype=float), 0, 0]
    with jaxops.use_implementation("xla"):
        assert_close(geometric.segment_sum(terms, ids, num_segments=3), want, 1e-3)
        assert_close(jaxops.index_add(table, ids, 0, terms), want, 1e-3)
        by_table = grad_of_sum(lambda x, i, w: jaxops.gather(x, i) * w, table, ids, terms)
    assert_close(by_table, want, 1e-3)


def test_a_traced_index_out_of_range_gives_nan():
    ids, table, ones = IDS.copy(), f32(range(7)), np.ones(MANY, np.float32)
    ids[12_345] = 7
    assert np.flatnonzero(np.isnan(jax.jit(jaxops.gather)(table, ids))).tolist() == [12_345]
    losses = jax.jit(lambda *args: F.cross_entropy(*args, reduction="none"))
    assert np.flatnonzero(np.isnan(losses(normal(MANY, 7), ids))).tolist() == [12_345]
    assert np.isnan(jax.jit(jaxops.scatter)(table, ids, ones)).all()
    assert np.isnan(jax.jit(geometric.send_u_recv)(table, IDS, ids)).all()
    assert np.isnan(grad_of_sum(geometric.send_u_recv, table, IDS, ids)).all()


def test_check_indices_names_the_index():
    errors = jax.errors.JaxRuntimeError, ValueError
    with jaxops.check_indices(), pytest.raises(errors, match="gather: index holds 9"):
        jax.block_until_ready(jax.jit(jaxops.gather)(f32(range(7)), np.int32([1, 9])))


def test_distances_and_solves_keep_float32_where_products_would_not():
    x, a = normal(600, 64), normal(300, 300) + 40 * np.eye(300, dtype=np.float32)
    assert_close(jaxops.cdist(x, x), np.linalg.norm(x[:, None] - x.astype(float), axis=2))
    want = np.linalg.solve(a.astype(float), x[:300])
    assert_close(linalg.solve(a, x[:300]), want, 0, 1e-5 * abs(want).max())


def test_integer_quotients_are_exact():
    divisors, wholes = normal(MANY).astype(np.float16).astype(np.float32), f32(IDS + 1)
    large = f32(2**22 + np.arange(MANY))
    for mode in ("trunc", "floor"):
        assert np.array_equal(
            jaxops.divide(divisors * wholes, divisors, rounding_mode=mode), wholes
        )
        assert np.array_equal(jaxops.divide(3 * large, 3.0, rounding_mode=mode), large)


def test_nan_is_largest_in_long_rows():
    x = f32(np.arange(MANY))
    x[[5, 9]] = nan, -nan
    assert jaxops.topk(x, 3)[1].tolist() == [5, 9, MANY - 1]
    assert jaxops.topk(x, 7, largest=False)[1].tolist() == [0, 1, 2, 3, 4, 6, 7]


@pytest.mark.parametrize("side", [3, 8, 70])
def test_a_singular_matrix_leaves_its_batch_alone(side):
    batch = np.tile(np.eye(side, dtype=np.float32), (40, 1, 1))
    batch[3, 1, 1] = 0
    assert np.flatnonzero(linalg.lu(batch, get_infos=True)[2]).tolist() == [3]
    assert linalg.det(batch).tolist() == [1, 1, 1, 0, *[1] * 36]
    cofactors = batch.copy()
    cofactors[3] = np.eye(side) - batch[3]
    assert_close(grad_of_sum(linalg.det, batch), cofactors, atol=1e-6)
    assert np.flatnonzero(~np.isfinite(linalg.inv(batch)).all((1, 2))).tolist() == [3]
