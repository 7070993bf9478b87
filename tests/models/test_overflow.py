"""With x64 off, int64 arithmetic that leaves int32 never gives a plausible number."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.models.written import Writer, tensor

INT64, HIGHEST = tensor("i64"), 2**31 - 1


@pytest.fixture(autouse=True)
def without_x64():
    with jax.enable_x64(False):
        yield


def op(w, name, *operands, **attributes):
    return w.op(name, *operands, declared=INT64, **attributes)


def scale(w, x, factor, bias=0.0):
    factor = w.op("full", shape=[1], value=factor, dtype="float32")
    return op(w, "scale", x, factor, bias=bias, bias_after_scale=True)


SCAN = {"exclusive": False, "reverse": False}
# Each has a program, NumPy's form of it, a value that just fits, and one that does not.
CASES = {
    "scale": (lambda w, x: scale(w, x, 100003.0), lambda x: x * 100003, 21474, 21475),
    "add": (lambda w, x: op(w, "add", x, x), lambda x: x + x, 2**30 - 1, 2**30),
    "subtract": (
        lambda w, x: op(w, "subtract", w.integers(-2), x),
        lambda x: -2 - x,
        HIGHEST - 1,
        HIGHEST,
    ),
    "multiply": (lambda w, x: op(w, "multiply", x, x), np.square, 46340, 65536),
    "pow": (lambda w, x: op(w, "pow", x, y=3.0), lambda x: x**3, -1290, -1291),
    "bitwise_left_shift": (
        lambda w, x: op(w, "bitwise_left_shift", x, x),
        lambda x: x << x,
        26,
        40,
    ),
    "sum": (
        lambda w, x: op(w, "sum", x, w.integers(0), dtype="int64", keepdim=False),
        np.sum,
        2**30 - 1,
        2**30,
    ),
    "prod": (lambda w, x: op(w, "prod", x, w.integers(0), keepdim=False), np.prod, 46340, 46341),
    "cumsum": (
        lambda w, x: op(w, "cumsum", x, w.integers(0), flatten=False, **SCAN),
        np.cumsum,
        2**30 - 1,
        2**30,
    ),
    "matmul": (
        lambda w, x: op(w, "matmul", x, x, transpose_x=False, transpose_y=False),
        lambda x: x @ x,
        32767,
        32768,
    ),
    "cast": (lambda w, x: op(w, "cast", x, dtype="int64"), np.trunc, 2e9, 2.2e9),
}


@pytest.mark.parametrize(
    "name",
    [x if x == "scale" else pytest.param(x, marks=pytest.mark.exhaustive) for x in CASES],
)
def test_a_result_is_right_or_is_a_fault(tmp_path, name):
    build, reference, fits, wraps = CASES[name]
    w = Writer()
    y = build(w, w.input("x", "f32" if name == "cast" else "i64", [2]))
    model = w.load(tmp_path, op(w, "remainder", y, w.integers(97)))
    good, bad, jitted = np.full(2, fits), np.full(2, wraps), jax.jit(model)
    for run in (model, jitted):
        np.testing.assert_array_equal(run(good)[0], reference(good) % 97)
    assert (jitted(bad)[0] == HIGHEST).all()
    for x in (bad, jnp.asarray(bad)):
        with pytest.raises(ValueError, match=f"In the op {name} .*x64"):
            model(x)


@pytest.mark.parametrize("form", ["counted", "on values", "branch"])
def test_a_fault_in_a_block_reaches_the_outputs(tmp_path, form):
    w = Writer()
    x, other = w.input("x", "i64", [1]), w.input("other", "f32", [1])

    def body(i, y):
        i, y = op(w, "add", i, w.integers(1)), scale(w, y, 1000.0)
        if form == "counted":
            return w.op("less_than", i, w.integers(3)), i, y
        return w.op("not_equal", y, w.integers(10**9)), i, y

    if form == "branch":
        blocks = [w.block(lambda: [scale(w, x, 1e9)]), w.block(lambda: [x])]
        y = op(w, "if", w.op("greater_than", x, w.integers(0)), blocks=blocks)
    else:
        _, y = op(w, "while", w.integers(1), w.integers(0), x, results=2, blocks=[w.block(body, 2)])
    model = jax.jit(w.load(tmp_path, y, other))
    np.testing.assert_array_equal(model(np.array([1]), np.ones(1)), [[10**9], [1]])
    np.testing.assert_array_equal(model(np.array([3]), np.ones(1)), [[HIGHEST], [np.nan]])


def test_arithmetic_on_sizes_is_not_checked_under_jit(tmp_path):
    w = Writer()
    size = op(w, "shape64", w.input("x", "f32", [-1]))
    positions = op(w, "arange", w.integers(0), size, w.integers(1), dtype="int64")
    model = w.load(tmp_path, scale(w, positions, 2.0, 1.0))
    assert "bool" not in str(jax.make_jaxpr(model)(np.ones(100, "f")))
