"""Few reads from a large table: the results, and that the table is not copied."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import jaxops
from jaxops.nn import functional
from tests.helpers import assert_close, megabytes, normal, spec

TABLE = spec(100_000, 256)  # 102 MB.


def test_a_scaled_table_is_not_stored():
    ids = spec(4096, dtype=np.int32)
    assert megabytes(lambda ids, table: functional.embedding(ids, table * 16), ids, TABLE) < 10


def test_a_sliced_table_is_not_stored():
    def fields(ids, tables):
        return sum(functional.embedding(ids[k], tables[k]) for k in range(2))

    assert megabytes(fields, spec(2, 1024, dtype=np.int32), spec(2, *TABLE.shape)) < 10


def test_a_mapped_loop_adds_straight_to_the_gradient_of_a_shared_table():
    def loss(table, ids):
        def step(state, token):
            return jnp.tanh(state + functional.embedding(token, table)), None

        return jax.vmap(lambda ids: lax.scan(step, jnp.zeros(256), ids)[0])(ids).sum()

    assert megabytes(jax.grad(loss), TABLE, spec(32, 64, dtype=np.int32)) < 10


def test_mapped_indices_into_a_shared_table():
    x, index = normal(2, 50, 3), np.random.default_rng(0).integers(0, 50, (4, 2, 5, 3))
    g = normal(*index.shape, seed=1)
    take = jax.vmap(lambda x, index: jaxops.take_along_axis(x, index, 1), (None, 0))
    found, pullback = jax.vjp(lambda x: take(x, index), x)
    where = np.arange(2)[:, None, None], index, np.arange(3)
    gradient = np.zeros(x.shape)
    np.add.at(gradient, where, g)
    assert_close(found, x[where], rtol=0)
    assert_close(pullback(g)[0], gradient, atol=1e-6)
