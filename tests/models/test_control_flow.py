"""Loops and branches of loaded models under JAX's transformations."""

import collections

import jax
import numpy as np
import pytest

from jaxops._models.interpreter import Frame
from jaxops._models.plan import Plan
from jaxops._models.program import Block, Op, Program
from tests.helpers import assert_close
from tests.models.saved import load, numbered


def assert_outputs(outputs, answers):
    for got, want in zip(outputs, numbered(answers, "output"), strict=True):
        assert_close(got, want, rtol=0, atol=1e-5)


def test_a_counted_loop_is_not_unrolled():
    model, _ = load("counted_loops")
    short, long = (jax.make_jaxpr(model)(np.zeros((2, n, 2), "float32")) for n in (9, 301))
    assert len(short.eqns) == len(long.eqns)
    assert [eqn.primitive.name for eqn in long.eqns].count("scan") == 2


@pytest.mark.exhaustive
def test_loops_and_sizes_export_with_a_symbolic_batch():
    model, answers = load("counted_loops")
    batch = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, 7, 2"), "float32")
    assert_outputs(jax.export.export(jax.jit(model))(batch).call(answers["input 0"]), answers)


@pytest.mark.exhaustive
def test_each_iteration_has_its_own_key_with_and_without_jit():
    model, answers = load("counted_loops")

    def masks(x, key):
        return model(x, training=True, key=key)[0]

    eager, compiled = (f(answers["input 0"], jax.random.key(0)) for f in (masks, jax.jit(masks)))
    np.testing.assert_array_equal(eager, compiled)
    assert len(np.unique(eager, axis=0)) == 7


def asserting(is_checked, holds, x):
    """The program `if is_checked: assert holds`, which returns `x`."""
    check = Block((), (Op("assert", (2, 3), (), {}),), ())
    body = Block((), (Op("if", (1,), (), {}, blocks=(check, Block((), (), ()))),), (3,))
    values = collections.ChainMap({1: is_checked, 2: holds, 3: x})
    return Frame(Plan(Program({}, {}, body)), values, False, None, ()).run(body)[0]


def test_a_failed_assertion_raises():
    with pytest.raises(ValueError, match=r"In the op assert .* an assertion in the model fails"):
        asserting(np.array(True), np.array(False), np.ones(2))


def test_a_failed_assertion_poisons_the_outputs_under_jit():
    is_checked, holds = np.array([[True, True, False], [False, True, False]])
    outputs = jax.jit(jax.vmap(asserting))(is_checked, holds, np.ones(3))
    np.testing.assert_array_equal(outputs, [np.nan, 1, 1])


def test_a_loop_on_values_stops_for_each_item_under_jit_and_vmap():
    model, answers = load("eager_loops_on_values")
    x = answers["input 0"]
    outputs = jax.jit(jax.vmap(model))(np.stack([x, x / 1000]))
    assert_outputs([y[0] for y in outputs], answers)
    assert_close(outputs[0][1], x / 1000)
    assert not outputs[1][1].any()


@pytest.mark.parametrize(
    "gradient",
    [
        lambda f: jax.jit(jax.grad(f)),
        lambda f: jax.grad(jax.jit(f)),
        lambda f: jax.grad(jax.checkpoint(f)),
        lambda f: jax.grad(lambda x: jax.vmap(f)(x[None])[0]),
    ],
)
def test_a_traced_loop_on_values_refuses_reverse_mode(gradient):
    model, answers = load("eager_loops_on_values")
    with pytest.raises(ValueError, match=r"In the op while of layer /.*without jit.*jax.jacfwd"):
        gradient(lambda x: model(x)[1].sum())(answers["input 0"])


def test_a_traced_loop_on_values_has_forward_mode():
    model, answers = load("eager_loops_on_values")

    def loss(x):
        return sum(map(jax.numpy.vdot, model(x), numbered(answers, "cotangent")))

    assert_close(jax.jit(jax.jacfwd(loss))(answers["input 0"]), answers["by input 0"], atol=1e-5)


def test_a_gradient_that_avoids_a_loop_on_values_works_under_jit():
    model, answers = load("eager_loops_on_values")
    gradient = jax.jit(jax.grad(lambda w, x: (w * model(x)[1]).sum()))
    assert_close(gradient(np.ones((2, 2), "f"), answers["input 0"]), answers["output 1"], atol=1e-5)
