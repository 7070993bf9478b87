"""index_fill and masked_scatter: duplicates, run-time faults, and whole rows."""

import jax
import numpy as np
import pytest

import jaxops
from tests.helpers import assert_close, f32, grad_of_sum, megabytes, nan, spec, with_gradients

X = np.zeros((3, 2), np.float32)
TWO_ROWS = np.array([[True], [False], [True]])


def test_index_fill_counts_a_repeated_index_once():
    assert grad_of_sum(lambda value: jaxops.index_fill(X, [0, 0, -3], 0, value), 1.0) == 2


def test_index_fill_with_a_traced_index_out_of_range():
    fill = jax.jit(lambda index: jaxops.index_fill(X, index, 1, 7))
    assert np.isnan(fill(np.int32([0, 2]))).all()
    with jaxops.check_indices(False):
        assert fill(np.int32([0, 2])).tolist() == [[7, 0]] * 3


def test_too_few_values_for_a_traced_mask():
    """One short is the case that Paddle's own check misses."""
    value, write = f32([1, 2, 3]), jax.jit(jaxops.masked_scatter)
    y, gradients = jax.jit(with_gradients(jaxops.masked_scatter))(X, TWO_ROWS, value)
    assert all(np.isnan(each).all() for each in (y, *gradients))
    words = "masked_scatter: mask selects 4 elements, but value holds only 3"
    with pytest.raises(ValueError, match=words):
        jax.jit(lambda x: jaxops.masked_scatter(x, TWO_ROWS, value))(X)
    errors = (jax.errors.JaxRuntimeError, ValueError)
    with jaxops.check_indices(), pytest.raises(errors, match=words):
        write(X, TWO_ROWS, value).block_until_ready()
    with jaxops.check_indices(False):
        assert write(X, TWO_ROWS, value).tolist() == [[1, 2], [0, 0], [0, 0]]


def test_shortage_spoils_only_its_own_item():
    masks = np.array([[True, False], [True, True]])
    written = jax.vmap(lambda mask: jaxops.masked_scatter([0, 0], mask, [5]))(masks)
    assert written.tolist() == [[5, 0], [2**31 - 1] * 2]


def test_no_values_suffice_for_a_false_mask():
    assert jax.jit(jaxops.masked_scatter)(X, np.zeros(2, bool), f32([])).tolist() == X.tolist()


def test_what_is_not_read_reaches_neither_value_nor_gradient():
    step = jax.jit(with_gradients(jaxops.masked_scatter))
    y, (by_x, by_value) = step(f32([nan, 1, nan]), TWO_ROWS[:, 0], f32([2, 3, nan]))
    assert_close([y, by_x, by_value], [[2, 1, 3], [0, 1, 0], [2, 3, 0]])


def test_mask_of_rows_makes_no_index_for_each_element():
    """As when image features replace tokens. The embeddings take 67 MB."""
    arguments = spec(8, 2048, 1024), spec(8, 2048, 1, dtype=bool), spec(4096, 1024)
    assert megabytes(jaxops.masked_scatter, *arguments) < 80
