"""Where a GPU's atomics, division and sorts could break a rule. Each case runs on the CPU too."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops import geometric, linalg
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
