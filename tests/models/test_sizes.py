"""Arithmetic on the sizes in a program."""

import collections

import jax
import numpy as np
import pytest

from jaxops._models.interpreter import Frame
from jaxops._models.operands import as_data
from jaxops._models.plan import Plan
from jaxops._models.program import Block, Op, Program, Value
from jaxops._models.sizes import on_host

(BATCH,) = jax.export.symbolic_shape("batch")


def compute(name, *operands, **attributes):
    op = Op(name, (), (Value(1, "tensor", "int64"),), attributes)
    result = on_host(op, [np.array(x) for x in operands], is_wanted=True)
    return None if result is None else result.tolist()


def test_sizes_keep_64_bits():
    assert compute("subtract", 2**63 - 1, [1, 2]) == [2**63 - 2, 2**63 - 3]
    assert compute("scale", 2**60 + 1, [2.0], bias=1.0, bias_after_scale=True) == 2**61 + 3


def test_symbolic_sizes_stay_symbolic():
    assert compute("prod", [BATCH, 6], [0], keepdim=False) == 6 * BATCH
    assert compute("floor_divide", [6 * BATCH], 3) == [2 * BATCH]
    assert compute("maximum", [BATCH], 1) == [BATCH]


@pytest.mark.parametrize(("size", "want"), [(0, False), (1, None), (BATCH, True)])
def test_a_symbolic_size_is_compared_only_if_the_answer_is_certain(size, want):
    assert compute("equal", [BATCH], [size]) == (None if want is None else [want])


def test_the_limits_of_int64_become_those_of_int32_without_x64():
    with jax.enable_x64(False):
        assert as_data(np.array([-(2**63), 5, 2**63 - 1])).tolist() == [-(2**31), 5, 2**31 - 1]


def run_on_constants(name, operands, dtype, **attributes):
    """One op whose result has this dtype, by the rules for sizes or else by its translation."""
    values = dict(enumerate(map(np.asarray, operands), 1))
    op = Op(name, tuple(values), (Value(9, "tensor", dtype),), attributes)
    program = Program({}, {}, Block((), (op,), (9,)))
    return Frame(Plan(program), collections.ChainMap(values), False, None, ()).run(program.body)[0]


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int16", "int32"])
def test_a_small_constant_keeps_its_dtype(dtype):
    """A mask that became integers would be inverted to -1 and -2."""
    x, want, bounds = np.zeros(3, dtype), np.array([0, 1, 0], dtype), ([1], [2], [1])
    axes = {"axes": (0,), "decrease_axes": (0,), "none_axes": ()}
    for got in (
        run_on_constants("set_value", [x, *bounds], dtype, shape=(1,), values=(1.0,), **axes),
        run_on_constants("set_value_with_tensor", [x, want[1], *bounds], dtype, **axes),
    ):
        np.testing.assert_array_equal(got, want, strict=True)
    largest = run_on_constants("max", [want, [0]], dtype, keepdim=True)
    np.testing.assert_array_equal(largest, want[1:2], strict=True)
