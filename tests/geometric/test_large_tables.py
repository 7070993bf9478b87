"""Few edges into a large table of nodes: the results, and that the table is not copied."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxops import geometric
from tests.helpers import assert_close, in_ci, megabytes, normal, spec

NODES = 64
# Two edges share a source, two share a target, and the last two are padding. Only padding names
# node 9.
SOURCES, TARGETS = np.array([40, 40, 63, 0, -1, 9]), np.array([0, 2, 2, 1, 1, -1])
REDUCTIONS = ["sum", in_ci("mean"), in_ci("max")]


def by_hand(x, weights, reduce_op, size):
    """The result of "mul" messages, and the gradient of its sum by `x`, in float64."""
    x, weights = np.asarray(x, np.float64), np.asarray(weights, np.float64)
    result, gradient = np.zeros((size, x.shape[1])), np.zeros_like(x)
    for target in range(3):
        edges = np.flatnonzero((target == TARGETS) & (SOURCES >= 0))
        messages = x[SOURCES[edges]] * weights[edges]
        shares = messages == messages.max(0) if reduce_op == "max" else np.ones_like(messages)
        shares = shares if reduce_op == "sum" else shares / shares.sum(0)
        result[target] = (shares * messages).sum(0)
        np.add.at(gradient, SOURCES[edges], shares * weights[edges])
    return result, gradient


@pytest.mark.parametrize("reduce_op", REDUCTIONS)
@pytest.mark.parametrize(("dtype", "size"), [(np.float32, NODES), (jnp.bfloat16, 3)])
def test_an_ensemble_of_tables(reduce_op, dtype, size):
    x, weights = normal(2, NODES, 5, dtype=dtype), normal(6, 1, seed=1, dtype=dtype)
    x[:, 9], weights[4:] = np.nan, np.nan

    def layer(x):
        return geometric.send_ue_recv(x, weights, SOURCES, TARGETS, "mul", reduce_op, size)

    def both(x):
        result, pullback = jax.vjp(jax.vmap(layer), x)
        return result, *pullback(jnp.ones_like(result))

    expected = zip(*(by_hand(table, weights, reduce_op, size) for table in x), strict=True)
    for got, want in zip(jax.jit(both)(x), expected, strict=True):
        assert got.dtype == dtype
        assert_close(got, np.stack(want), rtol=1e-5 if dtype == np.float32 else 2**-8)


def test_an_ensemble_of_tables_read_at_both_ends():
    x = normal(2, NODES, 5)
    scores = jax.vmap(lambda x: geometric.send_uv(x, x, SOURCES, TARGETS, "sub"))
    want = x[:, SOURCES].astype(np.float64) - x[:, TARGETS]
    want[:, 4:] = 0
    assert_close(jax.jit(scores)(x), want)


def test_the_gradient_of_a_half_precision_table_adds_up_in_float32():
    ends = np.zeros((600, 2), np.int32)
    layer = jax.vmap(lambda x, ends: geometric.send_u_recv(x, ends, ends, out_size=1), (None, 0))
    gradient = jax.jit(jax.grad(lambda x: layer(x, ends).astype(np.float32).sum()))
    assert gradient(jnp.ones(NODES, jnp.bfloat16))[:2].tolist() == [1200, 0]


@pytest.mark.parametrize("reduce_op", REDUCTIONS)
def test_a_half_precision_table_is_not_widened(reduce_op):
    layer = jax.vmap(lambda *a: geometric.send_u_recv(*a, reduce_op, 256), (None, 0, 0))
    ends = spec(16, 2560, dtype=np.int32)
    # The table has 256 MB, and the rows that are read have 21 once widened.
    assert megabytes(layer, spec(10**6, 128, dtype=jnp.bfloat16), ends, ends) < 64


@pytest.mark.parametrize("reduce_op", REDUCTIONS)
def test_an_ensemble_is_not_transposed(reduce_op):
    def loss(x, *ends):
        return (jax.vmap(lambda x: geometric.send_u_recv(x, *ends, reduce_op, 256))(x) ** 2).sum()

    ends = spec(2560, dtype=np.int32)
    # The tables have 256 MB.
    assert megabytes(jax.value_and_grad(loss), spec(4, 500_000, 32), ends, ends) < 16


def link_scores(x, sources, targets):
    def score(u, v, _):
        return jnp.tanh(u - v).sum()

    return geometric.send_recv(score, sources, targets, src=x, dst=x, reduce_op=None)


def test_a_message_makes_no_gradient_of_a_shared_table_for_each_graph():
    def loss(x, *ends):
        return (jax.vmap(link_scores, (None, 0, 0))(x, *ends) ** 2).sum()

    ends = spec(4, 4096, dtype=np.int32)
    # The table has 128 MB, and the gradient of each end takes that once.
    assert megabytes(jax.grad(loss), spec(10**6, 32), ends, ends) < 150


def test_a_message_reads_few_rows_of_a_shared_table():
    x, ends = normal(9000, 64), np.random.default_rng(0).integers(1, 500, (2, 2, 1100))
    x[0], ends[0, :, :9], ends[1, :, :9] = np.nan, 0, -1  # Only padding names node 0.

    def both(x, *ends):
        scores, pullback = jax.vjp(lambda x: jax.vmap(link_scores, (None, 0, 0))(x, *ends), x)
        return scores, *pullback(jnp.ones_like(scores))

    sources, targets = ends[..., 9:]
    terms, gradient = np.tanh(np.float64(x)[sources] - x[targets]), np.zeros(x.shape)
    np.add.at(gradient, sources, 1 - terms**2)
    np.add.at(gradient, targets, terms**2 - 1)
    scores, got = jax.jit(both)(x, *ends)
    assert_close(scores, np.pad(terms.sum(-1), [(0, 0), (9, 0)]), atol=1e-5)
    assert_close(got, gradient, atol=1e-5)
