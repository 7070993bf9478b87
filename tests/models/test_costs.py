"""The work and the memory that a model takes, counted and not timed."""

import cProfile
import pstats
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops._models import interpreter
from tests.helpers import assert_close
from tests.models.written import Writer

LOADER = str(Path(interpreter.__file__).parent)


def deep_program(folder, depth):
    """Each layer has a weight, a branch, and a slice from a traced counter that it overwrites."""
    w = Writer()
    x, i = w.input("x"), w.input("i", "i32", [1])
    for layer in range(depth):
        w.layer = f"/Net/Layer_{layer}/"
        x = w.op("tanh", w.op("add", x, w.weight(f"bias_{layer}", [2])))
        branches = [w.block(lambda x=x, name=name: [w.op(name, x)]) for name in ("sin", "cos")]
        x = w.op("if", w.integers(1), blocks=branches)
        i = w.op("increment_", i, value=1.0)
        end = w.op("add", i, w.integers(2))
        x = w.op("slice", x, i, end, axes=[0], decrease_axis=[])
    return w.save(folder, x)


def calls_in_loader(function):
    with cProfile.Profile() as profile:
        function()
    counts = pstats.Stats(profile).stats.items()
    return sum(calls for (file, *_), (_, calls, *_) in counts if file.startswith(LOADER))


def test_the_work_is_linear_in_the_depth(tmp_path):
    def counts(depth):
        prefix = deep_program(tmp_path, depth)
        model, inputs = jaxops.load_model(prefix), (np.ones((2, 2), "f"), np.ones(1, "i"))
        tasks = [
            lambda: jaxops.load_model(prefix),
            lambda: model.cut(before="slice"),
            lambda: model.cut(after=[f"tanh:{i}" for i in range(depth)]),
            lambda: model.cut(before=[f"tanh:{i}" for i in range(depth)]),
            lambda: (repr(model), model.listing()),
            lambda: jax.eval_shape(lambda *x: model(*x, frozen=model.layers), *inputs),
        ]
        return np.array(list(map(calls_in_loader, tasks)))

    counts(1)  # It fills the caches.
    small, medium, large = map(counts, (2, 4, 6))
    assert (medium > small).all()
    np.testing.assert_array_equal(large - medium, medium - small)


SHAPE = (13, 11)


@pytest.fixture
def alive(monkeypatch):
    """How many arrays of `SHAPE` exist as each op begins."""
    counts, evaluate = [], interpreter.Frame._evaluate

    def counting(frame, *args):
        counts.append(sum(x.shape == SHAPE for x in jax.live_arrays()))
        return evaluate(frame, *args)

    monkeypatch.setattr(interpreter.Frame, "_evaluate", counting)
    return counts


def sines(w, x, count=8):
    for _ in range(count):
        w.op("cos", x)  # Nothing reads it.
        x = w.op("sin", x)
    return x


def numpy_sines(x, count=8):
    return numpy_sines(np.sin(x), count - 1) if count else x


def test_an_eager_call_frees_each_value_after_its_last_reader(tmp_path, alive):
    w = Writer()
    x = sines(w, w.input("x"))
    x = w.op("if", w.integers(1), blocks=[w.block(lambda: [sines(w, x)]) for _ in range(2)])
    for _ in range(8):
        array = w.op("array_write_", w.array(), x, w.integers(0))
        x = w.op("sin_", w.op("sin", w.op("array_read", array, w.integers(0))))
    (y,) = w.load(tmp_path, x)(jnp.ones(SHAPE, "float32"))
    assert_close(y, numpy_sines(np.ones(SHAPE), 32), atol=1e-6)
    assert max(alive) - alive[0] == 2


@pytest.mark.parametrize("transform", [lambda f: f, jax.jit])
def test_what_a_loop_reads_or_overwrites_outlives_it(tmp_path, transform):
    w = Writer()
    x = w.input("x")
    step, total, array = w.op("sin", x), w.op("cos", x), w.array()

    def add_step():
        w.op("add_", total, step)
        return []

    def body(i):
        w.op("if", w.integers(1), results=0, blocks=[w.block(add_step), w.block(list)])
        w.op("array_write_", array, w.op("tanh", total), i)
        i = w.op("add", i, w.integers(1))
        return w.op("less_than", i, w.integers(3)), i

    w.op("while", w.integers(1), w.integers(0), blocks=[w.block(body, 1)])
    model = w.load(tmp_path, total, w.op("array_read", array, w.integers(1)))
    got = transform(model)(jnp.ones(SHAPE, "float32"))
    assert_close(got[0], np.full(SHAPE, np.cos(1) + 3 * np.sin(1)), atol=1e-6)
    assert_close(got[1], np.full(SHAPE, np.tanh(np.cos(1) + 2 * np.sin(1))), atol=1e-6)
