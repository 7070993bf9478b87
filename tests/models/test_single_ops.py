"""Ops that Paddle's CPU build cannot save, in programs of one op, against NumPy."""

import collections

import jax
import numpy as np
import pytest

import jaxops
from jaxops._models.interpreter import Frame
from jaxops._models.plan import Plan, unsupported
from jaxops._models.program import Block, Op, Program, Value
from tests.helpers import assert_close

X = np.random.default_rng(0).uniform(-1, 1, (2, 3, 4)).astype(np.float32)


def run(name, operands, shapes, *, training=False, **attributes):
    """The op's results, which it declares to have these shapes, or else its last operand."""
    values = dict(enumerate(operands, 1))
    results = tuple(Value(10 + i, "tensor", "float32", shape) for i, shape in enumerate(shapes))
    outputs = tuple(x.id for x in results) or (len(values),)
    body = Block((), (Op(name, tuple(values), results, attributes),), outputs)
    program = Program({}, {}, body)
    assert not unsupported(program)
    return Frame(Plan(program), collections.ChainMap(values), training, None, ()).run(body)


@pytest.mark.parametrize("declared", [(6,), (2, 3)])
def test_rms_norm(declared):
    weight, inverse = X[0, 0], ((X**2).mean(-1) + 0.25) ** -0.5
    results = run("rms_norm", [X, weight], [X.shape, declared], normalized_shape=(4,), epsilon=0.25)
    assert_close(results[0], X * inverse[..., None] * weight)
    assert_close(results[1], inverse.reshape(declared))


@pytest.mark.parametrize("training", [False, True])
def test_sync_batch_norm(training):
    mean, variance, weight, bias = X[0].T + np.float32(2)
    y, new_mean, new_variance = run(
        "sync_batch_norm_",
        [X, mean, variance, weight, bias],
        [X.shape, (3,), (3,)],
        training=training,
        is_test=True,
        momentum=0.75,
        epsilon=0.25,
        data_format="NCHW",
        use_global_stats=False,
        trainable_statistics=False,
    )
    centre, spread = (X.mean((0, 2)), X.var((0, 2))) if training else (mean, variance)
    assert_close(y.mT, (X.swapaxes(1, 2) - centre) / np.sqrt(spread + 0.25) * weight + bias)
    assert_close(new_mean, 0.75 * mean + 0.25 * centre)
    assert_close(new_variance, 0.75 * variance + 0.25 * spread)


def test_a_traced_assertion_raises_under_check_indices():
    with jaxops.check_indices():
        checked = jax.jit(lambda x: run("assert", [x.sum() > 0, x], [])[0])
        assert_close(checked(np.ones(2, "float32")), np.ones(2))
        with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="an assertion"):
            jax.block_until_ready(checked(-np.ones(2, "float32")))
