"""Ops that copy elements, and the sums in their gradients."""

import jax
import numpy as np
import pytest

import jaxops
from tests.helpers import assert_close, exported, lowered, megabytes, normal, spec, with_gradients

X = np.array([10.0, 20, 30], np.float32)
RUNTIME_ERRORS = (jax.errors.JaxRuntimeError, ValueError)


def test_assign_shares_no_memory():
    source = np.zeros(4096, np.float32)
    copy = jaxops.assign(source)
    source += 1
    assert copy.sum() == 0
    second = jaxops.assign(copy)
    copy.delete()
    assert second.sum() == 0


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


@pytest.mark.parametrize(
    ("repeats", "words"), [([1, 1, 1], "add up to 3"), ([5, -1, 0], "negative")]
)
def test_traced_repeats_are_checked_on_request(repeats, words):
    compiled = jax.jit(lambda r: jaxops.repeat_interleave(X, r, output_size=4))
    with jaxops.check_indices(), pytest.raises(RUNTIME_ERRORS, match=words):
        compiled(np.int32(repeats)).block_until_ready()


def test_gradient_of_a_few_tiles_adds_slices():
    text = lowered(with_gradients(lambda x: jaxops.tile(x, [8, 8])), spec(512, 512))
    assert (text.count("stablehlo.slice"), text.count("stablehlo.reduce")) == (64, 0)


def test_gradient_of_a_cartesian_product_peels_factors_off_by_products():
    def gradient(vectors, g):
        return jax.vjp(jaxops.cartesian_prod, vectors)[1](g)

    arguments = [spec(160)] * 3, spec(160**3, 3)
    assert "dot_general" in lowered(gradient, *arguments)
    assert megabytes(gradient, *arguments) < 20
