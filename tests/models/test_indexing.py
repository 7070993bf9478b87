"""Slices and masks in a loaded model, where bounds are traced or sizes are symbolic."""

import jax
import numpy as np
import pytest

from tests.helpers import assert_close
from tests.models.saved import load, numbered


def test_a_traced_window_that_paddle_would_shorten_is_nan():
    model, answers = load("slices")
    x = answers["input 0"]
    # The third output is x[:, 2 * i - 3 : 2 * i], along an axis of size 4.
    window = jax.jit(lambda i: model(x, i)[2])
    assert np.isnan(window(np.array([1, 0, 0]))).all()
    assert np.isnan(window(np.array([3, 0, 0]))[:, 1:]).all()


def test_a_known_index_out_of_range_raises():
    model, answers = load("slices")
    with pytest.raises(IndexError, match=r"set_value.*index 3 is out of range for axis 0"):
        jax.eval_shape(lambda x: model(x, np.array([3, 0, 0])), answers["input 0"])


def test_a_traced_mask_names_the_way_out():
    model, answers = load("eager_selected")
    with pytest.raises(ValueError, match=r"masked_select.*without jit"):
        jax.eval_shape(model, *numbered(answers, "input"))


@pytest.mark.exhaustive
def test_slices_of_a_symbolic_batch():
    model, answers = load("slices")
    x, index = numbered(answers, "input")
    shape = jax.export.symbolic_shape("b, 4, 5", constraints=["b >= 2"])
    exported = jax.export.export(jax.jit(model))(jax.ShapeDtypeStruct(shape, x.dtype), index)
    for got, want in zip(exported.call(x, index), numbered(answers, "output"), strict=True):
        assert_close(got, want)
