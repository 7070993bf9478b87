"""Transposed convolutions, adaptive maxima and unpooling, against answers worked out by hand."""

import jax
import numpy as np
import pytest

import jaxops
from jaxops.nn import functional as F
from tests.helpers import assert_close, exported, f32, grad_of_sum, inf, nan, normal, with_gradients


def line(*values):
    return f32([[values]])


def test_output_padding_keeps_cropped_pixels_and_then_adds_bias():
    x, weight = line(1, 10), line(1, 2, 3)
    assert_close(F.conv1d_transpose(x, weight, None, 2, 1, 1), line(2, 13, 20, 30))
    assert_close(
        F.conv1d_transpose(x, weight, f32([5]), 2, output_size=6), line(6, 7, 18, 25, 35, 5)
    )


def test_a_transposed_same_crops_what_a_convolution_would_pad():
    def size(length, **options):
        def function(x):
            return F.conv1d_transpose(x, line(1, 2, 3), padding="SAME", **options)

        return jax.eval_shape(function, normal(1, 1, length)).shape[2]

    assert (size(4, stride=2), size(5, stride=2), size(5, dilation=2)) == (8, 9, 5)


@pytest.mark.parametrize("options", [{"stride": 10**9}, {"dilation": 2**31}, {"stride": 2**70}])
def test_an_absurd_transposed_size_is_refused(options):
    with pytest.raises(ValueError, match="the limit"):
        F.conv2d_transpose(normal(1, 1, 2, 2), normal(1, 1, 2, 2), **options)


def test_no_input_channels_leave_the_bias():
    assert_close(F.conv1d_transpose(normal(1, 0, 2), normal(0, 1, 2), f32([7])), line(7, 7, 7))


def test_an_uneven_adaptive_maximum_selects_a_nan_or_the_first_of_a_tie():
    x = f32([[[[0, 2, 1, nan, -inf, -inf, -inf], [2, 0, 1, nan, -inf, -inf, -inf]]]])
    values, indices = F.adaptive_max_pool2d(x, [1, 3], return_mask=True)
    assert_close(values[0], line(2, nan, -inf))
    assert_close(indices[0], line(1, 3, 4))
    gradient = grad_of_sum(lambda x: F.adaptive_max_pool2d(x, [1, 3]), x)
    assert_close(gradient.ravel(), np.isin(np.arange(14), [1, 3, 4]))


def test_a_maximum_that_windows_share_has_its_gradient_once():
    def round_trip(x):
        options = {"kernel_size": 2, "stride": 1, "data_format": "NHWC"}
        return F.max_unpool2d(*F.max_pool2d(x, return_mask=True, **options), **options)

    x = f32([[[1, 5], [9, 4], [2, 3]], [[0, 0], [3, 1], [4, 8]]])[None]
    kept = np.isin(x, [5, 8, 9])
    assert_close(jax.jit(round_trip)(x), x * kept)
    assert_close(grad_of_sum(round_trip, x), kept)


def test_a_traced_index_out_of_range_poisons_and_minus_one_does_not():
    unpool = jax.jit(lambda indices: F.max_unpool2d(line(5, 7)[None], indices[None, None, None], 1))
    assert_close(unpool(np.array([0, -1], np.int32))[0], line(5, 0))
    for bad in (2, -2):
        assert_close(unpool(np.array([0, bad], np.int32))[0], line(nan, nan))
    with jaxops.check_indices(False):
        assert_close(unpool(np.array([1, 2], np.int32))[0], line(0, 5))


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.conv2d_transpose(x, normal(2, 1, 3, 3), None, 2, 1, 1),
        lambda x: F.conv2d_transpose(x, normal(2, 1, 3, 3), None, 2, "SAME"),
        lambda x: F.adaptive_max_pool2d(x, [3, None]),
        lambda x: F.max_unpool2d(*F.max_pool2d(x, 3, 1, 1, return_mask=True), 3, 1, 1),
    ],
)
def test_symbolic_image_sizes_give_what_static_ones_do(function):
    step, x = with_gradients(function), normal(1, 2, 7, 6)
    got = exported(step, ("1, 2, h, w", "float32"))(x)
    jax.tree.map(lambda *pair: assert_close(*pair, 1e-4, 1e-5), got, jax.jit(step)(x))
