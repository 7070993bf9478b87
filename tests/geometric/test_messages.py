"""What users write in a message: our own ops, the layers of other libraries, and mistakes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops.geometric import send_recv
from jaxops.nn import functional as F
from tests.helpers import assert_close, megabytes, normal, run_python, spec

SRC, DST, X = np.array([0, 1, 2, 2]), np.array([1, 2, 0, 1]), normal(3, 4)
KEY = jax.random.key(0)


def gradients_of(message):
    def total(x, weights, src, dst, edge):
        found = send_recv(lambda u, _, e: message(u, weights, e), src, dst, src=x, edge=edge)
        return (found**2).sum()

    return jax.grad(total, (0, 1))


def test_an_embedding_needs_no_table_for_each_edge():
    args = spec(100, 64), spec(10_000, 64), *[spec(1200, dtype=np.int32)] * 3
    assert megabytes(gradients_of(lambda u, w, e: u * F.embedding(e, w)), *args) < 12


def test_a_weight_does_not_count_as_the_width_of_a_message():
    def chunk_of(message):
        args = spec(100, 256), spec(256, 256), *[spec(20_000, dtype=np.int32)] * 3
        return "tensor<512x256xf32>" in jax.jit(gradients_of(message)).lower(*args).as_text()

    assert chunk_of(lambda u, w, _: u @ w.T)
    assert chunk_of(lambda u, w, _: jaxops.matmul(u, w, transpose_y=True))


@pytest.mark.parametrize(
    ("message", "kind", "words"),
    [
        (lambda u, v, _: u - v, TypeError, "pass dst= or edge="),
        (lambda u, v, _: jnp.concatenate([u, v]), TypeError, "pass dst= or edge="),
        (lambda u, *_: u[:, :2], ValueError, r"all edges at once.*\[4\]"),
        (lambda u, *_: F.normalize(u), ValueError, "all edges at once"),
        (lambda u, *_: u * jax.random.normal(KEY, u.shape), ValueError, "edge=jax.random.split"),
        (lambda u, *_: jax.jit(jax.random.bernoulli)(KEY, u), ValueError, "edge=jax.random.split"),
        (
            lambda u, *_: jax.lax.cond(u[0] > 0, lambda: jax.random.normal(KEY), u.sum),
            ValueError,
            "split",
        ),
        (lambda u, *_: jnp.ones((4, 2)) @ u, TypeError, "^dot_general"),
        (lambda u, *_: {}["weights"], KeyError, "weights"),
    ],
)
def test_a_mistake_is_named(message, kind, words):
    with pytest.raises(kind, match=words):
        send_recv(message, SRC, DST, src=X)


def test_graphs_under_vmap_need_no_sources():
    def layer(dst):
        return send_recv(lambda _, v, __: 2 * v, SRC, dst, dst=X)

    assert_close(jax.jit(jax.vmap(layer))(np.stack([DST] * 3))[2], X * [[2], [4], [2]])


@pytest.mark.parametrize("targets", [[[0, 1], [-1, -1]], [[-1, -1], [-1, -1]]])
def test_a_mapped_graph_of_padding_alone_leaves_a_shared_gradient_finite(targets):
    def total(weight, lengths, targets):
        def layer(lengths, dst):
            return send_recv(lambda _, __, e: weight / e, dst, dst, edge=lengths, out_size=2)

        return jax.vmap(layer)(lengths, targets).sum()

    lengths, targets = np.float32([[1, 2], [0, np.nan]]), np.int32(targets)
    assert_close(jax.jit(jax.grad(total))(1.0, lengths, targets), 1.5 * (targets[0, 0] == 0))


def test_a_key_for_each_edge_gives_each_its_own_numbers():
    keys = jax.random.split(KEY, 4)
    found = send_recv(lambda _, __, k: jax.random.normal(k), SRC, DST, edge=keys, reduce_op=None)
    assert_close(found, jax.vmap(jax.random.normal)(keys))


@pytest.mark.exhaustive
def test_layers_of_flax_and_equinox():
    """In a process of their own, since importing them changes JAX for good."""
    result = run_python("-m", "pytest", "-n0", "--noconftest", "tests/geometric/layers.py")
    assert result.returncode == 0, result.stdout
