"""Symbolic dimensions in options, beyond the symbolic batch that every record is exported with."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops import geometric
from jaxops.testing._records import geometric as reference
from jaxops.testing._records.distances import cdist
from tests.helpers import assert_close, normal


def exported(function, *specs):
    scope = jax.export.SymbolicScope()
    args = [
        jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape, scope=scope), dtype)
        for shape, dtype in specs
    ]
    program = jax.export.export(jax.jit(function), platforms=("cpu", "cuda", "tpu"))(*args)
    return jax.export.deserialize(program.serialize()).call


@pytest.mark.parametrize(
    "copies",
    [
        lambda x: jaxops.tile(x, [x.shape[0]]),
        lambda x: jaxops.tile(x, [x.shape[0], 1, 1]),
        lambda x: jaxops.expand(x, [x.shape[0], -1, -1]),
        lambda x: jaxops.repeat_interleave(x, x.shape[0], 1),
        lambda x: jaxops.reshape(jaxops.expand(x, [x.shape[0], -1, -1]), [0, x.shape[1], -1]),
    ],
)
def test_symbolic_number_of_copies(copies):
    gradient = exported(jax.grad(lambda x: copies(x).sum()), ("a, b", "float32"))
    for shape in ((1, 1), (3, 2)):
        assert_close(gradient(normal(*shape)), np.full(shape, shape[0]))


def test_product_with_a_zero_over_a_symbolic_axis():
    gradient = exported(jax.grad(jaxops.prod), ("n", "float32"))
    assert_close(gradient(np.float32([2, 0, 3])), [0, 6, 0])


@pytest.mark.usefixtures("short_loops")
def test_symbolic_nodes_and_edges_over_several_chunks():
    specs = ("n, 2", "float32"), ("e", "int32"), ("e", "int32")
    layer = exported(lambda x, s, d: geometric.send_u_recv(x, s, d, "max", 2 * x.shape[0]), *specs)
    for nodes, edges in ((1, 1), (4, 11)):
        x, (src, dst) = (
            normal(nodes, 2),
            np.random.default_rng(0).integers(-1, nodes, (2, edges), np.int32),
        )
        assert_close(layer(x, src, dst), reference.send_u_recv(x, src, dst, "max", 2 * nodes))


@pytest.mark.usefixtures("short_loops")
def test_cdist_with_every_size_symbolic():
    distances = exported(jaxops.cdist, ("b, n, d", "float32"), ("m, d", "float32"))
    x, y = normal(2, 7, 3), normal(5, 3, seed=1)
    assert_close(distances(x, y), cdist(x.astype(float), y), rtol=1e-3)


def test_symbolic_sizes_that_may_differ_do_not_broadcast():
    with pytest.raises(ValueError, match="add: cannot broadcast"):
        exported(jaxops.add, ("a", "float32"), ("b", "float32"))


def test_empty_shapes_are_exported_statically():
    assert_close(
        exported(lambda x: jaxops.mean(x, 1), ("b, 0", "float32"))(jnp.ones((2, 0))), [np.nan] * 2
    )
