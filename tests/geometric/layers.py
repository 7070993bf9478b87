"""Layers of Flax and Equinox in a message. `test_messages.py` runs these tests."""

import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from jaxops.geometric import send_recv

RNG, KEY = np.random.default_rng(0), jax.random.key(0)
X = RNG.standard_normal((50, 8), np.float32)
SRC, DST = RNG.integers(0, 50, (2, 20_000))  # Enough for several chunks.
KEYS = jax.random.split(KEY, len(SRC))


def ours(layer):
    return send_recv(lambda u, _, key: layer(u, key), SRC, DST, src=X, edge=KEYS)


def plain(layer):
    return jax.ops.segment_sum(jax.vmap(layer)(X[SRC], KEYS), DST, len(X))


def assert_same_gradients(gradients_with):
    found = (jax.tree.leaves(gradients_with(passing)) for passing in (ours, plain))
    for got, want in zip(*found, strict=True):
        np.testing.assert_allclose(got, want, atol=1e-4 * abs(want).max())


class Linen(nn.Module):
    passing: object

    @nn.compact
    def __call__(self):
        dense, norm, dropout = nn.Dense(8), nn.LayerNorm(), nn.Dropout(0.5, deterministic=False)
        norm(dense(jnp.zeros(8)))  # Creates their parameters.
        return self.passing(lambda u, key: dropout(nn.relu(norm(dense(u))), rng=key))


def test_linen():
    def gradients_with(passing):
        model = Linen(passing)
        return jax.jit(jax.grad(lambda p: (model.apply(p) ** 2).mean()))(model.init(KEY))

    assert_same_gradients(gradients_with)


def test_nnx():
    dense, dropout = nnx.Linear(8, 8, rngs=nnx.Rngs(0)), nnx.Dropout(0.5)

    def gradients_with(passing):
        def loss(dense):
            return (passing(lambda u, key: dropout(dense(u), rngs=key)) ** 2).mean()

        return nnx.jit(nnx.grad(loss))(dense)

    assert_same_gradients(gradients_with)


def test_equinox():
    model = eqx.nn.Sequential([eqx.nn.MLP(8, 8, 16, 1, key=KEY), eqx.nn.Dropout()])

    def gradients_with(passing):
        def loss(model):
            return (passing(lambda u, key: model(u, key=key)) ** 2).mean()

        return eqx.filter_jit(eqx.filter_grad(loss))(model)

    assert_same_gradients(gradients_with)


class Careless(nn.Module):
    make: object

    @nn.compact
    def __call__(self):
        layer = self.make()
        return send_recv(lambda u, *_: layer(u), SRC, DST, src=X)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: nn.Dropout(0.5, deterministic=False), "from a key that all edges share"),
        (lambda: nn.Dense(2), "call the layer once"),
        (nn.LayerNorm, "call the layer once"),
        (lambda: nn.BatchNorm(False), "updates statistics"),
    ],
)
def test_what_linen_cannot_do(make, words):
    with pytest.raises(ValueError, match=words):
        Careless(make).init(KEY)


@pytest.mark.parametrize(
    "layer",
    [
        nnx.Dropout(0.5, rngs=nnx.Rngs(0)),
        nnx.BatchNorm(8, rngs=nnx.Rngs(0)),
        lambda u: eqx.nn.Dropout()(u, key=KEY),
    ],
)
def test_what_nnx_and_equinox_cannot_do(layer):
    with pytest.raises(ValueError, match=r"edge=jax.random.split\(key, num_edges\)"):
        send_recv(lambda u, *_: layer(u), SRC, DST, src=X)
