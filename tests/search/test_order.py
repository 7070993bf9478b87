"""Ties, NaN and dtypes in the sorts."""

import numpy as np

import jaxops
from tests.helpers import assert_close, f32, grad_of_sum, nan, normal


def test_the_chosen_element_of_a_tie_gets_the_gradient():
    x = f32([2, 1, 2])
    assert_close(grad_of_sum(lambda x: jaxops.sort(x, descending=True)[0], x), [1, 0, 0])
    assert_close(grad_of_sum(jaxops.median, x), [0.5, 0, 0.5])


def test_a_median_keeps_nan_and_range_and_is_float32():
    assert_close(jaxops.median(f32([[1, nan, 2, 3], [2e38, 3e38, 3e38, 2e38]]), 1), [nan, 2.5e38])
    assert jaxops.median(np.float16([1, 2])).dtype == jaxops.median([1, 2]).dtype == "float32"


def test_a_median_of_nan_sends_its_gradient_to_the_nan():
    x = f32([[1, 5, nan, 2, 7], [-nan, 1, 2, nan, 3], [1, 5, 4, 2, 7]])
    want = [[0, 0, 1, 0, 0], [0.5, 0, 0, 0.5, 0], [0, 0, 1, 0, 0]]
    assert_close(grad_of_sum(lambda x: jaxops.median(x, 1), x), want)


def test_long_arrays_against_numpy():
    x = np.round(30 * normal(5000))
    for got, want in zip(
        jaxops.unique(x, True, True, True), np.unique(x, True, True, True), strict=True
    ):
        assert_close(got, want, 0)
    assert_close(
        jaxops.searchsorted(np.sort(x), x, right=True), np.searchsorted(np.sort(x), x, "right"), 0
    )
