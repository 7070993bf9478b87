"""Infinities, wide integers and unknown sizes in the ops on two arrays."""

import jax
import numpy as np
import pytest
from scipy import special

import jaxops
from tests.helpers import assert_close, exported, f32, inf, nan, run


def test_logaddexp_and_its_derivatives_at_any_magnitude():
    x = f32([0, 1e8, 1e8, 0, 30, 3e38, inf, -inf, inf, -inf])
    y = f32([0, 1e8, 1e8 + 8, -60, 0, -3e38, 1, 1, inf, -inf])
    gradient = jax.grad(jaxops.logaddexp, (0, 1))
    second = jax.grad(jax.grad(jaxops.logaddexp))
    value, (by_x, by_y), curvature = run(
        jax.vmap(lambda *xy: (jaxops.logaddexp(*xy), gradient(*xy), second(*xy))), x, y
    )
    lead = x[:-2].astype(float) - y[:-2]
    ahead, behind = special.expit(lead), special.expit(-lead)
    assert_close(value, np.logaddexp(x.astype(float), y))
    assert_close([by_x, by_y], [[*ahead, 0.5, 0], [*behind, 0.5, 0]])
    assert_close(curvature, [*(ahead * behind), 0, 0])


def test_heaviside_reads_y_only_at_zero():
    x = f32([-inf, -0.0, 0, 1e-30, nan])
    assert_close(jaxops.heaviside(x, f32([nan, 2, 3, nan, 4])), [0, 2, 3, 1, nan])


def test_wide_integers():
    with jax.enable_x64(True):
        big = np.array([2**62 + 1])
        assert jaxops.bitwise_xor(big, 3).tolist() == [2**62 + 2]
        assert jaxops.trunc(big).tolist() == big.tolist()
        assert jaxops.hypot(big, big).dtype == np.float32
        with pytest.raises(TypeError, match="bitwise_or: no integer dtype holds both"):
            jaxops.bitwise_or(big, big.astype(np.uint64))
    with pytest.raises(ValueError, match=r"^neg: "):
        jaxops.neg(np.array([-(2**31)]))
    with pytest.raises(ValueError, match=r"^bitwise_not: "):
        jaxops.bitwise_not(np.array([0], np.uint64))


def test_equal_all_compares_symbolic_sizes_at_run_time():
    are_equal = exported(jaxops.equal_all, ("a, 2", np.float32), ("b, 2", np.float32))
    ones = np.ones((3, 2), np.float32)
    assert [bool(are_equal(ones, y)) for y in (ones, ones[:2], 2 * ones)] == [True, False, False]
