"""Faults that `checkify` must see, although they occur inside one of our primitives."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify

import jaxops
from jaxops import geometric
from jaxops.nn import functional as F

X, VALUES = np.zeros(120, np.float32), np.ones(100, np.float32)
INDEXED = {
    "put_along_axis": lambda i: jaxops.put_along_axis(X, i, VALUES, 0),
    "scatter": lambda i: jaxops.scatter(X, i, VALUES),
    "index_add": lambda i: jaxops.index_add(X, i, 0, VALUES),
    "scatter_nd_add": lambda i: jaxops.scatter_nd_add(X, i[:, None], VALUES),
    "index_put": lambda i: jaxops.index_put(X, [i], VALUES),
    "gather_nd": lambda i: jaxops.gather_nd(X, i[:, None]),
    "bincount": lambda i: jaxops.bincount(i, VALUES, size=120),
    "segment_sum": lambda i: geometric.segment_sum(VALUES, i, num_segments=120),
    "cross_entropy": lambda i: F.cross_entropy(np.tile(X, (100, 1)), i),
}


@pytest.mark.parametrize("op", INDEXED)
def test_a_bad_index(op):
    checked = jax.jit(checkify.checkify(INDEXED[op], checkify.index_checks))
    index = np.arange(100)
    assert checked(index)[0].get() is None
    for bad in (500, -500):
        assert "out-of-bounds" in checked(np.where(index == 70, bad, index))[0].get()


def test_the_gradient_of_a_masked_logarithm():
    gradient = jax.grad(lambda x: jnp.where(x > 0, jaxops.log(x), 0).sum())
    failure, _ = checkify.checkify(gradient, checkify.float_checks)(jnp.arange(3.0))
    assert "division by zero" in failure.get()
