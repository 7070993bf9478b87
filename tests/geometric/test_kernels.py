"""The graph kernels at every block width and on high-degree nodes, against float64 NumPy."""

import jax
import numpy as np
import pytest

from jaxops import geometric
from tests.helpers import assert_close, in_ci, kernel_calls, normal, on, scratch_megabytes

pytestmark = pytest.mark.sampled

NODES, EDGES = 50, 9000
_rng = np.random.default_rng(0)
# At either end, node 0 has so many edges that the kernels split them into several pieces. The last
# nodes are isolated, and -1 is padding.
SRC, DST = np.where(_rng.random((2, EDGES)) < 0.5, 0, _rng.integers(-1, NODES - 2, (2, EDGES)))
REAL = (SRC >= 0) & (DST >= 0)
# 255 features take one block of each width, and 3 are scattered with no sort.
FEATURES = [(255,), (4, 20), (3,)]


def summed(rows, ends):
    totals = np.zeros((NODES, *rows.shape[1:]), np.longdouble)  # float64 is not exact enough.
    np.add.at(totals, ends[REAL], rows)
    return totals.astype(float)


def value_and_gradients(x, weights, g, reduce):
    """The reduction of the messages `x[src] * weights`, and its gradients for the cotangent `g`."""
    rows, factors = x[SRC[REAL]].astype(float), weights[REAL].astype(float)
    messages = rows * factors
    if reduce in ("sum", "mean"):
        is_selected = np.ones_like(messages)
    else:  # Messages are compared as they are rounded.
        signed = (messages if reduce == "max" else -messages).astype(x.dtype)
        best = np.full(x.shape, -np.inf)
        np.maximum.at(best, DST[REAL], signed)
        is_selected = signed == best[DST[REAL]]
    shares = is_selected if reduce == "sum" else is_selected / summed(is_selected, DST)[DST[REAL]]
    cotangents, by_weights = g[DST[REAL]] * shares, np.zeros(weights.shape)
    by_weights[REAL] = (cotangents * rows).sum(-1, keepdims=True)
    return summed(messages * shares, DST), summed(cotangents * factors, SRC), by_weights


@on("native")
@pytest.mark.parametrize("dtype", [np.float32, in_ci(np.float64)])
@pytest.mark.parametrize("features", FEATURES, ids=str)
@pytest.mark.parametrize("reduce", ["sum", "max", in_ci("mean"), in_ci("min")])
def test_weighted_and_plain_messages(reduce, features, dtype):
    x, g = (normal(NODES, *features, seed=seed, dtype=dtype) for seed in (0, 1))
    weights = normal(EDGES, *features[:-1], 1, seed=2, dtype=dtype)

    @jax.jit
    def both(x, weights, g):
        weighted, weighted_vjp = jax.vjp(
            lambda x, y: geometric.send_ue_recv(x, y, SRC, DST, "mul", reduce), x, weights
        )
        plain, plain_vjp = jax.vjp(lambda x: geometric.send_u_recv(x, SRC, DST, reduce), x)
        return weighted, *weighted_vjp(g), plain, *plain_vjp(g)

    with jax.enable_x64(dtype == np.float64):
        found = both(x, weights, g)
    plain = value_and_gradients(x, np.ones_like(weights), g, reduce)[:2]
    for got, want in zip(found, (*value_and_gradients(x, weights, g, reduce), *plain), strict=True):
        assert_close(got, want, rtol=0, atol=200 * np.finfo(dtype).eps * abs(want).max())


@on("native")
@pytest.mark.parametrize("features", FEATURES, ids=str)
def test_rows_of_the_edges(features):
    x, y = normal(NODES, *features), normal(NODES, *features, seed=1)

    @jax.jit
    def there_and_back(x, y):
        rows = geometric.send_uv(x, y, SRC, DST, "sub")
        return rows, geometric.segment_sum(rows, DST, num_segments=NODES)

    rows, totals = there_and_back(x, y)
    want = x[SRC[REAL]].astype(float) - y[DST[REAL]]
    assert_close(rows[REAL], want)
    assert not rows[~REAL].any()
    assert_close(totals, summed(want, DST), rtol=1e-4, atol=1e-3)


@on("native")
@pytest.mark.parametrize("width", [1, 32])
@pytest.mark.usefixtures("dropping")
def test_traced_indices_of_any_value_are_padding(width):
    bad = np.int32([2, 3, -2, 2**31 - 1, -(2**31)])
    src, dst = np.r_[bad, 0 * bad, 1], np.r_[0 * bad, bad, 0]

    def total(x, src, dst):
        return geometric.send_u_recv(x, src, dst, "mean").sum()

    value, gradient = jax.jit(jax.value_and_grad(total))(np.ones((2, width)), src, dst)
    assert (value, gradient[:, 0].tolist()) == (width, [0, 1])


@on("native")
@pytest.mark.parametrize(("width", "edges"), [(1, 5), (32, 5), (32, 5000)])
def test_a_mean_whose_sum_overflows(width, edges):
    ends = np.zeros(edges, np.int32)
    x = np.full((1, width), 3e38, np.float32)
    assert_close(geometric.send_u_recv(x, ends, ends, "mean"), x)


@on("native")
@pytest.mark.parametrize(("nodes", "edges", "width"), [(5000, 200_000, 64), (500_000, 1000, 8)])
def test_the_kernels_allocate_little(nodes, edges, width):
    """They hold no per-edge rows, nor wide totals when nodes far outnumber edges."""
    src, dst = _rng.integers(0, nodes, (2, edges))
    step = jax.grad(lambda *a: (geometric.send_ue_recv(*a, "mul", "mean") ** 2).sum(), (0, 1))
    assert scratch_megabytes(step, normal(nodes, width), normal(edges, 1), src, dst) < 12


@on("native")
@pytest.mark.parametrize("reduce", ["sum", "max"])
def test_narrow_rows_of_many_nodes_use_csr(reduce):
    x, g, weights = normal(NODES, 3), normal(NODES, 3, seed=1), normal(EDGES, 1, seed=2)

    def layer(x, weights):
        x = jax.numpy.pad(x, ((0, 100_000), (0, 0)))
        return geometric.send_ue_recv(x, weights, SRC, DST, "mul", reduce)[:NODES]

    assert "spmm_csr" in kernel_calls(layer, x, weights)
    result, pullback = jax.vjp(layer, x, weights)
    wanted = value_and_gradients(x, weights, g, reduce)
    for got, want in zip((result, *pullback(g)), wanted, strict=True):
        assert_close(got, want, rtol=1e-4, atol=1e-3)
