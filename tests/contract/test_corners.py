"""Edge cases that several op families share, with known answers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops import geometric, linalg
from jaxops.nn import functional
from tests.helpers import assert_close, f32, grad_of_sum, inf, nan

pytestmark = pytest.mark.sampled

HALF_DTYPES = [jnp.bfloat16, jnp.float16]
ORDERS = [0, 0.5, 1, 2, 3, inf]


@pytest.mark.parametrize("p", ORDERS)
def test_zero_distance_has_zero_gradient(p):
    x = f32([[1, 2], [1, 2]])

    def all_distances(a):
        return (
            functional.pairwise_distance(a, x, p, epsilon=0).sum()
            + jaxops.dist(a, x, p)
            + linalg.vector_norm(a - x, p)
            + jaxops.cdist(a, x, p).sum()
            + jaxops.pdist(a, p).sum()
            + functional.triplet_margin_loss(a, x, x, p=p, epsilon=0)
        )

    assert_close(grad_of_sum(all_distances, x), np.zeros((2, 2)))


@pytest.mark.parametrize("scale", [1e20, 1e-30, 6e37])
def test_norms_neither_overflow_nor_underflow(scale):
    v, zero = f32([3 * scale, 4 * scale]), f32([0, 0])
    for norm in (
        linalg.vector_norm,
        lambda v: jaxops.dist(v, zero),
        lambda v: functional.pairwise_distance(v, zero, epsilon=0),
        lambda v: jaxops.cdist(v[None], zero[None])[0, 0],
        lambda v: functional.triplet_margin_loss(v, zero, v, margin=0, epsilon=0),
    ):
        assert_close(norm(v), 5 * scale)
        assert_close(grad_of_sum(norm, v), [0.6, 0.8])
    assert_close(linalg.vector_norm(v, 3), 91 ** (1 / 3) * scale)
    assert_close(linalg.vector_norm(v, -2), 2.4 * scale)
    assert_close(functional.normalize(v, axis=0, epsilon=0), [0.6, 0.8])


@pytest.mark.parametrize(
    "product",
    [jaxops.prod, lambda x: jaxops.put_along_axis(jnp.ones(1), [0, 0, 0], x, 0, "mul")[0]],
)
def test_zero_factors(product):
    assert_close(grad_of_sum(product, f32([2, 0, 3])), [0, 6, 0])
    assert_close(jax.jit(jax.hessian(product))(f32([0, 5, 0])), [[0, 0, 5], [0, 0, 0], [5, 0, 0]])


@pytest.mark.parametrize(
    "largest",
    [
        jaxops.max,
        lambda x: -jaxops.amin(-x),
        lambda x: linalg.vector_norm(x, inf),
        lambda x: jaxops.cdist(x[None], jnp.zeros((1, 4)), inf),
        lambda x: geometric.segment_max(x, [0, 0, 0, 0]),
        lambda x: geometric.send_u_recv(x, [0, 1, 2, 3], [0, 0, 0, 0], "max"),
        lambda x: jaxops.put_along_axis(x[:1], [0, 0, 0], x[1:], 0, "amax"),
    ],
)
def test_ties_share_the_gradient(largest):
    assert_close(grad_of_sum(largest, f32([3, 3, 1, 1])), [0.5, 0.5, 0, 0])
    assert_close(grad_of_sum(largest, f32([3, 3, 1, 3])), [1 / 3, 1 / 3, 0, 1 / 3])


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", HALF_DTYPES)
def test_half_types_sum_in_float32(dtype):
    count = 1000 if dtype == jnp.bfloat16 else 4000
    ones, one, ids = jnp.ones(count, dtype), jnp.ones(1, dtype), np.zeros(count, int)
    steps = jnp.concatenate([jnp.zeros(count // 2, dtype), ones[: count // 2]])
    assert jaxops.mean(steps) == geometric.segment_mean(steps, ids) == 0.5
    assert jaxops.put_along_axis(one, ids, steps, 0, "mean", include_self=False) == 0.5
    for total in (
        jaxops.sum(ones),
        geometric.segment_sum(ones, ids),
        geometric.send_u_recv(one, ids, ids),
        geometric.make_graph(ids, ids, 1).send_ue_recv(one, ones, "mul"),
        jaxops.index_add(0 * one, ids, 0, ones),
        jaxops.scatter(one, ids, ones, overwrite=False),
        jaxops.scatter_nd_add(0 * one, ids[:, None], ones),
        jaxops.scatter_nd(ids[:, None], ones, [1]),
        jaxops.index_put(0 * one, [ids], ones, accumulate=True),
        jaxops.bincount(ids, ones),
        jaxops.cumsum(ones)[-1],
        jaxops.dot(ones, ones),
        jaxops.matmul(ones, ones),
        jaxops.einsum("i->", ones),
        functional.l1_loss(ones, 0, "sum"),
        functional.conv2d(*[ones.reshape(1, 10, 10, -1)] * 2),
        functional.avg_pool2d(ones.reshape(1, 1, 1, -1), [1, count], divisor_override=1),
    ):
        assert (total.dtype, total.item()) == (dtype, count)


@pytest.mark.parametrize(
    "copy",
    [
        lambda x, ids: jaxops.expand(x, [1000]),
        lambda x, ids: jaxops.tile(x, [1000]),
        lambda x, ids: jaxops.meshgrid(x, ids)[0],
        lambda x, ids: jaxops.cartesian_prod([x, ids])[:, 0],
        lambda x, ids: jaxops.repeat_interleave(x, [1000]),
        lambda x, ids: jaxops.take_along_axis(x, ids, 0),
        lambda x, ids: jaxops.gather(x, ids),
        lambda x, ids: jaxops.gather_nd(x, ids[:, None]),
        lambda x, ids: jaxops.add(x, ids),
        lambda x, ids: jaxops.where(ids == 0, x, 0),
        lambda x, ids: jaxops.put_along_axis(x[None].repeat(1000, 1) * 0, ids[None], x, 1, "add"),
        lambda x, ids: jaxops.full([1000], x),
        lambda x, ids: jaxops.index_sample(x[None], ids[None]),
        lambda x, ids: jaxops.masked_fill(jnp.zeros(1000, x.dtype), ids == 0, x),
        lambda x, ids: functional.embedding(ids, x[None]),
        lambda x, ids: functional.linear(jnp.ones((1000, 1), x.dtype), x[None] * 0, x),
        lambda x, ids: functional.pad(x[None, None], [999, 0], "replicate"),
        lambda x, ids: functional.interpolate(x[None, None], 1000),
        lambda x, ids: functional.grid_sample(x.reshape(1, 1, 1, 1), jnp.zeros((1, 1, 1000, 2))),
        lambda x, ids: geometric.send_u_recv(x, ids, ids),
        lambda x, ids: geometric.send_uv(x, 0 * x, ids, ids),
    ],
)
def test_half_precision_gradients_sum_in_float32(copy):
    gradient = grad_of_sum(copy, jnp.ones(1, jnp.bfloat16), np.zeros(1000, np.int32))
    assert (gradient.dtype, gradient.item()) == (jnp.bfloat16, 1000)


def test_division_is_correctly_rounded():
    assert jaxops.divide(f32([41, 3e38])[:, None].repeat(9, 1), f32([[41], [3e38]])).min() == 1
    assert jaxops.mean(np.ones((41, 9), np.float32), 0).min() == 1
    assert_close(grad_of_sum(jaxops.divide, f32(1e-30), f32(1e-30), argnums=1), -1e30)
    tiny = f32([1e-30])
    message = grad_of_sum(lambda y: geometric.send_ue_recv(tiny, y, [0], [0], "div"), tiny)
    assert_close(message, [-1e30])


def test_integer_means():
    assert geometric.segment_mean([-4, -5, 4, 5], [0, 0, 1, 1]).tolist() == [-4, 4]
    assert geometric.segment_mean(np.int8([100, 100]), [0, 0]).tolist() == [100]
    assert jaxops.put_along_axis([1, 2], [0, 0], [-4, -5], 0, "mean").tolist() == [-3, 2]


def test_no_rows():
    assert geometric.segment_sum(np.zeros((0, 2)), np.zeros(0, int)).shape == (0, 2)
    assert geometric.send_ue_recv([[1.0]], [], [], []).tolist() == [[0]]
    assert linalg.det(np.zeros((0, 0))) == 1
    assert grad_of_sum(linalg.det, np.zeros((0, 0))).shape == (0, 0)
    assert jaxops.reshape(np.zeros((0, 3, 4)), [0, -1]).shape == (0, 12)
    _, pivots, infos = jax.jit(lambda x: linalg.lu(x, get_infos=True))(np.zeros((2, 0, 3)))
    assert (pivots.dtype, pivots.shape, infos.dtype, infos.tolist()) == (
        "int32",
        (2, 0),
        "int32",
        [0, 0],
    )


@pytest.mark.parametrize("shape", [(10_000,), (100, 100)])
def test_nan_propagates_through_a_large_maximum(shape):
    x = np.zeros(shape, np.float32)
    x.flat[1] = nan
    for result in (
        jaxops.max(x),
        jaxops.amin(x, -1).ravel()[0],
        jaxops.logsumexp(x),
        functional.normalize(x, axis=-1).ravel()[0],
        jaxops.cdist(x.reshape(100, 100), np.ones((2, 100)), inf)[0, 0],
        *(linalg.vector_norm(x, p) for p in (2, 3, -1, inf, -inf)),
    ):
        assert np.isnan(result)


INDEX = jax.device_put(np.arange(11, dtype=np.int32))


@pytest.mark.parametrize(
    "call",
    [
        lambda x: jaxops.std(x, 0),
        lambda x: jaxops.scatter(x, INDEX, x),
        lambda x: functional.normalize(x),
        lambda x: jaxops.cdist(x, x),
        lambda x: linalg.solve(x, x),
        lambda x: functional.gelu(x),
        lambda x: functional.layer_norm(x, 11),
        lambda x: functional.cross_entropy(x, x, soft_label=True),
        lambda x: geometric.send_ue_recv(x, x, INDEX, INDEX, "div", "max"),
    ],
)
def test_an_eager_call_is_one_program_compiled_once(call, compilations):
    x = jax.device_put(np.eye(11, dtype=np.float32) + 1)
    before = compilations()
    call(x), call(x)
    assert compilations() - before == 1
