"""Arithmetic on the sizes in a program."""

import jax
import numpy as np
import pytest

from jaxops._models.operands import as_data
from jaxops._models.program import Op, Value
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
