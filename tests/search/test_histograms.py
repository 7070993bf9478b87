"""Bin edges, extreme ranges and large counts."""

import jax
import numpy as np
import pytest

import jaxops
from jaxops._core.records import B, Call, between, floats
from tests.helpers import assert_close, f32, inf, nan, run, run_checks


def test_a_value_on_an_edge_goes_to_the_bin_above():
    """Multiplying by the reciprocal of the width would move some of these down."""
    sizes = (41, 47, 255)

    def counts(x):
        given = [jaxops.histogram(x, n, 0, n) for n in sizes]
        return given, [jaxops.histogram(x[: n + 1] * 3 - 7, n) for n in sizes]

    for found in run(counts, f32(range(256))):
        assert [a.tolist() for a in found] == [[1] * (n - 1) + [2] for n in sizes]


def test_a_float32_value_on_a_rounded_bound_counts():
    """numpy/numpy#10319."""
    assert jaxops.histogram(f32([0.7, 1.1, 1.1000001]), 2, 0.7, 1.1).tolist() == [1, 1]


def test_extreme_ranges():
    rows = {
        (-3e38, -1e38, 1e38, 3e38): [1, 1, 1, 1],
        (2e-38, 2.3e-38, 2.9e-38, 3e-38): [1, 1, 0, 2],
        (1e30, 1e30, 1e30, 1e30): [0, 0, 4, 0],
        (-0.0, 0.0, 0.0, -0.0): [0, 0, 4, 0],
    }
    found = run(jax.vmap(lambda x: jaxops.histogram(x, 4)), f32(list(rows)))
    assert found.tolist() == list(rows.values())


@pytest.mark.parametrize("dtype", [np.int32, np.uint32])
def test_integers_are_placed_exactly(dtype):
    low, high, bins = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max), 1001
    edges = [low - (-k * (high - low) // bins) for k in range(1, bins)]
    x = dtype([low, high, *edges, *(edge - 1 for edge in edges)])
    assert jaxops.histogram(x, bins).tolist() == [2] * bins


def test_bounds_that_the_integers_cannot_hold():
    assert jaxops.histogram(np.uint8([0, 127, 128, 255]), 2, 0, 256).tolist() == [2, 2]
    assert jaxops.histogram(np.int32([0, 1, 2, 3]), 2, 0.5, 2.5).tolist() == [1, 1]


def test_data_without_a_finite_range():
    x = f32([[1, 2, 4], [1, inf, 4], [1, nan, 4]])
    with pytest.raises(ValueError, match=r"histogram: input holds NaN .* min and max"):
        jaxops.histogram(x[1], 2)
    both = jax.vmap(lambda x: (jaxops.histogram(x, 2), jaxops.histogram(x, 2, density=True)))
    counts, density = jax.jit(both)(x)
    assert counts.tolist() == [[2, 1], [2**31 - 1] * 2, [2**31 - 1] * 2]
    assert_close(density, [[4 / 9, 2 / 9], [nan, nan], [nan, nan]])


def test_a_weight_outside_the_range_is_not_read():
    assert jaxops.histogram(f32([1, 9, nan]), 1, 0, 2, f32([3, nan, inf])).tolist() == [3]


@pytest.mark.exhaustive
@pytest.mark.parametrize("density", [False, True])
def test_weights_under_transformations(density):
    run_checks(
        lambda x, weight: jaxops.histogram(x, 3, weight=weight, density=density),
        lambda x, weight: np.histogram(x, 3, weights=weight, density=density)[0],
        Call(floats(B, 2), between(1, 2, B, 2)),
        *("vmap", "gradient", "forward", "sharding", "checkify"),
        *(() if density else ("transpose",)),
    )


@pytest.mark.exhaustive
def test_counts_beyond_what_float32_holds():
    def counts(x):
        return jaxops.histogram(x, 2, 0, 4), jaxops.histogram(x, 2, 0, 4, weight=x)

    plain, weighted = run(counts, np.ones(17_000_001, np.float32))
    assert plain.tolist() == [17_000_001, 0]
    assert_close(weighted, [17_000_001, 0], 1e-4)


def test_bounds_that_round_to_one_number_are_refused():
    with pytest.raises(ValueError, match="min and max must differ in float32"):
        jaxops.histogram(np.float32([1.7e9]), 4, 1.7e9, 1.7e9 + 60)
