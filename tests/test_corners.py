"""Small inputs that are often answered wrongly, with answers worked by hand."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops import geometric, linalg
from jaxops.nn import functional
from tests.helpers import assert_close, grad_of_sum

inf, nan = np.inf, np.nan
HALVES = [jnp.bfloat16, jnp.float16]
ORDERS = [0, 0.5, 1, 2, 3, inf]


def f32(values):
    return np.array(values, np.float32)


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


def test_gradient_of_points_on_a_line():
    x = f32([[i, 0] for i in range(26)])
    want = [[2 * (i - (25 - i)), 0] for i in range(26)]
    assert_close(grad_of_sum(lambda x: jaxops.cdist(x, x), x), want)


@pytest.mark.parametrize("clusters", [[4096], [4096, -4096]])
def test_near_points_far_from_the_origin(clusters):
    points = f32([[centre + i, centre] for centre in clusters for i in range(26)])
    assert_close(jaxops.cdist(points, points)[0, :5], [0, 1, 2, 3, 4])
    assert_close(jaxops.pdist(points)[:4], [1, 2, 3, 4])


@pytest.mark.parametrize("scale", [1e20, 1e-30, 6e37])
def test_norms_keep_their_range(scale):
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


def test_norm_of_float16_does_not_overflow():
    assert linalg.vector_norm(np.float16([300, 400])) == 500


def test_unit_vector_whose_norm_does_not_fit():
    assert_close(functional.normalize(f32([[3e38, 3e38]])), [[0.5**0.5] * 2])


@pytest.mark.parametrize("v", [[3e10, 4e10], [3e-6, 4e-6], [3e30, 4e30]])
def test_cosine_at_any_scale(v):
    assert_close(functional.cosine_similarity(f32(v), f32(v), axis=0), 1)


@pytest.mark.parametrize("dtype", [*HALVES, jnp.float32])
def test_zero_vectors(dtype):
    zero, one = jnp.zeros((1, 2), dtype), jnp.ones((1, 2), dtype)
    assert_close(functional.normalize(zero), [[0, 0]])
    assert_close(grad_of_sum(functional.normalize, zero), [[0, 0]])
    assert_close(functional.cosine_similarity(zero, one, eps=0), [0])
    assert_close(
        grad_of_sum(functional.cosine_similarity, zero, one, argnums=(0, 1)), [[[0, 0]]] * 2
    )


@pytest.mark.parametrize("batch", [(), (300,)])
def test_determinants(batch):
    def check(function, matrix, want, **tolerances):
        matrices = np.broadcast_to(f32(matrix), batch + np.shape(matrix))
        assert_close(
            function(matrices), np.broadcast_to(want, batch + np.shape(want)), **tolerances
        )

    def gradient(a):
        return grad_of_sum(linalg.det, a)

    check(linalg.det, 10000 * np.ones((3, 3)) + np.eye(3), 30001, rtol=1e-3)
    check(linalg.det, np.diag([1e30, 1e30, 1e-30, 1e-30]), 1, rtol=1e-4)
    check(gradient, [[1, 2], [2, 4]], [[4, -2], [-2, 1]])
    check(gradient, np.diag([0, 1, 2, 3]), np.diag([6, 0, 0, 0]))
    check(gradient, 0.05 * np.eye(4), 1.25e-4 * np.eye(4))
    check(gradient, 1e-11 * np.eye(4), 1e-33 * np.eye(4))
    check(gradient, np.eye(4, k=1), -np.eye(4, k=-3))


def test_singular_item_is_flagged():
    infos = linalg.lu([[[1.0, 2], [2, 4]], [[2, 0], [0, 3]]], get_infos=True)[2]
    assert infos.tolist() == [2, 0]


@pytest.mark.parametrize(
    ("x", "value", "gradient"),
    [
        ([-inf, -inf], -inf, [0, 0]),
        ([-inf, 2], 2, [0, 1]),
        ([1e10, 1e10], 1e10, [0.5, 0.5]),
        ([inf, 0], inf, [0, 0]),
    ],
)
def test_logsumexp_at_extremes(x, value, gradient):
    assert_close(jaxops.logsumexp(f32(x)), value)
    assert_close(grad_of_sum(jaxops.logsumexp, f32(x)), gradient)


@pytest.mark.parametrize("value", [2, 0.1, 1e10])
@pytest.mark.parametrize("where", [None, [True] * 7])
def test_no_spread(value, where):
    x = f32([value] * 7)
    assert jaxops.std(x, where=where) == 0
    assert_close(grad_of_sum(lambda x: jaxops.std(x, where=where), x), np.zeros(7))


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


def test_topk_gives_tied_gradient_to_the_chosen():
    assert_close(grad_of_sum(lambda x: jaxops.topk(x, 1)[0], f32([3, 3, 1])), [1, 0, 0])


def test_topk_takes_nan_of_either_sign_as_largest():
    x = f32([1, -nan, 3, nan])
    assert jaxops.topk(x, 3)[1].tolist() == [1, 3, 2]
    assert jaxops.topk(x, 2, largest=False)[1].tolist() == [0, 2]


def test_topk_of_the_lowest_integer():
    assert jaxops.topk(np.int8([0, -128, 127]), 2, largest=False)[0].tolist() == [-128, 0]


@pytest.mark.parametrize("dtype", HALVES)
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


def test_segments():
    assert geometric.segment_sum([1, 5], [0, -1], num_segments=2).tolist() == [1, 0]
    assert geometric.segment_max([-1.0, -2.0], [0, 2]).tolist() == [-1, 0, -2]
    assert geometric.segment_max([-inf], [0]).tolist() == [-inf]


def test_masked_segment():
    def softmax(x):
        return geometric.segment_softmax(x, [0, 0, 1])

    assert_close(softmax(f32([-inf, -inf, 0])), [0, 0, 1])
    assert_close(jax.jacrev(softmax)(f32([-inf, -inf, 0])), np.zeros((3, 3)))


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


@pytest.mark.parametrize(("op", "want"), [(jaxops.max, -inf), (jaxops.amin, inf)])
def test_extreme_of_a_fully_masked_array(op, want):
    assert op(f32([1, nan]), where=False) == want
    assert_close(grad_of_sum(lambda x: op(x, where=False), f32([1, nan])), [0, 0])


def test_dtype_arguments():
    assert jaxops.sum([1.5, 1.5], dtype="int32").item() == 2
    assert jaxops.prod(np.int8([2, 3])).dtype == np.int8
    assert jaxops.mean(np.float16([6e4, 6e4]), dtype="FLOAT32").dtype == np.float32
    assert_close(linalg.vector_norm(np.float16([6e4, 6e4]), dtype=jnp.float32), 6e4 * 2**0.5)


@pytest.mark.parametrize("shape", [(10_000,), (100, 100)])
def test_nan_survives_a_large_maximum(shape):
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


@pytest.mark.parametrize("p", [2, 3])
def test_norm_that_does_not_fit_has_zero_gradient(p):
    assert_close(grad_of_sum(lambda x: linalg.vector_norm(x, p), f32([3e38, 3e38])), [0, 0])


def test_scalar_that_does_not_fit_a_half_type():
    assert jaxops.divide(np.float16(1024), 2.0**17) == 2.0**-7
