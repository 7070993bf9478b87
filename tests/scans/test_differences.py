"""Differences and integrals that a plain formula would round or overflow."""

import jax
import numpy as np
import pytest

import jaxops
from tests.helpers import assert_close, f32, inf, lowered, megabytes, spec, with_gradients


def test_half_types_are_rounded_once():
    # The first differences do not fit float16.
    assert jaxops.diff(np.float16([-60000, 60000, -60000, 60000]), 1).tolist() == [inf, -inf, inf]
    assert jaxops.diff(np.float16([-60000, 10000, 60000]), 2).tolist() == [-20000]


def test_a_high_order_is_a_loop_in_which_nothing_wraps_around():
    x = f32([inf, *np.arange(9) ** 5])
    assert jaxops.diff(x, 5).tolist() == [-inf, 120, 120, 120, 120]
    flags = np.arange(12) % 5 == 0
    assert jaxops.diff(flags, 6).tolist() == np.diff(flags, 6).tolist()
    assert lowered(lambda x: jaxops.diff(x, 500), spec(1000)).count("stablehlo.subtract") < 5


def test_integer_differences():
    assert jaxops.diff(np.uint8([5, 3]), prepend=0).tolist() == [5, 254]
    with pytest.raises(ValueError, match="diff: prepend holds 300"):
        jaxops.diff(np.uint8([5, 3]), prepend=300)
    with pytest.raises(ValueError, match=r"diff: .*x64"):
        jaxops.diff(np.int64([-(2**31), 2**31 - 1]))


def test_timestamps_keep_their_spacing():
    y, steps = f32([1, 3, 5]), np.array([0, 1, 3])
    assert jaxops.trapezoid(y, 1.7e9 + steps / 4) == 2.5
    assert jax.jit(jaxops.trapezoid)(y, np.int32(1_700_000_000 + steps)) == 10
    assert jaxops.cumulative_trapezoid(y, np.uint8(200 - steps)).tolist() == [-2, -10]


def test_large_samples_do_not_overflow():
    assert_close(jaxops.trapezoid(np.full(5, 3e38, np.float32), dx=0.125), 1.5e38)
    assert jaxops.trapezoid(np.full(5, 60000, np.float16), dx=0.125) == 30000
    assert jaxops.trapezoid(np.int8([127, 127])) == 127


def test_samples_that_many_grids_share_are_not_copied():
    def over_grids(y, grids):
        return jax.vmap(lambda x: jaxops.trapezoid(y, x))(grids)

    # A copy for each grid would take 2,000 MB.
    assert megabytes(with_gradients(over_grids), spec(1000, 1000), spec(500, 1000)) < 200
