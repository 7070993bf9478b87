"""Integers that would wrap, and 64-bit values from the host while x64 is off."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial import distance

import jaxops
from jaxops import geometric, spatial
from tests.helpers import assert_close, exported, f32, in_ci, normal

pytestmark = pytest.mark.sampled

COUNT = 20_000  # Enough for send_recv to loop.
IDS = np.arange(COUNT, dtype=np.int32) % 2
MEANS = {
    "segment_mean": lambda x: geometric.segment_mean(x, IDS),
    "send_ue_recv": lambda x: geometric.send_ue_recv(
        jnp.zeros(2, x.dtype), x, IDS, IDS, "add", "mean"
    )[:, 0],
    "send_recv": lambda x: geometric.send_recv(
        lambda u, _, e: e, IDS, IDS, src=jnp.zeros(2), edge=x, reduce_op="mean"
    ),
    "put_along_axis": lambda x: jaxops.put_along_axis(x[:2], IDS, x, 0, "mean", False),
}


@pytest.mark.parametrize("op", MEANS)
@pytest.mark.parametrize("dtype", ["int32", "int64", in_ci("uint32"), in_ci("uint64")])
def test_an_integer_mean_does_not_wrap(op, dtype):
    limits = np.iinfo(dtype)
    offsets = np.random.default_rng(0).integers(0, 1000, (2, COUNT), dtype)
    x = np.where(IDS == 0, limits.max - offsets, limits.min + offsets)
    totals = [[sum(row[i::2].tolist()) for i in range(2)] for row in x]
    rounds_up = op != "put_along_axis"
    want = [[-(-t // 10_000) if t < 0 and rounds_up else t // 10_000 for t in ts] for ts in totals]
    with jax.enable_x64(limits.bits == 64):
        assert MEANS[op](x[0]).dtype == dtype
        assert jax.jit(jax.vmap(MEANS[op]))(x).tolist() == want


LARGE = np.full(3000, 10**6)
ARITHMETIC = {
    "sum": jaxops.sum,
    "cumsum": jaxops.cumsum,
    "square": jaxops.square,
    "mm": lambda x: jaxops.mm(x[None], x[:, None]),
    "dot": lambda x: jaxops.dot(x, x),
    "multiply": lambda x: jaxops.multiply(x.tolist(), 10**4),
    "segment_sum": lambda x: geometric.segment_sum(x, 0 * x),
}


@pytest.mark.parametrize("op", ARITHMETIC)
def test_narrowed_integers_that_overflow_are_refused(op):
    for call in (lambda: ARITHMETIC[op](LARGE), jax.jit(lambda: ARITHMETIC[op](LARGE))):
        with pytest.raises(ValueError, match=f"{op}: the result holds .* jax_enable_x64"):
            call()
    assert ARITHMETIC[op](LARGE // 10**4).dtype == np.int32


def test_integers_of_32_bits_wrap_as_in_jax():
    assert jaxops.sum(LARGE.astype(np.int32), [0]) == 3 * 10**9 - 2**32


@pytest.mark.parametrize("message", ["add", "sub", "mul"])
def test_an_integer_mean_of_messages_uses_both_operands(message):
    rng = np.random.default_rng(0)
    x, y = (rng.integers(-9999, 9999, shape, np.int32) for shape in ((2, 3), (COUNT, 1)))
    rows = {"add": np.add, "sub": np.subtract, "mul": np.multiply}[message](x[IDS], y)
    expected = np.trunc([rows[node == IDS].mean(0) for node in (0, 1)])
    assert np.array_equal(geometric.send_ue_recv(x, y, IDS, IDS, message, "mean"), expected)


def test_an_integer_mean_of_symbolic_length():
    mean = functools.partial(geometric.segment_mean, num_segments=2)
    program = exported(mean, ("n", "int32"), ("n", "int32"))
    assert program(np.full(COUNT, 10**9, np.int32), IDS).tolist() == [10**9] * 2


def test_linspace_between_traced_integers_is_exact():
    found = jax.jit(lambda *ends: jaxops.linspace(*ends, 3, "int32"))(-(2**31) + 1, 123_456_789)
    assert found.tolist() == [-(2**31) + 1, -1_012_013_429, 123_456_789]
    found = jax.jit(lambda *ends: jaxops.linspace(*ends, 3, "uint32"))(*np.uint32([0, 4e9]))
    assert found.tolist() == [0, 2 * 10**9, 4 * 10**9]


def test_float64_points_far_from_the_origin():
    found = spatial.knn([[5e6 + 0.2, 0]], [[5e6, 0], [5e6 + 0.21, 0]], 1)
    assert found.indices.tolist() == [[1]]
    assert_close(found.distances, [[0.01]])
    near = normal(2, 30, 3, dtype=float)
    x = near + np.array([[[5e6, 0, -1e9]], [[-3e7, 1e8, 0]]])
    assert_close(jaxops.pdist(x), [distance.pdist(item) for item in near], 1e-4)
    assert_close(jaxops.cdist(x[0], x[0, :5]), distance.cdist(near[0], near[0, :5]), 1e-4)
    assert_close(
        spatial.chamfer_distance(x[:, 9:], x[:, :9]),
        spatial.chamfer_distance(near[:, 9:], near[:, :9]),
        1e-4,
    )
    for search in (
        lambda x: spatial.knn_graph(x, 3),
        lambda x: spatial.farthest_point_sample(x, 9),
        lambda x: spatial.radius_graph(x[0], 1.0)[:2],
    ):
        assert np.array_equal(search(x), search(near))


def test_traced_points_are_centred_with_concrete_ones():
    points = np.array([[5e6 + 0.1], [5e6 + 0.3]])
    assert_close(jax.jit(lambda x: jaxops.cdist(x, points))(f32([[5e6]])), [[0.1, 0.3]])


@pytest.mark.parametrize("far", [1e9 + 0.1, 1e20, np.inf, np.nan])
def test_far_padding_does_not_shift_the_real_points(far):
    assert_close(jaxops.pdist(np.array([[0.1], [0.3], *[[far]] * 3]))[0], 0.2)


def test_zero_padding_does_not_prevent_centring():
    assert_close(jaxops.pdist(np.array([[5e6 + 0.1], [5e6 + 0.3], *[[0]] * 3]))[0], 0.2)
