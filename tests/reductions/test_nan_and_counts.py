"""What `nansum` skips, and what `count_nonzero` counts."""

import jax
import numpy as np
import pytest

import jaxops
from tests.helpers import assert_close, f32, grad_of_sum, inf, nan, run


def test_only_nan_is_skipped():
    x = f32([[nan, inf, 1], [nan, inf, -inf], [nan, 2, -nan]])
    assert_close(jaxops.nansum(x, 1), [inf, nan, 2])
    assert_close(grad_of_sum(jaxops.nansum, x), ~np.isnan(x))
    assert jaxops.nansum(f32([nan, 2.5, 3.5]), dtype="int32") == 5
    assert jaxops.nansum(np.complex64([complex(1, nan), 2j])) == 2j


@pytest.mark.exhaustive
def test_a_count_beyond_what_float32_holds():
    assert run(jaxops.count_nonzero, np.ones(2**24 + 1, bool)).item() == 2**24 + 1


def test_a_count_of_a_broadcast():
    def count(row):
        return jaxops.count_nonzero(jaxops.expand(row, [2, 256, 300]))

    assert jax.jit(count)(f32(np.arange(256) % 2)[:, None]) == 2 * 128 * 300
