"""Divisors at the edge of a dtype."""

import numpy as np
import pytest

import jaxops


def test_integer_division_by_zero():
    with pytest.raises(ValueError, match="divide: y holds 0"):
        jaxops.divide([1, 2], [1, 0], rounding_mode="floor")


def test_scalar_that_does_not_fit_a_half_type():
    assert jaxops.divide(np.float16(1024), 2.0**17) == 2.0**-7
